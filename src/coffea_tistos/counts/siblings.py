"""What the candidates of one event have in common, since only events are independent."""

from dataclasses import dataclass, field

import numpy as np

from ..stats import Array, with_each
from .cells import Cell

MASS_GROUPS = 10
CELLS = list(Cell)


@dataclass(frozen=True)
class Siblings:
    """The sums of w w' over ordered pairs of an event's candidates that have a similar mass.

    `places` are pairs x 2, each being a flattened bin times the number of `CELLS`, plus a cell.
    """

    places: Array = field(default_factory=lambda: np.zeros((0, 2), int))
    sums: Array = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def of(
        cls, event: Array, slot: Array, cell: Array, weight: Array, mass_bins: int
    ) -> "Siblings":
        bins, mass = np.divmod(slot.astype(int), mass_bins)
        place, group = bins * len(CELLS) + cell, mass * MASS_GROUPS // mass_bins
        # One row for each event, mass group and place, so that a huge event stays cheap.
        event = _numbered(event)
        rows = np.flatnonzero(np.bincount(event)[event] > 1)
        if not len(rows):
            return cls()
        n_places = int(place.max()) + 1
        keys = (event[rows] * MASS_GROUPS + group[rows]) * n_places + place[rows]
        keys, index = _distinct(keys)
        sums, squares = (np.bincount(index, weight[rows] ** n) for n in (1, 2))
        owner, place = np.divmod(keys, n_places)
        owner = _numbered(owner)
        first, second = with_each(owner, np.bincount(owner))
        products = sums[first] * sums[second] - squares[first] * (first == second)
        found, index = _distinct(place[first] * n_places + place[second])
        return cls(np.column_stack(np.divmod(found, n_places)), np.bincount(index, products))

    def __add__(self, other: "Siblings") -> "Siblings":
        places, sums = [self.places, other.places], [self.sums, other.sums]
        return Siblings(*_summed(np.concatenate(places), np.concatenate(sums)))

    def __mul__(self, factor: float) -> "Siblings":
        return Siblings(self.places, self.sums * factor)

    def moved(self, bins: Array) -> "Siblings":
        """`bins` has the new one of each old one, or -1 to leave it out."""
        old, cell = np.divmod(self.places, len(CELLS))
        kept = (bins[old] >= 0).all(axis=1)
        return Siblings(*_summed((bins[old] * len(CELLS) + cell)[kept], self.sums[kept]))


def _numbered(keys: Array) -> Array:
    """0, 1, ... for the distinct keys, which often are in order already."""
    if (keys[1:] >= keys[:-1]).all():
        return np.append(0, (keys[1:] != keys[:-1]).cumsum())
    return np.unique(keys, return_inverse=True)[1]


def _distinct(keys: Array) -> tuple[Array, Array]:
    """As `np.unique` with its inverse, but quicker for few values or for nearly sorted ones."""
    if keys.max() < 4 * len(keys):
        is_used = np.bincount(keys) > 0
        return np.flatnonzero(is_used), (is_used.cumsum() - 1)[keys]
    order, index = np.argsort(keys, kind="stable"), np.empty(len(keys), int)
    index[order] = numbers = _numbered(ordered := keys[order])
    return ordered[np.flatnonzero(np.diff(numbers, prepend=-1))], index


def _summed(places: Array, sums: Array) -> tuple[Array, Array]:
    _, first, index = np.unique(places[:, 0] << 32 | places[:, 1], True, True)
    return places[first], np.bincount(index, sums, len(first))
