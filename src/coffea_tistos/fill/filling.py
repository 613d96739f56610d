"""Filling `Counts` from one chunk of events."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from coffea_tistos.config.definition import Definition
from coffea_tistos.config.expression import as_numpy, is_set
from coffea_tistos.config.pairs import Pairs
from coffea_tistos.config.quantity import describe
from coffea_tistos.config.trigger import Flags
from coffea_tistos.errors import unknown
from coffea_tistos.fill.binning import bin_number
from coffea_tistos.fill.columns import Columns, JaggedColumns, column_paths, key_of, unmask
from coffea_tistos.fill.counts import Counts, make_histogram
from coffea_tistos.fill.ledger import DUPLICATES, UNDEFINED, Candidate, Ledger
from coffea_tistos.fill.pairing import PairColumns
from coffea_tistos.stats import Array
from coffea_tistos.stats.hashing import hash_rows


def view(definition: Definition, events: Any, computed: Mapping[str, Any] | None = None) -> Columns:
    """The candidates of these events, as the definition understands them."""
    options: dict[str, Any] = {"define": definition.define, "computed": computed}
    candidates = definition.candidates
    if isinstance(candidates, Pairs):
        return PairColumns(events, candidates, **options)
    if candidates is not None:
        return JaggedColumns(events, structure_of(definition, events), **options)
    if hasattr(events, "layout") and events.ndim > 1:
        return JaggedColumns(events, None, **options)
    return Columns(events, **options)


def structure_of(definition: Definition, events: Any) -> str:
    """A column of the collection of candidates, preferably one that is read anyway."""
    collection, paths = str(definition.candidates), column_paths(events)
    used = sorted(definition.columns(definition.quantities(), paths))
    for name in (*used, *paths):
        if name == collection or name.startswith((f"{collection}_", f"{collection}.")):
            return name
    raise unknown("collection", collection, paths)


def fill_all(
    definitions: Mapping[str, Definition], flags: Mapping[str, Flags], events: Any
) -> dict[str, Counts]:
    """Fill many measurements, which share their work on columns, cuts and axes."""
    views: dict[str, Columns] = {}
    counts = {}
    for name, definition in definitions.items():
        key = repr((definition.candidates, {k: key_of(q) for k, q in definition.define.items()}))
        if key not in views:
            views[key] = view(definition, events)
        counts[name] = fill(definition, views[key], flags[name])
    return counts


@np.errstate(over="ignore")  # the estimate refuses such weights
def fill(
    definition: Definition,
    columns: Columns,
    flags: Flags,
    *,
    weight: Any = None,
    selection: Any = None,
) -> Counts:
    """Count the candidates in each cell, bin and mass bin."""
    placed = columns.once(
        _placement_key(definition), lambda: _place(definition, columns, weight, selection)
    )
    cell = cell_codes(columns, flags)
    names = cell_names(list(flags.conditions))
    ledger = Ledger(
        flow=dict(placed.flow),
        lines=flags.lines,
        expressions={role: describe(condition) for role, condition in flags.conditions.items()},
        exceptions={
            label: placed.n_kept - int(np.count_nonzero(columns.truth(condition) & placed.kept))
            for label, condition in flags.filters.items()
        },
    )
    if definition.event_id:
        placed = _group_events(definition, columns, placed, cell, names, ledger)

    shape = [len(axis) for axis in definition.all_axes]
    index = placed.offsets(len(names)) + cell

    def total(weights: Array | None) -> Array:
        sums = np.bincount(index, weights, (prod(shape) + 1) * len(names))
        return sums.reshape(-1, len(names))[:-1].T.reshape(len(names), *shape)

    def per_bin(sums: Array) -> Array:
        return sums.sum(axis=-1) if definition.mass else sums

    entries = total(None)
    present = sorted(np.flatnonzero(entries.reshape(len(names), -1).any(1)), key=names.__getitem__)
    values, variances = entries, None
    tallies = [per_bin(entries)] * 3
    if placed.weight is not None:
        values, variances = total(placed.weight), total(placed.weight**2)
    if (own := placed.event_weight) is not None:
        tallies[1:] = per_bin(total(np.abs(own))), per_bin(total(own**2))
    histogram = make_histogram(
        [names[i] for i in present],
        definition.all_axes,
        values[present],
        None if variances is None else variances[present],
    )
    return Counts(definition.identity, histogram, np.array(tallies, float)[:, present], ledger)


def empty_counts(definition: Definition) -> Counts:
    """For trees without entries, which often have no branches either."""
    values = np.zeros((0, *map(len, definition.all_axes)))
    histogram = make_histogram([], definition.all_axes, values, None)
    return Counts(definition.identity, histogram, np.zeros((3, 0, *map(len, definition.axes))))


def kept_by(definition: Definition, columns: Columns) -> Array:
    """Which candidates pass the cuts and lie within the axes."""
    return _place(definition, columns, None, None).kept


def cell_codes(columns: Columns, flags: Flags) -> Array:
    cell = np.zeros(columns.size, np.uint8)
    for condition in flags.conditions.values():
        cell += cell
        cell += columns.truth(condition)
    return cell


def cell_names(roles: list[str]) -> list[str]:
    """A name such as "tis+trig" for each combination of flags, the first being the highest bit."""
    return [
        "+".join(role for i, role in enumerate(roles, 1) if code >> (len(roles) - i) & 1)
        or ("fail" if roles == ["pass"] else "none")
        for code in range(2 ** len(roles))
    ]


@dataclass
class _Placement:
    """Where the candidates go, whatever their cell. Those not kept go to one slot past the end."""

    kept: Array
    n_kept: int
    flow: dict[str, int]
    slot: Array = field(init=False)
    weight: Array | None = None
    event_weight: Array | None = None
    _offsets: dict[int, Array] = field(default_factory=dict)

    def offsets(self, n_cells: int) -> Array:
        if n_cells not in self._offsets:
            self._offsets[n_cells] = np.multiply(self.slot, n_cells, dtype=np.intp)
        return self._offsets[n_cells]

    def require(self, reason: str, condition: Array) -> None:
        self.kept = self.kept & condition
        before, self.n_kept = self.n_kept, int(np.count_nonzero(self.kept))
        self.flow[reason] = self.flow.get(reason, 0) + before - self.n_kept


def _placement_key(definition: Definition) -> Hashable:
    groups = definition.all_cuts, definition.weights, (definition.sweight,)
    axes = repr((definition.identity["axes"], definition.identity["mass"]))
    return axes, *(tuple(map(key_of, group)) for group in groups)


def _place(definition: Definition, columns: Columns, weight: Any, selection: Any) -> _Placement:
    placed = _Placement(np.ones(columns.size, bool), columns.size, {"read": columns.size})
    if selection is not None:
        chosen = as_numpy(columns.spread(selection, "the selection"), "the selection")
        placed.require("cut: selection", np.ma.filled(is_set(chosen), False))
    for cut in definition.all_cuts:
        placed.require(f"cut: {describe(cut)}", columns.truth(cut))

    factors = {describe(w): columns.numbers(w) for w in definition.weights}
    weights = [columns.numbers(w) for w in definition.weights]
    if weight is not None:
        weights.append(unmask(as_numpy(columns.spread(weight, "the weight"), "the weight")))
        factors["the weight"] = weights[-1]
    if definition.sweight is not None:
        factors[describe(definition.sweight)] = columns.numbers(definition.sweight)
    variables = {axis.name: columns.values(axis.name) for axis in definition.all_axes}
    for name, values in (variables | factors).items():
        if values.dtype.kind == "f":
            placed.require(f"{UNDEFINED} {name}", np.isfinite(values))

    slot = np.zeros(columns.size, np.int32)
    for axis in definition.all_axes:
        number = bin_number(axis, variables[axis.name])
        placed.require(f"outside the range of {axis.name}", (number > 0) & (number <= len(axis)))
        slot *= len(axis)
        slot += number
        slot -= 1
    # Arithmetic, because a choice between random rows keeps the processor guessing.
    past_the_end = prod(len(axis) for axis in definition.all_axes)
    placed.slot = (slot - past_the_end) * placed.kept + past_the_end

    def product(parts: list[Array]) -> Array:
        with np.errstate(invalid="ignore"):
            return np.where(placed.kept, reduce(np.multiply, (p.astype(float) for p in parts)), 0)

    if weights:
        placed.weight = placed.event_weight = product(weights)
    if definition.sweight is not None:
        placed.weight = product([*weights, columns.numbers(definition.sweight)])
    return placed


def _group_events(
    definition: Definition,
    columns: Columns,
    placed: _Placement,
    cell: Array,
    names: list[str],
    ledger: Ledger,
) -> _Placement:
    """Count the events, and if asked keep from each the candidate with the lowest hash."""
    rows = np.flatnonzero(placed.kept)
    event = hash_rows(columns.numbers(part)[rows] for part in definition.event_id)
    numeric = [
        v for axis in definition.all_axes if (v := columns.values(axis.name)).dtype.kind != "U"
    ]
    weights = [
        np.ones(columns.size) if w is None else w for w in (placed.weight, placed.event_weight)
    ]
    rank = hash_rows([event, *(values[rows] for values in (*numeric, cell, placed.slot))])
    order = np.lexsort((rank, event))
    events, first = np.unique(event[order], return_index=True)
    best = order[first]
    ledger.events, ledger.candidates = len(events), len(rows)
    # The first and last event may go on in a neighbouring chunk.
    for end in best[np.searchsorted(events, event[[0, -1]])] if len(rows) else ():
        row = rows[end]
        ledger.open_events[str(event[end])] = Candidate(
            int(rank[end]),
            names[cell[row]],
            int(placed.slot[row]),
            *(float(w[row]) for w in weights),
        )
    if not definition.one_per_event:
        return placed
    ledger.flow[DUPLICATES] = len(rows) - len(events)
    chosen = _Placement(placed.kept, len(events), placed.flow, placed.weight, placed.event_weight)
    chosen.slot = np.full(columns.size, prod(len(axis) for axis in definition.all_axes))
    chosen.slot[rows[best]] = placed.slot[rows[best]]
    return chosen
