"""Looking at every file before the long work: its entries, its branches and its friends."""

import filecmp
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from coffea_tistos.config.dataset import Dataset, Source, is_remote
from coffea_tistos.errors import InputError, UnreadableFileError
from coffea_tistos.fill.tables import Keep, open_table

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
    steps: tuple[tuple[int, int], ...]
    stamp: tuple[int, ...]  # the size and time of change of a local file and of its friends
    friends: tuple[Piece, ...] = ()

    @property
    def path(self) -> str:
        return self.source.path

    def keys(self) -> tuple[str, ...]:
        return self.names

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, names=_shared(*state["names"]))


@dataclass
class Survey:
    files: list[File]
    skipped: dict[str, str] = field(default_factory=dict)


Mapper = Callable[[Callable[[Source], Any], Sequence[Source]], Iterable[Any]]


def survey(
    dataset: Dataset, keep: Keep = None, *, skip_bad_files: bool = False, mapper: Mapper = map
) -> Survey:
    """The distinct files of a dataset. With `skip_bad_files`, an unreadable one is left out."""
    look = partial(_look, keep=keep)
    main, friends = dataset.sources(), dataset.friend_sources()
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
        with open_table(source, keep) as table:
            wanted = [name for name in table.names if keep and keep(name)]
            size = min(max(STEP_VALUES // max(len(wanted), 1), MIN_STEP), MAX_STEP)
            steps = _steps(table.boundaries(wanted or table.names[:1]), table.entries, size)
            status = None if is_remote(source.path) else Path(source.path).stat()
            stamp = (status.st_size, status.st_mtime_ns) if status else ()
            found = Source(source.path, table.tree)
            return File(found, table.identity, table.entries, _shared(*table.names), steps, stamp)
    except UnreadableFileError as error:
        return error


@lru_cache(maxsize=16)
def _shared(*names: str) -> tuple[str, ...]:
    """Thousands of files have the same thousand names; hold them once."""
    return names


def _steps(boundaries: Iterable[int], entries: int, size: int) -> tuple[tuple[int, int], ...]:
    cuts = [0]
    for boundary in boundaries:
        if boundary - cuts[-1] >= size and boundary < entries:
            cuts.append(boundary)
    return tuple(pairwise([*cuts, entries])) if entries else ()


def _distinct(files: list[File], skipped: dict[str, str]) -> list[File]:
    kept: dict[tuple[str, str | None], File] = {}
    for file in files:
        twin = kept.get((file.identity, file.source.tree))
        # A copy that was changed afterwards keeps its UUID.
        if twin and not _same_bytes(twin.path, file.path):
            file = replace(file, identity=f"{file.identity}@{Path(file.path).resolve()}")
            twin = kept.get((file.identity, file.source.tree))
        if twin:
            skipped[f"{file.path} (again)"] = f"it is the same file as {twin.path}"
        else:
            kept[file.identity, file.source.tree] = file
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
        raise InputError(
            f"{own} has {starts[-1]:,} entries, but its friend {other} has {offsets[-1]:,}"
        )
    joined = []
    for file, start in zip(files, starts, strict=False):
        beside = [
            (friend, offset - start)
            for friend, offset in zip(friends, offsets, strict=False)
            if max(offset, start) < min(offset + friend.entries, start + file.entries)
        ]
        in_all = set.intersection(*(set(friend.names) for friend, _ in beside)) if beside else ()
        joined.append(
            replace(
                file,
                names=_shared(*dict.fromkeys([*file.names, *sorted(in_all)])),
                friends=tuple(Piece(f.source, offset, f.entries) for f, offset in beside),
                stamp=(*file.stamp, *(number for friend, _ in beside for number in friend.stamp)),
            )
        )
    return joined
