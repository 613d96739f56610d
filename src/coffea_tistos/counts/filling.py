"""Filling `Counts` from one chunk of events."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np

from ..errors import InputError
from ..settings import Flags, Pairs, Quantity, TisTos, label_of
from ..stats import Array, hash_rows
from ..stats.peaks import peak_weights
from . import evidence
from .adjustment import Inputs, Marks
from .binning import bin_number
from .branches import Column
from .cells import (
    ADJUSTED,
    BY_SUBSAMPLE,
    ENTRIES,
    VALUES,
    Cell,
    by_stratum,
    cells_by_code,
    contributions,
)
from .columns import Columns
from .counts import Counts
from .events import Entries, Grouped, event_hashes, group_events, one_tag_each
from .ledger import Ledger, Loss, Step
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


def fill(recipe: Recipe, columns: Columns, flags: Flags, placed: Placed, *, check: bool) -> Counts:
    """Count the candidates in each cell, bin and mass bin. With `check`, gather evidence too."""
    flow, kept, weight = placed.selected.flow, placed.selected.kept, placed.selected.weight
    ledger = Ledger(flow, flags.lines, {role: label_of(c) for role, c in flags.conditions.items()})
    ledger.spectrum = placed.spectrum
    for possible, holds in flags.filters.items():
        ledger.exceptions[possible] = flow.left - int(np.count_nonzero(columns.fired(holds) & kept))
    marks = _marks(recipe, columns, flags, kept) if recipe.adjust_for else None
    if check and (flags.hints.expressions or flags.upstream):
        ledger.evidence = _evidence(recipe, columns, flags, placed, marks)
    ledger.adjustment = recipe.adjustment.summary if recipe.adjustment else {}
    found, earlier = entries_of(recipe, columns, flags, placed, marks), _earlier(recipe, flags)
    has_events = recipe.event_id or columns.counts is not None
    grouped = group_events(recipe, columns, kept, found) if has_events else Grouped(kept)
    cells, n_strata, shape = found.cells, 2 ** len(earlier), [*map(len, recipe.all_axes)]
    offsets = placed.offsets(len(cells))
    if recipe.event_id:
        ledger.events, ledger.candidates = grouped.events, flow.left
    if recipe.one_per_event:
        ledger.flow = flow.losing(Step(Loss.DUPLICATE), flow.left - len(grouped.rows))
        chosen, offsets = offsets[grouped.rows], np.full_like(offsets, prod(shape) * len(cells))
        offsets[grouped.rows] = chosen
    index = (offsets + found.code) * n_strata + found.stratum if earlier else offsets + found.code

    def total(weights: Array | None) -> Array:
        sums = np.bincount(index, weights, (prod(shape) + 1) * len(cells) * n_strata)
        by_cell = sums.reshape(-1, len(cells), n_strata)[:-1].swapaxes(0, 1)
        return by_cell.reshape(len(cells), *shape, n_strata)

    entries = total(None)
    present = sorted(np.flatnonzero(entries.reshape(len(cells), -1).any(1)), key=cells.__getitem__)
    layers = {}
    for layer, weights in contributions(weight, placed.event_weight, marks).items():
        sums = (entries if weights is None else total(weights))[present].astype(float, copy=False)
        sums = sums.sum(axis=-2) if recipe.mass and not layer.by_mass else sums
        layers[layer] = sums.sum(axis=-1) if earlier else sums[..., 0]
        layers |= {by_stratum(layer): sums} if earlier else {}
    if n := recipe.n_subsamples:
        subsample = columns.once(
            ("subsample", *map(label_of, recipe.event_id)), lambda: _random(recipe, columns)
        )
        sums = np.bincount(
            (offsets + found.code) * n + subsample % n, weight, (prod(shape) + 1) * len(cells) * n
        )
        by_cell = sums.reshape(-1, len(cells), n)[:-1, present].swapaxes(0, 1)
        layers[BY_SUBSAMPLE] = by_cell.reshape(len(present), *shape, n).astype(float)
    occurring = [cells[i] for i in present]
    return Counts(recipe.described, occurring, layers, ledger, grouped.siblings, grouped.roster)


def _random(recipe: Recipe, columns: Columns) -> Array:
    """A byte that an event has under all settings, and in whichever chunk it is."""
    if recipe.event_id:
        return event_hashes(recipe, columns).astype(np.uint8)
    chunk = getattr(columns.branches.events, "metadata", None)
    first = chunk.get("entrystart", 0) if isinstance(chunk, Mapping) else 0
    random = hash_rows([np.arange(columns.n_events) + first]).astype(np.uint8)
    return random if columns.counts is None else random.repeat(columns.counts)


def _earlier(recipe: Recipe, flags: Flags) -> list[str]:
    """TOS at the earlier levels, which an adjustment has among its variables."""
    return [] if recipe.adjust_for else [tos for tos, _ in flags.upstream.values()]


def entries_of(
    recipe: Recipe, columns: Columns, flags: Flags, placed: Placed, marks: Marks | None = None
) -> Entries:
    stratum, weights = _bits(columns, _earlier(recipe, flags)), placed.selected.weight
    return Entries(
        placed.slot, *cell_codes(columns, flags), stratum, weights, placed.event_weight, marks
    )


def counted(recipe: Recipe, columns: Columns, flags: Flags) -> Array:
    """Which candidates `fill` would count."""
    kept = (placed := place(recipe, columns, flags)).selected.kept
    if not recipe.one_per_event:
        return kept
    grouped = group_events(recipe, columns, kept, entries_of(recipe, columns, flags, placed))
    return np.isin(np.arange(columns.size), grouped.rows)


def empty_counts(recipe: Recipe) -> Counts:
    """For trees without entries, which often have no branches either."""
    by_mass = VALUES, *(ADJUSTED if recipe.adjust_for else ())
    shapes = dict.fromkeys(by_mass, recipe.all_axes) | {ENTRIES: recipe.axes}
    layers = {layer: np.zeros((0, *map(len, axes))) for layer, axes in shapes.items()}
    return Counts(recipe.described, [], layers)


def cell_codes(columns: Columns, flags: Flags) -> tuple[Array, list[Cell]]:
    """Each candidate's position in a list of cells, and that list."""
    return _bits(columns, [*flags.conditions.values()]), cells_by_code(list(flags.conditions))


def _bits(columns: Columns, conditions: Sequence[Quantity]) -> Array:
    code = np.zeros(columns.size, np.uint8)
    for condition in conditions:
        code += code
        code += columns.fired(condition)
    return code


def flags_of(columns: Columns, flags: Flags, kept: Array) -> list[Array]:
    return [columns.fired(flags.conditions[role]) & kept for role in ("tis", "tos")]


def model_inputs(recipe: Recipe, columns: Columns, flags: Flags) -> Inputs:
    names = *recipe.adjust_for, *(axis.name for axis in recipe.axes)
    variables = {name: columns.values(name) for name in names}
    for level in recipe.trigger.earlier_levels if isinstance(recipe.trigger, TisTos) else ():
        variables[f"{level} TOS"] = columns.fired(flags.upstream.get(level, ["false"])[0])
    mass = [columns.values(recipe.mass.name)] if recipe.mass else []
    return Inputs(variables, mass, [*map(columns.numbers, recipe.event_id)])


def _marks(recipe: Recipe, columns: Columns, flags: Flags, kept: Array) -> Marks:
    if recipe.adjustment is None:
        raise InputError("`adjust_for` needs its models first; fill with measurement.learn(files)")
    inputs = model_inputs(recipe, columns, flags)
    if list(inputs.variables) != recipe.adjustment.variables:
        learned, asked = map(", ".join, (recipe.adjustment.variables, inputs.variables))
        raise InputError(f"the adjustment was learned for {learned}, not for {asked}")
    return recipe.adjustment.marks(inputs, *flags_of(columns, flags, kept))


def signal_weights(recipe: Recipe, mass: Array, weights: Array) -> Array:
    """Their scale is arbitrary."""
    weights = np.nan_to_num(weights, posinf=0, neginf=0)  # which the estimate refuses
    weights = weights / (abs(weights).sum() / max(len(weights), 1) or 1)
    if not recipe.mass or len(recipe.mass) == 1 or not weights.any():
        return weights
    return weights * peak_weights(mass, weights, *recipe.mass.edges[[0, -1]])


def _evidence(
    recipe: Recipe, columns: Columns, flags: Flags, placed: Placed, marks: Marks | None
) -> evidence.Evidence:
    rows = np.flatnonzero(np.logical_or(*flags_of(columns, flags, placed.selected.kept)))
    rows = rows[:: len(rows) // evidence.MAX_CANDIDATES + 1]
    mass = columns.values(recipe.mass.name)[rows] if recipe.mass else rows
    weights = signal_weights(recipe, mass, placed.selected.weights[rows])
    bins = placed.slot[rows] // recipe.mass_bins
    if marks:  # compare candidates that the models take for alike
        bins = (30 * marks.chance_of_tos[rows]).astype(int)
    return evidence.gather(columns, flags, evidence.Part(rows, bins, weights))
