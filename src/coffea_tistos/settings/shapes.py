"""The description of one shape: a function and its parameters, or a template."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import FiniteFloat, WithJsonSchema, model_validator

from ..errors import InputError, public, unknown
from ..files import note_input
from ..paths import split_tree
from .base import Settings, anchored

SIMULATION = "simulation"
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
    file: str = ""  # that it came from

    @classmethod
    def respell(cls, content: Any) -> object:
        path = ""
        if isinstance(content, str):
            import uproot

            path, name = split_tree(anchored(content))
            try:
                with uproot.open({note_input(path): None}) as file:
                    content = file[name or ""].to_hist()
            except (OSError, KeyError, AttributeError, ValueError) as error:
                problem = " ".join(str(error).split())
                raise InputError(f"cannot read the histogram {content}: {problem}") from None
        if hasattr(content, "axes"):
            if len(content.axes) != 1:
                raise InputError(f"a template has one axis, not {len(content.axes)}")
            edges, values = content.axes[0].edges.tolist(), content.values().tolist()
            return {"edges": edges, "values": values, "file": public(path)}
        return content

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if len(self.edges) != len(self.values) + 1 or (np.diff(self.edges) <= 0).any():
            raise InputError(f"{len(self.values)} values need one more edge, in increasing order")
        if sum(self.values) <= 0:
            raise InputError("the template is empty")
        return self


_NUMBERS = {"type": ["number", "array", "null"], "items": {"type": "number"}}
Value = Annotated[Parameter, WithJsonSchema(_NUMBERS)]


class Shape(Settings):
    """A RooFit class without `Roo`. A `Sum` and a `Convolution` are made of other `shapes`.

    A `Template` without a `histogram` is filled from the simulation, or from a `control` sample.
    """

    function: str
    parameters: dict[str, Annotated[Parameter | None, WithJsonSchema(_NUMBERS)]] = {}
    shapes: tuple[Shape, ...] = ()
    histogram: Annotated[Template | None, WithJsonSchema({"type": ["string", "object"]})] = None
    control: str | None = None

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
        if (self.histogram is not None) + bool(self.control) > (self.function == "Template"):
            raise InputError("only a Template takes a histogram or a control sample, and not both")
        if self.function == "Sum" and not 0 < count == len(self.shapes) - 1:
            raise InputError("a Sum of n shapes takes n - 1 fractions as its parameters")
        if self.function != "Sum" and len(self.shapes) != 2 * (self.function == "Convolution"):
            raise InputError("a Convolution takes two shapes, a Sum several, and no other any")
        if self.function == "Convolution":
            line, resolution = self.shapes
            if resolution.samples or (line.samples and not line.sample):
                raise InputError("in a Convolution, a Template of a sample must be the first shape")
        return self

    @property
    def sample(self) -> str | None:
        """The one that fills this template."""
        is_open = self.function == "Template" and self.histogram is None
        return (self.control or SIMULATION) if is_open else None

    @property
    def samples(self) -> set[str]:
        return {shape.sample for shape in self.walk() if shape.sample}

    def with_values(self, values: Mapping[str, Parameter]) -> Shape:
        parameters = {name: values.get(name, own) for name, own in self.parameters.items()}
        shapes = [shape.with_values(values) for shape in self.shapes]
        return self.replace(parameters=parameters, shapes=shapes)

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
