"""From counts to a result: remove the background, check the sample, estimate, and keep a record."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np

from .background import Count, MethodLike, to_method
from .background.method import check_samples
from .background.parts import Index, extract
from .counts import MAGNITUDES, Counts, CutFlow, Input, Ledger, Loss, Step, join_inputs
from .efficiency.ratio import Inference
from .efficiency.record import Record
from .errors import InputError, prefixed, unknown
from .result import Result
from .settings import SIMULATION, AsDict
from .stats import CONFIDENCE, Interval
from .summing import Weighted, sum_up

MAX_WEIGHT = 1e50  # so that its fourth power is still a number
Refits = Mapping[Index, MethodLike]
Datasets = Counts | Mapping[str, Counts]
_Key = tuple[str, str]  # a dataset, and a category within it


def estimate(
    counts: Datasets,
    background: MethodLike | None = None,
    *,
    luminosity: Mapping[str, float] | None = None,
    refit: Refits | None = None,
    simulation: Datasets | None = None,
    controls: Mapping[str, Datasets] | None = None,
    interval: Interval = "generalised-wilson",
    confidence: float = CONFIDENCE,
    unfiltered: bool = False,
    min_entries: int = 0,
) -> Result:
    """The efficiencies of counts, or of the sum of several datasets' counts.

    >>> result = estimate(Counts.load("counts.npz"), FitAndCount("model.yaml"))

    `luminosity` weights each dataset, which has its own fits and its own N_sel. `refit` has another
    `background` method for single bins, by their index. The counts of the signal's `simulation`
    give each bin and cell its templates, or else the parameters that are fixed or constrained.
    `controls` fill the templates that name them. The other keywords are `Measurement`'s.
    """
    settings = Inference(
        interval=interval, confidence=confidence, unfiltered=unfiltered, min_entries=min_entries
    )
    method = to_method(background or Count())
    others = {index: to_method(other) for index, other in (refit or {}).items()}
    refits: list[AsDict] = [{"bin": i, "background": own.describe()} for i, own in others.items()]
    datasets = _by_name(counts)
    weights, filled = _weights(datasets, luminosity), _filled(datasets)
    _check_summable(list(filled.values()))
    for first, second in pairwise(filled.values()):
        if first.recipe.needs_same_lines:
            first.ledger.check_lines(second.ledger)
    given = dict(controls or {}) | ({} if simulation is None else {SIMULATION: simulation})
    check_samples([method, *others.values()], given)
    samples, behind = {}, {}
    for name, own in given.items():
        with prefixed(f"the sample {name}"):
            each = list(_filled(_by_name(own)).values())
            samples[name] = _sum_of(each)
        behind[name] = [Record.of([part], settings, Count().describe(), []) for part in each]
    parts = {
        (name, category): signal
        for name, own in filled.items()
        for category, signal in extract(own, samples, method, others).items()
    }

    def result_of(keys: list[_Key]) -> Result:
        sizes = {name: weights[name] * filled[name].layer(MAGNITUDES).sum() for name, _ in keys}
        each = [Weighted(parts[k], weights[k[0]], sizes[k[0]] / sum(sizes.values())) for k in keys]
        own = [filled[name] for name in sizes]
        record = replace(Record.of(own, settings, method.describe(), refits), samples=behind)
        result = sum_up(each, own, record)
        if len(sizes) == 1 < len(keys):
            result.datasets = {key[1]: result_of([key]) for key in keys}
        return result

    total = result_of(list(parts))
    if len(datasets) > 1:
        total.datasets = {n: result_of([key for key in parts if key[0] == n]) for n in filled}
        total.record = replace(total.record, luminosity=weights)
        total.notes += [f"The dataset {name} is empty." for name in datasets if name not in filled]
    return total


def _by_name(counts: Datasets) -> dict[str, Counts]:
    datasets = dict(counts) if isinstance(counts, Mapping) else {"": counts}
    for own in (own for own in datasets.values() if not isinstance(own, Counts)):
        raise InputError(f"expected counts, as `read` and `fill` give them, but got {own!r:.60}")
    return datasets


def _filled(datasets: Mapping[str, Counts]) -> dict[str, Counts]:
    if not (filled := {name: part for name, part in datasets.items() if part.entries.any()}):
        raise _nothing_left(list(datasets.values()))
    return filled


def _sum_of(datasets: list[Counts]) -> Counts:
    """Whatever their cuts and weights."""
    _check_summable(datasets)
    recipe = datasets[0].recipe
    bare = (
        (own.cells, own.layers, Ledger(spectrum=own.ledger.spectrum), own.siblings)
        for own in datasets
    )
    return reduce(add, (Counts(recipe, *parts) for parts in bare))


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
        datasets[0].check_compatible(
            counts, ignoring=("cuts", "weights", "define", "adjustment", "subsamples")
        )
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
