"""Filling `Counts` from one chunk of events."""

from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from ..settings import Flags, label_of
from ..stats import Array, hash_rows
from .binning import bin_number
from .branches import Column
from .cells import ENTRIES, VALUES, Cell, cells_by_code, contributions
from .columns import Columns
from .counts import Counts
from .ledger import Candidate, Ledger, Loss, Step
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


def place(recipe: Recipe, columns: Columns, weight: Column = None, mask: Column = None) -> Placed:
    names = [axis.name for axis in recipe.all_axes]
    selected = recipe.select(columns, names, weight, mask)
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
    # Arithmetic, because a choice between random rows keeps the processor guessing.
    past_the_end = prod(map(len, recipe.all_axes))
    slot = (slot - past_the_end) * selected.kept + past_the_end
    mass = recipe.mass
    spectrum = spectrum_of(columns.values(mass.name), selected.kept, mass) if mass else []
    return Placed(selected, slot, event_weight, spectrum)


def fill(recipe: Recipe, columns: Columns, flags: Flags, placed: Placed) -> Counts:
    """Count the candidates in each cell, bin and mass bin."""
    code, cells = cell_codes(columns, flags)
    flow, kept = placed.selected.flow, placed.selected.kept
    ledger = Ledger(flow, flags.lines, {role: label_of(c) for role, c in flags.conditions.items()})
    ledger.spectrum = placed.spectrum
    for possible, holds in flags.filters.items():
        ledger.exceptions[possible] = flow.left - int(np.count_nonzero(columns.truth(holds) & kept))
    if recipe.event_id:
        placed = _group_events(recipe, columns, placed, code, cells, ledger)
    shape = [len(axis) for axis in recipe.all_axes]
    index = placed.offsets(len(cells)) + code

    def total(weights: Array | None) -> Array:
        sums = np.bincount(index, weights, (prod(shape) + 1) * len(cells))
        return sums.reshape(-1, len(cells))[:-1].T.reshape(len(cells), *shape)

    entries = total(None)
    present = sorted(np.flatnonzero(entries.reshape(len(cells), -1).any(1)), key=cells.__getitem__)
    layers = {}
    for layer, weights in contributions(placed.selected.weight, placed.event_weight).items():
        sums = (entries if weights is None else total(weights))[present].astype(float, copy=False)
        layers[layer] = sums.sum(axis=-1) if recipe.mass and not layer.by_mass else sums
    return Counts(recipe.described, [cells[i] for i in present], layers, ledger)


def empty_counts(recipe: Recipe) -> Counts:
    """For trees without entries, which often have no branches either."""
    shapes = {VALUES: recipe.all_axes, ENTRIES: recipe.axes}
    layers = {layer: np.zeros((0, *map(len, axes))) for layer, axes in shapes.items()}
    return Counts(recipe.described, [], layers)


def cell_codes(columns: Columns, flags: Flags) -> tuple[Array, list[Cell]]:
    """Each candidate's position in a list of cells, and that list."""
    code = np.zeros(columns.size, np.uint8)
    for condition in flags.conditions.values():
        code += code
        code += columns.truth(condition)
    return code, cells_by_code(list(flags.conditions))


def _group_events(
    recipe: Recipe, columns: Columns, placed: Placed, code: Array, cells: list[Cell], ledger: Ledger
) -> Placed:
    """Count the events, and if asked keep from each the candidate with the lowest hash."""
    rows = np.flatnonzero(placed.selected.kept)
    event = hash_rows(columns.numbers(part)[rows] for part in recipe.event_id)
    numeric = [v for axis in recipe.all_axes if (v := columns.values(axis.name)).dtype.kind != "U"]
    rank = hash_rows([event, *(values[rows] for values in (*numeric, code, placed.slot))])
    order = np.lexsort((rank, event))
    events, first = np.unique(event[order], return_index=True)
    best = order[first]
    ledger.events, ledger.candidates = len(events), len(rows)
    # The first and last event may go on in a neighbouring chunk.
    for end in best[np.searchsorted(events, event[[0, -1]])] if len(rows) else ():
        row, weights = rows[end], (placed.selected.weight, placed.event_weight)
        own = (1.0 if weight is None else float(weight[row]) for weight in weights)
        chosen = Candidate(int(rank[end]), cells[code[row]], int(placed.slot[row]), *own)
        ledger.open_events[str(event[end])] = chosen
    if not recipe.one_per_event:
        return placed
    ledger.flow = ledger.flow.losing(Step(Loss.DUPLICATE), len(rows) - len(events))
    slot = np.full(columns.size, prod(map(len, recipe.all_axes)))
    slot[rows[best]] = placed.slot[rows[best]]
    return replace(placed, slot=slot)
