"""Weighted candidates in memory. Picking some of them copies nothing until a column is used."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..stats import Array

CLASSES = {"signal": True, "background": False}


class _Picked(Mapping[str, Array]):
    def __init__(self, columns: Mapping[str, Array], rows: Array) -> None:
        self.columns, self.rows = columns, rows

    def __getitem__(self, name: str) -> Array:
        return self.columns[name][self.rows]

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)


@dataclass(frozen=True)
class Rows:
    """The values of expressions and the truth of conditions."""

    values: Mapping[str, Array]
    truths: Mapping[str, Array]
    weights: Array

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: Array) -> "Rows":
        if rows.dtype == bool and rows.all():
            return self
        return Rows(_Picked(self.values, rows), _Picked(self.truths, rows), self.weights[rows])

    @classmethod
    def join(
        cls,
        parts: Sequence["Rows"],
        order: Array | slice = np.s_[:],
        names: Iterable[str] | None = None,
    ) -> "Rows":
        """A copy, of the values with these `names` or of all."""
        wanted = parts[0].values if names is None else names
        values = {
            name: np.concatenate([own.values[name] for own in parts])[order] for name in wanted
        }
        truths = {
            n: np.concatenate([own.truths[n] for own in parts])[order] for n in parts[0].truths
        }
        return cls(values, truths, np.concatenate([own.weights for own in parts])[order])

    def passing(self, conditions: Iterable[str]) -> Array:
        return np.all([np.ones(len(self), bool), *(self.truths[c] for c in conditions)], axis=0)

    def weighted(self, factors: Array | float) -> "Rows":
        return Rows(self.values, self.truths, self.weights * factors)


Classes = dict[str, Rows]  # the signal and the background
