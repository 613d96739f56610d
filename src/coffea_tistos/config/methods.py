"""The ways to remove background.

`Count` suits simulation, pure samples and ready-made sWeights. `Sidebands` needs no model, but a
background that is linear. `FitAndCount` assumes least: every bin has its own shapes. `SPlot` fits
once for all bins, so it needs shapes that do not depend on the binning variables.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import hist
import numpy as np
from pydantic import Field, PlainValidator, PositiveInt, WithJsonSchema, model_validator

from coffea_tistos.config.axes import check_size, even_edges
from coffea_tistos.config.model import Model
from coffea_tistos.config.settings import Many, Settings, Window
from coffea_tistos.errors import InputError, unknown


class Count(Settings):
    """No background treatment; optionally only within a `window` of a `variable`."""

    positional = ("variable",)
    method: Literal["count"] = "count"
    variable: str | None = None
    window: Window | None = None

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if (self.variable is None) != (self.window is None):
            raise InputError("a window needs its variable, and a variable its window")
        return self

    @property
    def windows(self) -> tuple[Window, ...]:
        return (self.window,) if self.window else ()

    def describe(self) -> dict[str, Any]:
        return self.model_dump()


class Sidebands(Settings):
    """Subtract from the `signal` window of `variable` what the `sidebands` predict in it."""

    positional = ("variable",)
    method: Literal["sideband"] = "sideband"
    variable: str
    signal: Window
    sidebands: tuple[Window, ...] = Field(min_length=1)

    @classmethod
    def respell(cls, content: Any) -> Any:
        given = content.get("sidebands") if isinstance(content, Mapping) else None
        if isinstance(given, list | tuple) and given and np.isscalar(given[0]):
            return {**content, "sidebands": [given]}
        return content

    @property
    def windows(self) -> tuple[Window, ...]:
        return (self.signal, *self.sidebands)

    @model_validator(mode="after")
    def _apart(self) -> Self:
        windows = sorted(self.windows)
        for first, second in pairwise(windows):
            if first[1] > second[0]:
                raise InputError(f"the windows {list(first)} and {list(second)} overlap")
        return self

    def describe(self) -> dict[str, Any]:
        return self.model_dump()


class Fit(Settings):
    """What the two methods that fit have in common.

    Parameters
    ----------
    model
        A `Model`, the path of its description, or a zfit PDF.
    fix, constrain
        Parameters to hold at, or to constrain within the errors of, their `reference` values.
    reference
        A value and an error for each of them, such as `parameters` of a result on simulation.
        By default they come from the fit to the whole sample.
    minimiser
        "scoring" fits all bins at once and leaves failures to zfit; "zfit" fits each with Minuit.
    attempts
        How often zfit tries a fit that has failed, each time from another starting point.
    """

    positional = ("model",)
    model: Annotated[Model, WithJsonSchema({"type": ["string", "object"]})]
    fix: Many[str] = ()
    constrain: Many[str] = ()
    reference: dict[str, tuple[float, float]] | None = None
    minimiser: Literal["scoring", "zfit"] = "scoring"
    attempts: PositiveInt = 2

    @property
    def variable(self) -> str:
        return self.model.variable

    @property
    def windows(self) -> tuple[Window, ...]:
        return (self.model.range,)

    @model_validator(mode="after")
    def _has_reference(self) -> Self:
        for name in (*self.fix, *self.constrain):
            if self.reference is not None and name not in self.reference:
                raise unknown("parameter", name, self.reference, "the reference")
        return self

    def describe(self) -> dict[str, Any]:
        return self.model_dump(exclude={"model"}) | {"model": self.model.describe()}


class FitAndCount(Fit):
    """Fit the mass in every bin, over its cells together."""

    method: Literal["fit-count"] = "fit-count"


class SPlot(Fit):
    """Fit the mass once, and weight every bin with the sWeights of that fit."""

    method: Literal["sweights"] = "sweights"


METHODS: dict[str, type[Count | Sidebands | FitAndCount | SPlot]] = {
    "count": Count,
    "sideband": Sidebands,
    "fit-count": FitAndCount,
    "sweights": SPlot,
}


def _check_method(value: Any) -> Any:
    if isinstance(value, tuple(METHODS.values())):
        return value
    if not isinstance(value, Mapping) or "method" not in value:
        raise InputError(f"expected a `method`, one of {', '.join(METHODS)}, with its settings")
    if str(value["method"]) not in METHODS:
        raise unknown("method", str(value["method"]), METHODS)
    return METHODS[value["method"]].parse(value)


Method = Annotated[
    Count | Sidebands | FitAndCount | SPlot,
    PlainValidator(_check_method, json_schema_input_type=Count | Sidebands | FitAndCount | SPlot),
]


def span_of(method: Method) -> Window:
    """From the lowest edge of a method's windows to the highest."""
    return min(method.windows)[0], max(method.windows)[1]


def mass_axis(methods: Sequence[Method]) -> Any:
    """An axis with every window and fit range of these methods among its edges, or None."""
    models = [method.model for method in methods if isinstance(method, Fit)]
    variables = sorted({method.variable for method in methods if method.variable})
    if not variables:
        return None
    if len(variables) > 1:
        raise InputError(
            f"one pass fills one discriminating variable, not {' and '.join(variables)}"
        )
    edges = np.unique([window for method in methods for window in method.windows])
    # Halving the sidebands shows whether the background curves.
    extra = np.array([sum(b) / 2 for m in methods if isinstance(m, Sidebands) for b in m.sidebands])
    width = 0.0
    if models:
        low, high = min(m.range[0] for m in models), max(m.range[1] for m in models)
        width = min((m.range[1] - m.range[0]) / m.bins for m in models)
        check_size([], round((high - low) / width))
        grid = even_edges(low, high, round((high - low) / width))
        extra = np.concatenate([grid, extra[(extra < low) | (extra > high)]])
    edges = np.union1d(edges, extra[np.abs(extra[:, None] - edges).min(axis=1) > width / 4])
    label = next((model.label for model in models if model.label), "")
    return hist.axis.Variable(edges, name=variables[0], label=label, flow=False)
