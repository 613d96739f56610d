"""The work on one chunk of events, which every way in shares.

`EfficiencyProcessor` is this with coffea's base class. Importing that costs half as much as a small
job, so the command line's threads do without.
"""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from ..counts import (
    Branches,
    Column,
    Columns,
    Counts,
    Input,
    Recipes,
)
from ..counts.drawing import Draw
from ..counts.filling import Filling, empty_counts
from ..counts.placing import place, unknown_flags
from ..inputs import lazy
from ..inputs.chunks import Chunk
from ..inputs.data_files import identity_of, input_of
from ..inputs.wide_trees import fast_zlib
from ..paths import is_remote
from ..settings import Events, Flags

NOMINAL = "nominal"
Filled = dict[tuple[str, str], Counts]  # by the recipe's name and the variation of the weights
CHECKED = "tistos_checked"  # in a chunk's metadata
_SELECTION, _WEIGHT = "the selection", "the weight "
Resolved = Mapping[str, Flags]
Variations = Mapping[str, Column]
Work = Callable[[bool, Branches, Variations, Column], Filled]
Origins = Sequence[lazy.Partition]


class EachVariation(Mapping[str, Column]):
    """Of coffea's `Weights`, each computed only while it is needed."""

    def __init__(self, weights: Column) -> None:
        self.weights, self.names = weights, [NOMINAL, *sorted(weights.variations)]

    def __getitem__(self, name: str) -> Column:
        return self.weights.weight(None if name == NOMINAL else name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


class Filler:
    """Fills recipes by name. They share their work on branches, cuts and axes."""

    def __init__(self, recipes: Recipes) -> None:
        self.recipes = dict(recipes)
        self._flags: dict[tuple[str, ...], Resolved] = {}

    def _resolved(self, names: Collection[str]) -> Resolved:
        if (key := tuple(names)) not in self._flags:
            self._flags[key] = {n: own.flags(names) for n, own in self.recipes.items()}
        return self._flags[key]

    def fill(
        self, events: Events, weights: Variations, selection: Column, origins: Origins = ()
    ) -> Filled:
        """For a dask-awkward array, each of the counts is a `dask.delayed`."""
        if hasattr(selection, "require"):  # coffea's PackedSelection
            selection = selection.all(*selection.names)
        branches = Branches(events)
        flags = self._resolved(branches)
        work = partial(_fill_chunk, self.recipes, flags)
        if not lazy.is_lazy(events):
            return work(_is_checked(events), branches, weights, selection)
        needed = _needed(self.recipes, flags, branches), _hints(self.recipes, flags, branches)
        total = _summed(work, *needed, weights, selection, origins)
        return {(name, own): total[name, own] for name in self.recipes for own in weights}

    def process(self, events: Events) -> dict[str, Any]:
        """``{dataset: {name: counts}}``, but apply_to_fileset adds the dataset's name itself."""
        if (is_lazy := lazy.is_lazy(events)) or len(events):
            origins = lazy.partitions_of(events) if is_lazy else ()
            filled = self.fill(events, {NOMINAL: None}, None, origins)
            counts = {name: filled[name, NOMINAL] for name in self.recipes}
        else:
            counts = {name: empty_counts(recipe) for name, recipe in self.recipes.items()}
        if is_lazy:
            return self._output(counts)
        chunk = events.metadata
        for part in counts.values() if "entrystart" in chunk else ():
            part.ledger.record(*_input_of(events))
        return {chunk.get("dataset", ""): self._output(counts)}

    def draw(self, events: Events) -> dict[str, Draw]:
        """What an adjustment is learned from."""
        flags = self._resolved(branches := Branches(events))
        with fast_zlib():
            return {
                n: Draw.of(own, own.view(branches), flags[n]) for n, own in self.recipes.items()
            }

    def _output(self, counts: dict[str, Counts]) -> Any:
        return counts


def _input_of(events: Events) -> tuple[str, Input]:
    chunk = events.metadata
    entries = chunk["entrystart"], chunk["entrystop"]
    if isinstance(events, Chunk):
        return events.file.identity, events.file.as_input(entries)
    where = chunk["filename"], chunk["treename"]
    opened = getattr(events.attrs.get("@events_factory"), "file_handle", None)
    return identity_of(*where, chunk["fileuuid"], opened), Input(*where, [entries])


def _is_checked(events: Events) -> bool:
    """The assumptions are tested on the first chunk of a file, unless a job has chosen fewer."""
    chunk = getattr(events, "metadata", None)
    return chunk.get(CHECKED, not chunk.get("entrystart")) if isinstance(chunk, Mapping) else True


@fast_zlib()
def _fill_chunk(
    recipes: Recipes,
    flags: Resolved,
    check: bool,
    branches: Branches,
    weights: Variations,
    selection: Column,
) -> Filled:
    views: dict[Hashable, Columns] = {}
    filled = {}
    if isinstance(chunk := branches.events, Chunk) and is_remote(chunk.file.path):
        for name, recipe in recipes.items():
            own = flags[name]
            lines = *own.conditions.values(), *own.filters.values(), *own.hints.expressions * check
            chunk.expect(recipe.needs(branches, *recipe.quantities(), *lines))
    for name, recipe in recipes.items():
        if (seen := recipe.keys[0]) not in views:
            views[seen] = recipe.view(branches)
        key = recipe.keys, repr(unknown_flags(views[seen], flags[name]))
        shown, first = (recipe, views[seen], flags[name]), None
        for variation, weight in weights.items():
            if (found := first.varied(weight) if first else None) is None:
                placing = partial(place, *shown, weight, selection)
                placed = placing() if first else views[seen].once(key, placing)
                filling = Filling(*shown, placed, check=check)
                first, found = first or filling, filling.counts()
            filled[name, variation] = found
    return filled


def _needed(recipes: Recipes, flags: Resolved, branches: Branches) -> dict[str, Column]:
    columns = dict[str, Column]()
    for name, recipe in recipes.items():
        lines = *flags[name].conditions.values(), *flags[name].filters.values()
        columns |= lazy.needed(recipe, branches, *lines)
    return {lazy.EVERYTHING: branches.events} if lazy.EVERYTHING in columns else columns


def _hints(recipes: Recipes, flags: Resolved, branches: Branches) -> dict[str, Column]:
    """The branches that only the tests of the assumptions read."""
    each = (own.needs(branches, *flags[name].hints.expressions) for name, own in recipes.items())
    return {name: branches[name] for names in each for name in sorted(names)}


def _summed(
    work: Work,
    found: dict[str, Column],
    hints: dict[str, Column],
    weights: Variations,
    selection: Column,
    origins: Origins,
) -> Any:
    """A `dask.delayed` of the sum of the work on each partition."""
    from dask.delayed import delayed

    given = {_WEIGHT + name: own for name, own in weights.items()} | {_SELECTION: selection}
    columns = found | {name: own for name, own in given.items() if own is not None}
    first, *others = lazy.zipped(columns).to_delayed()
    if hints.keys() - columns.keys() and lazy.EVERYTHING not in columns:
        first, *_ = lazy.zipped(hints | columns).to_delayed()
    each = delayed(partial(_on_partition, work, [*weights]), traverse=False)
    parts = enumerate([first, *others])
    return lazy.summed(each(not i, own, *origins[i : i + 1]) for i, own in parts)


def _on_partition(
    work: Work, varied: list[str], check: bool, part: Column, origin: lazy.Partition | None = None
) -> Filled:
    columns = {name: part[name] for name in part.fields}
    weights = {name: columns.get(_WEIGHT + name) for name in varied}
    filled = work(check, lazy.branches_of(part), weights, columns.get(_SELECTION))
    if origin and len(part):  # a partition that could not be read is empty
        read = input_of(origin, len(part))
        for counts in filled.values():
            counts.ledger.record(*read)
    return filled
