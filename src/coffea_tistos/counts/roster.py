"""Enough of some events' candidates to recognise those events in another part of the sample."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..stats import Array

ALL_UP_TO, SAMPLE = 100_000, 10_000  # events


class Listed(IntEnum):
    """Why a candidate is. Only the last two are sure to be on the other side as well."""

    SAMPLED = 0
    SCATTERED = 1  # a job has seen its event in several chunks
    AT_AN_END = 2  # of its chunk


def blank_rows(size: int = 0, marks: int = 0) -> Array:
    whole = {"event": "u8", "rank": "u8", "slot": "i4", "cell": "u1", "stratum": "u1", "why": "u1"}
    real = ("weight", "f8"), ("event_weight", "f8"), ("marks", "f8", (marks,))
    return np.zeros(size, [*whole.items(), *real])


def best_of_each(event: Array, rank: Array, weight: Array, stratum: Array) -> Array:
    """Which rows have the lowest rank of their event. Nothing depends on their order."""
    order = np.argsort(event)
    repeats = np.diff(event[order]) == 0
    rivals = order[np.append(repeats, False) | np.append(False, repeats)] if len(event) else order
    rivals = rivals[np.lexsort([own[rivals] for own in (stratum, weight, rank, event)])]
    is_best = np.ones(len(event), bool)
    is_best[rivals[1:][np.diff(event[rivals]) == 0]] = False
    return is_best


def is_among(events: Array, ordered: Array) -> Array:
    if not len(ordered):
        return np.zeros(len(events), bool)
    return ordered.take(np.searchsorted(ordered, events), mode="clip") == events


def share_of(events: int) -> float:
    return 1.0 if events <= ALL_UP_TO else SAMPLE / events


def is_sampled(event: Array, share: float) -> Array:
    return (event >> np.uint64(11)) < share * 2.0**53


class Shared(NamedTuple):
    """Candidates of events that two parts share, and how many such events each stands for."""

    rows: Array
    is_ours: Array
    stands_for: Array
    are_all: bool


@dataclass(frozen=True)
class Roster:
    """`rows` are in the order of their events' hashes. The lowest `share` of these is complete."""

    rows: Array = field(default_factory=blank_rows)
    share: float = 1.0

    def shared_with(self, other: "Roster") -> Shared:
        ours = self.rows[is_among(self.rows["event"], other.rows["event"])]
        theirs = other.rows[is_among(other.rows["event"], ours["event"])]
        rows, share = _joined(ours, theirs), min(self.share, other.share)
        by_chance = np.isin(rows["event"], rows["event"][rows["why"] == Listed.SAMPLED])
        stands_for = np.where(by_chance & is_sampled(rows["event"], share), 1 / (share or 1), 1)
        are_all = share == 1 or not by_chance.any()
        return Shared(rows, np.arange(len(rows)) < len(ours), stands_for, are_all)

    def joined(self, other: "Roster", events: int, *, one_each: bool) -> "Roster":
        share = min(self.share, other.share, share_of(events))
        rows = _joined(*(own._listed(share, Listed.SCATTERED) for own in (self, other)))
        rows = rows[np.argsort(rows["event"], kind="stable")]
        if one_each and len(rows):
            _, starts, sizes = np.unique(rows["event"], return_index=True, return_counts=True)
            rows["why"] = np.maximum.reduceat(rows["why"], starts).repeat(sizes)
            rows = rows[is_chosen(rows)]
        return Roster(rows, share)

    def settled(self) -> "Roster":
        """Once a job has met all the candidates of its scattered events."""
        rows = self._listed(self.share, Listed.AT_AN_END)
        rows["why"][rows["why"] == Listed.SCATTERED] = Listed.SAMPLED
        return Roster(rows, self.share)

    def _listed(self, share: float, or_for: Listed) -> Array:
        return self.rows[is_sampled(self.rows["event"], share) | (self.rows["why"] >= or_for)]


def is_chosen(rows: Array) -> Array:
    return best_of_each(*(rows[key] for key in ("event", "rank", "weight", "stratum")))


def _joined(*parts: Array) -> Array:
    return np.concatenate([part for part in parts if len(part)] or parts[:1])
