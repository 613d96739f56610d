"""`tistos count|sideband|fit-count|sweights`."""

import math
from argparse import Namespace
from pathlib import Path
from typing import Any

from coffea_tistos.cli.running import execution_of, given, while_zfit_loads
from coffea_tistos.config.axes import load_binning
from coffea_tistos.config.dataset import as_datasets
from coffea_tistos.config.definition import Estimation
from coffea_tistos.config.methods import METHODS, Count, Fit, Method, Sidebands
from coffea_tistos.config.model import Model
from coffea_tistos.config.trigger import PassFail, TisTos
from coffea_tistos.errors import InputError
from coffea_tistos.estimation import estimate
from coffea_tistos.files import check_writable
from coffea_tistos.fill.counts import Counts, load_counts, save_counts
from coffea_tistos.fill.reading import plan_jobs
from coffea_tistos.measurement import Measurement
from coffea_tistos.result import Result, check_destination

_FILLING_FLAGS = (
    "path tree friend_path friend_tree binning particle tis tos tos_particle trig no_trig passes "
    "cut given weight sweight event_id one_per_event bdt absent_lines_did_not_fire"
)


def measure(options: Namespace) -> None:
    if options.workspace:
        raise InputError("a RooWorkspace cannot be read; describe the model with --fit-description")
    method = _method(options, options.command)
    settings = given(
        interval=options.interval,
        confidence=options.confidence,
        unfiltered=options.unfiltered,
        min_entries=options.min_entries and math.ceil(options.min_entries),
    )
    Estimation(**settings)
    counts_only = options.output.endswith(".npz")
    stores = [path for path in (options.save_counts, counts_only and options.output) if path]
    checkpoints: list[Any] = []
    if options.counts:
        for flag in _FILLING_FLAGS.split():
            if getattr(options, flag):
                name = "pass" if flag == "passes" else flag.replace("_", "-")
                raise InputError(f"--{name} cannot change counts that were filled already")
        counts, _ = load_counts(options.counts)
        _check_outputs(options, next(iter(counts.values())).axes, [options.counts])
    else:
        counts, checkpoints = _read(options, _measurement(options, method, bool(stores)))
    for path in stores:
        save_counts(path, counts)
    summary: Any = "\n".join(f"{name} {part}".strip() for name, part in counts.items())
    if not counts_only:
        summary = estimate(counts, method, **settings)
        summary.save(options.output)
    if options.report:
        summary.report(options.report, style=options.style)
    for checkpoint in checkpoints:
        Path(checkpoint).unlink(missing_ok=True)
    print(f"{summary}\n\nWrote {options.output}")


def _method(options: Namespace, name: str) -> Method:
    if name == "count":
        return Count()
    if name == "sideband":
        if not options.sideband:
            raise InputError("sideband subtraction needs --sideband FILE")
        return Sidebands.load(options.sideband)
    if not options.fit_description:
        raise InputError("a fit needs --fit-description FILE")
    settings = given(
        fix=options.fix,
        constrain=options.constrain,
        reference=options.reference and Result.load(options.reference).parameters,
        minimiser=options.minimiser,
        attempts=options.max_attempts,
    )
    return METHODS[name](Model.load(options.fit_description), **settings)


def _trigger(options: Namespace) -> TisTos | PassFail:
    lines = {"--particle": options.particle, "--tis": options.tis, "--tos": options.tos}
    if options.passes is not None:
        if any(lines.values()) or options.trig or options.tos_particle:
            raise InputError("give either --pass, or --particle with --tis and --tos")
        return PassFail(options.passes)
    if missing := [flag for flag, value in lines.items() if not value]:
        raise InputError(f"{' and '.join(missing)} must be given, or --pass for tag and probe")
    return TisTos(
        options.particle,
        tis=options.tis,
        tos=options.tos,
        trig=options.trig or not options.no_trig,
        tos_particles=options.tos_particle,
        absent_lines_did_not_fire=options.absent_lines_did_not_fire,
    )


def _measurement(options: Namespace, method: Method, keeps_counts: bool) -> Measurement:
    if not options.path or not options.binning:
        raise InputError("--path and --binning must be given, or --counts")
    others = {"sideband": options.sideband, "fit-count": options.fit_description}
    return Measurement(
        trigger=_trigger(options),
        axes=load_binning(options.binning),
        background=method,
        alternatives=[
            _method(options, name) for name, file in others.items() if file and keeps_counts
        ],
        cuts=options.cut,
        given=options.given,
        weights=options.weight,
        sweight=options.sweight,
        event_id=options.event_id,
        one_per_event=options.one_per_event,
        define=dict(map(_classifier, options.bdt)),
    )


def _classifier(assignment: str) -> tuple[str, Any]:
    from coffea_tistos.selection.classifier import Classifier

    name, _, path = assignment.partition("=")
    if not path:
        raise InputError(f"--bdt takes NAME=MODEL.json, but got {assignment!r}")
    return name, Classifier.load(path)


def _check_outputs(options: Namespace, axes: tuple[Any, ...], data: list[str]) -> None:
    if not options.output.endswith(".npz"):
        check_destination(options.output, axes)
    elif options.report:
        raise InputError("--report needs a result; write the counts with --save-counts")
    settings = options.binning, options.sideband, options.fit_description, options.reference
    inputs = [
        *data,
        *options.path,
        *filter(None, settings),
        *(b.partition("=")[2] for b in options.bdt),
    ]
    outputs = list(filter(None, (options.output, options.save_counts, options.report)))
    if len({Path(path).resolve() for path in outputs}) < len(outputs):
        raise InputError("--output, --save-counts and --report must be different files")
    for path in outputs:
        check_writable(path, inputs)


def _read(options: Namespace, measurement: Measurement) -> tuple[dict[str, Counts], list[Any]]:
    """The counts of each dataset, and the checkpoints that may have been written."""
    datasets = as_datasets(
        options.path,
        tree=options.tree,
        friends=options.friend_path,
        friend_tree=options.friend_tree,
    )
    sources = [s for d in datasets.values() for s in (*d.sources(), *d.friend_sources())]
    _check_outputs(options, measurement.axes, [source.path for source in sources])
    with execution_of(options) as execution:
        execution = execution.replace(checkpoint=f"{options.output}.checkpoint")
        estimates = not options.output.endswith(".npz")
        jobs = plan_jobs({"": measurement}, datasets, execution, whole=estimates)

        def work() -> dict[str, Counts]:
            return {name: job.run()[""] for name, job in jobs.items()}

        fits = isinstance(measurement.background, Fit) and estimates
        counts = while_zfit_loads(work, execution) if fits else work()
    return counts, [job.execution.checkpoint for job in jobs.values()]
