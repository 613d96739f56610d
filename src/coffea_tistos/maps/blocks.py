"""Weighing a chunk, a block of rows at a time, since each weight takes many passes over arrays."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add

import numpy as np

from ..counts import Column, Columns, Selector
from ..stats import Array
from . import errors
from .averaging import Sums
from .weighed import Weighed
from .weighting import Weighting

ROWS = 2**17  # their arrays stay in the processor's cache
Compute = Callable[[Weighed], dict[str, Array]]  # columns with a row for each weight


@dataclass(frozen=True)
class Blocks:
    """The rows are the candidates, or the events if their candidates are combined."""

    weighting: Weighting
    selector: Selector
    columns: Columns

    @cached_property
    def _slots(self) -> Array | None:
        """The rows of each event's first, second, ... candidate, or -1."""
        if not self.weighting.over_lists(self.columns):
            return None
        rows = np.flatnonzero(replace(self.selector, weights=()).select(self.columns).kept)
        event = np.arange(self.columns.n_events).repeat(np.asarray(self.columns.counts))[rows]
        position = np.arange(len(rows)) - np.searchsorted(event, event)
        slots = np.full((position.max(initial=0) + 1, self.columns.n_events), -1)
        slots[position, event] = rows
        return slots

    @property
    def has_lists(self) -> bool:
        """Whether an entry has a list of weights."""
        return self.columns.counts is not None and self._slots is None

    def __len__(self) -> int:
        return self.columns.size if self._slots is None else self.columns.n_events

    def __iter__(self) -> Iterator[tuple[slice, Weighed]]:
        for rows in (slice(start, start + ROWS) for start in range(0, len(self) or 1, ROWS)):
            yield rows, self._weighed(rows)

    def _weighed(self, rows: slice) -> Weighed:
        if self._slots is None:
            return self.weighting.weigh(lambda name: self.columns.values(name)[rows], None)
        slots = self._slots[:, rows]
        used = slots[is_used := slots >= 0]
        places = np.where(is_used, is_used.cumsum().reshape(slots.shape) - 1, -1)
        return self.weighting.weigh(lambda name: self.columns.values(name)[used], places)

    def computed(self, compute: Compute) -> dict[str, Column]:
        return self._joined((rows, compute(weighed)) for rows, weighed in self)

    def summed(self, compute: Compute = lambda _: {}) -> tuple[Sums, dict[str, Column]]:
        """The sums, and in the same pass what is `computed`."""
        selected, (_, varied) = (
            self.selector.select(self.columns),
            errors.variations(self.weighting),
        )
        weights, kept, sums = selected.weights, selected.kept, list[Sums]()
        if self._slots is not None:
            weights, kept = (np.append(own, False)[self._slots[0]] for own in (weights, kept))

        def each() -> Iterator[tuple[slice, dict[str, Array]]]:
            for rows, weighed in self:
                sums.append(Sums.of(self.weighting, varied, weighed, weights[rows], kept[rows]))
                yield rows, compute(weighed)

        found = self._joined(each())
        return reduce(add, sums).explained(selected.flow), found

    def _joined(self, parts: Iterator[tuple[slice, dict[str, Array]]]) -> dict[str, Column]:
        found: dict[str, Array] = {}
        for rows, part in parts:
            found = found or {
                name: np.empty((len(self), *own.shape[1:]), own.dtype) for name, own in part.items()
            }
            for name, own in part.items():
                found[name][rows] = own
        return {n: self.columns.shaped(own) if self.has_lists else own for n, own in found.items()}
