"""Evaluating quantities on candidates: entries, or the members of a collection."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import awkward as ak
import numpy as np

from ..errors import InputError
from ..expressions.evaluation import evaluate
from ..expressions.syntax import bare_names, quote
from ..expressions.values import as_numpy, is_set, no_numbers
from ..settings import Events, Function, Quantity, label_of
from ..settings.lookups import Lookup
from ..settings.pairs import PAIR_COLUMNS, SIDES, Pairs, Particles, other_spelling
from ..stats import Array
from .branches import Branches, Column, from_objects

T = TypeVar("T")


class Columns:
    """One value for each flat candidate, each quantity being evaluated once."""

    counts: Array | None = None  # of the candidates in each event, if there can be several
    sides: Pairs | Particles | None = None  # if there are tags and probes
    collection: str | None = None

    def __init__(self, events: Events, define: Mapping[str, Quantity] | None = None) -> None:
        self.branches = events if isinstance(events, Branches) else Branches(events)
        self.define = define or {}
        self._callables = {n: own.at for n, own in self.define.items() if isinstance(own, Lookup)}
        self._memory: dict[Hashable, Any] = {}
        self._defining: list[str] = []
        events = self.branches.events
        rows = next(iter(events.values()), ()) if isinstance(events, dict) else events
        self.n_events = self.size = len(rows)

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
            raise no_numbers(label_of(quantity), values)
        return values

    def truth(self, quantity: Quantity) -> Array:
        """Whether a cut holds."""
        return np.broadcast_to(np.ma.filled(self._holds(quantity, flags=False), False), self.size)

    def fired(self, quantity: Quantity) -> Array:
        """Whether a trigger's condition holds. All its branches are flags."""
        return np.broadcast_to(np.ma.filled(self._holds(quantity, flags=True), False), self.size)

    def is_open(self, quantity: Quantity) -> Array:
        """Where a trigger's condition is unknown, because a value that decides it is missing."""
        mask = np.asarray(np.ma.getmask(self._holds(quantity, flags=True)))
        return mask & self._lacks(quantity) if mask.any() else np.zeros(1, bool)

    def shaped(self, values: Array) -> Column:
        """As lists, if an event has several candidates."""
        return values if self.counts is None else ak.unflatten(values, self.counts)

    def _lacks(self, quantity: Quantity, defining: str = "") -> Array:
        """Null or NaN. An element that an array does not have is not missing."""
        if isinstance(quantity, str) and quantity in self.define and quantity != defining:
            return self._lacks(self.define[quantity], quantity)
        if not isinstance(quantity, str):
            column = self._column(quantity)
            return np.ma.filled(column != column, False)
        names = [quantity] if quantity in self.branches else bare_names(quantity)
        lacks = np.zeros(self.size, bool)
        for name in names:
            if name in self.define and name != defining:
                lacks |= self._lacks(name)
            else:
                column = as_numpy(self._stored(name), name)
                lacks |= np.ma.filled(column != column, True)
        return lacks

    def _holds(self, quantity: Quantity, *, flags: bool) -> Array:
        def holds() -> Array:
            if not isinstance(quantity, str):
                return is_set(self._column(quantity), label_of(quantity), flag=True)
            text = quote(quantity) if quantity in self.branches else quantity
            return evaluate(text, self.lookup, self._callables, want="truth", flags=flags)

        return self.once(("truth", label_of(quantity), flags), holds)

    def _values(self, quantity: Quantity) -> Array:
        if isinstance(quantity, str) and quantity not in self.branches:
            found = evaluate(quantity, self.lookup, self._callables)
        else:
            found = self._column(quantity)
        return np.broadcast_to(unmask(found), self.size)

    def _lists(self, text: str) -> Column:
        """Those of a definition, such as `Jet_pt > 30`, if it has any."""
        text = quote(text) if text in self.branches else text
        found = evaluate(text, self.lookup, self._callables, want="lists")
        return found if isinstance(found, ak.Array) else np.broadcast_to(unmask(found), self.size)

    def _column(self, quantity: Quantity) -> Array:
        """That of a branch or of a function."""
        label = label_of(quantity)
        if isinstance(quantity, str):
            column = self.lookup(quantity)
        elif label in self.branches:  # dask-awkward has called this function already
            column = self.spread(self.branches[label], label)
        elif isinstance(quantity, Function):
            column = self.once(("called", label), lambda: self._call(quantity))
        else:
            column = self.once(("called", label), lambda: quantity.compute(self))
        return as_numpy(column, label)

    def _call(self, function: Function) -> Column:
        """It sees the names that an expression would; for several candidates, as lists."""
        asked = set()

        def own(name: str) -> Column | None:
            if not is_computed(name, self.define, self.sides) or self._defining[-1:] == [name]:
                return None
            asked.add(name)
            return self.shaped(self.lookup(name))

        found = function.call(self.branches.shown(own, bool(self.define or self.sides)))
        if asked and getattr(found, "ndim", 0) > 1 and ak.array_equal(ak.num(found), self.counts):
            return ak.flatten(found)
        return self.spread(found, function.fingerprint)

    def lookup(self, name: str, indexed: bool = False) -> Column:
        other = name if indexed else other_spelling(name, self.sides or self.collection)
        if other in self.define and name not in self.define and other not in self._defining:
            name = other
        # Within its own definition, a name is the stored branch that it replaces.
        if name not in self.define or self._defining[-1:] == [name]:
            return self._stored(name, indexed)
        if name in self._defining:
            raise InputError(f"the definition of {name} is circular")
        self._defining.append(name)
        try:
            if indexed and isinstance(text := self.define[name], str):
                return self.once(("lists", name), lambda: self._lists(text))
            return self.once(("defined", name), lambda: self._values(self.define[name]))
        finally:
            self._defining.pop()

    def _stored(self, name: str, indexed: bool = False) -> Column:
        return self.once(("branch", name, indexed), lambda: self.read(name, indexed))

    def read(self, name: str, indexed: bool) -> Column:
        """A branch. If it is `indexed`, an element of it is about to be picked."""
        return self.spread(self.branches[name], name)

    def spread(self, column: Column, name: str) -> Column:
        """An array from the user or from the events, with one row for each candidate."""
        if not isinstance(column, ak.Array):
            given, column = column, np.asanyarray(column)
            if column.ndim == 0:
                column = np.broadcast_to(column, self.n_events)
            elif column.dtype == object:
                column = from_objects(given, name)
            elif column.ndim > 1:
                column = ak.Array(column)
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

    def read(self, name: str, indexed: bool) -> Column:
        column = Columns.spread(self, self.branches[name], name)
        is_own = column.ndim > 1 + indexed and self.owns(name)
        return self.spread(column, name) if is_own else column[self.event]

    def owns(self, name: str) -> bool:
        """Whether a branch of lists has one element for each candidate."""
        return True


class CollectionColumns(JaggedColumns):
    """The candidates are one collection among others. `member` is a branch of it."""

    def __init__(
        self, branches: Branches, define: Mapping[str, Quantity], collection: str, member: str
    ) -> None:
        super().__init__(branches, define, lists := branches[member])
        is_branch = member == collection and not getattr(lists, "fields", ())
        self.stem = collection[: collection.rfind("_") + 1] if is_branch else f"{collection}_"
        self.collection, self.counter = collection, branches.counter_of(member)

    def read(self, name: str, indexed: bool) -> Column:
        return super().read(
            name if name in self.branches else in_collection(name, self.stem), indexed
        )

    def owns(self, name: str) -> bool:
        """By its name or its counter. Equal lengths prove nothing."""
        flat = name.replace(".", "_")
        is_named_so = flat.startswith(self.stem) or "_" not in flat
        return is_named_so or (
            bool(self.counter) and self.branches.counter_of(name) == self.counter
        )


def in_collection(name: str, stem: str) -> str:
    """What was measured on probes applies to the members of a collection."""
    return stem + name.removeprefix("probe_") if name.startswith("probe_") else name


def is_computed(name: str, define: Mapping[str, Quantity], candidates: object) -> bool:
    is_of_pair = name in PAIR_COLUMNS or name.partition("_")[0] in SIDES
    return name in define or (is_of_pair and isinstance(candidates, Pairs | Particles))


def unmask(values: Array) -> Array:
    if not np.ma.is_masked(values):
        return np.asarray(values)
    is_text = values.dtype.kind == "U"
    return np.ma.filled(values, "") if is_text else np.ma.filled(values.astype(float), np.nan)
