"""The description of a mass model: its variable, range, and one shape for each component."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from ..errors import InputError, unknown
from .base import (
    REQUIRED,
    AsDict,
    Many,
    Settings,
    Takes,
    Text,
    Window,
    anchored,
    default,
    replacing,
)
from .loading import check_keys
from .own_model import Pdf, settings_of
from .quantity import Quantities
from .shapes import Parameter, Shape, Value

CellGroup = Literal["pass", "fail", "tis", "tos", "tistos", "tis_only", "tos_only"]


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


class InCells(Settings):
    """What some cells have in place of the model's shapes and parameters, or beside them."""

    components: dict[str, Component] = {}
    parameters: dict[str, Value] = {}


class Model(Settings):
    """A mass model: a shape or a zfit PDF for each of the `components` in a `range` of `variable`.

    >>> peak = {"function": "Gaussian", "parameters": {"mean": [5260, 5300], "sigma": [4, 30]}}
    >>> flat = {"function": "Uniform"}
    >>> Model(variable="B_M", range=(5100, 5500), components={"signal": peak, "rest": flat})

    Efficiencies are of the sum of the components that `signal` lists: by default of "signal", else
    of the first. `cells`, such as "fail", have their own `components` or `parameters`. `bins`
    divide the range.
    """

    variable: str = REQUIRED
    range: Window = REQUIRED
    components: Takes[Mapping[str, AsDict | Pdf], dict[str, Component]] = REQUIRED
    signal: Many[str] = default(())
    cells: Takes[Mapping[str, AsDict], dict[CellGroup, InCells]] = default({})
    bins: int = Field(default=100, ge=5, le=10_000)
    label: Text = ""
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
                **check_keys(content.get("model"), "components", "signal", "cells"),
            }
        return content

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.components:
            raise InputError("a model needs one or more components")
        parameters = self.parameters()
        for name in set(self.signal).difference(self.names):
            raise unknown("component", name, self.names)
        for name in self.by_cell - parameters.keys() if self.is_described else ():
            raise unknown("parameter", name, parameters)
        return self

    @property
    def parts(self) -> list[tuple[str, Shape | OwnPdf]]:
        """Every shape of every cell, with the name of its component."""
        each = self.components, *(own.components for own in self.cells.values())
        return [item for components in each for item in components.items()]

    @property
    def names(self) -> list[str]:
        return list(dict(self.parts))

    @property
    def signals(self) -> tuple[str, ...]:
        return self.signal or ("signal" if "signal" in self.components else self.names[0],)

    @property
    def is_described(self) -> bool:
        return all(isinstance(shape, Shape) for _, shape in self.parts)

    @property
    def by_cell(self) -> set[str]:
        """The parameters for which some cells have their own."""
        return {name for own in self.cells.values() for name in own.parameters}

    @property
    def samples(self) -> set[str]:
        """Those that fill its templates."""
        return {name for _, own in self.parts if isinstance(own, Shape) for name in own.samples}

    def with_values(self, values: Mapping[str, Parameter]) -> Model:
        for name in values.keys() - self.parameters().keys():
            raise unknown("parameter", name, self.parameters())

        def changed(own: Model | InCells) -> dict[str, Shape | OwnPdf]:
            shapes = own.components.items()
            return {n: s.with_values(values) if isinstance(s, Shape) else s for n, s in shapes}

        cells = {group: own.replace(components=changed(own)) for group, own in self.cells.items()}
        return self.parse(dict(self) | {"components": changed(self), "cells": cells})

    def parameters(self) -> dict[str, Parameter]:
        """The described shapes' parameters. A name that is used twice is one parameter."""
        found: dict[str, Parameter | None] = {}
        shapes = [shape for _, shape in self.parts if isinstance(shape, Shape)]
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
        def plain(own: Shape | OwnPdf | Parameter) -> object:
            if isinstance(own, OwnPdf):
                return {"zfit": type(own.pdf).__name__}
            return own.model_dump(exclude_defaults=True)

        def each(parts: Mapping[str, Shape | OwnPdf | Parameter]) -> dict[str, object]:
            return {name: plain(own) for name, own in parts.items()}

        cells = {group: {key: each(part) for key, part in own} for group, own in self.cells.items()}
        head = {"variable": self.variable, "range": self.range, "components": each(self.components)}
        return head | {key: own for key, own in (("signal", self.signal), ("cells", cells)) if own}
