"""`tistos demo|merge`."""

from argparse import Namespace

from ..counts import Counts, load_counts, save_counts
from ..errors import InputError, prefixed


def demo(options: Namespace) -> None:
    from ..demo import run_demo

    if options.candidates < 1000 or options.seed < 0:
        raise InputError("the demo needs 1,000 or more candidates, and a seed that is not negative")
    run_demo(options.output, options.candidates, options.seed)


def merge(options: Namespace) -> None:
    if not options.output.endswith(".npz"):
        raise InputError("merged counts go to a .npz file; estimate from it with --counts")
    total: dict[str, Counts] = {}
    for path in options.counts:
        found, notes = load_counts(path)
        if "done" in notes:
            raise InputError(f"{path} is the checkpoint of a job that has not finished")
        for name, counts in found.items():
            with prefixed(path):
                total[name] = total[name] + counts if name in total else counts
    save_counts(options.output, total)
    print(*(f"{name} {counts}".strip() for name, counts in total.items()), sep="\n")
    print(f"Wrote {options.output}")
