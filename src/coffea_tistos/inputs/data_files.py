"""What is known of a file once it has been opened, and which files are the same."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..counts import Input
from ..counts.ledger import join_ranges
from ..errors import InputError, UnreadableFileError, public
from ..paths import absolute, is_remote
from ..settings import Range, Source
from .access import digest_of_file
from .lazy import Partition
from .opening import open_tree
from .tree import Keep

STEP_VALUES = 20_000_000
MIN_STEP, MAX_STEP = 20_000, 400_000


class Friend(NamedTuple):
    """A chain of files. The main file begins at its entry `start`, if they are equally long."""

    sources: tuple[Source, ...]
    sizes: tuple[int, ...]
    start: int | None
    names: tuple[str, ...]
    index: tuple[str, ...]  # type: ignore[assignment]
    ids: tuple[str, ...]  # the event numbers that the main file has too


@dataclass(frozen=True)
class File:
    source: Source
    identity: str
    version: str | None  # with that of its friends; None if a change could go unseen
    entries: int
    names: tuple[str, ...]
    steps: tuple[Range, ...]
    index: tuple[str, ...] = ()
    friends: tuple[Friend, ...] = ()

    @property
    def path(self) -> str:
        return self.source.path

    def keys(self) -> tuple[str, ...]:
        return self.names

    def as_input(self, entries: Range) -> Input:
        friends = [source.path for friend in self.friends for source in friend.sources]
        return Input(self.path, self.source.tree or "", [entries], friends)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, names=shared(*state["names"]))


@lru_cache(maxsize=16)
def shared(*names: str) -> tuple[str, ...]:
    """Thousands of files have the same thousand names; hold them once."""
    return names


def look(source: Source, keep: Keep, *, as_friend: bool = False) -> File | UnreadableFileError:
    try:
        with open_tree(source, keep, as_friend=as_friend) as tree:
            wanted = [name for name in tree.names if keep and keep(name)]
            size = min(max(STEP_VALUES // max(len(wanted), 1), MIN_STEP), MAX_STEP)
            boundaries = tree.boundaries(wanted)
            asked = [(0, tree.entries)] if source.steps is None else source.steps
            ranges = ((a, min(b, tree.entries)) for a, b in join_ranges(asked, source.path))
            steps = tuple(step for a, b in ranges for step in _steps(boundaries, a, b, size))
            known = source._replace(tree=tree.name), tree.identity(), tree.version()
            return File(*known, tree.entries, shared(*tree.names), steps, tree.index)
    except UnreadableFileError as error:
        return UnreadableFileError(str(error))  # without its context, which may not pickle


def _steps(boundaries: Sequence[int], start: int, stop: int, size: int) -> Iterable[Range]:
    """About equally long, so that threads finish together."""
    if start >= stop:
        return ()
    cuts = np.array([start, *(own for own in boundaries if start < own < stop), stop])
    even = np.linspace(start, stop, math.ceil((stop - start) / size) + 1)
    nearest = np.searchsorted((cuts[1:] + cuts[:-1]) / 2, even)
    return pairwise(dict.fromkeys(cuts[nearest].tolist()))


def location_of(file: File) -> Source:
    """The same however a file's path is spelt."""
    path = file.path
    return file.source._replace(path=path if is_remote(path) else os.path.realpath(path))


def distinct(files: list[File], skipped: dict[str, str]) -> list[File]:
    """One of each. The others are added to `skipped`."""
    twins: dict[str, dict[Source, File]] = {}
    for file in files:
        twins.setdefault(file.identity, {})[location_of(file)._replace(steps=None)] = file
    # A sample of the bytes cannot prove that two files are equal.
    wholes = {k: own for each in twins.values() for k, own in _whole_identities(each).items()}
    kept: dict[object, File] = {}
    for file in files:
        if len({wholes.get(where) for where in twins[file.identity]}) > 1:
            file = replace(file, identity=wholes[location_of(file)._replace(steps=None)])
        key = file.identity, tuple(join_ranges(file.steps, file.path))
        if key in kept:
            skipped[f"{public(file.path)} (again)"] = public(
                f"it is the same file as {kept[key].path}"
            )
        kept.setdefault(key, file)
    return list(kept.values())


def _whole_identities(twins: dict[Source, File]) -> dict[Source, str]:
    """Of their trees. Files that are equal byte for byte need none, and are quicker to compare."""
    if len(twins) < 2 or len({digest_of_file(file.path) for file in twins.values()}) < 2:
        return {}
    found = {}
    for where, file in twins.items():
        with open_tree(file.source) as tree:
            found[where] = tree.identity(whole=True)
    return found


def identity_of(path: str, tree: str, uuid: str, opened: object) -> str:
    """That of a file which coffea has `opened`. If we cannot read it, there is only its UUID."""
    try:
        source = Source(absolute(path), tree)
        stamp = "" if is_remote(path) else os.stat(source.path).st_ctime_ns  # noqa: PTH116
        if not (known := _identity_slot(source, uuid, stamp)):
            with open_tree(source, lambda _: False, opened=opened) as own:
                known.append(own.identity())
    except (InputError, OSError):
        return uuid if uuid.strip("0-") else public(path)
    return known[0]


@lru_cache(maxsize=1024)
def _identity_slot(source: Source, *version: object) -> list[str]:
    """Empty at first. The open file that fills it can be no part of the key."""
    return []


def input_of(part: Partition, entries: int) -> tuple[str, Input]:
    """The identity of its file, and the `entries` that dask-awkward has read from it."""
    start = part.first
    if start and not part.is_range:
        with open_tree(Source(absolute(part.path), part.tree), lambda _: False) as tree:
            start *= math.ceil(tree.entries / part.second)
    where = part.path, part.tree
    return identity_of(*where, "", None), Input(*where, [(start, start + entries)])
