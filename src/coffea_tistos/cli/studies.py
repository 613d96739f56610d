"""`tistos inspect|run|schema`."""

import json
import os
from argparse import Namespace
from pathlib import Path

from ..errors import InputError
from ..files import write_text
from ..inputs.filesets import is_remote, sources_of
from ..settings import Dataset
from ..study import inspection
from ..study.report import attention
from ..study.study import Study
from .running import execution_of, while_zfit_loads

MAX_REMARKS = 12


def inspect(options: Namespace) -> None:
    path = Path(options.output or "study.yaml")
    if options.output and path.exists():
        raise InputError(f"{path} exists already")
    source = sources_of(Dataset(options.file, tree=options.tree))[0][0]
    if not is_remote(source.path):
        source = source._replace(path=os.path.abspath(source.path))  # noqa: PTH100, keeps links
    description, study = inspection.inspect(source)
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
    remarks = attention(outcome)
    if len(remarks) > MAX_REMARKS:
        remarks[MAX_REMARKS:] = [f"The report has {len(remarks) - MAX_REMARKS} more remarks."]
    print(outcome, "", *(f"* {remark}" for remark in remarks), sep="\n")
    print(f"Wrote {output / 'report.html'}")


def schema(options: Namespace) -> None:
    print(json.dumps(Study.json_schema(), indent=2))
