"""Looking at every file before the long work: its entries, its branches and its friends."""

import filecmp
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from ..counts.ledger import join_ranges
from ..errors import InputError, UnreadableFileError
from ..settings import Dataset, Range, Source
from .filesets import is_remote, sources_of
from .trees import Keep, open_tree

STEP_VALUES = 20_000_000
MIN_STEP, MAX_STEP = 20_000, 400_000


class Piece(NamedTuple):
    """A friend file, and the entry of the main file at which its first entry lies."""

    source: Source
    offset: int
    entries: int


@dataclass(frozen=True)
class File:
    source: Source
    identity: str
    entries: int
    names: tuple[str, ...]
    steps: tuple[Range, ...]
    stamp: tuple[int, ...]  # the size and time of change of a local file and of its friends
    friends: tuple[Piece, ...] = ()

    @property
    def path(self) -> str:
        return self.source.path

    def keys(self) -> tuple[str, ...]:
        return self.names

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, names=_shared(*state["names"]))


class Survey(NamedTuple):
    files: list[File]
    skipped: dict[str, str]


Mapper = Callable[[Callable[[Source], Any], Sequence[Source]], Iterable[Any]]


def survey(
    dataset: Dataset, keep: Keep = None, *, skip_bad_files: bool = False, mapper: Mapper = map
) -> Survey:
    """The distinct files of a dataset. With `skip_bad_files`, an unreadable one is left out."""
    look = partial(_look, keep=keep)
    main, friends = sources_of(dataset)
    seen = list(mapper(look, main + friends))
    files, partners = seen[: len(main)], seen[len(main) :]
    paired = len(partners) == len(files)
    skipped = {}
    for i, outcome in enumerate(seen):
        if isinstance(outcome, UnreadableFileError):
            if not skip_bad_files or (partners and not paired):
                raise outcome
            skipped[main[i % len(main)].path] = str(outcome)
    good = [i for i, source in enumerate(main) if source.path not in skipped]
    files = [files[i] for i in good]
    if paired:
        files = [_befriend([files[n]], [partners[i]])[0] for n, i in enumerate(good)]
    files = _distinct(files, skipped)
    if partners and not paired:
        files = _befriend(files, _distinct(partners, {}))
    if not files:
        raise InputError(f"no file could be read; {next(iter(skipped.values()))}")
    return Survey(files, skipped)


def _look(source: Source, keep: Keep) -> File | UnreadableFileError:
    try:
        with open_tree(source, keep) as tree:
            wanted = [name for name in tree.names if keep and keep(name)]
            size = min(max(STEP_VALUES // max(len(wanted), 1), MIN_STEP), MAX_STEP)
            boundaries = tree.boundaries(wanted or tree.names[:1])
            asked = [(0, tree.entries)] if source.steps is None else source.steps
            ranges = ((a, min(b, tree.entries)) for a, b in join_ranges(asked, source.path))
            steps = tuple(step for a, b in ranges for step in _steps(boundaries, a, b, size))
            status = None if is_remote(source.path) else Path(source.path).stat()
            stamp = (status.st_size, status.st_mtime_ns) if status else ()
            found = source._replace(tree=tree.name)
            return File(found, tree.identity, tree.entries, _shared(*tree.names), steps, stamp)
    except UnreadableFileError as error:
        return UnreadableFileError(str(error))  # without its cause, which may not pickle


@lru_cache(maxsize=16)
def _shared(*names: str) -> tuple[str, ...]:
    """Thousands of files have the same thousand names; hold them once."""
    return names


def _steps(boundaries: Iterable[int], start: int, stop: int, size: int) -> Iterable[Range]:
    cuts = [start]
    for boundary in boundaries:
        if boundary - cuts[-1] >= size and boundary < stop:
            cuts.append(boundary)
    return pairwise([*cuts, stop]) if start < stop else ()


def _distinct(files: list[File], skipped: dict[str, str]) -> list[File]:
    kept: dict[Source, File] = {}
    for file in files:
        twin = kept.get(file.source._replace(path=file.identity))
        # A copy that was changed afterwards keeps its UUID.
        if twin and not _same_bytes(twin.path, file.path):
            file = replace(file, identity=f"{file.identity}@{Path(file.path).resolve()}")
        twin = kept.setdefault(file.source._replace(path=file.identity), file)
        if twin is not file:
            skipped[f"{file.path} (again)"] = f"it is the same file as {twin.path}"
    return list(kept.values())


def _same_bytes(first: str, second: str) -> bool:
    if is_remote(first) or is_remote(second):
        return True
    return Path(first).samefile(second) or filecmp.cmp(first, second, shallow=False)


def _befriend(files: list[File], friends: list[File]) -> list[File]:
    """Line two chains of files up, entry by entry."""
    starts, offsets = ([0, *accumulate(f.entries for f in chain)] for chain in (files, friends))
    if starts[-1] != offsets[-1]:
        own, other = (c[0].path + " and the rest" * (len(c) > 1) for c in (files, friends))
        ours, theirs = starts[-1], offsets[-1]
        raise InputError(f"{own} has {ours:,} entries, but its friend {other} has {theirs:,}")
    joined = []
    for file, start in zip(files, starts, strict=False):
        placed = ((friend, at - start) for friend, at in zip(friends, offsets, strict=False))
        beside = [(f, at) for f, at in placed if max(at, 0) < min(at + f.entries, file.entries)]
        in_all = set.intersection(*(set(friend.names) for friend, _ in beside)) if beside else ()
        names = _shared(*dict.fromkeys([*file.names, *sorted(in_all)]))
        pieces = tuple(Piece(friend.source, offset, friend.entries) for friend, offset in beside)
        stamp = *file.stamp, *(number for friend, _ in beside for number in friend.stamp)
        joined.append(replace(file, names=names, friends=pieces, stamp=stamp))
    return joined
