"""Reading a surveyed file, with its friends, a range of entries at a time."""

from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ..counts import Branches, Column, Columns, Selector
from ..errors import InputError, unknown
from ..settings import Dataset, Events, Files, Range
from ..settings.base import listed
from . import lazy
from .data_files import File
from .filesets import as_datasets
from .friends import OpenFriend, Rows, open_with_friends
from .survey import Mapper, survey
from .tree import Keep, Tree
from .wide_trees import fast_zlib


class Wanted:
    """Whether a branch could be needed by any of these selectors."""

    def __init__(self, selectors: Iterable[Selector]) -> None:
        self._selectors = tuple(selectors)
        names = {name for own in self._selectors for name in own.needs(None, *own.quantities())}
        spellings = ((name, name.replace(".", "_"), name.partition(".")[0]) for name in names)
        self._answers = {spelling: True for own in spellings for spelling in own}

    @classmethod
    def by(cls, selectors: Collection[Selector]) -> "Wanted | None":
        """None if a Python function could ask for any branch."""
        return None if any(selector.functions for selector in selectors) else cls(selectors)

    def __call__(self, name: str) -> bool:
        if name not in self._answers:
            self._answers[name] = any(selector.may_read(name) for selector in self._selectors)
        return self._answers[name]


def check_branches(selector: Selector, files: Iterable[File]) -> None:
    """Before the long work, that each file has what the selector needs."""
    for file in {file.names: file for file in reversed(list(files))}.values():
        branches = Branches(file)
        for name in sorted(selector.needs(branches, *selector.quantities())):
            branches.path_of(name, file.path)


class Chunk:
    """A range of entries, with `metadata` as in coffea. A branch is read when asked for."""

    def __init__(
        self,
        file: File,
        tree: Tree,
        friends: Sequence[OpenFriend],
        entries: Range,
        metadata: Mapping[str, object],
    ) -> None:
        self.file, self._tree, self._friends = file, tree, friends
        self._start, self._stop = entries
        self._arrays: dict[str, Column] = {}
        self._rows: dict[OpenFriend, Rows] = {}
        self.read_by_coffea: list[Any] = []
        self.fields = file.names
        where = {"filename": file.path, "treename": file.source.tree, "fileuuid": file.identity}
        self.metadata = {**metadata, **where, "entrystart": self._start, "entrystop": self._stop}

    def __len__(self) -> int:
        return self._stop - self._start

    def keys(self) -> Collection[str]:
        return self.fields

    def __getitem__(self, name: str) -> Column:
        if name not in self._arrays:
            self._arrays[name] = self._read(name)
        return self._arrays[name]

    def expect(self, names: Iterable[str]) -> None:
        self._tree.expect(
            [own for own in names if own not in self._arrays], self._start, self._stop
        )

    def _read(self, name: str) -> Column:
        if name in self._tree.names:
            return self._tree.read(name, self._start, self._stop)
        if (friend := self._friend_with(name)) not in self._rows:
            self._rows[friend] = friend.rows(self._start, self._stop)
        return friend.read(name, self._rows[friend])

    def _friend_with(self, name: str) -> OpenFriend:
        having = [own for own in self._friends if name in own.friend.names]
        if not having:
            raise unknown("branch", name, self.fields, self.file.path)
        if len(having) > 1:
            paths = " and ".join(own.friend.sources[0].path for own in having)
            raise InputError(f"the friends {paths} both have {name}; give each its own names")
        return having[0]

    def counter_of(self, name: str) -> str | None:
        if name not in self.fields:
            return None
        return (self._tree if name in self._tree.names else self._friend_with(name)).counter_of(
            name
        )

    def nano_events(self) -> Column:
        """Of NanoAOD, the NanoEvents that a `Runner` would give. Other chunks stay as they are."""
        return self._as_nanoaod if self._tree.is_nanoaod else self

    @cached_property
    def _as_nanoaod(self) -> Column:
        entries = {"entry_start": self._start, "entry_stop": self._stop}
        kept = {"metadata": dict(self.metadata), "access_log": self.read_by_coffea}
        return self._tree.nano_events(schemaclass=_quiet_schema(), **entries, **kept)


@cache
def _quiet_schema() -> type:
    from coffea.nanoevents import NanoAODSchema

    return type("QuietSchema", (NanoAODSchema,), {"warn_missing_crossrefs": False})


@contextmanager
def open_chunks(
    file: File, steps: Iterable[Range], keep: Keep, metadata: Mapping[str, object]
) -> Iterator[Iterator[Chunk]]:
    current: list[Chunk] = []

    def chunks() -> Iterator[Chunk]:
        for step in steps:
            current[:] = [Chunk(file, tree, friends, step, metadata)]
            yield current[0]

    with open_with_friends(file, keep) as (tree, friends):
        try:
            yield chunks()
        except Exception:
            # If coffea failed on damaged bytes, so does our reading, which says that they are.
            for chunk in current:
                for access in chunk.read_by_coffea[-1:]:
                    chunk[access.branch]
            raise


def scan(source: Dataset | Events, selector: Selector) -> Generator[Columns]:
    """The candidates of a `Dataset`, in order, or of events."""
    if lazy.is_lazy(source):
        columns = lazy.zipped(lazy.needed(selector, Branches(source)))
        for partition in columns.to_delayed():
            yield selector.view(lazy.branches_of(partition.compute()))
        return
    if not isinstance(source, Dataset):
        yield selector.view(Branches(source))
        return
    wanted = Wanted.by([selector])
    for file in checked_files(source, selector, wanted):
        yield from scan_file(file, file.steps, wanted, source, selector)


def checked_files(
    dataset: Dataset, selector: Selector, keep: Keep, mapper: Mapper = map
) -> list[File]:
    """Those with entries to read. Each has what the selector needs."""
    files = [file for file in survey(dataset, keep, mapper=mapper).files if file.steps]
    check_branches(selector, files)
    return files


def scan_file(
    file: File, steps: Iterable[Range], keep: Keep, dataset: Dataset, selector: Selector
) -> Iterator[Columns]:
    with fast_zlib(), open_chunks(file, steps, keep, dataset.metadata) as chunks:
        for chunk in chunks:
            chunk.expect(selector.needs(branches := Branches(chunk), *selector.quantities()))
            yield selector.view(branches)


def is_in_memory(given: object) -> bool:
    """Every value of a fileset is a dataset or names files, and some column of events does not."""
    if not isinstance(given, Mapping):
        return hasattr(given, "ndim")
    firsts = [first for own in given.values() for first in listed(own)[:1]]
    return not (firsts and all(isinstance(x, Mapping | BaseModel | str | Path) for x in firsts))


def as_source(
    given: Files | Events, tree: str | None = None, **defaults: object
) -> Dataset | Events:
    """A `Dataset` for whatever names files; events in memory stay as they are."""
    if is_in_memory(given):
        return given
    is_dataset = isinstance(given, Mapping) and "files" in given
    first, *others = as_datasets(
        {"": given} if is_dataset else given, tree=tree, **defaults
    ).values()
    if others:
        raise InputError("this takes one dataset, but the fileset has several; pass one of them")
    return first
