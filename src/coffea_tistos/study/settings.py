"""What a study file holds, and the measurement that it implies for each dataset and variation."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, WithJsonSchema, model_validator

from coffea_tistos.config.axes import Axes
from coffea_tistos.config.dataset import Dataset, Text
from coffea_tistos.config.definition import Definition, model_cuts
from coffea_tistos.config.methods import METHODS, Count, Fit, Method, Sidebands, span_of
from coffea_tistos.config.model import Shape
from coffea_tistos.config.pairs import LumiMask, Pairs
from coffea_tistos.config.quantity import Quantity
from coffea_tistos.config.settings import Many, Settings, Window
from coffea_tistos.errors import InputError, prefixed, unknown
from coffea_tistos.output.corrections import RESERVED, EmptyBins, OutOfRange
from coffea_tistos.plots import Style
from coffea_tistos.selection.classifier import Classifiers

NOMINAL = "nominal"


class StudyDataset(Dataset):
    """Datasets of one `period` are summed with their `luminosity`, data and simulation apart.

    `cuts`, `weights` and `define` add to every measurement's. `background` replaces theirs.
    """

    simulation: bool = False
    period: Annotated[
        str, Field(coerce_numbers_to_str=True), WithJsonSchema({"type": ["string", "integer"]})
    ] = ""
    luminosity: PositiveFloat = 1.0
    cuts: Many[Quantity] = ()
    weights: Many[Quantity] = ()
    define: dict[str, Quantity] = Field(default_factory=dict)
    lumi_mask: Text | None = None
    background: Method | None = None

    @property
    def sample(self) -> str:
        return f"{'simulation' if self.simulation else 'data'} {self.period}".strip()

    @cached_property
    def all_cuts(self) -> tuple[Quantity, ...]:
        return (LumiMask(self.lumi_mask), *self.cuts) if self.lumi_mask else self.cuts


class Variation(Settings):
    """What differs from the nominal measurement.

    Parameters
    ----------
    source
        Variations of one source count once, by their largest shift.
    background, method
        Another method with its settings, or the other fit method with the same model.
    components, range
        Other shapes by component, and another fit range.
    signal, sidebands
        Other windows.
    axes
        Another binning. It changes only the totals.
    cuts, more_cuts, candidates
        In place of the measurement's cuts, beside them, and other pairs.
    weights, more_weights
        In place of the measurement's and the dataset's weights, and beside them.
    """

    source: str | None = None
    applies_to: Literal["both", "data", "simulation"] = "both"
    background: Method | None = None
    method: Literal["fit-count", "sweights"] | None = None
    components: dict[str, Shape] | None = None
    range: Window | None = None
    signal: Window | None = None
    sidebands: tuple[Window, ...] | None = None
    axes: Axes | None = None
    cuts: Many[Quantity] | None = None
    more_cuts: Many[Quantity] = ()
    candidates: Pairs | None = None
    weights: Many[Quantity] | None = None
    more_weights: Many[Quantity] = ()

    def vary(self, nominal: Method) -> Method:
        method = self.background or nominal
        windows = {k: v for k in ("signal", "sidebands") if (v := getattr(self, k)) is not None}
        if windows:
            if not isinstance(method, Sidebands):
                raise InputError("only sideband subtraction has windows to vary")
            method = method.replace(**windows)
        if self.method or self.components or self.range:
            if not isinstance(method, Fit):
                raise InputError("only a fit has a model to vary; give a whole `background`")
            model = method.model
            components = model.components | (self.components or {})
            model = model.replace(range=self.range or model.range, components=components)
            settings = method.part(Fit) | {"model": model}
            method = METHODS[self.method or method.method](**settings)
        return method


class StudyMeasurement(Definition):
    """A measurement, its variations, and what its fits to data take from those to simulation."""

    variations: dict[str, Variation] = Field(default_factory=dict)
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

    def on(self, dataset: StudyDataset, name: str, define: Mapping[str, Quantity]) -> Definition:
        """The measurement of one dataset, for "nominal" or for a variation."""
        change = self.variations.get(name, Variation())
        if change.applies_to == ("data" if dataset.simulation else "simulation"):
            change = Variation()
        method = change.vary(self.background)
        if dataset.background is not None:
            method = dataset.background
            if method.variable is None and self.background.windows:
                method = Count(self.background.variable, window=span_of(self.background))
        # A model's cuts define the sample, so they stay whichever method is used.
        inherited = [cut for cut in model_cuts(self.background) if cut not in model_cuts(method)]
        cuts = self.cuts if change.cuts is None else change.cuts
        weights = (*self.weights, *dataset.weights) if change.weights is None else change.weights
        settings = self.part(Definition)
        return Definition.parse(
            settings
            | {
                "background": method,
                "alternatives": (),
                "axes": self.axes if change.axes is None else change.axes,
                "candidates": change.candidates or self.candidates,
                "cuts": (*dataset.all_cuts, *cuts, *change.more_cuts, *inherited),
                "weights": (*weights, *change.more_weights),
                "define": {**define, **self.define, **dataset.define},
            }
        )


class StudySettings(Settings):
    """
    Parameters
    ----------
    defaults
        Settings that every measurement starts from.
    classifiers
        Trained models by name, for use in any expression.
    empty_bins, out_of_range
        The policies of the exported scale factors.
    fit_plots
        Draw the fits of "all" variations, or only the "nominal" ones.
    """

    format: Literal[1] = 1
    title: str = "Efficiency study"
    style: Style = "LHCb"
    datasets: dict[str, StudyDataset] = Field(min_length=1)
    defaults: dict[str, Any] = Field(default_factory=dict)
    measurements: dict[str, StudyMeasurement] = Field(min_length=1)
    classifiers: Classifiers = Field(default_factory=dict)
    empty_bins: EmptyBins = "unity"
    out_of_range: OutOfRange = "clamp"
    fit_plots: Literal["all", "nominal"] = "all"

    @classmethod
    def respell(cls, content: Any) -> Any:
        if not isinstance(content, Mapping):
            return content
        content = {key: value for key, value in content.items() if key != "$schema"}
        for key in ("datasets", "measurements"):
            if isinstance(content.get(key), Mapping):  # a year is a fine name
                content[key] = {str(name): part for name, part in content[key].items()}
        defaults, measurements = content.get("defaults"), content.get("measurements")
        if isinstance(defaults, Mapping) and isinstance(measurements, Mapping):
            content["measurements"] = {
                name: {**defaults, **own} if isinstance(own, Mapping) else own or defaults
                for name, own in measurements.items()
            }
        return content

    @model_validator(mode="after")
    def _has_simulation(self) -> Self:
        for name, measurement in self.measurements.items():
            for sample in self.samples if measurement.reference_from_simulation else ():
                if (
                    sample.startswith("data")
                    and len(self.samples.get(self.simulation_of(sample), ())) != 1
                ):
                    raise InputError(
                        f"{name} takes a reference from simulation, so {sample} "
                        "needs one simulated dataset"
                    )
        return self

    @cached_property
    def samples(self) -> dict[str, list[str]]:
        """The datasets that are summed into each sample, such as "data 2018"."""
        samples: dict[str, list[str]] = {}
        for name, dataset in self.datasets.items():
            samples.setdefault(dataset.sample, []).append(name)
        return samples

    def simulation_of(self, sample: str) -> str:
        """The simulation of a data sample's period, else the one without a period, else ""."""
        if sample not in self.samples:
            raise unknown("sample", sample, self.samples)
        candidates = sample.replace("data", "simulation", 1), "simulation"
        return next((s for s in candidates if s in self.samples and sample.startswith("data")), "")

    @classmethod
    def json_schema(cls) -> dict[str, Any]:
        """For editors. A measurement may leave any setting to `defaults`."""
        schema = cls.model_json_schema()
        del schema["$defs"]["StudyMeasurement"]["required"]
        schema["properties"] |= {"defaults": {"$ref": "#/$defs/StudyMeasurement"}, "$schema": {}}
        return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema
