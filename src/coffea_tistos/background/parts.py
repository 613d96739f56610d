"""Removing the background from each category of a dataset, with other methods in some bins."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..counts import Counts
from ..errors import InputError, prefixed
from .method import Background, Samples
from .refinements import adjusted, strata_of, with_siblings
from .yields import Extraction, Yields, flatten

Index = tuple[int, ...]


class Signal(NamedTuple):
    """Of one dataset and category. `strata` sum to the signal that was `found`."""

    counts: Counts
    found: Extraction
    strata: list[Yields]
    adjusted: Yields | None
    calibration: dict[str, float]


def extract(
    counts: Counts, samples: Samples, method: Background, refit: Mapping[Index, Background]
) -> dict[str, Signal]:
    """For each category that has candidates. Without categories there is one, with no name."""
    listed = list(refit.values())
    others = [other for i, other in enumerate(listed) if listed.index(other) == i]
    extracted = {}
    for name, part in method.split(counts, samples).items():
        if not part.counts.entries.any():
            continue
        with prefixed(name):
            found = part.extract()
            for other in others:
                again = other.split(counts, samples).get(name, part._replace(method=other))
                indices = [index for index, own in refit.items() if own == other]
                found = _with_bins(found, again.extract(), indices, (*map(len, part.counts.axes),))
        extracted[name] = _refined(part.counts, found)
    return extracted


def _refined(counts: Counts, found: Extraction) -> Signal:
    found = replace(found, yields={n: with_siblings(y, counts) for n, y in found.yields.items()})
    signal = next(iter(found.yields.values()))
    own = signal, counts, np.broadcast_to(found.weights, flatten(counts)[0].shape)
    by_models = adjusted(*own) if counts.recipe.adjust_for else (None, {})
    return Signal(counts, found, strata_of(*own), *by_models)


def _with_bins(found: Extraction, again: Extraction, bins: list[Index], shape: Index) -> Extraction:
    rows = np.arange(np.prod(shape, dtype=int))
    for index in bins:
        if index not in np.ndindex(shape):
            raise InputError(f"there is no bin {index} in a binning of the shape {shape}")
        rows[np.ravel_multi_index(index, shape)] += len(rows)
    both = in_common([found.yields, again.yields])
    fits = [f for f in found.fits if f.bin not in bins] + [f for f in again.fits if f.bin in bins]
    yields = {name: Yields.stack(own).take(rows) for name, own in both.items()}
    is_other = (rows >= len(rows))[:, None, None]
    weights = np.where(is_other, again.weights, found.weights)
    return replace(found, yields=yields, weights=weights, fits=fits)


def in_common(each: Sequence[Mapping[str, Yields]]) -> dict[str, list[Yields]]:
    """The components that all have. The first is the signal, whatever each calls it."""
    if not all(each):
        return {}
    signal, *others = each[0]
    shared = (name for name in others if all(name in own for own in each))
    found = {name: [own[name] for own in each] for name in shared}
    return {signal: [next(iter(own.values())) for own in each]} | found
