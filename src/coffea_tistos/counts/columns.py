"""Evaluating quantities on candidates: entries, members of a collection, or pairs of them."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import awkward as ak
import numpy as np

from ..errors import InputError
from ..expressions.evaluation import as_numpy, evaluate, is_set
from ..settings import Events, Function, Quantity, label_of
from ..settings.pairs import PAIR_COLUMNS, SIDES, Pairs, TriggerMatch
from ..stats import Array
from .branches import Branches, Column

T = TypeVar("T")


class Columns:
    """One value for each flat candidate, each quantity being evaluated once."""

    counts: Array | None = None  # of the candidates in each event, if there can be several
    pairs: Pairs | None = None

    def __init__(self, events: Events, define: Mapping[str, Quantity] | None = None) -> None:
        self.branches = events if isinstance(events, Branches) else Branches(events)
        self.define = define or {}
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
            raise InputError(f"{label_of(quantity)} does not hold numbers")
        return values

    def truth(self, quantity: Quantity) -> Array:
        """Whether a condition holds."""
        return self.once(("truth", label_of(quantity)), lambda: self._truth(quantity))

    def _truth(self, quantity: Quantity) -> Array:
        holds = np.ma.filled(self._evaluate(quantity, condition=True), False)
        return np.broadcast_to(holds, self.size)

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
            column = self._call(quantity)
        else:
            column = quantity.compute(self)
        column = as_numpy(column, label)
        if condition and column.dtype.kind not in "biuf":
            raise InputError(f"{label} is no condition")
        return is_set(column) if condition else column

    def _call(self, function: Function) -> Column:
        """It sees the names that an expression would; for several candidates, as lists."""
        asked = set()

        def own(name: str) -> Column | None:
            if not is_computed(name, self.define, self.pairs) or self._defining[-1:] == [name]:
                return None
            asked.add(name)
            values = self.lookup(name)
            return values if self.counts is None else ak.unflatten(values, self.counts)

        found = function.call(self.branches.shown(own, bool(self.define or self.pairs)))
        if asked and getattr(found, "ndim", 0) > 1 and ak.array_equal(ak.num(found), self.counts):
            return ak.flatten(found)
        return self.spread(found, function.fingerprint)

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


def is_computed(name: str, define: Mapping[str, Quantity], candidates: object) -> bool:
    is_of_pair = name in PAIR_COLUMNS or name.partition("_")[0] in SIDES
    return name in define or (is_of_pair and isinstance(candidates, Pairs))


def unmask(values: Array) -> Array:
    if not np.ma.is_masked(values):
        return np.asarray(values)
    is_text = values.dtype.kind == "U"
    return np.ma.filled(values, "") if is_text else np.ma.filled(values.astype(float), np.nan)


class PairColumns(Columns):
    """The candidates are the ordered pairs, so each object is once the tag and once the probe."""

    pairs: Pairs

    def __init__(self, branches: Branches, define: Mapping[str, Quantity], pairs: Pairs) -> None:
        super().__init__(branches, define)
        self.pairs = pairs
        objects = self._numbered(pairs.collection)
        both = ak.cartesian(dict.fromkeys(SIDES, objects))
        both = both[both.tag != both.probe]
        self.counts = ak.to_numpy(ak.num(both))
        self.event = np.repeat(np.arange(self.n_events), self.counts)
        self.index = {side: ak.to_numpy(ak.flatten(both[side])) for side in SIDES}
        self.size = len(self.event)

    def spread(self, column: Column, name: str) -> Column:
        return super().spread(column, name)[self.event]

    def read(self, name: str) -> Column:
        side, _, field = name.partition("_")
        if name in PAIR_COLUMNS:
            return self._of_pair(name)
        if side not in SIDES:
            return super().read(name)
        if field in self.pairs.matches:
            matched = self.once(("match", field), lambda: self._matched(self.pairs.matches[field]))
            return matched[self.index[side]]
        return self._flat(self.pairs.collection, field)[self.index[side]]

    def _flat(self, collection: str, field: str) -> Array:
        return ak.to_numpy(ak.flatten(self.branches[f"{collection}_{field}"]))

    def _numbered(self, collection: str) -> Column:
        counts = ak.to_numpy(ak.num(self.branches[f"{collection}_pt"]))
        return ak.unflatten(np.arange(counts.sum()), counts)

    def _vectors(self, collection: str, index: Array, *, massive: bool = False) -> Column:
        import vector

        fields = {x: self._flat(collection, x)[index].astype(float) for x in ("pt", "eta", "phi")}
        mass = self._flat(collection, "mass")[index] if massive else np.zeros(len(index))
        return vector.array(fields | {"mass": mass.astype(float)})

    def _of_pair(self, name: str) -> Array:
        own = self.pairs.collection
        tag, probe = (self._vectors(own, self.index[s], massive=own != "Photon") for s in SIDES)
        if name == "pair_delta_r":
            return tag.deltaR(probe)
        return (tag + probe).mass if name == "pair_mass" else (tag + probe).pt

    def _matched(self, match: TriggerMatch) -> Array:
        """For each object, whether a suitable trigger object is near it."""
        collection = self.pairs.collection
        combinations = ak.cartesian([self._numbered(x) for x in (collection, "TrigObj")])
        own, online = (ak.to_numpy(side) for side in ak.unzip(ak.flatten(combinations)))
        bits = np.uint64(sum(1 << bit for bit in set(match.bits)))
        kind, pt, fired = (self._flat("TrigObj", field) for field in ("id", "pt", "filterBits"))
        of_its_kind = (np.abs(kind) == self.pairs.trigger_id(match)) & (pt > match.min_pt)
        suitable = (of_its_kind & (fired.astype(np.uint64) & bits == bits))[online]
        own, online = own[suitable], online[suitable]
        distance = self._vectors(collection, own).deltaR(self._vectors("TrigObj", online))
        matched = np.zeros(len(self._flat(collection, "pt")), bool)
        matched[own[distance < match.delta_r]] = True
        return matched
