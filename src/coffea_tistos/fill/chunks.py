"""Reading a surveyed file, with its friends, a range of entries at a time."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import awkward as ak

from coffea_tistos.config.trigger import PassFail, TisTos
from coffea_tistos.errors import unknown
from coffea_tistos.fill.survey import File
from coffea_tistos.fill.tables import Keep, Table, open_table


class Wanted:
    """Whether a branch could be needed: for these names, or for the lines of these triggers."""

    def __init__(self, names: Iterable[str], triggers: Iterable[TisTos | PassFail] = ()) -> None:
        spellings = [(name, name.replace(".", "_"), name.partition(".")[0]) for name in names]
        self._answers = {spelling: True for group in spellings for spelling in group}
        self._triggers = tuple(triggers)

    def __call__(self, name: str) -> bool:
        if name not in self._answers:
            self._answers[name] = any(trigger.may_read(name) for trigger in self._triggers)
        return self._answers[name]


class Chunk:
    """A range of entries. A branch is read when asked for, as `chunk.x` or `chunk["x"]`."""

    def __init__(
        self, file: File, table: Table, friends: Sequence[Table], start: int, stop: int
    ) -> None:
        self._file, self._table, self._friends = file, table, friends
        self._start, self._stop = start, stop
        self._arrays: dict[str, Any] = {}

    def __len__(self) -> int:
        return self._stop - self._start

    def keys(self) -> Collection[str]:
        return self._file.names

    def __getitem__(self, name: str) -> Any:
        if name not in self._arrays:
            self._arrays[name] = self._read(name)
        return self._arrays[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "layout":
            raise AttributeError(name)
        return self[name]

    def _read(self, name: str) -> Any:
        if name in self._table.names:
            return self._table.read(name, self._start, self._stop)
        if name not in self._file.names:
            raise unknown("branch", name, self._file.names, self._file.path)
        parts = []
        for piece, table in zip(self._file.friends, self._friends, strict=True):
            start, stop = max(self._start - piece.offset, 0), self._stop - piece.offset
            if start < min(stop, piece.entries):
                parts.append(table.read(name, start, min(stop, piece.entries)))
        return parts[0] if len(parts) == 1 else ak.concatenate(parts)


@contextmanager
def open_chunks(
    file: File, steps: Iterable[tuple[int, int]], keep: Keep = None
) -> Iterator[Iterator[Chunk]]:
    with ExitStack() as stack:
        table = stack.enter_context(open_table(file.source, keep))
        friends = [stack.enter_context(open_table(p.source, keep)) for p in file.friends]
        yield (Chunk(file, table, friends, start, stop) for start, stop in steps)
