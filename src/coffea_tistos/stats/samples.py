"""Weighted samples in common cells, for their separation power."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .arrays import Array, effective_size
from .hashes import distinct, quick_hash
from .levels import level_finder
from .reduction import out_of_fold_scores

MAX_CELLS, MIN_IN_CELL = 4096, 20
MAX_IN_CELLS, MAX_DIMENSIONS = 2, 500
MIN_DISTINCT = 50
RARE = 1e-4  # a share of clones that changes nothing
ENOUGH = 100_000  # candidates of each sample, to find the cells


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
    hashes = [quick_hash([*values.T]) for values, _ in samples]
    limit = np.uint64((2**64 - 1) // (min(map(len, hashes)) // ENOUGH or 1))  # enough to judge by
    each, sizes = zip(
        *(np.unique(own[own <= limit], return_counts=True) for own in hashes), strict=True
    )
    if min(map(len, each)) < MIN_DISTINCT:
        return samples
    repeated = [np.count_nonzero((own > 1) & ~_is_spike(own)) for own in sizes]
    shared = sum(map(len, each)) - len(distinct(np.concatenate(each)))
    is_rare = all(n <= RARE * len(own) for n, own in zip(repeated, each, strict=True))
    return samples if is_rare or sum(repeated) <= 20 * shared else [*map(_merged, samples, hashes)]


def _is_spike(sizes: Array) -> Array:
    """A value that alone would outweigh all others, such as 999 for "missing", is no clone."""
    return sizes**2 > np.median(sizes) * sizes.sum()


def _merged(sample: tuple[Array, Array], hashes: Array) -> tuple[Array, Array]:
    (values, weights), (_, first, which, sizes) = sample, np.unique(hashes, True, True, True)
    kept = ~_is_spike(sizes)
    alone, sums = np.flatnonzero(~kept[which]), np.bincount(which, weights)[kept]
    return values[np.append(first[kept], alone)], np.append(sums, weights[alone])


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
    if samples[0][0].shape[1] > max(MAX_IN_CELLS, len(samples) - 1):
        scores = np.split(_scores(samples), np.cumsum([len(w) for _, w in samples]))
        samples = [(own, w) for own, (_, w) in zip(scores, samples, strict=False)]
    effective = min(effective_size(float(w.sum()), float(w @ w)) for _, w in samples)
    dimensions = samples[0][0].shape[1]
    most = min(effective / MIN_IN_CELL, MAX_CELLS)
    wanted = min(2 * effective ** (dimensions / (dimensions + 2)), most)
    cuts = _cuts(samples, max(round(wanted ** (1 / dimensions)), 2), most)
    sums = np.zeros((2, len(samples), cuts[-1].table.max() + 1))
    for i, (values, weights) in enumerate(samples):
        for rows in (slice(start, start + ENOUGH) for start in range(0, len(weights), ENOUGH)):
            cells: Array | int = 0
            for cut, column in zip(cuts, values[rows].T, strict=True):
                cells = cut.apply(cells, column)
            sums[:, i] += [np.bincount(cells, weights[rows] ** n, sums.shape[-1]) for n in (1, 2)]
    return sums[0], sums[1]


def _scores(samples: list[tuple[Array, Array]]) -> Array:
    """Of each class against the last one. Their likelihood ratios hold all the information."""
    values, weights = (np.concatenate(own) for own in zip(*samples, strict=True))
    owner = np.arange(len(samples)).repeat([len(w) for _, w in samples])
    last, found = owner == len(samples) - 1, []
    for own in (owner == i for i in range(len(samples) - 1)):
        found.append(out_of_fold_scores(values, own, weights * (own | last)))
    return np.column_stack(found)


class _Cut(NamedTuple):
    """The `table` has the new cell of each old one and each level of a dimension."""

    level: Callable[[Array], Array]
    table: Array

    def apply(self, cells: Array | int, column: Array) -> Array:
        return self.table.take(self.level(column) + cells * self.table.shape[1])


def _cuts(samples: list[tuple[Array, Array]], splits: int, most: float) -> list[_Cut]:
    rng = np.random.default_rng(0)
    chosen = [rng.integers(len(w), size=ENOUGH) if len(w) > ENOUGH else ... for _, w in samples]
    some = [(v[rows], abs(w[rows])) for (v, w), rows in zip(samples, chosen, strict=True)]
    share = np.concatenate([w / (w.sum() or 1) for _, w in some])
    cuts, cells, n_cells = list[_Cut](), np.zeros(len(share), int), 1
    for done, column in enumerate(columns := np.concatenate([v for v, _ in some]).T, 1):
        enough = share.sum() / most * splits ** (len(columns) - done)
        cell, start = _starts(cells, column, share, splits, enough)
        edges, level = np.unique(start, return_inverse=True)
        is_new = np.zeros((n_cells, len(edges) + 2), bool)
        is_new[:, [0, -1]] = is_new[cell, level + 1] = True
        cuts.append(_Cut(level_finder(edges), is_new.cumsum().reshape(n_cells, -1) - 1))
        cells, n_cells = cuts[-1].apply(cells, column), int(is_new.sum())
    return cuts


def _starts(
    cells: Array, column: Array, share: Array, splits: int, enough: float
) -> tuple[Array, Array]:
    """The cells, and the values at which their further parts begin.

    The parts are equally full, but a repeated value with `enough` of a share is one by itself.
    """
    values, rank = np.unique(column, return_inverse=True)
    keys, key_of, sizes = np.unique(cells * len(values) + rank, False, True, True)
    (cell, rank), content = np.divmod(keys, len(values)), np.bincount(key_of, share)
    totals = np.bincount(cell, content)
    middle = content.cumsum() - content / 2 - (totals.cumsum() - totals)[cell]
    part = (splits * middle / np.where(totals > 0, totals, 1)[cell]).astype(int).clip(0, splits - 1)
    is_alone = (len(values) <= 2 * splits) | ((content >= enough) & (sizes >= MIN_IN_CELL))
    is_start = (np.diff(part) != 0) | is_alone[1:] | is_alone[:-1]
    is_start &= (np.diff(cell) == 0) & ~np.isnan(values[rank[1:]])
    return cell[1:][is_start], values[rank[1:][is_start]]
