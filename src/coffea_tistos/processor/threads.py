"""Running tasks on this machine's threads."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Task = TypeVar("Task")
T = TypeVar("T")


class Threads:
    processes = 1

    def __init__(self, threads: int | None = None) -> None:
        usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        # Past a few threads, Python's lock leaves nothing to gain.
        self.threads = threads or min(len(usable) if usable else os.cpu_count() or 1, 8)

    def map(self, function: Callable[[Task], T], tasks: Sequence[Task]) -> Iterator[T]:
        """In order. Few tasks run ahead of the one that is awaited, so that memory stays flat."""
        pool, ahead = ThreadPoolExecutor(self.threads), 2 * self.threads
        try:
            running = [pool.submit(function, task) for task in tasks[:ahead]]
            for i in range(ahead, len(tasks) + ahead):
                yield running.pop(0).result()
                running += [pool.submit(function, task) for task in tasks[i : i + 1]]
        finally:
            pool.shutdown(cancel_futures=True)

    def sums(
        self, function: Callable[[Task], T], tasks: Sequence[Task], *, early: bool
    ) -> Iterator[tuple[int, T]]:
        """The sums of consecutive runs of tasks, each with the number of tasks in it."""
        return ((1, result) for result in self.map(function, tasks))
