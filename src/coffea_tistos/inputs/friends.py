"""Friend trees: which of their entries belongs to each of the main tree's."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, cached_property
from itertools import accumulate, pairwise

import awkward as ak
import numpy as np

from ..counts import Column, Columns
from ..errors import InputError
from ..expressions.syntax import names_in
from ..settings import Source
from ..stats import Array, hash_rows
from .data_files import File, Friend, shared
from .opening import open_tree
from .tree import Keep, Tree

MAX_INDEXED = 30_000_000
_EVENT_NUMBER = re.compile(
    r"(run|event|evt|lumi(nosity)?_?(block)?)_?(number|num|no|nr|id)?|ncandidate", re.IGNORECASE
)
Rows = slice | Array


def side_by_side(friends: list[File], entries: int) -> list[list[File]]:
    """Files that are too long to be one chain form one for each set of branches."""
    if sum(own.entries for own in friends) == entries and not any(own.index for own in friends):
        return [friends] if friends else []
    chains: dict[object, list[File]] = {}
    for own in friends:
        if own.entries or not chains:  # an empty file often has no branches
            chain = chains.setdefault((own.index, frozenset(own.names)), [])
        chain.append(own)
    return list(chains.values())


def befriend(files: list[File], friends: list[File], event_id: Collection[str]) -> list[File]:
    """Line two chains of files up."""
    starts, offsets = ([0, *accumulate(f.entries for f in chain)] for chain in (files, friends))
    joined, is_as_long = [], starts[-1] == offsets[-1]
    for file, start in zip(files, starts, strict=False):
        index = friends[0].index if _names(friends[0].index) <= set(file.names) else ()
        if file.entries and not (index or is_as_long):
            own, other = (c[0].path + " and the rest" * (len(c) > 1) for c in (files, friends))
            ours, theirs = starts[-1], offsets[-1]
            raise InputError(f"{own} has {ours:,} entries, but its friend {other} has {theirs:,}")
        spans = enumerate(pairwise(offsets))
        near = [i for i, (a, b) in spans if max(a, start) < min(b, start + file.entries)]
        if not (beside := [friends[i] for i in (range(len(friends)) if index else near)]):
            joined.append(file)
            continue
        filled = [own for own in beside if own.entries] or beside
        names = shared(*sorted(set.intersection(*(set(own.names) for own in filled))))
        ids = {n for n in names if n in event_id or _EVENT_NUMBER.fullmatch(n)} & {*file.names}
        friend = Friend(
            sources=tuple(own.source for own in beside),
            sizes=tuple(own.entries for own in beside),
            start=start - (0 if index else offsets[near[0]]) if is_as_long else None,
            names=names,
            index=index,
            ids=tuple(sorted(ids)),
        )
        versions = [file.version, *(own.version for own in beside)]
        version = None if None in versions else repr((versions, [own.identity for own in beside]))
        names, each = shared(*dict.fromkeys([*file.names, *names])), (*file.friends, friend)
        joined.append(replace(file, names=names, friends=each, version=version))
    return joined


def _names(expressions: Collection[str]) -> set[str]:
    return {name for own in expressions for name in names_in(own)}


@contextmanager
def open_with_friends(file: File, keep: Keep) -> Iterator[tuple[Tree, list["OpenFriend"]]]:
    matched_by = {name for own in file.friends for name in (*own.ids, *_names(own.index))}

    def wider(name: str) -> bool:
        return name in matched_by or not keep or keep(name)

    with ExitStack() as stack:

        @cache
        def opened(source: Source) -> Tree:
            return stack.enter_context(open_tree(source, wider if matched_by and keep else keep))

        main = opened(file.source)
        yield main, [OpenFriend(own, main, opened) for own in file.friends]


class OpenFriend:
    def __init__(self, friend: Friend, main: Tree, opened: Callable[[Source], Tree]) -> None:
        self.friend, self._main, self._opened = friend, main, opened
        self._entries, self._wholes = sum(friend.sizes), dict[str, Column]()

    def rows(self, start: int, stop: int) -> Rows:
        """Those that belong to these entries of the main tree."""
        first, index = self.friend.start, self.friend.index
        rows: Rows = slice(0) if first is None else slice(first + start, first + stop)
        if index:
            keys = self._keys(lambda name: self._main.read(name, start, stop))
            if first is None or (keys != self._keys(lambda name: self.read(name, rows))).any():
                rows = self._look_up(keys, start)
        for name in self.friend.ids:
            ours, theirs = self._main.read(name, start, stop), self.read(name, rows)
            if ours.ndim == theirs.ndim == 1 and len(wrong := _differing(ours, theirs)):
                values = (
                    f"{name} is {ours[wrong[0]]} in the one and {theirs[wrong[0]]} in the other"
                )
                advice = "sort them alike, or give the friend an index with ROOT's BuildIndex"
                raise self._mismatch(start + wrong[0], f"{values}; {advice}")
        return rows

    def read(self, name: str, rows: Rows) -> Column:
        if not isinstance(rows, slice):
            if name not in self._wholes:
                self._wholes[name] = self.read(name, slice(0, self._entries))
            return self._wholes[name][rows]
        parts, spans = [], pairwise([0, *accumulate(self.friend.sizes)])
        for source, (low, high) in zip(self.friend.sources, spans, strict=True):
            if (start := max(rows.start, low)) < (stop := min(rows.stop, high)):
                parts.append(self._opened(source).read(name, start - low, stop - low))
        return parts[0] if len(parts) == 1 else ak.concatenate(parts)

    def counter_of(self, name: str) -> str | None:
        return self._opened(self.friend.sources[0]).counter_of(name)

    def _keys(self, read: Callable[[str], Column]) -> Array:
        columns = Columns({name: read(name) for name in _names(self.friend.index)})
        return hash_rows(map(columns.numbers, self.friend.index))

    @cached_property
    def _ordered(self) -> tuple[Array, Array]:
        if not 0 < self._entries <= MAX_INDEXED:
            size = f"has {self._entries:,} entries to join by its index"
            raise self._mismatch(0, f"the friend {size}, and the limit is 1 to {MAX_INDEXED:,}")
        keys = self._keys(lambda name: self.read(name, slice(0, self._entries)))
        return keys[order := np.argsort(keys)], order

    def _look_up(self, keys: Array, start: int) -> Array:
        ordered, order = self._ordered
        first, last = np.searchsorted(ordered, keys), np.searchsorted(ordered, keys, "right")
        for at in np.flatnonzero(last - first != 1)[:1]:
            index = " and ".join(own for own in self.friend.index if names_in(own))
            found = f"the friend has {last[at] - first[at]} entries with that {index}"
            raise self._mismatch(start + at, f"{found}, where its index needs one")
        return order[first]

    def _mismatch(self, entry: int, cause: str) -> InputError:
        both = f"{self._main.path} and its friend {self.friend.sources[0].path}"
        return InputError(f"{both} do not match at entry {entry:,}: {cause}")


def _differing(ours: Column, theirs: Column) -> Array:
    """One may be stored with fewer bits."""
    first, second = (ak.to_numpy(ak.fill_none(own, 0)) for own in (ours, theirs))
    with np.errstate(all="ignore"):
        is_equal = (first.astype(second.dtype) == second) | (second.astype(first.dtype) == first)
    return np.flatnonzero(~is_equal & (first == first))
