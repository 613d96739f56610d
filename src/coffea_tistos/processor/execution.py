"""Where and how files are read. None of this changes the counts, except for skipping."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, TypeVar

from ..errors import InputError
from ..files import PathLike
from ..paths import is_remote
from ..settings import Files

if TYPE_CHECKING:
    from distributed import Client

    from .executors import Workers

DaskClient: TypeAlias = "Client | None"
CoffeaExecutor: TypeAlias = Any  # coffea has no types
Task = TypeVar("Task")
T = TypeVar("T")
Runs = Iterator[tuple[int, T]]  # the number of tasks in each consecutive run of them, and their sum


def _waiting(task: object) -> int:
    """How many of these can share a core, since they mostly wait for a server."""
    if not is_remote(getattr(task, "path", "")):
        return 1
    is_small = all(stop - start < SMALL_STEP for start, stop in getattr(task, "steps", None) or ())
    return 12 if is_small else 3


SMALL_STEP = 100_000  # entries


class Threads:
    processes = 1

    def __init__(self, threads: int | None = None) -> None:
        usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        # Past a few threads, Python's lock leaves nothing to gain.
        self.threads = threads or min(len(usable) if usable else os.cpu_count() or 1, 8)

    def map(self, function: Callable[[Task], T], tasks: Sequence[Task]) -> Iterator[T]:
        """In order. Few tasks run ahead of the one that is awaited, so that memory stays flat."""
        # These threads do not keep the process alive, as when one waits for a stalled server.
        threads = self.threads * max(map(_waiting, tasks), default=1)
        pool, ahead = ThreadPool(min(threads, len(tasks)) or 1), 2 * threads
        try:
            running = [pool.apply_async(function, [task]) for task in tasks[:ahead]]
            for i in range(ahead, len(tasks) + ahead):
                yield running.pop(0).get()
                running += [pool.apply_async(function, [task]) for task in tasks[i : i + 1]]
        finally:
            pool.terminate()

    def sums(self, function: Callable[[Task], T], tasks: Sequence[Task], early: bool) -> Runs[T]:
        return ((1, result) for result in self.map(function, tasks))


class ReadOptions(TypedDict, total=False):
    """The keywords of `read`, for its overloads."""

    tree: str | None
    friends: Files
    friend_tree: str | None
    threads: int | None
    executor: CoffeaExecutor
    client: DaskClient
    progress: bool
    skip_bad_files: bool
    checkpoint: PathLike | None
    checkpoint_seconds: float


@dataclass(frozen=True)
class Execution:
    workers: "Threads | Workers" = field(default_factory=Threads)
    progress: bool = False
    skip_bad_files: bool = False
    checkpoint: PathLike | None = None
    checkpoint_seconds: float = 10.0

    @contextmanager
    def progress_bar(self, entries: int) -> Iterator[Callable[[int], None]]:
        """coffea's executors draw their own."""
        if not (is_watched(self.progress) and isinstance(self.workers, Threads)):
            yield lambda _: None
            return
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True) as bar:
            yield partial(bar.advance, bar.add_task(f"Reading {entries:,} entries", total=entries))


def is_watched(progress: bool) -> bool:
    return progress and (sys.stderr.isatty() or "ipykernel" in sys.modules)


@contextmanager
def start_workers(
    threads: int | None, executor: CoffeaExecutor, client: DaskClient, progress: bool
) -> Iterator["Threads | Workers"]:
    if threads is not None and threads < 1:
        raise InputError(f"threads must be 1 or more, but got {threads}")
    if executor is None and client is None:
        yield Threads(threads)
        return
    from coffea.processor import DaskExecutor

    from .executors import Workers

    if executor is None:  # counts compress themselves
        executor = DaskExecutor(client=client, status=is_watched(progress), compression=None)
    elif client is not None:
        raise InputError("give either an executor or a client")
    with Workers.started(executor) as workers:
        yield workers
