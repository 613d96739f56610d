"""Running tasks on this machine's threads or on a dask cluster, with results in task order."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import Any, TypeVar

T = TypeVar("T")
FAN_IN = 8
MAX_PARTIAL_SUMS = 16


class Threads:
    def __init__(self, threads: int | None) -> None:
        usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        # Past a few threads, Python's lock leaves nothing to gain.
        self.threads = threads or min(len(usable) if usable else os.cpu_count() or 1, 8)

    def map(self, function: Callable[[Any], T], tasks: Sequence[Any]) -> Iterator[T]:
        """Few tasks run ahead of the one that is awaited, so that memory stays flat."""
        pool = ThreadPoolExecutor(self.threads)
        try:
            ahead = 2 * self.threads
            running = [pool.submit(function, task) for task in tasks[:ahead]]
            for i in range(len(tasks)):
                yield running.pop(0).result()
                running += [
                    pool.submit(function, task) for task in tasks[i + ahead : i + ahead + 1]
                ]
        finally:
            pool.shutdown(cancel_futures=True)

    def sums(
        self, function: Callable[[Any], T], tasks: Sequence[Any], add: Callable[[T, T], T]
    ) -> Iterator[tuple[int, T]]:
        """The results of consecutive runs of tasks, each with the number of tasks in it."""
        return ((1, result) for result in self.map(function, tasks))


class Cluster:
    def __init__(self, client: Any) -> None:
        self.client = client

    def _submit(self, function: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
        import dask

        # One copy of the function and its settings in the graph, which can be sent again to a
        # worker that replaces a lost one.
        shared = self.client.compute(dask.delayed(_Box(function), traverse=False))
        return self.client.map(_call, [_Box(task) for task in tasks], function=shared, pure=False)

    def map(self, function: Callable[[Any], T], tasks: Sequence[Any]) -> Iterator[T]:
        return iter(self.client.gather(self._submit(function, tasks)))

    def sums(
        self, function: Callable[[Any], T], tasks: Sequence[Any], add: Callable[[T, T], T]
    ) -> Iterator[tuple[int, T]]:
        """As `Threads.sums`. Results merge on the workers as a tree, and few reach the client."""
        futures, sizes = self._submit(function, tasks), [1] * len(tasks)
        while len(futures) > MAX_PARTIAL_SUMS:
            groups = [slice(i, i + FAN_IN) for i in range(0, len(futures), FAN_IN)]
            futures = [self.client.submit(reduce, add, futures[g], pure=False) for g in groups]
            sizes = [sum(sizes[group]) for group in groups]
        try:
            for size in sizes:
                yield size, futures[0].result()
                del futures[0]
        finally:
            self.client.cancel(futures)


class _Box:
    """Keeps dask from looking for tasks and keys inside."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _call(task: _Box, function: _Box) -> Any:
    return function.content(task.content)
