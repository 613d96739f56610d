"""How a model is fitted."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, WithJsonSchema, model_validator

from ..errors import unknown
from ..files import PathLike
from ..settings import REQUIRED, AsDict, Many, Settings, Takes, default
from ..settings.model import Model, Pdf

AnyModel = Takes[
    Model | PathLike | AsDict | Pdf,
    Annotated[Model, WithJsonSchema({"type": ["string", "object"]})],
]


class FitOptions(Settings):
    model: AnyModel = Field(default=REQUIRED, kw_only=False)
    fix: Many[str] = default(())
    constrain: Many[str] = default(())
    reference: Mapping[str, tuple[float, float]] | None = None
    minimiser: Literal["scoring", "zfit"] = "scoring"
    attempts: PositiveInt = 2

    @model_validator(mode="after")
    def _has_reference(self) -> Self:
        for name in (*self.fix, *self.constrain):
            if self.reference is not None and name not in self.reference:
                raise unknown("parameter", name, self.reference, "the reference")
        return self
