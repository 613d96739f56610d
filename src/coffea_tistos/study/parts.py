"""A study's datasets, variations and measurements, and the `Measurement` that they imply."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, PlainValidator, PositiveFloat, WithJsonSchema, model_validator

from ..background import AnyMethod, Count, to_method
from ..background.method import Background
from ..counts.lumi_mask import LumiMask
from ..errors import InputError, prefixed
from ..maps.scale_factors import RESERVED
from ..measurement import Measurement
from ..settings import AxisList, Dataset, Pairs, Quantity, Shape
from ..settings.base import Items, Settings, Span, anchored, listed

NOMINAL = "nominal"
_WRITTEN = WithJsonSchema({"type": ["string", "integer"]})
Period = Annotated[str, Field(coerce_numbers_to_str=True), _WRITTEN]


def _to_mask(given: object) -> LumiMask:
    if not isinstance(given, LumiMask | str | os.PathLike):
        raise InputError(f"expected the path of a luminosity mask, but got {given!r:.60}")
    return given if isinstance(given, LumiMask) else LumiMask(anchored(given))


class StudyDataset(Dataset):
    """Datasets of one `period` are summed with their `luminosity`, data and simulation apart.

    `cuts`, `weights` and `define` add to every measurement's. `background` replaces theirs.
    """

    simulation: bool = False
    period: Period = ""
    luminosity: PositiveFloat = 1.0
    cuts: Items[Quantity] = ()
    weights: Items[Quantity] = ()
    define: dict[str, Quantity] = {}
    lumi_mask: Annotated[LumiMask, PlainValidator(_to_mask, str)] | None = None
    background: AnyMethod | None = None


@dataclass
class StudySample:
    """The datasets that are summed. Data have the `simulation` that they are divided by, if any."""

    simulated: bool
    period: str
    datasets: list[str]
    simulation: "StudySample | None" = None

    @property
    def name(self) -> str:
        return f"{'simulation' if self.simulated else 'data'} {self.period}".strip()


def samples_of(datasets: Mapping[str, StudyDataset]) -> dict[str, StudySample]:
    """Data get the simulation of their period, or else the one without a period."""
    groups: dict[tuple[bool, str], list[str]] = {}
    for name, dataset in datasets.items():
        groups.setdefault((dataset.simulation, dataset.period), []).append(name)
    plain = {key: StudySample(*key, names) for key, names in groups.items()}
    for own in (own for own in plain.values() if not own.simulated):
        own.simulation = plain.get((True, own.period), plain.get((True, "")))
    return {own.name: own for own in plain.values()}


class Variation(Settings):
    """What differs from the nominal measurement. Those of one `source` count by the largest shift.

    `method` is the other fit with the same model. Other `axes` change only the totals. `cuts` and
    `weights` replace the nominal ones; `more_cuts` and `more_weights` add to them.
    """

    source: str | None = None
    applies_to: Literal["both", "data", "simulation"] = "both"
    background: AnyMethod | None = None
    method: Literal["fit-count", "sweights"] | None = None
    components: dict[str, Shape] | None = None
    range: Span | None = None
    signal: Span | None = None
    sidebands: tuple[Span, ...] | None = None
    axes: AxisList | None = None
    cuts: Items[Quantity] | None = None
    more_cuts: Items[Quantity] = ()
    candidates: Pairs | None = None
    weights: Items[Quantity] | None = None
    more_weights: Items[Quantity] = ()

    def vary(self, nominal: Background) -> Background:
        method, keys = self.background or nominal, ("signal", "sidebands", "components", "range")
        if changes := {key: getattr(self, key) for key in keys if getattr(self, key) is not None}:
            method = method.varied(changes)
        if self.method and not method.fits:
            raise InputError("only a fit can change its `method`; give a whole `background`")
        return to_method(dict(method) | {"method": self.method}) if self.method else method


class StudyMeasurement(Measurement):
    """A measurement, its variations, and what its fits to data take from those to simulation."""

    variations: dict[str, Variation] = {}
    reference_from_simulation: bool = False

    @model_validator(mode="after")
    def _valid_variations(self) -> Self:
        for name, variation in self.variations.items():
            if name == NOMINAL or (variation.source or name) in RESERVED:
                raise InputError(f"the variation {name} needs another name or source")
            if not variation.model_fields_set - {"source", "applies_to"}:
                raise InputError(f"the variation {name} changes nothing")
            with prefixed(f"variation {name}"):
                variation.vary(self.background)
        return self

    @property
    def sources(self) -> dict[str, str]:
        return {name: variation.source or name for name, variation in self.variations.items()}

    def on(self, dataset: StudyDataset, name: str, define: Mapping[str, Quantity]) -> Measurement:
        """The measurement of one dataset, for "nominal" or for a variation."""
        change = self.variations.get(name, Variation())
        if change.applies_to == ("data" if dataset.simulation else "simulation"):
            change = Variation()
        method = of_data = change.vary(self.background)
        nominal = self.background.needs
        if dataset.background is not None:
            method = dataset.background
            if method.needs.variable is None and nominal.windows:
                method = Count(nominal.variable, window=nominal.span)
            if dataset.simulation and dataset.background.needs.variable is None:
                method = of_data.for_pure_signal() or method
        is_reference = self.reference_from_simulation and dataset.simulation and not method.fits
        # A model's cuts define the sample, so they stay whichever method is used.
        inherited = [cut for cut in nominal.cuts if cut not in method.needs.cuts]
        cuts = *(self.cuts if change.cuts is None else change.cuts), *change.more_cuts
        weights = (*self.weights, *dataset.weights) if change.weights is None else change.weights
        changed = {
            "background": method,
            "alternatives": [of_data] if is_reference and of_data.fits else [],
            "axes": self.axes if change.axes is None else change.axes,
            "candidates": change.candidates or self.candidates,
            "cuts": (*listed(dataset.lumi_mask), *dataset.cuts, *cuts, *inherited),
            "weights": (*weights, *change.more_weights),
            "define": {**define, **self.define, **dataset.define},
        }
        return Measurement.parse(self.part(Measurement) | changed)
