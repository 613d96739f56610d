"""Running tasks on any of coffea's executors, as `Threads` runs them here."""

import gc
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Protocol, TypeVar

import cloudpickle
from coffea.processor import DaskExecutor, FuturesExecutor, TaskVineExecutor
from coffea.processor.executor import ExecutorBase, WorkItem
from coffea.util import coffea_console

from ..errors import InputError, public

# An executor gives one sum at its end. For a checkpoint the tasks go in rounds, which grow until
# waiting for the last task of each costs little.
FIRST_ROUND, GROWTH, LARGE_ROUND, ROUNDS = 4, 4, 1024, 16
HEAVY_BYTES = 100_000  # larger work, as with a BDT, goes once to each dask worker, not to each task


class OnFile(Protocol):
    @property
    def path(self) -> str: ...


Task = TypeVar("Task", bound=OnFile)
T = TypeVar("T")


@dataclass(frozen=True)
class Workers:
    executor: ExecutorBase

    @classmethod
    @contextmanager
    def started(cls, executor: ExecutorBase) -> Iterator["Workers"]:
        """Whatever processes the executor would start for each call are started once."""
        if not isinstance(executor, ExecutorBase):
            raise InputError(f"expected one of coffea's executors, but got {executor!r:.60}")
        with ExitStack() as stack:
            if isinstance(executor, FuturesExecutor) and not isinstance(executor.pool, Executor):
                pool = executor.pool(max_workers=executor.workers)
                stack.push(partial(_shut_down, pool))
                executor = executor.copy(pool=pool)
            if isinstance(executor, DaskExecutor) and executor.client is None:
                from distributed import Client

                executor = executor.copy(client=stack.enter_context(Client(threads_per_worker=1)))
            stack.callback(setattr, coffea_console, "quiet", coffea_console.quiet)
            coffea_console.quiet |= not executor.status  # which alone leaves the bars in place
            yield cls(executor)

    @property
    def processes(self) -> int:
        """As far as the executor says."""
        return getattr(self.executor, "workers", 1)

    def map(self, function: Callable[[Task], T], tasks: Sequence[Task]) -> Iterator[T]:
        # TaskVine keeps its workers after a call of this name.
        found = self._sum(lambda i, task: [(i, function(task))], tasks, "Preprocessing")
        return (result for _, result in sorted(found, key=lambda pair: pair[0]))

    def sums(
        self, function: Callable[[Task], T], tasks: Sequence[Task], *, early: bool
    ) -> Iterator[tuple[int, T]]:
        """As `Threads.sums`. Unless some are wanted `early`, there is one."""
        size = max(FIRST_ROUND, self.processes) if early else len(tasks)
        largest = max(LARGE_ROUND, len(tasks) // ROUNDS)
        while tasks:
            now, tasks, size = tasks[:size], tasks[size:], min(GROWTH * size, largest)
            yield len(now), self._sum(lambda _, task: function(task), now, "Processing")

    def _sum(self, function: Callable[[int, Task], T], tasks: Sequence[Task], title: str) -> T:
        # An item of one entry is never split, which could cut a file that must be dropped whole.
        items = [
            WorkItem("", public(t.path), "", i, i + 1, b"", {"task": t})
            for i, t in enumerate(tasks)
        ]
        packed = cloudpickle.dumps(function)
        work: Callable[..., _Done] = partial(_run, packed)
        executor = self.executor.copy(desc=title)
        if isinstance(executor, DaskExecutor) and len(packed) > HEAVY_BYTES:
            executor, work = executor.copy(heavy_input=packed), _run_shared
        if isinstance(executor, TaskVineExecutor):
            gc.collect()  # the manager of its last call holds the port until then
        done, error = executor(items, work, None)
        if error := error or (done and done.error):
            raise error
        if (finished := done.tasks if done else 0) != len(tasks):
            raise OSError(f"the executor finished {finished} of {len(tasks)} tasks")
        return done.total


def _shut_down(pool: Executor, kind: type[BaseException] | None, *_: object) -> None:
    """After Ctrl-C, a process may be waiting for a server that never answers."""
    for process in list(getattr(pool, "_processes", {}).values()) * (kind is KeyboardInterrupt):
        process.terminate()
    pool.shutdown(wait=kind is not KeyboardInterrupt)


@dataclass(frozen=True)
class _Done:
    """Bad input comes back as a value, since executors retry an exception and print its trace."""

    tasks: int = 0
    total: Any = None
    error: InputError | None = None

    def __add__(self, other: "_Done") -> "_Done":
        if error := self.error or other.error:
            return _Done(error=error)
        return _Done(self.tasks + other.tasks, self.total + other.total)


_unpacked = lru_cache(maxsize=1)(cloudpickle.loads)


def _run(packed: bytes, item: WorkItem) -> _Done:
    try:
        return _Done(1, _unpacked(packed)(item.entrystart, item.usermeta["task"]))
    except InputError as error:
        return _Done(error=InputError(str(error)))  # without its cause, which may not pickle


def _run_shared(item_and_packed: tuple[WorkItem, bytes]) -> _Done:
    """Not a lambda, which dask would group with coffea's own and then keep on one worker."""
    return _run(item_and_packed[1], item_and_packed[0])
