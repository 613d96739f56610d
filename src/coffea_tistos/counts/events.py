"""Several candidates in one event: keeping one of them, or recording what they share."""

from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..settings import label_of
from ..stats import Array, distinct, hash_rows
from .adjustment import Marks
from .cells import Cell
from .columns import Columns
from .recipe import Recipe
from .roster import Listed, Roster, best_of_each, blank_rows, is_among, is_sampled, share_of
from .siblings import CELLS, Siblings


class Entries(NamedTuple):
    """All that is filled of each candidate. Its `code` is its position in `cells`."""

    slot: Array
    code: Array
    cells: list[Cell]
    stratum: Array
    weight: Array | None
    event_weight: Array | None
    marks: Marks | None

    def cell(self, rows: Array) -> Array:
        return np.array([*map(CELLS.index, self.cells)])[self.code[rows]]

    def weights(self, rows: Array) -> Array:
        return np.ones(len(rows)) if self.weight is None else self.weight[rows]


class Grouped(NamedTuple):
    """The rows that are counted, and the number of events if they have an id."""

    rows: Array
    events: int = 0
    siblings: Siblings = Siblings()
    roster: Roster = Roster()


def one_tag_each(recipe: Recipe, columns: Columns) -> Array:
    """The pairs whose tag is the one object of its event that a hash picks.

    That comes before any cut. After them, events with two good tags would count only once, and
    those are the ones whose probe passes.
    """
    rank = hash_rows(map(columns.numbers, (*recipe.event_id, "tag_pt", "tag_phi")))
    counts = np.asarray(columns.counts)
    counts = counts[counts > 0]
    return rank == np.minimum.reduceat(rank, counts.cumsum() - counts).repeat(counts)


def event_hashes(recipe: Recipe, columns: Columns) -> Array:
    ids = [*map(columns.numbers, recipe.event_id)]
    for part, own in zip(recipe.event_id, ids, strict=True):
        if own.dtype.kind == "f" and not (abs(own) < 2.0 ** (np.finfo(own.dtype).nmant + 1)).all():
            cause = "is missing" if np.isnan(own).any() else "is too large for its floating type"
            raise InputError(f"the event id {label_of(part)} {cause} for some candidates")
    return hash_rows(ids)


def group_events(recipe: Recipe, columns: Columns, kept: Array, entries: Entries) -> Grouped:
    """One candidate of each event, by a hash, if that is asked; else all with their siblings."""
    if not len(rows := np.flatnonzero(kept)):
        return Grouped(rows)
    if recipe.event_id:
        event = event_hashes(recipe, columns)[rows]
    else:
        event = np.arange(columns.n_events).repeat(np.asarray(columns.counts))[rows]
    ends, rank, siblings = event[[0, -1]], event, Siblings()
    if recipe.one_per_event:
        values = (columns.values(axis.name) for axis in recipe.all_axes)
        placing = *(own for own in values if own.dtype.kind != "U"), entries.code, entries.slot
        rank = hash_rows([event, *(own[rows] for own in placing)])
        best = best_of_each(event, rank, entries.weights(rows), entries.stratum[rows])
        rows, event, rank = rows[best], event[best], rank[best]
    else:
        own = entries.slot[rows], entries.cell(rows), entries.weights(rows)
        siblings = Siblings.of(event, *own, recipe.mass_bins)
    if not recipe.event_id:
        return Grouped(rows, siblings=siblings)
    why = np.where(is_among(event, recipe.scattered), Listed.SCATTERED, Listed.SAMPLED)
    why[np.isin(event, ends)] = Listed.AT_AN_END
    share = share_of(events := len(distinct(event)))
    listed = np.flatnonzero(is_sampled(event, share) | (why != Listed.SAMPLED))
    listed = listed[np.argsort(event[listed])]
    table = _table(entries, rows[listed])
    table["event"], table["rank"], table["why"] = event[listed], rank[listed], why[listed]
    return Grouped(rows, events, siblings, Roster(table, share))


def _table(entries: Entries, rows: Array) -> Array:
    table = blank_rows(len(rows), len(entries.marks or ()))
    table["slot"], table["stratum"] = entries.slot[rows], entries.stratum[rows]
    table["cell"], table["weight"] = entries.cell(rows), entries.weights(rows)
    table["event_weight"] = 1 if entries.event_weight is None else entries.event_weight[rows]
    for i, mark in enumerate(entries.marks or ()):
        table["marks"][:, i] = mark[rows]
    return table
