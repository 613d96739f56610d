"""`tistos count|sideband|fit-count|sweights`."""

import math
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from ..background import METHODS, Count, Sidebands
from ..background.method import Background
from ..counts import Counts, load_counts, save_counts
from ..efficiency.tistos import Inference
from ..errors import InputError
from ..files import PathLike, check_writable
from ..inputs.filesets import as_datasets, paths_of
from ..measurement import Measurement
from ..output.results import check_destination
from ..pipeline import estimate
from ..processor.job import plan_jobs
from ..result import Result
from ..settings import Model, PassFail, TisTos
from ..settings.axes import Axis, load_binning
from ..settings.quantity import Derived
from .parser import with_flags
from .running import execution_of, given, while_zfit_loads

Checkpoints = list[PathLike | None]
_FILLING_FLAGS = (
    "path tree friend_path friend_tree binning particle tis tos tos_particle trig no_trig passes "
    "cut given weight sweight event_id one_per_event bdt absent_lines_did_not_fire"
)


def measure(options: Namespace) -> None:
    if options.workspace:
        raise InputError("a RooWorkspace cannot be read; describe the model with --fit-description")
    method = _method(options, options.command)
    fewest = options.min_entries and math.ceil(options.min_entries)
    settings = given(options, "interval confidence unfiltered", min_entries=fewest)
    Inference(**settings)
    options.counts_only = options.output.endswith(".npz")
    stores = [*filter(None, (options.save_counts, options.counts_only and options.output))]
    checkpoints: Checkpoints = []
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
    summary = "\n".join(f"{name} {part}".strip() for name, part in counts.items())
    if not options.counts_only:
        result = estimate(counts, method, **settings)
        result.save(options.output)
        if options.report:
            result.report(options.report, style=options.style)
        summary = with_flags(str(result), options.command)
    for checkpoint in filter(None, checkpoints):
        Path(checkpoint).unlink(missing_ok=True)
    print(f"{summary}\n\nWrote {options.output}")


def _method(options: Namespace, name: str) -> Background:
    if name == "count":
        return Count()
    if name == "sideband":
        if not options.sideband:
            raise InputError("sideband subtraction needs --sideband FILE")
        return Sidebands.load(options.sideband)
    if not options.fit_description:
        raise InputError("a fit needs --fit-description FILE")
    values = options.reference and Result.load(options.reference).parameters
    settings = given(options, "fix constrain share minimiser attempts", reference=values)
    return METHODS[name].parse({"model": Model.load(options.fit_description), **settings})


def _trigger(options: Namespace) -> TisTos | PassFail:
    lines = {"--particle": options.particle, "--tis": options.tis, "--tos": options.tos}
    if options.passes is not None:
        if any(lines.values()) or options.trig or options.tos_particle:
            raise InputError("give either --pass, or --particle with --tis and --tos")
        return PassFail(options.passes)
    if missing := [flag for flag, value in lines.items() if not value]:
        raise InputError(f"{' and '.join(missing)} must be given, or --pass for tag and probe")
    own = given(options, "tis tos absent_lines_did_not_fire", tos_particles=options.tos_particle)
    return TisTos(options.particle, trig=options.trig or not options.no_trig, **own)


def _measurement(options: Namespace, method: Background, keeps_counts: bool) -> Measurement:
    if not options.path or not options.binning:
        raise InputError("--path and --binning must be given, or --counts")
    others = {"sideband": options.sideband, "fit-count": options.fit_description}
    return Measurement(
        trigger=_trigger(options),
        axes=load_binning(options.binning),
        background=method,
        alternatives=[_method(options, name) for name in others if others[name] and keeps_counts],
        define=dict(map(_classifier, options.bdt)),
        **given(options, "given sweight event_id one_per_event"),
        **given(options, cuts=options.cut, weights=options.weight),
    )


def _classifier(assignment: str) -> tuple[str, Derived]:
    from ..selection.classifier import Classifier

    name, _, path = assignment.partition("=")
    if not path:
        raise InputError(f"--bdt takes NAME=MODEL.json, but got {assignment!r}")
    return name, Classifier.load(path)


def _check_outputs(options: Namespace, axes: tuple[Axis, ...], data: list[str]) -> None:
    if not options.counts_only:
        check_destination(options.output, axes)
    elif options.report:
        raise InputError("--report needs a result; write the counts with --save-counts")
    settings = options.binning, options.sideband, options.fit_description, options.reference
    models = [assignment.partition("=")[2] for assignment in options.bdt]
    inputs = [*data, *options.path, *filter(None, settings), *models]
    outputs = list(filter(None, (options.output, options.save_counts, options.report)))
    if len({Path(path).resolve() for path in outputs}) < len(outputs):
        raise InputError("--output, --save-counts and --report must be different files")
    for path in outputs:
        check_writable(path, inputs)


def _read(options: Namespace, measurement: Measurement) -> tuple[dict[str, Counts], Checkpoints]:
    """The counts of each dataset, and the checkpoints that may have been written."""
    friends = {"friends": options.friend_path, "friend_tree": options.friend_tree}
    datasets = as_datasets(options.path, tree=options.tree, **friends)
    _check_outputs(options, measurement.axes, paths_of(*datasets.values()))
    with execution_of(options) as execution:
        execution = replace(execution, checkpoint=f"{options.output}.checkpoint")
        whole = not options.counts_only
        jobs = plan_jobs({"": measurement.recipe}, datasets, execution, whole=whole)

        def work() -> dict[str, Counts]:
            return {name: job.run()[""] for name, job in jobs.items()}

        fits = measurement.background.fits and whole
        counts = while_zfit_loads(work, execution) if fits else work()
    return counts, [job.execution.checkpoint for job in jobs.values()]
