"""Filling `Counts` from one chunk of events."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from math import prod
from operator import mul

import numpy as np

from ..errors import InputError
from ..expressions.values import as_numpy
from ..settings import Flags, Quantity, TisTos, label_of
from ..stats import Array, hash_rows
from ..stats.peaks import peak_weights
from . import evidence
from .adjustment import Inputs, Marks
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
from .columns import Columns, unmask
from .counts import Counts
from .events import Entries, Grouped, event_hashes, group_events
from .ledger import Ledger, Loss, Step
from .placing import Placed, place
from .recipe import GIVEN, Recipe


class Filling:
    """Counts the candidates in each cell, bin and mass bin. With `check`, it gathers evidence."""

    def __init__(
        self, recipe: Recipe, columns: Columns, flags: Flags, placed: Placed, *, check: bool
    ) -> None:
        self.recipe, self.columns, self.placed = recipe, columns, placed
        flow, kept = placed.selected.flow, placed.selected.kept
        expressions = {role: label_of(own) for role, own in flags.conditions.items()}
        self.ledger = ledger = Ledger(flow, flags.lines, expressions, spectrum=placed.spectrum)
        for possible, holds in flags.filters.items():
            ledger.exceptions[possible] = flow.left - int(
                np.count_nonzero(columns.fired(holds) & kept)
            )
        marks = _marks(recipe, columns, flags, kept) if recipe.adjust_for else None
        self.found = found = entries_of(recipe, columns, flags, placed, marks)
        if check and (flags.hints.expressions or flags.upstream):
            ledger.evidence = _evidence(recipe, columns, flags, kept, found)
        ledger.adjustment = recipe.adjustment.summary if recipe.adjustment else {}
        self.grouped, self.shape = self._grouped(found), [*map(len, recipe.all_axes)]
        offsets, self.n_strata = placed.offsets(len(found.cells)), 2 ** len(_earlier(recipe, flags))
        if recipe.event_id:
            ledger.events, ledger.candidates = self.grouped.events, flow.left
        if recipe.one_per_event:
            rows, past_the_end = self.grouped.rows, prod(self.shape) * len(found.cells)
            ledger.flow = flow.losing(Step(Loss.DUPLICATE), flow.left - len(rows))
            chosen, offsets = offsets[rows], np.full_like(offsets, past_the_end)
            offsets[rows] = chosen
        self.place = offsets + found.code
        self.index = self.place * self.n_strata + found.stratum if self.n_strata > 1 else self.place
        self.entries = self._total(self.index, None, self.n_strata)
        occurring = np.flatnonzero(self.entries.reshape(len(found.cells), -1).any(axis=1))
        self.present = sorted(occurring, key=found.cells.__getitem__)

    def _grouped(self, found: Entries) -> Grouped:
        kept, has_events = (
            self.placed.selected.kept,
            self.recipe.event_id or self.columns.counts is not None,
        )
        return group_events(self.recipe, self.columns, kept, found) if has_events else Grouped(kept)

    def _total(self, index: Array, weights: Array | None, n: int) -> Array:
        """As cells x bins x mass bins x n."""
        n_cells = len(self.found.cells)
        sums = np.bincount(index, weights, (prod(self.shape) + 1) * n_cells * n)
        return sums.reshape(-1, n_cells, n)[:-1].swapaxes(0, 1).reshape(n_cells, *self.shape, n)

    def counts(self) -> Counts:
        return self._counts(self.found, self.grouped, self.ledger)

    def varied(self, weight: Column) -> Counts | None:
        """With this in place of the weight that it was given; None if others would then count."""
        recipe, columns = self.recipe, self.columns
        if recipe.one_per_event or self.placed.selected.flow.lost.get(Step(Loss.UNDEFINED, GIVEN)):
            return None
        factors = [unmask(as_numpy(columns.spread(weight, GIVEN), GIVEN)).astype(float, copy=False)]
        with np.errstate(all="ignore"):
            if not np.isfinite(factors[0].sum()):
                return None
            own = reduce(mul, map(columns.numbers, recipe.weights), factors[0])
            whole = own if recipe.sweight is None else own * columns.numbers(recipe.sweight)
        found = self.found._replace(weight=whole, event_weight=own)
        return self._counts(found, self._grouped(found), replace(self.ledger, inputs={}))

    def _counts(self, found: Entries, grouped: Grouped, ledger: Ledger) -> Counts:
        recipe, layers, totals = self.recipe, {}, {id(None): self.entries}
        for layer, weights in contributions(found.weight, found.event_weight, found.marks).items():
            if id(weights) not in totals:
                totals[id(weights)] = self._total(self.index, weights, self.n_strata)
            sums = totals[id(weights)][self.present].astype(float, copy=False)
            sums = sums.sum(axis=-2) if recipe.mass and not layer.by_mass else sums
            layers[layer] = sums.sum(axis=-1) if self.n_strata > 1 else sums[..., 0]
            layers |= {by_stratum(layer): sums} if self.n_strata > 1 else {}
        if n := recipe.n_subsamples:
            key = "subsample", *map(label_of, recipe.event_id)
            subsample = self.columns.once(key, lambda: _random(recipe, self.columns)) & (n - 1)
            sums = self._total(self.place * n + subsample, found.weight, n)
            layers[BY_SUBSAMPLE] = sums[self.present].astype(float, copy=False)
        occurring = [found.cells[i] for i in self.present]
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
    """Which candidates a `Filling` would count."""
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
    recipe: Recipe, columns: Columns, flags: Flags, kept: Array, found: Entries
) -> evidence.Evidence:
    rows = np.flatnonzero(np.logical_or(*flags_of(columns, flags, kept)))
    rows = rows[:: len(rows) // evidence.MAX_CANDIDATES + 1]
    mass = columns.values(recipe.mass.name)[rows] if recipe.mass else rows
    weights = signal_weights(recipe, mass, found.weights(rows))
    bins = (found.slot[rows] // recipe.mass_bins).astype(np.intp)
    if found.marks:  # compare candidates that the models take for alike
        bins = (30 * found.marks.chance_of_tos[rows]).astype(int)
    return evidence.gather(columns, flags, evidence.Part(rows, bins, weights))
