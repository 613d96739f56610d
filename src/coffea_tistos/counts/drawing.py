"""A bounded sample to learn from, which is the same however the candidates arrive."""

from dataclasses import dataclass

import numpy as np

from ..settings import Flags
from ..stats import Array, hash_rows
from .columns import Columns
from .filling import flags_of, model_inputs
from .placing import place
from .recipe import Recipe

SIZE = 500_000


@dataclass(frozen=True)
class Draw:
    """The TIS or TOS candidates with the lowest keys. Equal ones share a row."""

    names: list[str]
    keys: Array
    inputs: Array  # the variables, and then the mass, x rows
    cells: Array  # 1 for TIS, 2 for TOS, 3 for both
    sums: Array  # of the events and of the weights, as 2 x rows
    bins: Array
    families: Array

    @classmethod
    def of(cls, recipe: Recipe, columns: Columns, flags: Flags) -> "Draw":
        placed = place(recipe, columns, flags)
        tis, tos = flags_of(columns, flags, placed.selected.kept)
        rows = np.flatnonzero(tis | tos)
        own = model_inputs(recipe, columns, flags).take(rows)
        inputs = np.array([*own.variables.values(), *own.mass], float)
        sums = np.array([np.ones(len(rows)), placed.selected.weights[rows]])
        if own.event:
            _, index, clones = np.unique(
                hash_rows(own.event), return_inverse=True, return_counts=True
            )
            sums[0] /= clones[index]
        cells = tis[rows] + 2 * tos[rows].astype(np.uint8)
        bins = placed.slot[rows] // recipe.mass_bins
        return cls(
            [*own.variables], own.keys(), inputs, cells, sums, bins, own.families()
        )._lowest()

    def __len__(self) -> int:
        return len(self.keys)

    def __add__(self, other: "Draw") -> "Draw":
        both = zip(self._arrays, other._arrays, strict=True)
        return Draw(self.names, *(np.concatenate(pair, axis=-1) for pair in both))._lowest()

    @property
    def _arrays(self) -> tuple[Array, ...]:
        return self.keys, self.inputs, self.cells, self.sums, self.bins, self.families

    def _lowest(self) -> "Draw":
        order = self.keys >> np.uint64(2) << np.uint64(2) | self.cells
        _, first, index = np.unique(order, return_index=True, return_inverse=True)
        sums = np.array([np.bincount(index, own, len(first))[:SIZE] for own in self.sums])
        keys, inputs, cells, _, *rest = (own.take(first[:SIZE], axis=-1) for own in self._arrays)
        return Draw(self.names, keys, inputs, cells, sums, *rest)
