"""Weighted samples in common cells, for their separation power."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .arrays import Array, effective_size, hash_rows
from .reduction import out_of_fold_scores

MAX_CELLS = 4096
MAX_IN_CELLS, MAX_DIMENSIONS = 2, 500
MIN_DISTINCT = 50


@dataclass(frozen=True)
class Sample:
    """Candidates, with one column for each dimension, and their weights.

    >>> separation_power(Sample(signal, weights), background)
    """

    values: ArrayLike
    weights: ArrayLike | None = None

    def arrays(self) -> tuple[Array, Array]:
        values = np.asarray(self.values, float)
        values = values.reshape(len(values), -1) if len(values) else values.reshape(0, 1)
        weights = np.ones(len(values)) if self.weights is None else np.asarray(self.weights, float)
        if weights.shape != (len(values),):
            raise InputError(f"a sample has {len(values)} candidates but {weights.size} weights")
        if not (np.isfinite(weights).all() and weights.sum() > 0):
            raise InputError("a sample is empty, or its weights have no positive, finite sum")
        return values, weights


def _aligned(samples: list[Sample]) -> list[tuple[Array, Array]]:
    """DataFrames go by the names of their columns."""
    names = [list(getattr(own.values, "columns", ())) for own in samples]
    found = [own.arrays() for own in samples]
    if all(names):
        if any({*own} != {*names[0]} for own in names):
            raise InputError(f"the samples have different columns: {names!s:.200}")
        found = [
            (v[:, [*map(own.index, names[0])]], w) for (v, w), own in zip(found, names, strict=True)
        ]
    for rows, columns in (values.shape for values, _ in found):
        if columns > min(max(rows, 1), MAX_DIMENSIONS):
            shape = f"a sample has {rows:,} rows and {columns:,} columns"
            raise InputError(
                f"{shape}; give a row for each candidate, and up to {MAX_DIMENSIONS} columns"
            )
    return found


def _without_clones(samples: list[tuple[Array, Array]]) -> list[tuple[Array, Array]]:
    """Equal rows are one candidate, unless the samples share rows too, as discrete values do."""
    hashes = [hash_rows(values.T) for values, _ in samples]
    each = [np.unique(own, return_index=True, return_inverse=True) for own in hashes]
    distinct = [own[0] for own in each]
    shared = sum(map(len, distinct)) - len(np.unique(np.concatenate(distinct)))
    repeated = sum(int((np.bincount(own[2]) > 1).sum()) for own in each)
    if min(map(len, distinct)) < MIN_DISTINCT or repeated <= 20 * shared:
        return samples
    return [
        (v[first], np.bincount(which, w))
        for (v, w), (_, first, which) in zip(samples, each, strict=True)
    ]


def in_cells(given: list[Sample], bounds: Array | None) -> tuple[Array, Array]:
    """Cut the pooled sample into equally full cells, one dimension after another.

    Equal values stay together, so discrete variables need no special care. NaN is a value too.
    """
    samples = _aligned(given)
    if len({values.shape[1] for values, _ in samples}) > 1:
        raise InputError("the samples have different numbers of dimensions")
    samples = _without_clones(samples)
    if bounds is not None:
        inside = [((v >= bounds[:, 0]) & (v <= bounds[:, 1])).all(axis=1) for v, _ in samples]
        samples = [Sample(v[i], w[i]).arrays() for (v, w), i in zip(samples, inside, strict=True)]
    values = np.concatenate([v for v, _ in samples])
    if values.shape[1] > max(MAX_IN_CELLS, len(samples) - 1):
        values = _scores(samples)
    share = np.concatenate([np.abs(w) / np.abs(w).sum() for _, w in samples])
    effective = min(effective_size(w.sum(), w @ w) for _, w in samples)
    dimensions = values.shape[1]
    wanted = min(2 * effective ** (dimensions / (dimensions + 2)), effective / 20, MAX_CELLS)
    splits = max(round(wanted ** (1 / dimensions)), 2)
    cells = np.zeros(len(values), int)
    for column in values.T:
        _, rank = np.unique(column, return_inverse=True)
        if rank.max() < 2 * splits:
            cells = cells * (rank.max() + 1) + rank
        else:
            cells = 2 * (cells * splits + _quantile(cells, rank, share, splits)) + np.isnan(column)
        _, cells = np.unique(cells, return_inverse=True)
    ends = pairwise(np.cumsum([0, *(len(w) for _, w in samples)]))
    parts = [(cells[start:stop], w) for (start, stop), (_, w) in zip(ends, samples, strict=True)]
    sums = [[np.bincount(own, w**power, cells.max() + 1) for own, w in parts] for power in (1, 2)]
    return np.array(sums[0]), np.array(sums[1])


def _scores(samples: list[tuple[Array, Array]]) -> Array:
    """Of each class against the last one. Their likelihood ratios hold all the information."""
    values, weights = (np.concatenate(own) for own in zip(*samples, strict=True))
    owner = np.arange(len(samples)).repeat([len(w) for _, w in samples])
    last, found = owner == len(samples) - 1, []
    for own in (owner == i for i in range(len(samples) - 1)):
        found.append(out_of_fold_scores(values, own, weights * (own | last)))
    return np.column_stack(found)


def _quantile(cells: Array, rank: Array, share: Array, splits: int) -> Array:
    """Which of `splits` equally full parts of its cell each value lies in."""
    keys, key_of = np.unique(cells * (rank.max() + 1) + rank, return_inverse=True)
    cell, content = keys // (rank.max() + 1), np.bincount(key_of, share)
    totals = np.bincount(cell, content)
    middle = content.cumsum() - content / 2 - (totals.cumsum() - totals)[cell]
    part = splits * middle / np.where(totals > 0, totals, 1)[cell]
    return part.astype(int).clip(0, splits - 1)[key_of]
