"""From counts to a result: remove the background, check the sample, estimate, and keep a record."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from . import tables
from .background import Count, MethodLike, to_method
from .background.method import Background
from .background.yields import Extraction, Yields
from .counts import MAGNITUDES, Counts, CutFlow, Input, Loss, Step, join_inputs
from .efficiency.estimate import Efficiency
from .efficiency.grouping import Grouping, categories_of
from .efficiency.record import Record
from .efficiency.sample import Limits, check_sample
from .efficiency.tistos import RIVAL_BIAS, Inference
from .errors import InputError, unknown
from .fit.results import FitResult, Fits
from .result import Result
from .settings import AsDict
from .stats import CONFIDENCE, Interval, Status

MAX_WEIGHT = 1e50  # so that its fourth power is still a number
Index = tuple[int, ...]
Refits = Mapping[Index, MethodLike]


def estimate(
    counts: Counts | Mapping[str, Counts],
    background: MethodLike | None = None,
    *,
    luminosity: Mapping[str, float] | None = None,
    refit: Refits | None = None,
    interval: Interval = "generalised-wilson",
    confidence: float = CONFIDENCE,
    unfiltered: bool = False,
    min_entries: int = 0,
) -> Result:
    """The efficiencies of counts, or of the sum of several datasets' counts.

    >>> result = estimate(Counts.load("counts.npz"), FitAndCount("model.yaml"))

    `luminosity` weights each dataset, which has its own fits and its own N_sel. `refit` has another
    `background` method for single bins, by their index. The other keywords are `Measurement`'s.
    """
    settings = Inference(
        interval=interval, confidence=confidence, unfiltered=unfiltered, min_entries=min_entries
    )
    method = to_method(background or Count())
    others = {index: to_method(other) for index, other in (refit or {}).items()}
    refits: list[AsDict] = [{"bin": i, "background": own.describe()} for i, own in others.items()]
    datasets = {"": counts} if isinstance(counts, Counts) else dict(counts)
    weights = _weights(datasets, luminosity)
    filled = {name: part for name, part in datasets.items() if part.entries.any()}
    if not filled:
        raise _nothing_left(list(datasets.values()))
    first = next(iter(filled.values()))
    _check_summable(list(filled.values()))
    found = {name: _extract(part, method, others) for name, part in filled.items()}

    def stacked(parts: dict[str, dict[str, Yields]]) -> dict[str, Yields]:
        def scaled(name: str, key: str) -> Yields:
            return parts[name][key].combine(categories_of(filled[name])).scaled(weights[name])

        keys = next(iter(parts.values()))
        return {key: Yields.stack([scaled(name, key) for name in parts]) for key in keys}

    def result_of(names: list[str]) -> Result:
        limits = Limits()
        for name in names:
            check_sample(filled[name], limits, unfiltered=settings.unfiltered)
            limits.notes += found[name].notes + _fit_notes(found[name].fits)

        yields = stacked({name: found[name].yields for name in names})
        groupings = {c: Grouping(y, first.recipe, limits, settings) for c, y in yields.items()}
        components = {name: grouping.efficiencies() for name, grouping in groupings.items()}
        signal = next(iter(groupings))
        notes = [*dict.fromkeys(limits.notes), *_total_notes(components[signal], groupings[signal])]
        record = Record.of([filled[name] for name in names], settings, method.describe(), refits)
        sums = groupings[signal].counts(stacked({name: found[name].windows for name in names}))
        result = Result(first.axes, components, sums, notes, record)
        if len(names) == 1:
            result.fits, result.sweights = Fits(found[names[0]].fits), found[names[0]].sweights
        return result

    total = result_of(list(filled))
    if len(datasets) > 1:
        total.datasets = {name: result_of([name]) for name in filled}
        total.record = replace(total.record, luminosity=weights)
        total.notes += [f"The dataset {name} is empty." for name in datasets if name not in filled]
    return total


def _weights(datasets: Mapping[str, Counts], given: Mapping[str, float] | None) -> dict[str, float]:
    if given is None:
        return dict.fromkeys(datasets, 1.0)
    for name in given.keys() - datasets.keys():
        raise unknown("dataset", name, datasets)
    for name in datasets:
        if not 0 < given.get(name, 0) < np.inf:
            raise InputError(f"the dataset {name} needs a positive luminosity weight")
    return dict(given)


def _check_summable(datasets: list[Counts]) -> None:
    """Datasets can share files only if their cuts differ, as those of run ranges do."""
    inputs: dict[object, dict[str, Input]] = {}
    for counts in datasets:
        datasets[0].check_compatible(counts, ignoring=("cuts", "weights", "define"))
        cuts = counts.recipe.cuts
        inputs[cuts] = join_inputs(inputs.get(cuts, {}), counts.ledger.inputs)
        mean_weight = counts.layer(MAGNITUDES).sum() / counts.entries.sum()
        if not 1 / MAX_WEIGHT < mean_weight < MAX_WEIGHT:
            span = f"{1 / MAX_WEIGHT:g} to {MAX_WEIGHT:g}"
            raise InputError(f"the mean weight is {mean_weight:g}, outside the limits of {span}")


def _nothing_left(datasets: list[Counts]) -> InputError:
    flow = sum((counts.ledger.flow for counts in datasets), CutFlow())
    if not (losses := [(step, n) for step, n in flow.lost.items() if n]):
        paths = [entry.path for counts in datasets for entry in counts.ledger.inputs.values()]
        return InputError(f"there are no entries in {', '.join(paths) or 'the sample':.200}")
    step, n = losses[-1]
    reason = f"the last {n:,} were lost to: {step}"
    for axis in datasets[0].recipe.all_axes if datasets else ():
        if step == Step(Loss.OUTSIDE, axis.name) and axis.traits.ordered:
            reason += f", [{axis.edges[0]:g}, {axis.edges[-1]:g}); check its units"
    return InputError(f"none of {flow.read:,} candidates is left; {reason}")


def _extract(counts: Counts, method: Background, refit: Mapping[Index, Background]) -> Extraction:
    found = method.extract(counts)
    shape = tuple(map(len, counts.axes))
    for index, other in refit.items():
        if index not in np.ndindex(shape):
            raise InputError(f"there is no bin {index} in a binning of the shape {shape}")
        again = other.extract(counts)
        rows = np.arange(int(np.prod(shape)))
        rows[np.ravel_multi_index(index, shape)] += len(rows)
        signal, *others = found.yields
        twins = {signal: next(iter(again.yields))} | {n: n for n in others if n in again.yields}
        both = {n: Yields.stack([found.yields[n], again.yields[twin]]) for n, twin in twins.items()}
        fits = [f for f in found.fits if f.bin != index] + [f for f in again.fits if f.bin == index]
        found = replace(found, yields={n: own.take(rows) for n, own in both.items()}, fits=fits)
    return found


def _fit_notes(fits: list[FitResult]) -> list[str]:
    troubled = sorted((fit for fit in fits if fit.problems), key=lambda fit: fit.converged)
    notes = [f"Fit of {fit.label}: {'; '.join(fit.problems)}." for fit in troubled[:5]]
    return notes + [f"{len(troubled) - 5} more fits have problems."] * (len(troubled) > 5)


def _total_notes(efficiencies: Mapping[str, Efficiency], grouping: Grouping) -> list[str]:
    notes = []
    total = next(iter(efficiencies.values())).total
    if "block" in total.details and np.isfinite(total.value):
        _, sizes = np.unique(total.details["block"], return_counts=True)
        if len(pooled := sizes[sizes > 1]):
            notes.append(
                f"For the totals, sparse bins pool their eff_TIS with neighbours: {pooled.sum()} "
                f"bins form {len(pooled)} block{'s' * (len(pooled) > 1)}."
            )
        bias = grouping.binning_bias(total) if total.status == Status.OK else 0
        if abs(bias) > RIVAL_BIAS * total.error:
            notes.append(
                "The bins are wide for this much data: if the efficiencies vary smoothly "
                f"within them, the TOS total is off by about {bias:+.2g}. Use finer bins."
            )
    return notes + [
        f"{part.total.details['extrapolated']:.1%} of N_sel in the {tables.TITLES[kind]} total "
        "lies below the trigger's threshold. Without those bins it is "
        f"{tables.interval(part.measurable_total)}."
        for kind, part in efficiencies.items()
        if part.total.status == Status.EXTRAPOLATED
    ]
