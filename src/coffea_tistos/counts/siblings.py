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
        event = _numbered(event)
        if not len(rows := np.flatnonzero(np.bincount(event).take(event) > 1)):
            return cls()
        event, slot, cell, weight = (own.take(rows) for own in (event, slot, cell, weight))
        bins = slot // mass_bins
        group = (slot - bins * mass_bins) * MASS_GROUPS // mass_bins
        place = bins * len(CELLS) + cell
        # One row for each event, mass group and place, so that a huge event stays cheap.
        bits = int(place.max()).bit_length()
        keys, index = _distinct((event * MASS_GROUPS + group) << bits | place)
        sums, squares = (np.bincount(index, own) for own in (weight, weight * weight))
        owner, place = _numbered(keys >> bits), keys & ((1 << bits) - 1)
        first, second = with_each(owner, np.bincount(owner))
        products = sums.take(first) * sums.take(second) - squares.take(first) * (first == second)
        found, index = _distinct(place.take(first) << bits | place.take(second))
        return cls(np.column_stack(np.divmod(found, 1 << bits)), np.bincount(index, products))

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
        numbers = np.zeros(len(keys), int)
        np.not_equal(keys[1:], keys[:-1], out=numbers[1:])
        return numbers.cumsum(out=numbers)
    return np.unique(keys, return_inverse=True)[1]


def _distinct(keys: Array) -> tuple[Array, Array]:
    """As `np.unique` with its inverse, but quicker for few values or for nearly sorted ones."""
    if keys.max() < 4 * len(keys):
        is_used = np.bincount(keys) > 0
        return np.flatnonzero(is_used), (is_used.cumsum() - 1).take(keys)
    order, index = np.argsort(keys, kind="stable"), np.empty(len(keys), int)
    index[order] = numbers = _numbered(ordered := keys.take(order))
    found = np.empty(numbers[-1] + 1, keys.dtype)
    found[numbers] = ordered
    return found, index


def _summed(places: Array, sums: Array) -> tuple[Array, Array]:
    _, first, index = np.unique(places[:, 0] << 32 | places[:, 1], True, True)
    return places[first], np.bincount(index, sums, len(first))
