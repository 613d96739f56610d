"""Plain counting."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import Field, model_validator

from ..counts import Counts, edge_positions
from ..errors import InputError
from ..settings.base import Span, SpanLike, Takes, default, replacing
from .method import Background, Needs
from .yields import Extraction, Yields, flatten


class Count(Background):
    """No background treatment; optionally only within a `window` of a `variable`.

    >>> Count("B_M", window=(5230, 5330))
    """

    variable: str | None = Field(default=None, kw_only=False)
    window: Takes[SpanLike | None, Span | None] = default(None)
    method: Literal["count"] = "count"
    subtracts = False
    replace = replacing(lambda: Count)

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if (self.variable is None) != (self.window is None):
            raise InputError("a window needs its variable, and a variable its window")
        return self

    @property
    def needs(self) -> Needs:
        return Needs(self.variable, (self.window,) if self.window else ())

    def _extract(self, counts: Counts) -> Extraction:
        inside = slice(*edge_positions(counts.mass, self.window)) if self.window else slice(None)
        values, variances = (part[..., inside].sum(axis=-1) for part in flatten(counts))
        return Extraction({"signal": Yields.independent(counts, values, variances)})
