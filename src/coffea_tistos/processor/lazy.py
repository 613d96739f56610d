"""Filling from a dask-awkward array, whose partitions then hold only what is needed."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import awkward as ak

from ..counts import STRUCTURE, Branches, Column, Recipes
from ..settings import Flags, Function

FAN_IN = 8
_EVERYTHING, _SELECTION, _WEIGHT = "all events", "the selection", "the weight "
Resolved = Mapping[str, Flags]
Variations = Mapping[str, Column]
Work = Callable[[Branches, Variations, Column], object]


class Needed(NamedTuple):
    columns: dict[str, Column]
    eager: list[Function]  # those that dask-awkward cannot follow, and that cost every branch


def needed(recipes: Recipes, flags: Resolved, branches: Branches) -> Needed:
    events, names = branches.events, set[str]()
    for name, recipe in recipes.items():
        lines = *flags[name].conditions.values(), *flags[name].filters.values()
        names |= recipe.needs(branches, *recipe.quantities(), *lines)
        names |= {recipe.structure(branches)} if isinstance(recipe.candidates, str) else set()
    found = Needed({name: branches[name] for name in sorted(names)}, [])
    if events.ndim > 1:
        found.columns[STRUCTURE] = ak.local_index(events, axis=1)
    for function in {function for recipe in recipes.values() for function in recipe.functions}:
        column = None
        with suppress(Exception):  # a real fault shows again on the data
            column = function.call(branches.shown_to_functions())
        if hasattr(column, "npartitions"):
            found.columns[function.fingerprint] = column
        else:
            found.eager.append(function)
    if found.eager or not found.columns:
        found.columns[_EVERYTHING] = events
    return found


def summed(work: Work, found: Needed, weights: Variations, selection: Column) -> Any:
    """A `dask.delayed` of the sum of the work on each partition."""
    from coffea.processor import accumulate
    from dask.delayed import delayed

    given = {_WEIGHT + name: own for name, own in weights.items()} | {_SELECTION: selection}
    columns = found.columns | {name: own for name, own in given.items() if own is not None}
    each = delayed(partial(_on_partition, work, found.eager, [*weights]), traverse=False)
    sums = [each(partition) for partition in ak.zip(columns, depth_limit=1).to_delayed()]
    while len(sums) > 1:
        sums = [delayed(accumulate)(sums[i : i + FAN_IN]) for i in range(0, len(sums), FAN_IN)]
    return sums[0]


def _on_partition(work: Work, eager: list[Function], varied: list[str], part: Column) -> object:
    columns = {name: part[name] for name in part.fields}
    for function in eager:
        events = Branches(columns[_EVERYTHING]).shown_to_functions()
        columns[function.fingerprint] = function.call(events)
    weights = {name: columns.get(_WEIGHT + name) for name in varied}
    return work(Branches(columns), weights, columns.get(_SELECTION))
