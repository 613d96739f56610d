"""Work on the partitions of a dask-awkward array, reading only the branches that it needs."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import awkward as ak

from ..counts import STRUCTURE, Branches, Column, Selector, is_computed
from ..settings import Events, Quantity

EVERYTHING = "all events"
FAN_IN = 8


class Partition(NamedTuple):
    """A range of a tree's entries, or else which step it is of how many."""

    path: str
    tree: str
    first: int
    second: int
    is_range: bool


def is_lazy(events: Events) -> bool:
    return hasattr(events, "npartitions")


def needed(selector: Selector, branches: Branches, *more: Quantity) -> dict[str, Column]:
    """The branches, and the values of the functions; all events if one cannot be followed."""
    events, names = branches.events, selector.needs(branches, *selector.quantities(), *more)
    names |= {selector.structure(branches)} if isinstance(selector.candidates, str) else set()
    columns = {name: branches[name] for name in sorted(names)}
    for function in selector.functions:
        column = None
        with suppress(Exception):  # a real fault shows again on the data
            column = function.call(branches.shown(partial(_only_stored, selector)))
        if not is_lazy(column):
            return {EVERYTHING: events}
        columns[function.fingerprint] = column
    structure = {STRUCTURE: ak.local_index(events, axis=1)} if events.ndim > 1 else {}
    return columns | structure or {EVERYTHING: events}


def _only_stored(selector: Selector, name: str) -> None:
    if is_computed(name, selector.define, selector.candidates):
        raise LookupError(name)


def partitions_of(events: Events) -> list[Partition]:
    """Those of events that uproot reads and that nothing has changed; else none."""
    layers = events.dask.layers
    if not all(name.startswith("from-uproot") for name in layers):
        return []
    inputs = [own for layer in layers.values() for own in getattr(layer, "inputs", None) or ()]
    is_known = len(inputs) == events.npartitions and isinstance(inputs[0][0], str)
    return [Partition(*own) for own in inputs] if is_known else []


def zipped(columns: Mapping[str, Column]) -> Column:
    return ak.zip(columns, depth_limit=1)


def branches_of(partition: Column) -> Branches:
    """Of one partition of `zipped` columns."""
    columns = {name: partition[name] for name in partition.fields}
    return Branches(columns.get(EVERYTHING, columns))


def summed(parts: Iterable[Any]) -> Any:
    """Of `dask.delayed` objects, as another."""
    from coffea.processor import accumulate
    from dask.delayed import delayed

    sums = list(parts)
    while len(sums) > 1:
        sums = [delayed(accumulate)(sums[i : i + FAN_IN]) for i in range(0, len(sums), FAN_IN)]
    return sums[0]


def on_partitions(work: Callable[[Branches], object], columns: Column) -> list[Any]:
    """A `dask.delayed` for each."""
    from dask.delayed import delayed

    each = delayed(lambda partition: work(branches_of(partition)), traverse=False)
    return [*map(each, columns.to_delayed())]


def mapped(work: Callable[[Branches], Column], columns: Column) -> Column:
    """A dask-awkward array with a row for each event."""
    import dask_awkward

    def on_partition(partition: Column) -> Column:
        if ak.backend(partition) != "typetracer":
            return ak.Array(work(branches_of(partition)))
        empty = ak.Array(work(branches_of(ak.typetracer.length_zero_if_typetracer(partition))))
        return ak.Array(empty.layout.to_typetracer(forget_length=True))

    return dask_awkward.map_partitions(on_partition, columns, label="tistos", output_divisions=1)
