"""Something for each candidate of a sample, in order, worked out on several threads."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from ..counts import Branches, Column, Columns, Selector
from ..inputs import lazy
from ..inputs.chunks import Wanted, checked_files, scan, scan_file
from ..inputs.wide_trees import fast_zlib
from ..settings import Dataset, Events
from .execution import Threads
from .tasks import Task

T = TypeVar("T")


def each_chunk(
    compute: Callable[[Columns], T],
    source: Dataset | Events,
    selector: Selector,
    threads: int | None = None,
) -> Iterator[T]:
    if not isinstance(source, Dataset):
        yield from map(fast_zlib()(compute), scan(source, selector))
        return
    wanted, workers = Wanted.by([selector]), Threads(threads)
    files = checked_files(source, selector, wanted, workers.map)
    tasks = [Task(file, (step,)) for file in files for step in file.steps]

    def work(task: Task) -> list[T]:
        return [*map(compute, scan_file(task.file, task.steps, wanted, source, selector))]

    for found in workers.map(work, tasks):
        yield from found


def for_candidates(
    compute: Callable[[Columns], Column], source: Dataset | Events, selector: Selector
) -> Column:
    """What `compute` gives for each chunk, joined; for dask-awkward, still to be computed."""
    if lazy.is_lazy(source):
        columns = lazy.zipped(lazy.needed(selector, Branches(source)))
        return lazy.mapped(lambda branches: compute(selector.view(branches)), columns)
    parts = [*each_chunk(compute, source, selector)]
    return parts[0] if len(parts) == 1 else np.concatenate(parts or [np.zeros(0)])
