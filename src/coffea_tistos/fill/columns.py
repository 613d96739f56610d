"""One view of the candidates in NanoEvents, awkward arrays, DataFrames, dicts and file chunks."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import awkward as ak
import numpy as np

from coffea_tistos.config.expression import as_numpy, evaluate, is_set
from coffea_tistos.config.quantity import Derived, Quantity, describe
from coffea_tistos.errors import InputError, unknown
from coffea_tistos.stats import Array

T = TypeVar("T")
Paths = Mapping[str, tuple[str, ...]]


def column_paths(events: Any) -> Paths:
    """Every name of a column, with the keys that lead to it. `Muon.pt` is also `Muon_pt`."""
    if isinstance(events, np.ndarray):
        fields = events.dtype.names or ()
    else:
        fields = events.fields if hasattr(events, "layout") else list(events.keys())
    paths: dict[str, tuple[str, ...]] = {field: (field,) for field in fields}
    if hasattr(events, "layout"):
        for dotted in set(events.layout.form.columns()) - paths.keys():
            paths[dotted] = paths[dotted.replace(".", "_")] = tuple(dotted.split("."))
    return paths


def find_path(name: str, paths: Paths, where: str = "") -> tuple[str, ...]:
    for spelling in (name, name.replace(".", "_")):
        if spelling in paths:
            return paths[spelling]
    record, _, field = name.rpartition(".")
    if record in paths:
        return (*paths[record], field)
    raise unknown("branch", name, paths, where)


def key_of(quantity: Quantity | None) -> Hashable:
    return quantity if isinstance(quantity, str | None) else id(quantity)


class Columns:
    """Evaluates quantities on flat candidates, each of them once.

    Parameters
    ----------
    define
        Further columns by name.
    computed
        Results of functions that were called already, by their description.
    """

    def __init__(
        self,
        events: Any,
        define: Mapping[str, Quantity] | None = None,
        computed: Mapping[str, Any] | None = None,
    ) -> None:
        self.events = events
        self.paths = column_paths(events)
        self.define = define or {}
        self.computed = computed or {}
        self._memory: dict[Hashable, Any] = {}
        self._defining: list[str] = []
        first = next(iter(events.values()), ()) if isinstance(events, dict) else events
        self.n_events = self.size = len(first)

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._memory:
            self._memory[key] = compute()
        return self._memory[key]

    def values(self, quantity: Quantity) -> Array:
        """One value for each candidate; NaN where an array has no such element."""
        return self.once(("values", key_of(quantity)), lambda: self._values(quantity))

    def numbers(self, quantity: Quantity) -> Array:
        values = self.values(quantity)
        if values.dtype.kind not in "biuf":
            raise InputError(f"{describe(quantity)} does not hold numbers")
        return values

    def truth(self, quantity: Quantity) -> Array:
        """Whether a condition holds for each candidate."""

        def compute() -> Array:
            holds = np.ma.filled(self._evaluate(quantity, condition=True), False)
            return np.broadcast_to(holds, self.size)

        return self.once(("truth", key_of(quantity)), compute)

    def _values(self, quantity: Quantity) -> Array:
        return np.broadcast_to(unmask(self._evaluate(quantity, condition=False)), self.size)

    def _evaluate(self, quantity: Quantity, *, condition: bool) -> Any:
        if isinstance(quantity, str) and quantity not in self.paths:
            return evaluate(quantity, self.lookup, condition=condition)
        if isinstance(quantity, str):
            column = self.lookup(quantity)
        elif isinstance(quantity, Derived):
            column = quantity.compute(self)
        else:
            name = describe(quantity) if self.computed else "the result of a function"
            column = self.spread(
                self.computed[name] if self.computed else quantity(self.events), name
            )
        column = as_numpy(column, quantity if isinstance(quantity, str) else describe(quantity))
        if condition and column.dtype.kind not in "biuf":
            raise InputError(f"{describe(quantity)} is no condition")
        return is_set(column) if condition else column

    def lookup(self, name: str) -> Any:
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

    def read(self, name: str) -> Any:
        return self.spread(self.stored(name), name)

    def stored(self, name: str) -> Any:
        """A column as the events hold it."""
        column = self.events
        for key in find_path(name, self.paths):
            if column is not self.events and key not in getattr(column, "fields", ()):
                raise unknown("branch", name, self.paths)
            column = column[key]
        return column

    def spread(self, column: Any, name: str) -> Any:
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

    def __init__(self, events: Any, structure: str | None, **options: Any) -> None:
        super().__init__(events, **options)
        lists = events if structure is None else self.stored(structure)
        if getattr(lists, "ndim", 1) < 2:
            raise InputError(f"{structure} does not hold a list of candidates for each event")
        self.counts = ak.to_numpy(ak.fill_none(ak.num(lists, axis=1), 0))
        self.event = np.repeat(np.arange(self.n_events), self.counts)
        self.size = len(self.event)

    def spread(self, column: Any, name: str) -> Any:
        column = super().spread(column, name)
        if column.ndim > 1 and ak.all(ak.num(column, axis=1) == self.counts):
            return ak.flatten(column, axis=1)
        return column[self.event]


def unmask(values: Any) -> Array:
    if not np.ma.is_masked(values):
        return np.asarray(values)
    return values.filled("") if values.dtype.kind == "U" else values.astype(float).filled(np.nan)
