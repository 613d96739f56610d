"""How a study departs from a measurement: in a systematic variation, or in single bins."""

from collections.abc import Sequence
from itertools import product
from typing import Literal

import numpy as np
from pydantic import Field

from ..background import AnyMethod, to_method
from ..background.method import Background
from ..background.parts import Index
from ..counts import bin_number
from ..errors import InputError
from ..settings import Axis, AxisList, Pairs, Quantity, Shape
from ..settings.axes import position_of
from ..settings.base import Items, Settings, Span
from ..settings.model import CellGroup, InCells
from ..settings.shapes import Value


class Change(Settings):
    """Another `background`, or other settings of it. `method` keeps a fit's model."""

    background: AnyMethod | None = None
    method: Literal["fit-count", "sweights"] | None = None
    components: dict[str, Shape] | None = None
    cells: dict[CellGroup, InCells] | None = None
    parameters: dict[str, Value] | None = None
    range: Span | None = None
    fix: Items[str] | None = None
    constrain: Items[str] | None = None
    share: Items[str] | None = None
    signal: Span | None = None
    sidebands: tuple[Span, ...] | None = None

    def vary(self, nominal: Background) -> Background:
        return (self.background or nominal).for_each(self._vary)

    def _vary(self, method: Background) -> Background:
        given = {key: own for key, own in self.part(Change).items() if own is not None}
        if changes := {key: given[key] for key in given.keys() - {"background", "method"}}:
            method = method.varied(changes)
        if self.method and not method.fits:
            raise InputError("only a fit can change its `method`; give a whole `background`")
        return to_method(dict(method) | {"method": self.method}) if self.method else method


class Variation(Change):
    """What differs from the nominal measurement. Those of one `source` count by the largest shift.

    Other `axes` change only the totals. `cuts` and `weights` replace the nominal ones; `more_cuts`
    and `more_weights` add to them.
    """

    source: str | None = None
    applies_to: Literal["both", "data", "simulation"] = "both"
    axes: AxisList | None = None
    cuts: Items[Quantity] | None = None
    more_cuts: Items[Quantity] = ()
    candidates: Pairs | None = None
    weights: Items[Quantity] | None = None
    more_weights: Items[Quantity] = ()


class Refit(Change):
    """What differs in the bins `where` some axes have these values."""

    where: dict[str, int | float | str] = Field(min_length=1)

    def bins(self, axes: Sequence[Axis]) -> list[Index]:
        picks = [range(len(axis)) for axis in axes]
        for name, value in self.where.items():
            axis = axes[i := position_of(axes, name)]
            if not 0 < (number := int(bin_number(axis, np.array([value]))[0])) <= len(axis):
                raise InputError(f"no bin of {name} holds {value}")
            picks[i] = range(number - 1, number)
        return list(product(*picks))
