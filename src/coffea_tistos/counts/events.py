"""Several candidates in one event: keeping one of them, or recording what they share."""

from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from ..stats import Array, hash_rows
from .adjustment import Marks
from .cells import Cell
from .columns import Columns
from .ledger import Candidate, Ledger, Loss, Step
from .recipe import Recipe
from .siblings import CELLS, MASS_GROUPS, Siblings


class Entries(NamedTuple):
    """All that is filled of each candidate. Its `code` is its position in `cells`."""

    slot: Array
    code: Array
    cells: list[Cell]
    stratum: Array
    weight: Array | None
    event_weight: Array | None
    marks: Marks | None

    def candidate(self, row: int, rank: int) -> Candidate:
        own = (1.0 if w is None else float(w[row]) for w in (self.weight, self.event_weight))
        more = int(self.stratum[row]), [float(mark[row]) for mark in self.marks or ()]
        where = self.cells[self.code[row]], int(self.slot[row])
        return Candidate(rank, *where, next(own), next(own), *more)


def one_tag_each(recipe: Recipe, columns: Columns) -> Array:
    """The pairs whose tag is the one object of its event that a hash picks.

    That comes before any cut. After them, events with two good tags would count only once, and
    those are the ones whose probe passes.
    """
    rank = hash_rows(map(columns.numbers, (*recipe.event_id, "tag_pt", "tag_phi")))
    counts = np.asarray(columns.counts)
    counts = counts[counts > 0]
    return rank == np.minimum.reduceat(rank, counts.cumsum() - counts).repeat(counts)


def group_events(
    recipe: Recipe, columns: Columns, kept: Array, entries: Entries, ledger: Ledger
) -> tuple[Array, Siblings]:
    """The slots, with only one candidate of each event if that is asked, or else their siblings."""
    if not recipe.event_id and columns.counts is None:
        return entries.slot, Siblings()
    rows = np.flatnonzero(kept)
    if recipe.event_id:
        event = hash_rows(columns.numbers(part)[rows] for part in recipe.event_id)

    else:
        event = np.arange(columns.n_events).repeat(np.asarray(columns.counts))[rows]
    if not len(rows):
        return entries.slot, Siblings()
    if recipe.event_id:
        best = _choose(recipe, columns, rows, event, entries, ledger)
    if recipe.one_per_event:
        ledger.flow = ledger.flow.losing(Step(Loss.DUPLICATE), len(rows) - len(best))
        slot = np.full(columns.size, prod(map(len, recipe.all_axes)))
        slot[best] = entries.slot[best]
        return slot, Siblings()
    bins, mass = np.divmod(entries.slot[rows].astype(int), recipe.mass_bins)
    place = bins * len(CELLS) + np.array([*map(CELLS.index, entries.cells)])[entries.code[rows]]
    weight = np.ones(len(rows)) if entries.weight is None else entries.weight[rows]
    own = mass * MASS_GROUPS // recipe.mass_bins, place, weight
    ends = event[[0, -1]].tolist() if recipe.event_id else ()
    open_events = {end: np.column_stack([part[event == end] for part in own]) for end in ends}
    return entries.slot, replace(Siblings.of(event, *own), open_events=open_events)


def _choose(
    recipe: Recipe, columns: Columns, rows: Array, event: Array, entries: Entries, ledger: Ledger
) -> Array:
    """Of each event the row with the lowest hash."""
    numeric = [v for axis in recipe.all_axes if (v := columns.values(axis.name)).dtype.kind != "U"]
    rank = hash_rows([event, *(own[rows] for own in (*numeric, entries.code, entries.slot))])
    order = np.lexsort((rank, event))
    events, first = np.unique(event[order], return_index=True)
    best, ledger.events, ledger.candidates = order[first], len(events), len(rows)
    # The first and last event may go on in a neighbouring chunk.
    for end in best[np.searchsorted(events, event[[0, -1]])]:
        ledger.open_events[str(event[end])] = entries.candidate(rows[end], int(rank[end]))
    return rows[best]
