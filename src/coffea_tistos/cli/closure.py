"""`tistos closure`."""

from argparse import Namespace

from ..background import Count
from ..counts import Counts
from ..efficiency.closure import closure
from ..errors import InputError
from ..files import check_writable, write_json
from ..inputs.chunks import as_source
from ..processor.job import plan_jobs
from ..report.measurements import files_of, show_closure
from ..report.page import write_page
from .measure import measurement_of
from .running import execution_of


def compare(options: Namespace) -> None:
    if options.passes:
        raise InputError("closure is for TISTOS; tag and probe counts the truth itself")
    if options.counts and (options.path or options.cut):
        raise InputError("--path and --cut cannot change counts that were filled already")
    found = closure(Counts.load(options.counts) if options.counts else _read(options))
    if options.report:
        with (
            files_of(options.report).rewritten() as files,
            write_page(options.report, "Closure", options.style, files) as page,
        ):
            show_closure(page, found, "")
    if options.output:
        write_json(options.output, {"format": 1, "kind": "a closure"} | found.to_dict())
    print(found)


def _read(options: Namespace) -> Counts:
    friends = {"friends": options.friend_path, "friend_tree": options.friend_tree}
    recipe = measurement_of(options, Count()).recipe
    dataset = as_source(options.path, options.tree, **friends)
    with execution_of(options) as execution:
        job = plan_jobs({"": recipe}, {"": dataset}, execution)[""]
        for path in filter(None, (options.output, options.report)):
            check_writable(path)
        return job.run()[""]
