"""The stored columns of NanoEvents, awkward arrays, DataFrames, dicts and chunks of files.

A branch has the same name whichever schema read it, so a measurement works on all of them.
"""

import copy
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, TypeAlias

import awkward as ak
import numpy as np

from ..errors import AbsentError, InputError, unknown
from ..settings import Events

Column: TypeAlias = Any  # of NumPy, awkward or dask-awkward
Own = Callable[[str], Column | None]


class Branches:
    """Columns by name. `Muon.pt` is also `Muon_pt`, and `nMuon` counts them."""

    def __init__(self, events: Events) -> None:
        self.events = events
        if isinstance(events, np.ndarray):
            fields: Iterable[str] = events.dtype.names or ()
        else:
            fields = events.fields if hasattr(events, "layout") else events.keys()
        self.paths: dict[str, tuple[str, ...]] = {field: (field,) for field in fields}
        for dotted in events.layout.form.columns() if hasattr(events, "layout") else ():
            # NanoAODSchema renames the stored energies.
            flat = dotted.replace(".regrEnergy", ".energy").replace(".", "_")
            for name in (dotted, dotted.replace(".", "_"), flat):
                self.paths.setdefault(name, tuple(dotted.split(".")))
        if hasattr(events, "layout") and events.ndim > 1:  # the members of one collection
            for stem in filter(
                None, ["probe", events.layout.purelist_parameter("collection_name")]
            ):
                self.paths = {f"{stem}_{field}": (field,) for field in fields} | self.paths

    def __contains__(self, name: object) -> bool:
        return name in self.paths

    def __iter__(self) -> Iterator[str]:
        return iter(self.paths)

    def __len__(self) -> int:
        return len(self.paths)

    def path_of(self, name: str, where: str = "") -> tuple[str, ...]:
        for spelling in (name, name.replace(".", "_")):
            if spelling in self:
                return self.paths[spelling]
        record, _, field = name.rpartition(".")
        if record in self:
            return (*self.paths[record], field)
        if len(members := [own for own in self if own.endswith(f".{name}")]) > 1:
            raise AbsentError(f"{name} could be {' or '.join(members[:5])}; write its full name")
        raise unknown("branch", name, self, where)

    def counter_of(self, name: str) -> str | None:
        """The branch that gives its length, which only a chunk of a TTree knows."""
        return self.events.counter_of(name) if hasattr(type(self.events), "counter_of") else None

    def __getitem__(self, name: str) -> Column:
        is_counter = name not in self and name.startswith("n") and name[1:] in self
        if is_counter and hasattr(self.events, "layout") and self[name[1:]].ndim > 1:
            return ak.num(self[name[1:]], axis=1)
        if len(path := self.path_of(name)) > 1 and path == self.paths.get(name.replace(".", "_")):
            return self.events[path]  # in one step, since coffea refuses a slimmed collection
        column = self.events[path[0]]
        for key in path[1:]:
            if key not in getattr(column, "fields", ()):
                raise unknown("branch", name, self)
            column = column[key]
        return column

    def shown(self, own: Own, has_own: bool = True) -> Events:
        """The events for a function: `own` columns come first, and `Jet.pt` equals `Jet_pt`."""
        is_chunk = hasattr(type(self.events), "nano_events")
        events = self.events.nano_events() if is_chunk else self.events
        if not (is_chunk or has_own or hasattr(events, "layout")):
            return events
        shown: Events = copy.copy(events) if hasattr(events, "layout") else _Plain()
        shown._behind = events, own, self._branch_or_collection
        shown.__class__ = _lenient(shown.__class__)
        return shown

    def _branch_or_collection(self, name: str) -> Column:
        members = {own.removeprefix(f"{name}_"): own for own in self if own.startswith(f"{name}_")}
        if name in self or not members:
            return self[name]
        from coffea.nanoevents.methods import nanoaod

        columns = {field: self[own] for field, own in members.items()}
        is_vector = {"pt", "eta", "phi", "mass"} <= columns.keys() and "energy" not in columns
        kind, depth = "PtEtaPhiMCollection" * is_vector, min(own.ndim for own in columns.values())
        return ak.zip(columns, depth, with_name=kind or None, behavior=nanoaod.behavior)


def from_arrow(column: Any) -> Column:
    """A null among floats becomes NaN, since pandas and CSV files cannot tell the two apart."""
    import pyarrow as pa

    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_null(column.type) or pa.types.is_decimal(column.type):
        column = column.cast(pa.float64())
    if pa.types.is_floating(column.type) and column.null_count:
        column = column.fill_null(np.nan)
    return ak.from_arrow(column)


def from_objects(column: Column, name: str) -> Column:
    """Python's objects, and pandas' text, categories and numbers that can be missing."""
    import pyarrow as pa

    try:
        return from_arrow(pa.array(column, from_pandas=True))
    except pa.ArrowException as error:
        raise InputError(f"cannot use {name}: {error}") from None


class _Plain:
    """Stands for a dict, a DataFrame or a chunk of a file."""

    _behind: Any

    def __len__(self) -> int:
        return len(self._behind[0])

    def __iter__(self) -> Iterator[str]:
        return iter(self._behind[0].keys())


@cache
def _lenient(kind: type) -> type:
    def item(self: Events, key: object) -> Column:
        events, own, lookup = self._behind
        if isinstance(key, str) and (column := own(key)) is not None:
            return column
        is_absent = isinstance(key, str) and key not in getattr(events, "fields", [key])
        return lookup(key) if is_absent else events[key]

    def attribute(self: Events, name: str) -> Column:
        if name.startswith("_"):
            raise AttributeError(name)
        events, own, _ = self._behind
        return getattr(events, name) if own(name) is None and hasattr(events, name) else self[name]

    return type(kind.__name__, (kind,), {"__getitem__": item, "__getattr__": attribute})
