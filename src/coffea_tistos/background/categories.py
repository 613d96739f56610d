"""Categories of candidates that each have their own method, such as those of bremsstrahlung."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, Self, Union

import numpy as np
from pydantic import Field, PlainValidator, model_validator

from ..counts import Counts
from ..errors import InputError, unknown
from ..settings import REQUIRED, AsDict, Takes, is_category, replacing, to_axis
from ..settings.axes import position_of
from .fitting import FitAndCount
from .method import Background, Count, Needs, Part, Samples, one_of
from .sidebands import Sidebands
from .splot import SPlot
from .yields import Extraction

SIMPLE = (Count, Sidebands, FitAndCount, SPlot)
_Simple = Annotated[Background, PlainValidator(one_of(SIMPLE), Union[SIMPLE])]  # noqa: UP007
_Name = Annotated[int | str, Field(union_mode="left_to_right")]  # JSON's keys are text
_Given = Mapping[Any, Background | AsDict]
_Held = Annotated[dict[_Name, _Simple], Field(min_length=1)]


class Categories(Background):
    """A method for each value of `variable`. Their signals sum to one efficiency.

    >>> Categories("nBrem", {0: FitAndCount("brem0.yaml"), 1: FitAndCount("brem1.yaml")})

    Other candidates are left out. A result has each category among its `datasets`.
    """

    variable: str = Field(default=REQUIRED, kw_only=False)
    categories: Takes[_Given, _Held] = Field(default=REQUIRED, kw_only=False)
    method: Literal["categories"] = "categories"
    replace = replacing(lambda: Categories)

    @model_validator(mode="after")
    def _alike(self) -> Self:
        if len({(own.needs.variable, own.needs.cuts) for own in self.categories.values()}) > 1:
            raise InputError("the categories need the same discriminating variable and cuts")
        return self

    @property
    def subtracts(self) -> bool:
        return any(own.subtracts for own in self.categories.values())

    @property
    def fits(self) -> bool:
        return any(own.fits for own in self.categories.values())

    @property
    def needs(self) -> Needs:
        each = [own.needs for own in self.categories.values()]
        return each[0]._replace(
            windows=tuple(window for own in each for window in own.windows),
            bin_width=min(filter(None, (own.bin_width for own in each)), default=0),
            reach=max(own.reach for own in each),
            helpful_edges=tuple(edge for own in each for edge in own.helpful_edges),
            samples=frozenset(name for own in each for name in own.samples),
            takes_reference=any(own.takes_reference for own in each),
            takes_tails=any(own.takes_tails for own in each),
            categories=(to_axis({"name": self.variable, "categories": list(self.categories)}),),
        )

    def for_each(self, change: Callable[[Background], Background]) -> Background:
        return self.replace(categories={n: change(own) for n, own in self.categories.items()})

    def split(self, counts: Counts, samples: Samples) -> dict[str, Part]:
        return {
            f"{self.variable} = {name}": Part(
                own, self._pick(counts, name), {k: self._pick(c, name) for k, c in samples.items()}
            )
            for name, own in self.categories.items()
        }

    def _pick(self, counts: Counts, category: int | str) -> Counts:
        axes = list(counts.axes)
        axis = axes.pop(i := position_of(axes, self.variable))
        if category not in (filled := list(axis) if is_category(axis) else []):
            raise unknown("category", str(category), map(str, filled), f"the axis {axis.name}")
        layers = {k: sums.take(filled.index(category), i + 1) for k, sums in counts.layers.items()}
        bins = np.full((*map(len, counts.axes),), -1)
        picked = np.moveaxis(bins, i, 0)[filled.index(category), ...]
        picked[...] = np.arange(picked.size).reshape(picked.shape)
        recipe, siblings = (
            replace(counts.recipe, axes=tuple(axes)),
            counts.siblings.moved(bins.ravel()),
        )
        return replace(counts, recipe=recipe, layers=layers, siblings=siblings)

    def _extract(self, counts: Counts, samples: Samples) -> Extraction:
        raise NotImplementedError("each of the parts has its own")

    def describe(self) -> dict[str, object]:
        each = {str(name): own.describe() for name, own in self.categories.items()}
        return {"method": self.method, "variable": self.variable, "categories": each}
