"""The commands of whole workflows: `tistos inspect|run|schema` and `separation|train|score`."""

import json
from argparse import Namespace
from pathlib import Path

from ..errors import InputError
from ..files import check_writable, write_json, write_text
from ..inputs.filesets import sources_of
from ..selection.classifier import Classifier
from ..selection.training import Training
from ..selection.variables import rank_variables
from ..settings import AsDict, Dataset
from ..study import inspection
from ..study.parts import chain_of
from ..study.report import concerns_of
from ..study.study import Study
from ..tables import Table
from .running import execution_of, given, while_zfit_loads


def inspect(options: Namespace) -> None:
    path = Path(options.output or "study.yaml")
    if options.output and path.exists():
        raise InputError(f"{path} exists already")
    sources = sources_of(Dataset(options.file, tree=options.tree))[0]
    description, study = inspection.inspect(
        sources, options.file, **given(options, "particle lines branches")
    )
    if study is None:
        ending = "There is nothing to start a study from."
    elif path.exists():
        ending = f"{path} exists already; --output names another file for a first study."
    else:
        write_text(path, study)
        ending = f"Wrote a first study: tistos run {path}"
    print(f"{description}\n\n{ending}")


def run(options: Namespace) -> None:
    study = Study.load(options.study)
    output = options.output or Path(f"{Path(options.study).with_suffix('')}-results")
    with execution_of(options) as execution:
        plan = study.plan(output, execution)
        fits = any(measurement.background.fits for measurement in plan.measurements.values())
        counts = while_zfit_loads(plan.run, execution) if fits else plan.run()
    outcome = study.finish(plan, counts, output)
    print(
        outcome,
        "",
        *(
            f"* {concern}"
            for concern in concerns_of(outcome, chain_of(study.measurements, study.chain))
        ),
        sep="\n",
    )
    print(f"Wrote {output / 'report.html'}")


def schema(options: Namespace) -> None:
    print(json.dumps(Study.json_schema(), indent=2))


def _sample(options: Namespace, role: str) -> AsDict | None:
    files, cuts, weights = (getattr(options, role + flag) for flag in ("", "_cut", "_weight"))
    if not files and (cuts or weights):
        raise InputError(f"cuts and weights of the {role} need --{role}")
    return {"files": files, "cuts": cuts, "weights": weights} if files else None


def separation(options: Namespace) -> None:
    if options.output:
        sources_of(Dataset([*options.signal, *options.background]))
        check_writable(options.output)
    signal, background = (_sample(options, role) for role in ("signal", "background"))
    powers = rank_variables(
        signal, background, options.variables, **given(options, "fraction candidates")
    )
    if options.output:
        header = {"format": 1, "kind": "a ranking", "fraction": options.fraction}
        write_json(options.output, header | {"separation_power": powers})
    rows = [[name, f"{power:.4f}"] for name, power in powers.items()]
    print(Table(["variable", "separation power"], rows, limit=None))


def train(options: Namespace) -> None:
    samples = {role: _sample(options, role) for role in ("signal", "background")}
    flags = given(options, "variables event_id folds threads candidates max_candidates", **samples)
    training = (Training.load(options.config) if options.config else Training()).replace(**flags)
    outcome = training.run(options.output, report=not options.no_report)
    print(f"{outcome}\n\nWrote {options.output}")


def score(options: Namespace) -> None:
    classifier = Classifier.load(options.model)
    classifier.write_friend(options.output, options.path, **given(options, "tree name candidates"))
    print(f"Wrote the branch {options.name} of {options.output}:friend")
