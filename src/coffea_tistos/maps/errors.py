"""The errors of each candidate's weight: its interval, its replicas, and its variations."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations, starmap

import numpy as np

from ..efficiency.estimate import Estimate
from ..efficiency.shifts import Shift, by_source, filled
from ..efficiency.uncertain import MAX_MODES, Link, Sparse, Terms, Uncertain, measured, terms_of
from ..stats import Array, in_strips, z_score
from .kinds import BinnedMap, Map
from .weighed import Weighed
from .weighting import Weighting

BLOCK = 2**21  # numbers in memory at a time
Changes = Callable[[Map], Array]  # of a map's flattened numbers, with one more axis first


def interval(weighed: Weighed) -> list[Array]:
    """Each weight's statistical bounds. Two particles in one bin share its error."""
    first, points = weighed.leaves[0]
    if weighed.is_lookup and isinstance(first, BinnedMap) and not first.interpolate:
        return [
            np.append(own, np.nan)[points.bin] for own in (first.nominal.low, first.nominal.high)
        ]
    by_estimate = defaultdict(list)
    for each, numbers, slope in weighed.slopes:
        by_estimate[each.estimate.key].append((each.estimate, numbers, slope))
    linked = [_linked(*zip(*own, strict=True)) for own in by_estimate.values()]
    squares = sum(starmap(_squares, linked))
    for (one, by_one), (other, by_other) in combinations(linked, 2):
        ours, theirs = _ancestors(one), _ancestors(other)
        for key in ours.keys() & theirs.keys():  # as of a scale factor and its own denominator
            root, pair = ours[key][0], (by_one @ ours[key][1], by_other @ theirs[key][1])
            covariance = pair[0].multiply(pair[1]) @ root.noise + _through_factors(root, *pair)
            squares += 2 * z_score(one.confidence) * z_score(other.confidence) * covariance[:, None]
    down, up = np.sqrt(np.maximum(squares, 0)).T
    ceiling = 1 if weighed.ceiling == 1 else np.inf
    return [(weighed.value - down).clip(0), (weighed.value + up).clip(max=ceiling)]


def _linked(
    estimates: Sequence[Estimate], numbers: Sequence[Array], slopes: Sequence[Array]
) -> tuple[Estimate, Sparse]:
    """The estimate that some leaves share, and the slopes as weights x its numbers."""
    from scipy.sparse import csr_array

    slope, index = np.vstack(slopes).T, np.vstack(numbers, dtype=np.int32).T
    starts = np.arange(len(slope) + 1, dtype=np.int32) * slope.shape[1]
    by = csr_array((slope.ravel(), index.ravel(), starts), (len(slope), estimates[0].value.size))
    by.sum_duplicates()
    return estimates[0], by


def _squares(own: Estimate, by: Sparse) -> Array:
    """Of the two halves of each weight's interval."""
    z, halves = z_score(own.confidence), [own.value - own.low, own.high - own.value]
    alone = (np.nan_to_num(halves).reshape(2, -1) ** 2 - z**2 * own.shared_variance).T
    # Where a weight falls as a number rises, the halves of that number change places.
    both = np.hstack([alone, alone[:, ::-1]]).reshape(-1, 2)
    signed = by.data**2, 2 * by.indices + (by.data < 0), by.indptr
    squares = type(by)(signed, (by.shape[0], len(both))) @ both
    return squares + z**2 * _through_factors(own, by, by)[:, None] if len(own.coupling) else squares


def _through_factors(own: Uncertain, first: Sparse, second: Sparse) -> Array:
    """For each row, the covariance of two sums of its numbers that is due to what bins share."""
    found, step = np.zeros(first.shape[0]), BLOCK // max(len(own.coupling), 1)
    for rows in (slice(start, start + step) for start in range(0, len(found), step)):
        ours = first[rows] @ own.flat_factors
        theirs = ours if second is first else second[rows] @ own.flat_factors
        found[rows] = np.einsum("nf,nf->n", in_strips(ours, own.coupling), theirs)
    return found


def _ancestors(own: Estimate) -> Terms:
    """Itself, if it was measured."""
    rows = np.arange(own.value.size)
    return terms_of([Link(own, rows, rows, np.ones(len(rows)))], len(rows))


def moved(weighed: Weighed, changes: Changes, dtype: type = np.float32) -> Array:
    """As changes x candidates."""
    n, widest = (
        len(changes(weighed.leaves[0].map)),
        max(own.numbers.size for _, own in weighed.leaves),
    )
    found: Array = np.empty((n, len(weighed.value)), dtype)
    step = BLOCK // max(widest, 1) + 1
    for part in (slice(start, start + step) for start in range(0, n, step)):
        found[part] = weighed.moved(lambda each: changes(each)[part])  # noqa: B023, used at once
    return found


def _for_each(weighting: Weighting, changes: Sequence[Array]) -> Changes:
    maps, tables = weighting.maps, [np.nan_to_num(own) for own in changes]
    return lambda each: next(own for other, own in zip(maps, tables, strict=True) if other is each)


def replicas(weighting: Weighting, n: int, seed: int) -> Changes:
    each = ((own.estimate, own.estimate.replicas(n, seed=seed)) for own in weighting.maps)
    return _for_each(weighting, [(drawn - own.value).reshape(n, -1) for own, drawn in each])


def _joint(weighting: Weighting) -> dict[str, Shift]:
    """Each variation's shifts in all maps, one map after the other."""
    each, found = [own.estimate for own in weighting.maps], dict[str, Shift]()
    for name, (source, *_) in (item for own in each for item in own.shifts.items()):
        parts = (
            [filled(part).ravel() for part in own.shifts[name][1:]]
            if name in own.shifts
            else np.zeros((3, own.value.size))
            for own in each
        )
        found[name] = Shift(source, *np.hstack([*parts]))
    return found


def _split(weighting: Weighting, found: Mapping[str, Array]) -> tuple[list[str], Changes]:
    ends = np.cumsum([own.estimate.value.size for own in weighting.maps])
    table = np.reshape([*found.values()], (len(found), ends[-1]))
    return [*found], _for_each(weighting, np.split(table, ends[:-1], axis=1))


def sources(weighting: Weighting) -> tuple[list[str], Changes]:
    """Those of one name move all maps together."""
    return _split(weighting, by_source(_joint(weighting)))


def variations(weighting: Weighting) -> tuple[list[str], Changes]:
    """With their noise."""
    return _split(weighting, {name: own.value for name, own in _joint(weighting).items()})


def modes(weighting: Weighting) -> Changes:
    """Independent statistical changes. Of too many, random ones stand for all."""
    estimates = [own.estimate for own in weighting.maps]
    terms = [*map(_ancestors, estimates)]
    roots = {root.key: root for own in terms for root, _ in measured(own) if (root.error > 0).any()}
    if sum(np.isfinite(root.value).sum() for root in roots.values()) > MAX_MODES:
        drawn = [own.deviations(MAX_MODES, 0) / np.sqrt(MAX_MODES) for own in estimates]
        return _for_each(weighting, drawn)
    found, tables = {key: root.modes() for key, root in roots.items()}, []
    for own, by in zip(estimates, terms, strict=True):
        size = own.value.size
        parts = (
            (by[k][1] @ m.T).T if k in by else np.zeros((len(m), size)) for k, m in found.items()
        )
        tables.append(np.vstack([np.zeros((0, size)), *parts]))
    return _for_each(weighting, tables)
