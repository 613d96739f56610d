"""The work on one chunk of events, which every way in shares.

`EfficiencyProcessor` is this with coffea's base class. Importing that costs half as much as a small
job, so the command line's threads do without.
"""

from collections.abc import Collection, Hashable
from functools import partial
from typing import Any

from ..counts import Branches, Column, Columns, Counts, Recipes, empty_counts, fill, place
from ..inputs.wide_trees import fast_zlib
from ..settings import Events
from . import lazy
from .lazy import Resolved, Variations

NOMINAL = "nominal"
Filled = dict[tuple[str, str], Counts]  # by the recipe's name and the variation of the weights


class Filler:
    """Fills recipes by name. They share their work on branches, cuts and axes."""

    def __init__(self, recipes: Recipes) -> None:
        self.recipes = dict(recipes)
        self._flags: dict[tuple[str, ...], Resolved] = {}

    def _resolved(self, names: Collection[str]) -> Resolved:
        if (key := tuple(names)) not in self._flags:
            self._flags[key] = {n: own.trigger.resolve(names) for n, own in self.recipes.items()}
        return self._flags[key]

    def fill(self, events: Events, weights: Variations, selection: Column) -> Filled:
        """For a dask-awkward array, each of the counts is a `dask.delayed`."""
        if hasattr(selection, "require"):  # coffea's PackedSelection
            selection = selection.all(*selection.names)
        branches = Branches(events)
        work = partial(_fill_chunk, self.recipes, flags := self._resolved(branches))
        if not hasattr(events, "npartitions"):
            return work(branches, weights, selection)
        total = lazy.summed(work, lazy.needed(self.recipes, flags, branches), weights, selection)
        return {(name, own): total[name, own] for name in self.recipes for own in weights}

    def process(self, events: Events) -> dict[str, Any]:
        """``{dataset: {name: counts}}``, but apply_to_fileset adds the dataset's name itself."""
        if (is_lazy := hasattr(events, "npartitions")) or len(events):
            filled = self.fill(events, {NOMINAL: None}, None)
            counts = {name: filled[name, NOMINAL] for name in self.recipes}
        else:
            counts = {name: empty_counts(recipe) for name, recipe in self.recipes.items()}
        if is_lazy:
            return self._output(counts)
        chunk = events.metadata
        for part in counts.values() if "entrystart" in chunk else ():
            where = chunk["filename"], chunk["treename"], chunk["entrystart"], chunk["entrystop"]
            has_uuid = chunk["fileuuid"].strip("0-")
            part.ledger.record(chunk["fileuuid"] if has_uuid else chunk["filename"], *where)
        return {chunk.get("dataset", ""): self._output(counts)}

    def _output(self, counts: dict[str, Counts]) -> Any:
        return counts


@fast_zlib()
def _fill_chunk(
    recipes: Recipes, flags: Resolved, branches: Branches, weights: Variations, selection: Column
) -> Filled:
    views: dict[Hashable, Columns] = {}
    filled = {}
    for name, recipe in recipes.items():
        if (seen := recipe.keys[0]) not in views:
            views[seen] = recipe.view(branches)
        for variation, weight in weights.items():
            placing = partial(place, recipe, views[seen], weight, selection)
            # Only the nominal weights can be shared, and keeping the others would take memory.
            placed = views[seen].once(recipe.keys, placing) if len(weights) == 1 else placing()
            filled[name, variation] = fill(recipe, views[seen], flags[name], placed)
    return filled
