"""The coffea processor."""

import re
from collections.abc import Mapping
from typing import Protocol, TypeVar

from coffea.nanoevents import NanoAODSchema
from coffea.processor import ProcessorABC

from ..counts import Counts, Recipe, Selector
from ..inputs.chunks import Wanted
from ..inputs.root_trees import uproot_options
from ..inputs.tree import NANOAOD_IDS
from .filler import Filler

T = TypeVar("T")


class Fillable(Protocol):
    @property
    def recipe(self) -> Recipe: ...


class EfficiencyProcessor(Filler, ProcessorABC):
    """Fills one `Measurement`, or several by name, under a `Runner` or `apply_to_fileset`.

    >>> counts = runner(fileset, EfficiencyProcessor(measurement))["data"]

    Either way the output is ``{dataset: counts}``, or ``{dataset: {name: counts}}``.
    """

    def __init__(self, measurement: Fillable | Mapping[str, Fillable]) -> None:
        self._single = not isinstance(measurement, Mapping)
        named = measurement if isinstance(measurement, Mapping) else {"": measurement}
        super().__init__({name: own.recipe for name, own in named.items()})

    @property
    def uproot_options(self) -> dict[str, object]:
        """Pass these to the `Runner`'s call, and it opens only the branches that are needed."""
        recipes = self.recipes.values()
        names = {name for own in recipes for name in own.needs(None, *own.quantities())}
        # NanoAODSchema needs the event's id, and its own collections whole.
        used = {re.sub(r"^n|[._].*", "", name) for name in names} & NanoAODSchema.mixins.keys()
        whole = (Selector(candidates=name, reads=(f"n{name}",)) for name in used)
        return uproot_options(Wanted.by([*recipes, *whole, Selector(reads=NANOAOD_IDS)]))

    def _output(self, counts: dict[str, Counts]) -> Counts | dict[str, Counts]:
        return counts[""] if self._single else counts

    def postprocess(self, accumulator: T) -> T:
        return accumulator
