"""The pieces into which a job is split, and running one of them."""

import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from operator import add
from typing import Any, NamedTuple

import numpy as np

from ..counts import join
from ..errors import UnreadableFileError, prefixed, public
from ..inputs.chunks import Chunk, Wanted, open_chunks
from ..inputs.data_files import File
from ..settings import Range
from ..stats import hash_rows
from .filler import CHECKED

TASK_ENTRIES = 200_000, 4_000_000  # each task opens its file
MIN_TASKS = 4
CHECKED_ENTRIES, MAX_CHECKED_FILES = 150_000, 8
BLOCK = 100_000
Process = Callable[[Chunk], dict[str, Any]]


def entries_in(steps: Collection[Range]) -> int:
    return sum(stop - start for start, stop in steps)


class Task(NamedTuple):
    file: File
    steps: tuple[Range, ...]
    checked: Range | None = None  # the step that tests the assumptions

    @property
    def path(self) -> str:
        return self.file.path

    def in_blocks(self, low: float, high: float) -> "Task":
        """Only its entries in those blocks of its file whose random number lies between these."""
        starts = np.arange(0, self.file.entries, BLOCK)
        numbers = hash_rows([starts, np.array([zlib.crc32(self.file.identity.encode())])]) / 2.0**64
        chosen = starts[(numbers >= low) & (numbers < high)].tolist()
        cut = ((max(a, start), min(b, start + BLOCK)) for start in chosen for a, b in self.steps)
        return self._replace(steps=tuple((a, b) for a, b in cut if a < b))


@dataclass(frozen=True)
class Partial:
    """What some tasks found for each measurement, and the files that they left out."""

    counts: dict[str, Any] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)

    def __add__(self, other: "Partial") -> "Partial":
        return Partial(join(self.counts, other.counts, add), self.skipped | other.skipped)


def split(files: list[File], wanted: Wanted | None, processes: int, *, whole: bool) -> list[Task]:
    """A file that fails half way can be dropped only if it stays `whole`, as one task."""
    size = sum(entries_in(file.steps) for file in files) // max(MIN_TASKS, 2 * processes)
    size = min(max(size, TASK_ENTRIES[0]), TASK_ENTRIES[1])
    # Tasks travel, so they name only the branches that they use.
    used = cache(lambda names: tuple(filter(wanted, names)))
    checked: dict[str, Range] = {}
    for file in sorted(files, key=lambda file: (-file.entries, file.identity))[:MAX_CHECKED_FILES]:
        if entries_in(checked.values()) < CHECKED_ENTRIES:
            checked[file.identity] = file.steps[0]

    def light(file: File) -> File:
        friends = tuple(own._replace(names=used(own.names)) for own in file.friends)
        return replace(file, names=used(file.names), steps=(), friends=friends)

    return [
        Task(light(file), steps, checked.get(file.identity))
        for file in files
        for steps in ([file.steps] if whole else _group(file.steps, size))
    ]


def _group(steps: tuple[Range, ...], size: int) -> Iterator[tuple[Range, ...]]:
    first = 0
    for last in range(1, len(steps) + 1):
        if entries_in(steps[first:last]) >= size or last == len(steps):
            yield steps[first:last]
            first = last


def run_task(
    process: Process, wanted: Wanted | None, metadata: Mapping[str, object], skip: bool, task: Task
) -> Partial:
    try:
        with prefixed(task.path), open_chunks(task.file, task.steps, wanted, metadata) as chunks:
            total = Partial()
            for step, chunk in zip(task.steps, chunks, strict=True):
                chunk.metadata[CHECKED] = step == task.checked
                total += Partial(process(chunk))
            return total
    except UnreadableFileError as error:
        if skip:
            return Partial(skipped={public(task.path): str(error)})
        raise
