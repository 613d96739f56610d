"""From counts to a result: remove the background, check the sample, estimate, and keep a record."""

import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, reduce
from typing import Any

import numpy as np

from coffea_tistos.background import Extraction, Yields, remove_background
from coffea_tistos.config.definition import Estimation
from coffea_tistos.config.methods import Count, Method
from coffea_tistos.efficiency.estimates import TITLES, Efficiency
from coffea_tistos.efficiency.estimator import RIVAL_BIAS
from coffea_tistos.efficiency.grouping import Grouping, categories_of, kinds_of
from coffea_tistos.efficiency.sample import Limits, check_sample
from coffea_tistos.errors import InputError, unknown
from coffea_tistos.fill.counts import Counts
from coffea_tistos.fill.ledger import Ledger, join_inputs
from coffea_tistos.fit.diagnostics import FitResult
from coffea_tistos.result import Result
from coffea_tistos.stats.status import Status

MAX_WEIGHT = 1e50  # so that its fourth power is still a number
_PACKAGES = ("numpy", "awkward", "uproot", "hist", "coffea", "zfit", "hepstats")
Refits = Mapping[tuple[int, ...], Method]


def estimate(
    counts: Counts | Mapping[str, Counts],
    background: Method | None = None,
    *,
    luminosity: Mapping[str, float] | None = None,
    refit: Refits | None = None,
    **options: Any,
) -> Result:
    """The efficiencies of counts, or of the sum of several datasets' counts.

    Parameters
    ----------
    background
        How to remove the background; by default not at all.
    luminosity
        A weight for each dataset. Each has its own fits and its own N_sel.
    refit
        Another method for single bins, by their index.
    options
        `interval`, `confidence`, `unfiltered` and `min_entries`, as in `Measurement`.
    """
    settings, method = Estimation(**options), background or Count()
    datasets = {"": counts} if isinstance(counts, Counts) else dict(counts)
    weights = _weights(datasets, luminosity)
    filled = {name: part for name, part in datasets.items() if part.tallies[0].any()}
    if not filled:
        raise _nothing_left(datasets)
    first = next(iter(filled.values()))
    _check_summable(list(filled.values()))
    found = {name: _extract(part, method, refit or {}) for name, part in filled.items()}

    def result_of(names: list[str]) -> Result:
        limits = Limits()
        for name in names:
            check_sample(filled[name], limits, unfiltered=settings.unfiltered)
            limits.notes += found[name].notes + _fit_notes(found[name].fits)

        def stacked(parts: list[dict[str, Yields]]) -> dict[str, Yields]:
            return {
                key: Yields.stack(
                    [
                        part[key].combine(categories_of(filled[name])).scaled(weights[name])
                        for name, part in zip(names, parts, strict=True)
                    ]
                )
                for key in parts[0]
            }

        groupings = {
            component: Grouping(yields, first.axes, kinds_of(first), limits, settings)
            for component, yields in stacked([found[name].yields for name in names]).items()
        }
        components = {name: grouping.efficiencies() for name, grouping in groupings.items()}
        signal = next(iter(groupings))
        notes = [*dict.fromkeys(limits.notes), *_total_notes(components[signal], groupings[signal])]
        record = _record([filled[name] for name in names], method, settings, refit or {})
        sums = groupings[signal].counts(stacked([found[name].windows for name in names]))
        result = Result(first.axes, components, sums, [], notes, record)
        if len(names) == 1:
            result.fits, result.sweights = found[names[0]].fits, found[names[0]].sweights
        return result

    total = result_of(list(filled))
    if len(datasets) > 1:
        total.datasets = {name: result_of([name]) for name in filled}
        total.record["luminosity"] = weights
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
    inputs: dict[str, Any] = {}
    for counts in datasets:
        datasets[0].check_compatible(counts, ignoring=("cuts", "weights", "define"))
        cuts = repr(counts.definition["cuts"])
        inputs[cuts] = join_inputs(inputs.get(cuts, {}), counts.ledger.inputs)
        mean_weight = counts.tallies[1].sum() / counts.tallies[0].sum()
        if not 1 / MAX_WEIGHT < mean_weight < MAX_WEIGHT:
            span = f"{1 / MAX_WEIGHT:g} to {MAX_WEIGHT:g}"
            raise InputError(f"the mean weight is {mean_weight:g}, outside the limits of {span}")


def _nothing_left(datasets: Mapping[str, Counts]) -> InputError:
    flow: Counter[str] = sum((Counter(c.ledger.flow) for c in datasets.values()), Counter())
    read = flow.pop("read", 0)
    if not flow:
        paths = [entry["path"] for c in datasets.values() for entry in c.ledger.inputs.values()]
        return InputError(f"there are no entries in {', '.join(paths) or 'the sample':.200}")
    reason, n = list(flow.items())[-1]
    counts = next(iter(datasets.values()))
    for axis in counts.histogram.axes[1:]:
        if reason.endswith(f"range of {axis.name}") and axis.traits.ordered:
            reason += f", [{axis.edges[0]:g}, {axis.edges[-1]:g}); check its units"
    return InputError(f"none of {read:,} candidates is left; the last {n:,} were lost to: {reason}")


def _extract(counts: Counts, method: Method, refit: Refits) -> Extraction:
    found = remove_background(counts, method)
    shape = tuple(map(len, counts.axes))
    for index, other in refit.items():
        if len(index) != len(shape) or not all(
            0 <= i < n for i, n in zip(index, shape, strict=True)
        ):
            raise InputError(f"there is no bin {index} in a binning of the shape {shape}")
        again = remove_background(counts, other)
        rows = np.arange(int(np.prod(shape)))
        rows[np.ravel_multi_index(index, shape)] += len(rows)
        signal, *others = found.yields
        twins = {signal: next(iter(again.yields))} | {n: n for n in others if n in again.yields}
        found = replace(
            found,
            yields={
                name: Yields.stack([found.yields[name], again.yields[twin]]).take(rows)
                for name, twin in twins.items()
            },
            fits=[f for f in found.fits if f.bin != index]
            + [f for f in again.fits if f.bin == index],
        )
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
        if total.status == Status.OK:
            bias = grouping.binning_bias(total)
            if abs(bias) > RIVAL_BIAS * total.error:
                notes.append(
                    "The bins are wide for this much data: if the efficiencies vary smoothly "
                    f"within them, the TOS total is off by about {bias:+.2g}. Use finer bins."
                )
    return notes + [
        f"{part.total.details['extrapolated']:.1%} of N_sel in the {TITLES[kind]} total lies below "
        f"the trigger's threshold. Without those bins it is {part.measurable_total.cell()}."
        for kind, part in efficiencies.items()
        if part.total.status == Status.EXTRAPOLATED
    ]


def _record(
    datasets: list[Counts], method: Method, settings: Estimation, refit: Refits
) -> dict[str, Any]:
    ledgers = [replace(counts.ledger, inputs={}) for counts in datasets]
    ledger: Ledger = reduce(lambda a, b: a.merge(b, same_lines=False)[0], ledgers)
    inputs = {key: entry for counts in datasets for key, entry in counts.ledger.inputs.items()}
    refits = [{"bin": index, "background": other.describe()} for index, other in refit.items()]
    chosen = {"background": method.describe(), "refit": refits}
    return {
        "settings": datasets[0].definition | settings.model_dump() | chosen,
        "expressions": ledger.expressions,
        "lines": ledger.lines,
        "flow": ledger.flow,
        "candidates_per_event": ledger.candidates / ledger.events if ledger.events else None,
        "inputs": [
            entry | {"entries": sum(stop - start for start, stop in entry["ranges"])}
            for entry in inputs.values()
        ],
        "skipped": ledger.skipped,
        "versions": _versions(),
    }


@cache
def _versions() -> dict[str, str]:
    from importlib.metadata import version

    python = {"python": sys.version.split()[0]}
    return python | {name: version(name) for name in ("coffea-tistos", *_PACKAGES)}
