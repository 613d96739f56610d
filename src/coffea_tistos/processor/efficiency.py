"""The coffea processor."""

from collections.abc import Mapping
from typing import Protocol, TypeVar

from coffea.processor import ProcessorABC

from coffea_tistos.counts.counts import Counts
from coffea_tistos.counts.recipe import Recipe
from coffea_tistos.inputs.chunks import Wanted
from coffea_tistos.inputs.trees import NANOAOD_IDS, uproot_options
from coffea_tistos.processor.filler import Filler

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
        if (wanted := Wanted.by(self.recipes.values())) is not None:  # NanoAODSchema needs these:
            wanted.add(*NANOAOD_IDS, *(f"n{name.partition('_')[0]}" for name in wanted.names))
        return uproot_options(wanted)

    def _output(self, counts: dict[str, Counts]) -> Counts | dict[str, Counts]:
        return counts[""] if self._single else counts

    def postprocess(self, accumulator: T) -> T:
        return accumulator
