"""Filling from events that the user has in hand: eager, virtual or dask-awkward."""

import operator
from functools import partial, reduce
from typing import Any

from coffea_tistos.config.definition import Definition
from coffea_tistos.config.quantity import describe
from coffea_tistos.config.trigger import Flags
from coffea_tistos.fill.columns import Columns, JaggedColumns, column_paths, find_path
from coffea_tistos.fill.counts import Counts
from coffea_tistos.fill.executors import FAN_IN
from coffea_tistos.fill.filling import fill, structure_of, view


def fill_events(definition: Definition, events: Any, weight: Any, selection: Any) -> Any:
    """`Counts`, or for a dask-awkward array a `dask.delayed` that computes to them."""
    if hasattr(weight, "weight"):  # coffea's Weights
        weight = weight.weight()
    if hasattr(selection, "require"):  # coffea's PackedSelection
        selection = selection.all(*selection.names)
    if hasattr(events, "npartitions"):
        return _fill_lazily(definition, events, weight, selection)
    columns = view(definition, events)
    flags = definition.trigger.resolve(columns.paths)
    return fill(definition, columns, flags, weight=weight, selection=selection)


def _fill_lazily(definition: Definition, events: Any, weight: Any, selection: Any) -> Any:
    import dask
    import dask_awkward as dak

    paths = column_paths(events)
    flags = definition.trigger.resolve(paths)
    used = [*definition.quantities(), *flags.conditions.values(), *flags.filters.values()]
    names = definition.columns(used, paths)
    if isinstance(definition.candidates, str):
        names.add(structure_of(definition, events))
    # Partitions hold only these, which tells dask-awkward what to read.
    parts = {f"column {name}": events[find_path(name, paths)] for name in sorted(names)}
    parts |= {f"function {describe(f)}": f(events) for f in definition.functions}
    extras = {"weight": weight, "selection": selection}
    parts |= {name: array for name, array in extras.items() if array is not None}
    if events.ndim > 1:
        parts["structure"] = dak.local_index(events, axis=1)
    work = dask.delayed(partial(_fill_partition, definition, flags), traverse=False)
    counts = [work(partition) for partition in dak.zip(parts, depth_limit=1).to_delayed()]
    while len(counts) > 1:
        groups = [counts[i : i + FAN_IN] for i in range(0, len(counts), FAN_IN)]
        counts = [dask.delayed(reduce)(operator.add, group) for group in groups]
    return counts[0]


def _fill_partition(definition: Definition, flags: Flags, partition: Any) -> Counts:
    parts = {name: partition[name] for name in partition.fields}

    def named(prefix: str) -> dict[str, Any]:
        return {k.removeprefix(prefix): v for k, v in parts.items() if k.startswith(prefix)}

    events = named("column ") | {"": next(iter(parts.values()))}
    columns: Columns
    if "structure" in parts:
        events[""] = parts["structure"]
        columns = JaggedColumns(events, "", define=definition.define, computed=named("function "))
    else:
        columns = view(definition, events, named("function "))
    return fill(
        definition, columns, flags, weight=parts.get("weight"), selection=parts.get("selection")
    )
