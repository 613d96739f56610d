"""Going through files a chunk at a time, for the tasks that need values and not counts."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from coffea_tistos.config.axes import to_axis
from coffea_tistos.config.dataset import Dataset, as_datasets
from coffea_tistos.config.definition import Definition, needed_columns
from coffea_tistos.config.quantity import Derived, Quantity
from coffea_tistos.errors import InputError
from coffea_tistos.fill.chunks import Wanted, open_chunks
from coffea_tistos.fill.columns import Columns, column_paths, find_path
from coffea_tistos.fill.filling import kept_by, view
from coffea_tistos.fill.reading import Execution, Job
from coffea_tistos.fill.survey import survey
from coffea_tistos.stats import Array

RESERVOIR = 1_000_000


def scan(
    source: Any, quantities: Sequence[Quantity], define: Mapping[str, Quantity] | None = None
) -> Generator[Columns]:
    """The candidates of a `Dataset`, in order, or of events that are in memory."""
    define = define or {}
    if not isinstance(source, Dataset):
        yield Columns(source, define)
        return
    declared = all(isinstance(q, str | Derived) for q in (*quantities, *define.values()))
    wanted = Wanted(needed_columns(quantities, define, strict=False)) if declared else None
    files = [file for file in survey(source, wanted).files if file.entries]
    for file in files:
        paths = column_paths(file)
        for name in sorted(needed_columns(quantities, define, paths)):
            find_path(name, paths, file.path)
    for file in files:
        with open_chunks(file, file.steps, wanted) as chunks:
            yield from (Columns(chunk, define) for chunk in chunks)


def is_in_memory(given: Any) -> bool:
    return hasattr(given, "ndim") or (isinstance(given, Mapping) and "files" not in given)


def as_source(given: Any, tree: str | None = None) -> Any:
    """A `Dataset` for whatever names files; events in memory stay as they are."""
    return given if is_in_memory(given) else as_datasets({"": given}, tree=tree)[""]


def passing(columns: Columns, cuts: Iterable[Quantity]) -> Array:
    return np.logical_and.reduce([np.ones(columns.size, bool), *map(columns.truth, cuts)])


def weight_of(columns: Columns, weights: Iterable[Quantity]) -> Array:
    return np.prod([np.ones(columns.size), *map(columns.numbers, weights)], axis=0)


def equal_population_axes(
    measurement: Definition, source: Any, bins: Mapping[str, int], *, tree: str | None = None
) -> list[Any]:
    """Axes whose bins hold equally many TISTOS candidates, or passing probes.

    The candidates are those that the measurement counts, so its axes give the outer edges. Memory
    is bounded: the quantiles are those of a random million.

    Parameters
    ----------
    source
        Files, or events in memory.
    bins
        The number of bins for each expression. Repeated values can make them fewer.
    """
    rng = np.random.default_rng(0)
    kept = np.empty((0, len(bins) + 1))
    extremes = np.array([[np.inf], [-np.inf]]).repeat(len(bins), axis=1)
    for columns in _views(measurement, as_source(source, tree), list(bins)):
        values = np.column_stack([columns.numbers(name) for name in bins])
        usable = kept_by(measurement, columns) & np.isfinite(values).all(axis=1)
        seen = np.vstack([values[usable], extremes[:1]]), np.vstack([values[usable], extremes[1:]])
        extremes = np.array([seen[0].min(axis=0), seen[1].max(axis=0)])
        flags = measurement.trigger.resolve(columns.paths).conditions
        rows = values[usable & passing(columns, (c for role, c in flags.items() if role != "trig"))]
        kept = np.vstack([kept, np.column_stack([rows, rng.random(len(rows))])])
        if len(kept) > RESERVOIR:
            kept = kept[np.argpartition(kept[:, -1], RESERVOIR)[:RESERVOIR]]
    if not len(kept):
        raise InputError("there are no TISTOS candidates to make bins from")
    given = {axis.name: axis for axis in measurement.axes}
    axes = []
    for (name, n), values, (low, high) in zip(bins.items(), kept.T, extremes.T, strict=False):
        ends = given[name].edges[[0, -1]] if name in given else (low, np.nextafter(high, np.inf))
        inner = np.quantile(values, np.arange(1, n) / n, method="higher")
        label = given[name].label if name in given else ""
        axes.append(
            to_axis({"name": name, "label": label, "edges": np.union1d(ends, inner).tolist()})
        )
    return axes


def _views(measurement: Definition, source: Any, extra: Sequence[str]) -> Iterator[Columns]:
    if not isinstance(source, Dataset):
        yield view(measurement, source)
        return
    # As weights, the further expressions are checked and read along with the rest.
    job = Job.plan(
        {"": measurement.replace(weights=(*measurement.weights, *extra))}, source, Execution()
    )
    for task in job.tasks:
        with open_chunks(task.file, task.steps, job.wanted) as chunks:
            yield from (view(measurement, chunk) for chunk in chunks)
