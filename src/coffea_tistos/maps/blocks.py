"""Weighing a chunk, a block of rows at a time, since each weight takes many passes over arrays."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from ..counts import Column, Columns, Selector
from ..stats import Array
from . import errors
from .averaging import Sums
from .weighed import Weighed
from .weighting import Weighting

ROWS = 2**17  # their arrays stay in the processor's cache
Compute = Callable[[Weighed], dict[str, Array]]  # columns with a row for each weight
Rows = slice | Array


class _Members(NamedTuple):
    """The `rows` of the chosen candidates; where each event's start among them, and how many."""

    rows: Array
    starts: Array
    counts: Array

    def of_first(self, values: Array) -> Array:
        """0 for an event without candidates."""
        return np.append(values[self.rows], False)[np.where(self.counts > 0, self.starts, -1)]

    def blocks(self) -> Iterator[tuple[Array, list[Array]]]:
        """Events of a similar length, so that a long one pads few others, and their slots."""
        keys = self.counts.astype(np.min_scalar_type(self.counts.max(initial=0)))  # sort quickest
        left = np.argsort(keys, kind="stable")[::-1]
        while True:
            width = max(self.counts[left[:1]].sum(), 1)
            counts = self.counts[events := left[: max(2 * ROWS // (width + 1), 1)]]
            events = events[: np.count_nonzero(counts > width // 2)] if width > 1 else events
            starts = self.starts[events]
            having = np.searchsorted(-counts[: len(events)], -np.arange(width))
            yield events, [self.rows[starts[:n] + i] for i, n in enumerate(having)]
            if not len(left := left[len(events) :]):
                return


@dataclass(frozen=True)
class Blocks:
    """The rows are the candidates, or the events if their candidates are combined."""

    weighting: Weighting
    selector: Selector
    columns: Columns

    @cached_property
    def _members(self) -> _Members | None:
        if not self.weighting.over_lists(self.columns):
            return None
        rows = np.flatnonzero(replace(self.selector, weights=()).select(self.columns).kept)
        event = np.arange(self.columns.n_events).repeat(np.asarray(self.columns.counts))[rows]
        counts = np.bincount(event, minlength=self.columns.n_events)
        return _Members(rows, counts.cumsum() - counts, counts)

    @property
    def has_lists(self) -> bool:
        """Whether an entry has a list of weights."""
        return self.columns.counts is not None and self._members is None

    def __len__(self) -> int:
        return self.columns.size if self._members is None else self.columns.n_events

    def __iter__(self) -> Iterator[tuple[Rows, Weighed]]:
        if self._members is not None:
            for events, slots in self._members.blocks():
                yield events, self.weighting.weigh(self.columns, slots, len(events))
            return
        for start in range(0, len(self) or 1, ROWS):
            rows = slice(start, min(start + ROWS, len(self)))
            yield rows, self.weighting.weigh(self.columns, [rows], rows.stop - start)

    def computed(self, compute: Compute) -> dict[str, Column]:
        return self._joined((rows, compute(weighed)) for rows, weighed in self)

    def summed(self, compute: Compute = lambda _: {}) -> tuple[Sums, dict[str, Column]]:
        """The sums, and in the same pass what is `computed`."""
        _, varied = errors.variations(self.weighting)
        selected = self.selector.select(self.columns)
        weights, kept, sums = selected.weights, selected.kept, list[Sums]()
        if self._members is not None:
            weights, kept = map(self._members.of_first, (weights, kept))

        def each() -> Iterator[tuple[Rows, dict[str, Array]]]:
            for rows, weighed in self:
                sums.append(Sums.of(self.weighting, varied, weighed, weights[rows], kept[rows]))
                yield rows, compute(weighed)

        found = self._joined(each())
        return reduce(add, sums).explained(selected.flow), found

    def _joined(self, parts: Iterator[tuple[Rows, dict[str, Array]]]) -> dict[str, Column]:
        found: dict[str, Array] = {}
        for rows, part in parts:
            found = found or {
                name: np.empty((len(self), *own.shape[1:]), own.dtype) for name, own in part.items()
            }
            for name, own in part.items():
                found[name][rows] = own
        return {n: self.columns.shaped(own) if self.has_lists else own for n, own in found.items()}
