"""The description of a mass model: its variable, range, and one shape for each component."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, FiniteFloat, PlainValidator, WithJsonSchema, model_validator

from ..errors import InputError, unknown
from .base import REQUIRED, AsDict, Settings, Takes, Window, anchored, default, replacing
from .loading import check_keys
from .own_model import Pdf, settings_of
from .quantity import Quantities

_TAILS = "alphaL nL alphaR nR"
# Parameters go by position in RooFit's constructors. None takes any number of them.
SIGNATURES: dict[str, tuple[str, ...] | None] = {
    "Gaussian": ("mean sigma",),
    "Exponential": ("c",),
    "BreitWigner": ("mean width",),
    "Voigtian": ("mean width sigma",),
    "BifurGauss": ("mean sigmaL sigmaR",),
    "CBShape": ("m0 sigma alpha n",),
    "CrystalBall": ("x0 sigma alpha n", f"x0 sigma {_TAILS}", f"x0 sigmaL sigmaR {_TAILS}"),
    "GaussExpTails": ("mean sigma kL kH",),
    "Cruijff": ("m0 sigmaL sigmaR alphaL alphaR",),
    "Novosibirsk": ("peak sigma tail",),
    "Landau": ("mean sigma",),
    "Hypatia2": ("lambda zeta beta sigma mu a n a2 n2",),
    "Johnson": ("mu lambda gamma delta",),
    "ArgusBG": ("m0 c", "m0 c power"),
    "CMSShape": ("alpha beta gamma", "alpha beta gamma peak"),
    "Uniform": ("",),
    "Template": ("", "shift sigma"),
    "Convolution": ("",),
    **dict.fromkeys(("Chebyshev", "Chebychev", "Bernstein", "Polynomial", "Sum")),
}


class Parameter(Settings):
    """A number or `[v, v, v]` is fixed; `[low, high]` and `[start, low, high]` float."""

    start: FiniteFloat
    low: float
    high: float

    @classmethod
    def respell(cls, content: Any) -> object:
        if isinstance(content, Mapping):
            return content
        values = list(content) if isinstance(content, list | tuple) else [content]
        if not 1 <= len(values) <= 3 or not all(isinstance(v, int | float) for v in values):
            forms = "a number, [low, high] or [start, low, high]"
            raise InputError(f"expected {forms}, but got {content!r:.60}")
        if len(values) < 3:
            values = [sum(values) / len(values), values[0], values[-1]]
        return dict(zip(("start", "low", "high"), values, strict=True))

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if self.low > self.high:
            raise InputError(f"the lower limit {self.low:g} is above the upper limit {self.high:g}")
        if not self.low <= self.start <= self.high:
            limits = f"[{self.low:g}, {self.high:g}]"
            raise InputError(f"the start value {self.start:g} is outside its limits {limits}")
        return self


class Template(Settings):
    """A shape from simulation: a 1D histogram, `file.root:name`, or its edges and values."""

    edges: tuple[FiniteFloat, ...]
    values: tuple[FiniteFloat, ...]

    @classmethod
    def respell(cls, content: Any) -> object:
        if isinstance(content, str):
            import uproot

            try:
                content = uproot.open(anchored(content)).to_hist()
            except (OSError, KeyError, AttributeError) as error:
                problem = " ".join(str(error).split())
                raise InputError(f"cannot read the histogram {content}: {problem}") from None
        if hasattr(content, "axes"):
            if len(content.axes) != 1:
                raise InputError(f"a template has one axis, not {len(content.axes)}")
            return {"edges": content.axes[0].edges.tolist(), "values": content.values().tolist()}
        return content

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if len(self.edges) != len(self.values) + 1 or (np.diff(self.edges) <= 0).any():
            raise InputError(f"{len(self.values)} values need one more edge, in increasing order")
        if sum(self.values) <= 0:
            raise InputError("the template is empty")
        return self


_NUMBERS = {"type": ["number", "array", "null"], "items": {"type": "number"}}


class Shape(Settings):
    """A RooFit class without `Roo`. A `Sum` and a `Convolution` are made of other `shapes`."""

    function: str
    parameters: dict[str, Annotated[Parameter | None, WithJsonSchema(_NUMBERS)]] = {}
    shapes: tuple[Shape, ...] = ()
    histogram: Annotated[Template | None, WithJsonSchema({"type": ["string", "object"]})] = None

    @classmethod
    def respell(cls, content: Any) -> object:
        is_bare = isinstance(content, Mapping) and not content.get("parameters")
        return {**content, "parameters": {}} if is_bare else content

    @model_validator(mode="after")
    def _right_parameters(self) -> Self:
        if self.function not in SIGNATURES:
            raise unknown("function", self.function, SIGNATURES)
        signatures, count = SIGNATURES[self.function], len(self.parameters)
        if signatures and count not in [len(signature.split()) for signature in signatures]:
            expected = " or ".join(f"({', '.join(s.split())})" for s in signatures)
            raise InputError(f"{self.function} takes the parameters {expected}, but got {count}")
        if self.function == "Bernstein" and not count:
            raise InputError("Bernstein takes one or more coefficients")
        if (self.function == "Template") != (self.histogram is not None):
            raise InputError("a Template, and no other function, takes a histogram")
        if self.function == "Sum" and not 0 < count == len(self.shapes) - 1:
            raise InputError("a Sum of n shapes takes n - 1 fractions as its parameters")
        if self.function != "Sum" and len(self.shapes) != 2 * (self.function == "Convolution"):
            raise InputError("a Convolution takes two shapes, a Sum several, and no other any")
        return self

    @property
    def roles(self) -> list[str]:
        """What RooFit calls each of the parameters."""
        signatures = (own.split() for own in SIGNATURES[self.function] or ())
        numbered = [f"a{i}" for i in range(len(self.parameters))]
        return next((own for own in signatures if len(own) == len(numbered)), numbered)

    def walk(self) -> Iterator[Shape]:
        yield self
        for shape in self.shapes:
            yield from shape.walk()


@dataclass(frozen=True)
class OwnPdf:
    """A user's zfit PDF. It stays behind when settings travel, so workers need no TensorFlow."""

    pdf: Pdf = None

    def __reduce__(self) -> tuple[object, ...]:
        return OwnPdf, ()

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _component(value: object) -> Shape | OwnPdf:
    if isinstance(value, OwnPdf):
        return value
    return OwnPdf(value) if hasattr(value, "get_params") else Shape.parse(value)


Component = Annotated[Shape | OwnPdf, PlainValidator(_component, json_schema_input_type=Shape)]


class Model(Settings):
    """A mass model: a shape or a zfit PDF for each of the `components` in a `range` of `variable`.

    >>> peak = {"function": "Gaussian", "parameters": {"mean": [5260, 5300], "sigma": [4, 30]}}
    >>> flat = {"function": "Uniform"}
    >>> Model(variable="B_M", range=(5100, 5500), components={"signal": peak, "rest": flat})

    Efficiencies are of "signal", else of the first component. `bins` divide the range.
    """

    variable: str = REQUIRED
    range: Window = REQUIRED
    components: Takes[Mapping[str, AsDict | Pdf], dict[str, Component]] = REQUIRED
    bins: int = Field(default=100, ge=5, le=10_000)
    label: str = ""
    cuts: Quantities = default(())
    replace = replacing(lambda: Model)

    @classmethod
    def respell(cls, content: Any) -> object:
        if isinstance(content, str | os.PathLike):
            return dict(cls.load(anchored(content)))
        if hasattr(content, "get_params"):
            return settings_of(content)
        if isinstance(content, Mapping) and {"data", "model"} & content.keys():
            check_keys(content, "data", "model")
            return {
                **check_keys(content.get("data"), "variable", "range", "bins", "label", "cuts"),
                **check_keys(content.get("model"), "components"),
            }
        return content

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.components:
            raise InputError("a model needs one or more components")
        self.parameters()
        return self

    @property
    def signal(self) -> str:
        return "signal" if "signal" in self.components else next(iter(self.components))

    def parameters(self) -> dict[str, Parameter]:
        """The described shapes' parameters. A name that is used twice is one parameter."""
        found: dict[str, Parameter | None] = {}
        shapes = [c for c in self.components.values() if isinstance(c, Shape)]
        for name, given in (p for s in shapes for own in s.walk() for p in own.parameters.items()):
            found[name] = found.get(name) or given
            if given not in (None, found[name]):
                raise InputError(
                    f"the parameter {name} is described twice, differently; a name that is used "
                    "twice is one parameter, so rename one or make them equal"
                )
        if missing := [name for name, given in found.items() if given is None]:
            raise InputError(f"the parameter {missing[0]} has no value")
        return {name: given for name, given in found.items() if given}

    def describe(self) -> dict[str, Any]:
        def own(shape: Shape | OwnPdf) -> object:
            if isinstance(shape, OwnPdf):
                return {"zfit": type(shape.pdf).__name__}
            return shape.model_dump(exclude_defaults=True)

        described = {name: own(shape) for name, shape in self.components.items()}
        return {"variable": self.variable, "range": self.range, "components": described}
