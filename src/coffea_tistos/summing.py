"""One result from the signals of several datasets and categories, with its notes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from . import tables
from .background.parts import Signal, in_common
from .background.yields import Yields
from .counts import Counts
from .counts.cells import BY_SUBSAMPLE
from .efficiency.estimate import Efficiency
from .efficiency.grouping import Grouping, in_categories
from .efficiency.ratio import RIVAL_BIAS
from .efficiency.record import Record
from .efficiency.sample import limits_of
from .efficiency.subsamples import record_deviations, split_yields
from .fit.results import FitResult, Fits
from .result import Result
from .stats import Status


class Weighted(NamedTuple):
    """A signal, its dataset's luminosity weight, and that dataset's share of the sum."""

    signal: Signal
    weight: float
    share: float

    def prepared(self, yields: Yields) -> Yields:
        combined = in_categories(yields, self.signal.counts)
        return combined.scaled(self.weight).sharing_samples(self.share)


def sum_up(parts: list[Weighted], datasets: list[Counts], record: Record) -> Result:
    """The plain result, or the adjusted one that has it beside."""
    plain = _result(parts, datasets, record, is_adjusted=False)
    if not record.recipe.adjust_for:
        return plain
    adjusted = _result(parts, datasets, record, is_adjusted=True)
    adjusted.unadjusted = replace(plain, fits=Fits(), sweights=None)
    if len(parts) == 1:
        adjusted.adjustment = datasets[0].ledger.adjustment | {
            "scales": parts[0].signal.calibration
        }
    return adjusted


def _result(
    parts: list[Weighted], datasets: list[Counts], record: Record, *, is_adjusted: bool
) -> Result:
    def stacked(each: Iterable[Mapping[str, Yields]]) -> dict[str, Yields]:
        common = in_common(list(each)).items()
        return {n: Yields.stack([*map(Weighted.prepared, parts, own)]) for n, own in common}

    options, first = record.inference, parts[0].signal
    limits = limits_of(datasets, unfiltered=options.unfiltered, is_adjusted=is_adjusted)
    limits.origin = record.origin
    found = [part.signal.found for part in parts]
    for own in found:
        limits.notes += own.notes + _fit_notes(own.fits)

    yields = stacked(own.yields for own in found)
    signal = next(iter(yields))
    if is_adjusted:
        yields = {signal: Yields.stack([p.prepared(y) for p in parts if (y := p.signal.adjusted)])}
    elif any(len(part.signal.strata) > 1 for part in parts):
        yields[signal] = Yields.stack([_strata(part) for part in parts])
        limits.notes.append("N_sel is counted apart with and without TOS at the earlier levels.")
    groupings = {n: Grouping(y, first.counts.recipe, limits, options) for n, y in yields.items()}
    components = {name: grouping.efficiencies() for name, grouping in groupings.items()}
    if all(part.signal.counts.has(BY_SUBSAMPLE) for part in parts):
        each = [part.prepared(split_yields(part.signal)) for part in parts]
        split = Grouping(Yields.stack(each), first.counts.recipe, limits, options).efficiencies()
        for kind, efficiency in components[signal].items():
            record_deviations(efficiency, split[kind], len(each[0].coupling))
    notes = [*dict.fromkeys(limits.notes), *_total_notes(components[signal], groupings[signal])]
    sums = groupings[signal].counts(stacked(own.windows for own in found))
    result = Result(first.counts.axes, components, sums, notes, record)
    result.other_counts = {
        name: own.counts({}) for name, own in groupings.items() if name != signal
    }
    if len(parts) == 1:
        main, result.sweights = next(iter(components[signal].values())), first.found.sweights
        each_fit = ((fit, main if fit.bin else main.total) for fit in first.found.fits)
        result.fits = Fits(
            replace(fit, efficiency=own if len(fit.bin or ()) == len(own.axes) else None)
            for fit, own in each_fit
        )
    return result


def _strata(part: Weighted) -> Yields:
    """They follow the same fitted shapes."""
    each = [part.prepared(own) for own in part.signal.strata]
    factors = np.concatenate([own.factors for own in each])
    return replace(Yields.stack(each), factors=factors, coupling=each[0].coupling)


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
    views = (view for own in efficiencies.values() for view in own.views().values())
    if any((view.status == Status.CORRELATED).any() for view in views):
        names = " ".join(grouping.limits.correlation.variables)
        notes.append(f"Within the bins, TIS and TOS both depend on {names}. Use `adjust_for`.")
    return notes + [
        f"{part.total.details['extrapolated']:.1%} of N_sel in the {tables.TITLES[kind]} total "
        "lies below the trigger's threshold."
        + f" Without those bins it is {tables.interval(part.measurable_total)}."
        * (part.measurable_total is not part.total)
        for kind, part in efficiencies.items()
        if part.total.status == Status.EXTRAPOLATED
    ]
