"""`tistos separation|train|score`."""

from argparse import Namespace

from ..errors import InputError
from ..files import check_writable, write_json
from ..inputs.filesets import paths_of
from ..selection.classifier import Classifier
from ..selection.training import Training
from ..selection.variables import rank_variables
from ..settings import AsDict, Dataset
from ..tables import Table
from .running import given


def _sample(options: Namespace, role: str) -> AsDict | None:
    files, cuts, weights = (getattr(options, role + flag) for flag in ("", "_cut", "_weight"))
    if not files and (cuts or weights):
        raise InputError(f"cuts and weights of the {role} need --{role}")
    return {"files": files, "cuts": cuts, "weights": weights} if files else None


def separation(options: Namespace) -> None:
    if options.output:
        check_writable(options.output, paths_of(Dataset([*options.signal, *options.background])))
    signal, background = (_sample(options, role) for role in ("signal", "background"))
    powers = rank_variables(signal, background, options.variables, fraction=options.fraction)
    if options.output:
        header = {"format": 1, "kind": "a ranking", "fraction": options.fraction}
        write_json(options.output, header | {"separation_power": powers})
    rows = [[name, f"{power:.4f}"] for name, power in powers.items()]
    print(Table(["variable", "separation power"], rows, limit=None))


def train(options: Namespace) -> None:
    samples = {role: _sample(options, role) for role in ("signal", "background")}
    flags = given(options, "variables event_id folds threads", **samples)
    training = (Training.load(options.config) if options.config else Training()).replace(**flags)
    outcome = training.run(options.output, report=not options.no_report)
    print(f"{outcome}\n\nWrote {options.output}")


def score(options: Namespace) -> None:
    check_writable(options.output, [options.model])
    classifier = Classifier.load(options.model)
    classifier.write_friend(options.output, options.path, tree=options.tree, name=options.name)
    print(f"Wrote the branch {options.name} of {options.output}:friend")
