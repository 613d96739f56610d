"""The stored columns of NanoEvents, awkward arrays, DataFrames, dicts and chunks of files.

A branch has the same name whichever schema read it, so a measurement works on all of them.
"""

import copy
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, TypeAlias

import awkward as ak
import numpy as np

from ..errors import unknown
from ..settings import Events

Column: TypeAlias = Any  # of NumPy, awkward or dask-awkward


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
        raise unknown("branch", name, self, where)

    def __getitem__(self, name: str) -> Column:
        is_counter = name not in self and name.startswith("n") and name[1:] in self
        if is_counter and hasattr(self.events, "layout") and self[name[1:]].ndim > 1:
            return ak.num(self[name[1:]], axis=1)
        column = self.events
        for key in self.path_of(name):
            if column is not self.events and key not in getattr(column, "fields", ()):
                raise unknown("branch", name, self)
            column = column[key]
        return column

    def shown_to_functions(self) -> Events:
        """The events, on which both `Jet.pt` and `Jet_pt` work. A dict or frame stays as it is."""
        is_chunk = hasattr(type(self.events), "nano_events")
        if not is_chunk and not hasattr(self.events, "layout"):
            return self.events
        events = self.events.nano_events() if is_chunk else self.events
        return _falling_back(events, self._branch_or_collection)

    def _branch_or_collection(self, name: str) -> Column:
        members = {own.removeprefix(f"{name}_"): own for own in self if own.startswith(f"{name}_")}
        if name in self or not members:
            return self[name]
        from coffea.nanoevents.methods import nanoaod

        columns = {field: self[own] for field, own in members.items()}
        is_vector = {"pt", "eta", "phi", "mass"} <= columns.keys() and "energy" not in columns
        kind, depth = "PtEtaPhiMCollection" * is_vector, min(own.ndim for own in columns.values())
        return ak.zip(columns, depth, with_name=kind or None, behavior=nanoaod.behavior)


def _falling_back(events: Events, lookup: Callable[[str], Column]) -> Events:
    """A copy of the events that asks `lookup` for the fields that it lacks."""
    lenient = copy.copy(events)
    lenient._behind, lenient.__class__ = (events, lookup), _lenient(events.__class__)
    return lenient


@cache
def _lenient(kind: type) -> type:
    def item(self: Events, key: object) -> Column:
        events, lookup = self._behind
        return lookup(key) if isinstance(key, str) and key not in events.fields else events[key]

    def attribute(self: Events, name: str) -> Column:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._behind[0], name) if hasattr(self._behind[0], name) else self[name]

    return type(kind.__name__, (kind,), {"__getitem__": item, "__getattr__": attribute})
