"""`tistos count|sideband|fit-count|sweights`."""

import math
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..background import Count, Sidebands, to_method
from ..background.method import Background, check_samples
from ..counts import Counts, load_counts, save_counts
from ..efficiency.ratio import Inference
from ..errors import InputError
from ..files import PathLike, check_writable
from ..inputs.chunks import as_source
from ..inputs.filesets import as_datasets, sources_of
from ..measurement import Measurement
from ..output.results import check_destination
from ..pipeline import estimate
from ..processor.job import adjustment_of, plan_jobs
from ..report.measurements import files_of
from ..result import Result
from ..settings import SIMULATION, Model, PassFail, TisTos
from ..settings.axes import Axis, load_binning
from ..settings.look import Label
from ..settings.quantity import Derived
from .parser import METHODS, with_flags
from .running import execution_of, given, while_zfit_loads

Checkpoints = list[PathLike | None]
_FILLING_FLAGS = (
    "path tree friend_path friend_tree binning particle tis tos tos_particle trig no_trig passes "
    "cut given weight sweight event_id one_per_event bdt absent_lines_did_not_fire "
    "candidates data_cut data_weight adjust_for adjustment learn"
)
_FIT_FLAGS = "fix constrain share reference minimiser attempts"


class _Flags(NamedTuple):
    """Those of one sample."""

    files: list[str]
    cuts: list[str]
    weights: list[str]

    @property
    def is_stored(self) -> bool:
        return len(self.files) == 1 and self.files[0].endswith(".npz")

    def apply(self, to: Measurement) -> Measurement:
        return to.replace(cuts=[*to.cuts, *self.cuts], weights=[*to.weights, *self.weights])


def measure(options: Namespace) -> None:
    _check_flags(options)
    method = _method(options, options.command)
    fewest = options.min_entries and math.ceil(options.min_entries)
    settings = given(options, "interval confidence unfiltered", min_entries=fewest)
    Inference(**settings)
    Label(**given(options, "energy luminosity"))
    options.counts_only = options.output.endswith(".npz")
    stores = [*filter(None, (options.save_counts, options.counts_only and options.output))]
    checkpoints: Checkpoints = []
    if options.learn and not options.counts:
        _learn(options, measurement_of(options, method))
        return
    samples = _samples(options, method)
    stored = {
        name: load_counts(flags.files[0])[0] for name, flags in samples.items() if flags.is_stored
    }
    to_read = {name: flags for name, flags in samples.items() if name not in stored}
    if options.counts:
        for name in to_read:
            raise InputError(f"with --counts, the sample {name} must be a file of counts too")
        counts, _ = load_counts(options.counts)
        _check_outputs(options, next(iter(counts.values())).axes)
    else:
        data = {"": _Flags(options.path, options.data_cut, options.data_weight)}
        measurement = measurement_of(options, method)
        read, checkpoints = _read(options, measurement, data | to_read)
        counts, stored = read.pop(""), stored | read
    for path in stores:
        save_counts(path, counts)
    summary = "\n".join(f"{name} {part}".strip() for name, part in counts.items())
    if not options.counts_only:
        simulation = stored.pop(SIMULATION, None)
        result = estimate(counts, method, simulation=simulation, controls=stored, **settings)
        result.save(options.output)
        if options.report:
            label = Label(**given(options, "energy luminosity", text=options.label))
            result.report(options.report, label=label, **given(options, "style log_axes outputs"))
        summary = with_flags(str(result), options.command)
    for checkpoint in filter(None, checkpoints):
        Path(checkpoint).unlink(missing_ok=True)
    print(f"{summary}\n\nWrote {options.output}")


def _check_flags(options: Namespace) -> None:
    """None may be ignored."""
    if options.workspace:
        raise InputError("a RooWorkspace cannot be read; describe the model with --fit-description")
    if not math.isfinite(options.min_entries or 0):
        raise InputError(f"--min-entries must be finite, but got {options.min_entries}")
    useless = (
        (_FILLING_FLAGS, options.counts, "cannot change counts that were filled already"),
        (_FIT_FLAGS, options.command in ("count", "sideband"), "is for fit-count and sweights"),
        ("friend_tree", not options.friend_path, "needs --friend-path"),
    )
    for flags, applies, reason in useless:
        for flag in (flag for flag in flags.split() if applies and getattr(options, flag)):
            name = {"passes": "pass", "attempts": "max-attempts"}.get(flag, flag.replace("_", "-"))
            raise InputError(f"--{name} {reason}")


def _learn(options: Namespace, measurement: Measurement) -> None:
    friends = {"friends": options.friend_path, "friend_tree": options.friend_tree}
    dataset = as_source(options.path, options.tree, **friends)
    sources_of(dataset)
    _check_outputs(options, measurement.axes)
    own = _Flags(options.path, options.data_cut, options.data_weight).apply(measurement)
    with execution_of(options) as execution:
        adjustment_of(own.recipe, dataset, execution).save(options.output)
    print(f"Wrote {options.output}")


def _samples(options: Namespace, method: Background) -> dict[str, _Flags]:
    control, *more = sorted(method.needs.samples - {SIMULATION}) or ["control"]
    if more:
        raise InputError(f"the model has the control samples {control} and {more[0]}; use a study")
    samples: dict[str, _Flags] = {}
    for flag, name in ((SIMULATION, SIMULATION), ("control", control)):
        own = _Flags(*(getattr(options, flag + part) for part in ("", "_cut", "_weight")))
        if (own.cuts or own.weights) and (own.is_stored or not own.files):
            raise InputError(f"--{flag}-cut and --{flag}-weight need --{flag} with files of events")
        samples |= {name: own} if own.files else {}
    if not options.counts_only:
        check_samples([method], samples)
    elif samples:
        raise InputError("a file of counts holds one sample; fill each with its own --path")
    return samples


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
    return to_method({"method": name, "model": Model.load(options.fit_description), **settings})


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


def measurement_of(options: Namespace, method: Background) -> Measurement:
    if not options.path or not options.binning:
        raise InputError("--path and --binning must be given, or --counts")
    others = (
        {"sideband": options.sideband, "fit-count": options.fit_description}
        if options.command in METHODS
        else {}
    )
    return Measurement(
        trigger=_trigger(options),
        axes=load_binning(options.binning),
        background=method,
        alternatives=[
            _method(options, name) for name in others if others[name] and name != options.command
        ],
        candidates=options.candidates
        if len(options.candidates) > 1
        else "".join(options.candidates) or None,
        define=dict(map(_classifier, options.bdt)),
        **given(options, "given sweight event_id one_per_event adjust_for adjustment"),
        **given(options, cuts=options.cut, weights=options.weight),
    )


def _classifier(assignment: str) -> tuple[str, Derived]:
    from ..selection.classifier import Classifier

    name, _, path = assignment.partition("=")
    if not path:
        raise InputError(f"--bdt takes NAME=MODEL.json, but got {assignment!r}")
    return name, Classifier.load(path)


def _check_outputs(options: Namespace, axes: tuple[Axis, ...]) -> None:
    """Once all the inputs are known."""
    if not options.counts_only:
        check_destination(options.output, axes)
    elif options.report:
        raise InputError("--report needs a result; write the counts with --save-counts")
    outputs = list(filter(None, (options.output, options.save_counts, options.report)))
    if len({Path(path).resolve() for path in outputs}) < len(outputs):
        raise InputError("--output, --save-counts and --report must be different files")
    for path in outputs:
        check_writable(path)
    if options.report:
        files_of(options.report)


def _read(
    options: Namespace, measurement: Measurement, samples: dict[str, _Flags]
) -> tuple[dict[str, dict[str, Counts]], Checkpoints]:
    """The counts of each sample's datasets, and the checkpoints that may have been written."""
    friends = {"friends": options.friend_path, "friend_tree": options.friend_tree}
    datasets = {
        name: as_datasets(flags.files, tree=options.tree, **({} if name else friends))
        for name, flags in samples.items()
    }
    with execution_of(options) as execution:
        whole, jobs = not options.counts_only, {}
        for i, (name, flags) in enumerate(samples.items()):
            own = replace(execution, checkpoint=f"{options.output}.checkpoint{f'-{i}' * (i > 0)}")
            asked = measurement.replace(adjust_for=(), adjustment=None) if name else measurement
            recipes = {"": flags.apply(asked).recipe}
            jobs[name] = plan_jobs(recipes, datasets[name], own, whole=whole, summed=not name)
        _check_outputs(options, measurement.axes)

        def work() -> dict[str, dict[str, Counts]]:
            return {n: {d: job.run()[""] for d, job in own.items()} for n, own in jobs.items()}

        fits = measurement.background.fits and whole
        counts = while_zfit_loads(work, execution) if fits else work()
    return counts, [job.execution.checkpoint for own in jobs.values() for job in own.values()]
