"""Evaluating quantities on the candidates of some events."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import awkward as ak
import numpy as np

from ..errors import InputError
from ..expressions.evaluation import as_numpy, evaluate, is_set
from ..settings.quantity import Events, Function, Quantity, label_of
from ..stats import Array
from .branches import Branches, Column

T = TypeVar("T")


class Columns:
    """One value for each flat candidate, each quantity being evaluated once."""

    def __init__(self, events: Events, define: Mapping[str, Quantity] | None = None) -> None:
        self.branches = events if isinstance(events, Branches) else Branches(events)
        self.define = define or {}
        self._memory: dict[Hashable, Any] = {}
        self._defining: list[str] = []
        rows = self.branches.events
        self.n_events = self.size = len(
            next(iter(rows.values()), ()) if isinstance(rows, dict) else rows
        )

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._memory:
            self._memory[key] = compute()
        return self._memory[key]

    def values(self, quantity: Quantity) -> Array:
        """NaN where an array has no such element."""
        return self.once(("values", label_of(quantity)), lambda: self._values(quantity))

    def numbers(self, quantity: Quantity) -> Array:
        values = self.values(quantity)
        if values.dtype.kind not in "biuf":
            raise InputError(f"{label_of(quantity)} does not hold numbers")
        return values

    def truth(self, quantity: Quantity) -> Array:
        """Whether a condition holds."""

        def compute() -> Array:
            holds = np.ma.filled(self._evaluate(quantity, condition=True), False)
            return np.broadcast_to(holds, self.size)

        return self.once(("truth", label_of(quantity)), compute)

    def _values(self, quantity: Quantity) -> Array:
        return np.broadcast_to(unmask(self._evaluate(quantity, condition=False)), self.size)

    def _evaluate(self, quantity: Quantity, *, condition: bool) -> Array:
        label = label_of(quantity)
        if isinstance(quantity, str) and quantity not in self.branches:
            return evaluate(quantity, self.lookup, condition=condition)
        if isinstance(quantity, str):
            column = self.lookup(quantity)
        elif label in self.branches:  # dask-awkward has called this function already
            column = self.spread(self.branches[label], label)
        elif isinstance(quantity, Function):
            events = self.once("events", self.branches.shown_to_functions)
            column = self.spread(quantity.call(events), label)
        else:
            column = quantity.compute(self)
        column = as_numpy(column, label)
        if condition and column.dtype.kind not in "biuf":
            raise InputError(f"{label} is no condition")
        return is_set(column) if condition else column

    def lookup(self, name: str) -> Column:
        # Within its own definition, a name is the stored branch that it replaces.
        if name not in self.define or self._defining[-1:] == [name]:
            return self.once(("branch", name), lambda: self.read(name))
        if name in self._defining:
            raise InputError(f"the definition of {name} is circular")
        self._defining.append(name)
        try:
            return self.once(("defined", name), lambda: self._values(self.define[name]))
        finally:
            self._defining.pop()

    def read(self, name: str) -> Column:
        return self.spread(self.branches[name], name)

    def spread(self, column: Column, name: str) -> Column:
        """An array from the user or from the events, with one row for each candidate."""
        if not isinstance(column, ak.Array):
            column = np.asanyarray(column)
            if column.ndim == 0:
                column = np.broadcast_to(column, self.n_events)
            elif column.dtype == object or column.ndim > 1:
                column = ak.Array(column.tolist() if column.dtype == object else column)
        if len(column) != self.n_events:
            raise InputError(f"{name} has {len(column):,} values for {self.n_events:,} events")
        return column


class JaggedColumns(Columns):
    """Several candidates in each event. What belongs to the event is repeated for each."""

    def __init__(self, branches: Branches, define: Mapping[str, Quantity], lists: Column) -> None:
        super().__init__(branches, define)
        self.counts = ak.to_numpy(ak.fill_none(ak.num(lists, axis=1), 0))
        self.event = np.repeat(np.arange(self.n_events), self.counts)
        self.size = len(self.event)

    def spread(self, column: Column, name: str) -> Column:
        column = super().spread(column, name)
        if column.ndim > 1 and ak.all(ak.num(column, axis=1) == self.counts):
            return ak.flatten(column, axis=1)
        return column[self.event]


def unmask(values: Array) -> Array:
    if not np.ma.is_masked(values):
        return np.asarray(values)
    is_text = values.dtype.kind == "U"
    return np.ma.filled(values, "") if is_text else np.ma.filled(values.astype(float), np.nan)
