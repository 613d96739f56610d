"""How a study departs from a measurement: in a systematic variation, or in single bins."""

from collections.abc import Sequence
from itertools import product
from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from ..background import AnyMethod, to_method
from ..background.method import Background
from ..background.parts import Index
from ..counts import bin_number
from ..errors import InputError
from ..measurement import AnyTrigger, Measurement
from ..settings import Axis, AxisList, Candidates, Pairs, Quantity, Shape
from ..settings.axes import position_of
from ..settings.base import Items, Settings, Span, Text, default
from ..settings.model import CellGroup, InCells
from ..settings.quantity import Defined
from ..settings.shapes import Value
from ..settings.trigger import Lines, TrigLines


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


_SAME = "given adjust_for sweight event_id one_per_event unfiltered min_entries"


class Variation(Change):
    """What differs from the nominal measurement. Those of one `source` count by the largest shift.

    Other `axes` move all bins as they move the total. `cuts` and `weights` replace the nominal
    ones; `more_cuts`, `more_weights` and `define` add to them. `simulation` names the datasets to
    use in place of the nominal ones. With `closure`, the shift is from TISTOS to the simulation's
    truth.
    """

    source: str | None = None
    applies_to: Literal["both", "data", "simulation"] = "both"
    axes: AxisList | None = None
    cuts: Items[Quantity] | None = None
    more_cuts: Items[Quantity] = ()
    weights: Items[Quantity] | None = None
    more_weights: Items[Quantity] = ()
    define: Defined = {}
    candidates: Candidates = default(None)
    tag: Items[Quantity] | None = None
    probe: Items[Quantity] | None = None
    trigger: AnyTrigger | None = None
    tis: Lines | None = None
    tos: Lines | None = None
    trig: TrigLines | None = None
    passes: Quantity | None = None
    given: Items[Quantity] = ()
    adjust_for: Items[str] = ()
    sweight: Quantity | None = None
    event_id: Items[Quantity] = ()
    one_per_event: bool = False
    unfiltered: bool = False
    min_entries: NonNegativeInt = 0
    simulation: Items[Text] = ()
    closure: bool = False

    def settings(self, nominal: Measurement) -> dict[str, object]:
        """Those that act alike on every dataset."""

        def given(names: str) -> dict[str, Any]:
            return {
                name: getattr(self, name) for name in names.split() if name in self.model_fields_set
            }

        candidates, trigger = self.candidates or nominal.candidates, self.trigger or nominal.trigger
        if sides := given("tag probe"):
            if not isinstance(candidates, Pairs):
                raise InputError("`tag` and `probe` change the cuts of pairs; use `cuts` or `tis`")
            candidates = candidates.replace(**sides)
        own = {"candidates": candidates, "trigger": trigger.replace(**given("tis tos trig passes"))}
        return own | given(_SAME) | ({"adjustment": None} if given("adjust_for") else {})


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
