"""Which candidates of a chunk are kept, and in which bins they lie."""

from dataclasses import dataclass, field
from math import prod

import numpy as np

from ..settings import Flags, Pairs, Quantity, label_of
from ..stats import Array
from .binning import bin_number
from .branches import Column
from .columns import Columns
from .events import one_tag_each
from .ledger import Loss, Step
from .recipe import Recipe, Selected
from .spectrum import spectrum_of


@dataclass
class Placed:
    """Where the candidates go, whatever their cell. Those not kept go to one slot past the end."""

    selected: Selected
    slot: Array
    event_weight: Array | None
    spectrum: list[int]
    _offsets: dict[int, Array] = field(default_factory=dict, init=False)

    def offsets(self, n_cells: int) -> Array:
        if n_cells not in self._offsets:
            self._offsets[n_cells] = np.multiply(self.slot, n_cells, dtype=np.intp)
        return self._offsets[n_cells]


def unknown_flags(columns: Columns, flags: Flags) -> dict[str, Quantity]:
    """The conditions that a missing value leaves open for some candidate."""
    return {role: own for role, own in flags.conditions.items() if columns.is_open(own).any()}


def place(
    recipe: Recipe, columns: Columns, flags: Flags, weight: Column = None, mask: Column = None
) -> Placed:
    names = [axis.name for axis in recipe.all_axes]
    selected = recipe.select(columns, names, weight, mask)
    for role, condition in unknown_flags(columns, flags).items():
        selected.require(Step(Loss.UNDEFINED, f"{role} flag"), ~columns.is_open(condition))
    event_weight = selected.weight
    if recipe.sweight is not None:
        selected.weigh(label_of(recipe.sweight), columns.numbers(recipe.sweight))
    slot = np.zeros(columns.size, np.int32)
    for axis in recipe.all_axes:
        number = bin_number(axis, columns.values(axis.name))
        selected.require(Step(Loss.OUTSIDE, axis.name), (number > 0) & (number <= len(axis)))
        slot *= len(axis)
        slot += number
        slot -= 1
    if recipe.one_per_event and isinstance(columns.sides, Pairs):
        selected.require(Step(Loss.DUPLICATE), one_tag_each(recipe, columns))
    # Arithmetic, because a choice between random rows keeps the processor guessing.
    past_the_end, mass = prod(map(len, recipe.all_axes)), recipe.mass
    slot = (slot - past_the_end) * selected.kept + past_the_end
    spectrum = spectrum_of(columns.values(mass.name), selected.kept, mass) if mass else []
    return Placed(selected, slot, event_weight, spectrum)
