"""What the candidates of one event have in common, since only events are independent."""

from dataclasses import dataclass, field

import numpy as np

from ..stats import Array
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
        keys = np.unique(event, return_inverse=True)[1] * MASS_GROUPS + group
        shared = np.bincount(keys)[keys] > 1
        if not shared.any():
            return cls()
        from scipy.sparse import csr_array

        used, column = np.unique(place[shared], return_inverse=True)
        by_event = csr_array((weight[shared], (keys[shared], column)))
        products = (by_event.T @ by_event).tocoo()
        own = np.bincount(column, weight[shared] ** 2)[products.row] * (
            products.row == products.col
        )
        return cls(used[np.column_stack([products.row, products.col])], products.data - own)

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


def _summed(places: Array, sums: Array) -> tuple[Array, Array]:
    _, first, index = np.unique(places[:, 0] << 32 | places[:, 1], True, True)
    return places[first], np.bincount(index, sums, len(first))
