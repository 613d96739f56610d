"""A study's datasets and measurements, and the `Measurement` that they imply."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Annotated, Self

from pydantic import PlainValidator, PositiveFloat, model_validator

from ..background import AnyMethod
from ..background.method import Background
from ..background.parts import Index
from ..counts.lumi_mask import LumiMask
from ..errors import InputError, prefixed, unknown
from ..maps.exports import RESERVED
from ..measurement import Measurement
from ..settings import SIMULATION, Dataset, Quantity, TisTos, label_of
from ..settings.base import Items, Text, anchored, listed
from ..settings.quantity import Defined
from .variations import Refit, Variation

NOMINAL = "nominal"


def _to_mask(given: object) -> LumiMask:
    if not isinstance(given, LumiMask | str | os.PathLike):
        raise InputError(f"expected the path of a luminosity mask, but got {given!r:.60}")
    return given if isinstance(given, LumiMask) else LumiMask(anchored(given))


class StudyDataset(Dataset):
    """Datasets of one `period` are summed, with simulation apart and weighted by `luminosity`.

    `cuts`, `weights` and `define` add to every measurement's. `background` replaces theirs. A
    `control` sample is not measured, but fills the templates that name it.
    """

    simulation: bool = False
    control: str | None = None
    period: Text = ""
    luminosity: PositiveFloat = 1.0
    cuts: Items[Quantity] = ()
    weights: Items[Quantity] = ()
    define: Defined = {}
    lumi_mask: Annotated[LumiMask, PlainValidator(_to_mask, str)] | None = None
    background: AnyMethod | None = None

    @property
    def weight(self) -> float:
        """Data reflect their luminosity already."""
        return self.luminosity if self.simulation else 1.0


@dataclass
class StudySample:
    """The datasets that are summed. Data have the `simulation` that they are divided by, if any."""

    simulated: bool
    period: str
    datasets: list[str]
    simulation: "StudySample | None" = None
    controls: dict[str, list[str]] = field(default_factory=dict)  # the datasets of each

    @property
    def name(self) -> str:
        return f"{'simulation' if self.simulated else 'data'} {self.period}".strip()


def samples_of(datasets: Mapping[str, StudyDataset]) -> dict[str, StudySample]:
    """Each gets the simulation and the control samples of its period, or else those without one."""
    groups: dict[tuple[bool, str], list[str]] = {}
    controls: dict[str, dict[str, list[str]]] = {}
    for name, own in datasets.items():
        if own.control:
            controls.setdefault(own.period, {}).setdefault(own.control, []).append(name)
        else:
            groups.setdefault((own.simulation, own.period), []).append(name)
    plain = {key: StudySample(*key, names) for key, names in groups.items()}
    for sample in plain.values():
        sample.controls = controls.get("", {}) | controls.get(sample.period, {})
        if not sample.simulated:
            sample.simulation = plain.get((True, sample.period), plain.get((True, "")))
    return {sample.name: sample for sample in plain.values()}


class StudyMeasurement(Measurement):
    """A measurement, its variations, and the bins that it fits in another way.

    With `reference_from_simulation`, what fits to data fix or constrain comes from simulation.
    """

    variations: dict[str, Variation] = {}
    refit: Items[Refit] = ()
    reference_from_simulation: bool = False

    @model_validator(mode="after")
    def _valid_variations(self) -> Self:
        with prefixed("refit"):
            self._methods(Variation())
        for name, variation in self.variations.items():
            if name == NOMINAL or RESERVED.fullmatch(variation.source or name):
                raise InputError(f"the variation {name} needs another name or source")
            if not variation.model_fields_set - {"source", "applies_to"}:
                raise InputError(f"the variation {name} changes nothing")
            with prefixed(f"variation {name}"):
                self._methods(variation)
                Measurement.parse(self.part(Measurement) | variation.settings(self))
                if variation.closure and variation.model_fields_set - {"source", "closure"}:
                    raise InputError("`closure` stands alone, or with a `source`")
                if variation.closure and not isinstance(self.trigger, TisTos):
                    raise InputError("closure is for TISTOS; tag and probe counts the truth itself")
        return self

    @property
    def sources(self) -> dict[str, str]:
        return {name: variation.source or name for name, variation in self.variations.items()}

    @property
    def estimated(self) -> list[str]:
        """The nominal measurement, and the variations that have results of their own."""
        return [NOMINAL, *(name for name, own in self.variations.items() if not own.closure)]

    def _change(self, name: str, *, simulated: bool) -> Variation:
        change = self.variations.get(name, Variation())
        return Variation() if change.applies_to == ("data" if simulated else SIMULATION) else change

    def _methods(self, change: Variation) -> dict[Index | None, Background]:
        """For single bins, and under None for all others."""
        methods: dict[Index | None, Background] = {None: change.vary(self.background)}
        for refit in () if change.background or change.axes else self.refit:
            methods |= dict.fromkeys(
                refit.bins(self.axes), change.vary(refit.vary(self.background))
            )
        return methods

    def methods(self, dataset: StudyDataset, name: str) -> dict[Index | None, Background]:
        """Those of one dataset, for "nominal" or for a variation."""
        methods = self._methods(self._change(name, simulated=dataset.simulation))
        if dataset.background and dataset.background.needs.variable:
            return {None: dataset.background}
        is_counted = self.is_counted(dataset)

        def counted(method: Background) -> Background:
            is_pure = is_counted or (dataset.simulation and method.needs.takes_tails)
            return method.counted(is_simulated=dataset.simulation) if is_pure else method

        plain = {index: method.for_each(counted) for index, method in methods.items()}
        return {index: own for index, own in plain.items() if index is None or own != plain[None]}

    def is_counted(self, dataset: StudyDataset) -> bool:
        """Whether it has no background, as simulation that serves for a template has not."""
        if dataset.background:
            return not dataset.background.subtracts
        return dataset.simulation and SIMULATION in self.background.needs.samples

    def on(
        self,
        dataset: StudyDataset,
        name: str,
        define: Mapping[str, Quantity],
        serves: StudyDataset | None = None,
    ) -> Measurement:
        """The measurement of one dataset, or of one that `serves` another with its shapes."""
        change, measured = self._change(name, simulated=dataset.simulation), serves or dataset
        method, *others = self.methods(measured, name).values()
        axes = self._change(name, simulated=measured.simulation).axes
        # A model's cuts define the sample, so they stay whichever method is used.
        inherited = [cut for cut in self.background.needs.cuts if cut not in method.needs.cuts]
        cuts = *(self.cuts if change.cuts is None else change.cuts), *change.more_cuts
        weights = (*self.weights, *dataset.weights) if change.weights is None else change.weights
        changed = {
            "background": method,
            "alternatives": list({id(other): other for other in others}.values()),
            "axes": self.axes if axes is None else axes,
            "cuts": (*listed(dataset.lumi_mask), *dataset.cuts, *cuts, *inherited),
            "weights": (*weights, *change.more_weights),
            "define": {**define, **self.define, **dataset.define, **change.define},
            "subsamples": True,
        } | change.settings(self)
        changed |= {"adjust_for": (), "adjustment": None} if serves else {}
        return Measurement.parse(self.part(Measurement) | changed)


def chain_of(measurements: Mapping[str, Measurement], given: Sequence[str] | None) -> list[str]:
    """Those whose product means something. By default all, if each follows the one before."""
    for name in set(given or ()) - measurements.keys():
        raise unknown("measurement", name, measurements)

    def follows(first: Measurement, second: Measurement) -> bool:
        texts = [[*map(label_of, own.given)] for own in (first, second)]
        is_later = all(any(own in other for other in texts[1]) for own in texts[0])
        return is_later and texts[0] != texts[1] and first.candidates == second.candidates

    is_chain = all(follows(*own) for own in pairwise(measurements.values()))
    return list(given) if given is not None else list(measurements) * is_chain
