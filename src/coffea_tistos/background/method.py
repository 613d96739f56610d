"""What every way to remove background does, and `Count`, which removes none."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal, NamedTuple, Self

import hist
import numpy as np
from pydantic import Field, model_validator

from ..counts import Counts, edge_positions
from ..errors import InputError
from ..settings import AsDict, Axis, Quantity, Settings, Span, check_size, even_edges, label_of
from ..settings.base import SpanLike, Takes, default, replacing
from .yields import Extraction, Yields, flatten


class Needs(NamedTuple):
    """What must be filled for a method."""

    variable: str | None = None  # the discriminating one
    windows: tuple[Span, ...] = ()  # whose ends must be edges
    label: str = ""
    bin_width: float = 0.0  # the widest mass bins that it can use, if that matters
    helpful_edges: tuple[float, ...] = ()  # for which fine mass bins will also do
    cuts: tuple[Quantity, ...] = ()  # that the candidates must have passed

    @property
    def span(self) -> Span:
        return min(self.windows)[0], max(self.windows)[1]


class Background(Settings):
    method: str = ""
    subtracts: ClassVar[bool] = True  # so ready-made sWeights would remove the background twice
    fits: ClassVar[bool] = False  # so it loads zfit, and can take a `reference`

    @property
    @abstractmethod
    def needs(self) -> Needs: ...

    @abstractmethod
    def _extract(self, counts: Counts) -> Extraction: ...

    def extract(self, counts: Counts) -> Extraction:
        """Each component's yields in these counts."""
        recipe = counts.recipe
        filled = recipe.mass.name if recipe.mass else "no discriminating variable"
        if (needed := self.needs.variable) not in (None, filled):
            raise InputError(f"the counts were filled with {filled}, but the method needs {needed}")
        if recipe.sweight and self.subtracts:
            raise InputError("sWeights have removed the background already; use them with `count`")
        for cut in set(map(label_of, self.needs.cuts)) - set(recipe.cuts):
            raise InputError(f"the model has the cut {cut}, but the counts were filled without it")
        return self._extract(counts)

    def varied(self, changes: AsDict) -> Self:
        """With the changes that a study's variation names."""
        for key in changes.keys() - type(self).model_fields.keys():
            raise InputError(f"{self.method} has no {key} to vary; give a whole `background`")
        return self.replace(**changes)

    def for_pure_signal(self) -> Background | None:
        """What simulation needs in place of counting, to lose the same signal as data do."""
        return None

    def describe(self) -> dict[str, object]:
        """For a result's record."""
        return self.model_dump()


def mass_axis(needs: Sequence[Needs]) -> Axis | None:
    """An axis that serves all these methods, if any needs one."""
    variables = sorted({own.variable for own in needs if own.variable})
    if not variables:
        return None
    if len(variables) > 1:
        listed = " and ".join(variables)
        raise InputError(f"one pass fills one discriminating variable, not {listed}")
    edges = np.unique([window for own in needs for window in own.windows])
    extra, width = np.array([edge for own in needs for edge in own.helpful_edges]), 0.0
    if fine := [own for own in needs if own.bin_width]:
        low, high = min(own.span[0] for own in fine), max(own.span[1] for own in fine)
        width = min(own.bin_width for own in fine)
        check_size([], round((high - low) / width))
        grid = even_edges(low, high, round((high - low) / width))
        extra = np.concatenate([grid, extra[(extra < low) | (extra > high)]])
    edges = np.union1d(edges, extra[np.abs(extra[:, None] - edges).min(axis=1) > width / 4])
    label = next((own.label for own in needs if own.label), "")
    return hist.axis.Variable(edges, name=variables[0], label=label, flow=False)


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
