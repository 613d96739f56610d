"""Everything that decides what is filled, and how it becomes an efficiency."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeInt, PlainValidator, model_validator

from coffea_tistos.config.axes import Axes, check_size, describe_axis
from coffea_tistos.config.methods import Count, Fit, Method, mass_axis
from coffea_tistos.config.pairs import Pairs
from coffea_tistos.config.quantity import Derived, Quantity, describe
from coffea_tistos.config.settings import Many, Settings
from coffea_tistos.config.syntax import names_in
from coffea_tistos.config.trigger import PassFail, TisTos
from coffea_tistos.errors import InputError
from coffea_tistos.stats.intervals import CONFIDENCE, Interval


def _check_trigger(value: Any) -> Any:
    is_probe = isinstance(value, PassFail) or (isinstance(value, Mapping) and "passes" in value)
    return (PassFail if is_probe else TisTos).parse(value)


def _check_candidates(value: Any) -> Any:
    return value if value is None or isinstance(value, str) else Pairs.parse(value)


class Estimation(Settings):
    """How counts become efficiencies. None of this changes what is filled.

    Parameters
    ----------
    interval, confidence
        The kind of interval and its confidence level.
    unfiltered
        Declare that no trigger filtered the sample, so that an empty cell is a measurement.
    min_entries
        Leave bins with fewer candidates undefined. Projections and totals still use them.
    """

    interval: Interval = "generalised-wilson"
    confidence: float = Field(default=CONFIDENCE, gt=0, lt=1)
    unfiltered: bool = False
    min_entries: NonNegativeInt = 0


class Definition(Estimation):
    """The settings of a measurement. `Measurement` documents them and adds the actions."""

    trigger: Annotated[
        TisTos | PassFail, PlainValidator(_check_trigger, json_schema_input_type=TisTos | PassFail)
    ]
    axes: Axes = ()
    background: Method = Field(default_factory=Count)
    alternatives: Many[Method] = ()
    cuts: Many[Quantity] = ()
    given: Many[Quantity] = ()
    weights: Many[Quantity] = ()
    sweight: Quantity | None = None
    event_id: Many[Quantity] = ()
    one_per_event: bool = False
    candidates: Annotated[
        str | Pairs | None, PlainValidator(_check_candidates, json_schema_input_type=str | Pairs)
    ] = None
    define: dict[str, Quantity] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = [axis.name for axis in self.axes]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"the binning has {repeated[0]} twice")
        if self.one_per_event and not self.event_id:
            raise InputError("one candidate for each event needs an event id")
        if self.sweight is not None and not isinstance(self.background, Count):
            raise InputError("sWeights have removed the background already; use them with `count`")
        if any(
            model_cuts(m) != model_cuts(self.background) for m in self.alternatives if model_cuts(m)
        ):
            raise InputError("the model of an alternative has cuts; move them to the measurement")
        check_size(map(len, self.axes), len(self.mass) if self.mass else 1)
        if self.mass:
            mass = self.columns([self.mass.name], strict=False) - {self.mass.name} or {
                self.mass.name
            }
            for name in names:
                if name == self.mass.name or mass <= self.columns([name], strict=False):
                    raise InputError(
                        f"cannot bin in {name}: {self.mass.name} is the discriminating variable"
                    )
        return self

    @cached_property
    def mass(self) -> Any:
        """The fine axis in the discriminating variable, or None."""
        return mass_axis([self.background, *self.alternatives])

    @property
    def all_axes(self) -> tuple[Any, ...]:
        return (*self.axes, self.mass) if self.mass else self.axes

    @property
    def all_cuts(self) -> tuple[Quantity, ...]:
        pairing = self.candidates.cuts() if isinstance(self.candidates, Pairs) else ()
        return (*pairing, *self.cuts, *model_cuts(self.background), *self.given)

    def quantities(self) -> list[Quantity]:
        """All that is evaluated, apart from the flags of trigger lines."""
        return [
            *self.trigger.quantities(),
            *(axis.name for axis in self.all_axes),
            *self.all_cuts,
            *self.weights,
            *([] if self.sweight is None else [self.sweight]),
            *self.event_id,
        ]

    @property
    def functions(self) -> list[Any]:
        """The Python functions, which can read any branch."""
        everything = [*self.quantities(), *self.define.values()]
        return [q for q in everything if not isinstance(q, str | Derived)]

    def columns(
        self, quantities: Iterable[Quantity], known: Collection[str] = (), *, strict: bool = True
    ) -> set[str]:
        """The branches that quantities need; see `needed_columns`."""
        names = needed_columns(quantities, self.define, known, strict=strict)
        if isinstance(self.candidates, Pairs):
            return {branch for name in names for branch in self.candidates.branches(name)}
        return names

    @cached_property
    def identity(self) -> dict[str, Any]:
        """What must be equal for two sets of counts to add, as JSON."""
        candidates: Any = self.candidates
        if isinstance(candidates, Pairs):
            matches = {
                name: match.model_dump(mode="json") for name, match in candidates.matches.items()
            }
            candidates = {"collection": candidates.collection, "matches": matches}
        return {
            "trigger": self.trigger.describe(),
            "axes": [describe_axis(axis, label=False) for axis in self.axes],
            "mass": describe_axis(self.mass, label=False) if self.mass else None,
            "cuts": [describe(cut) for cut in self.all_cuts],
            "given": [describe(condition) for condition in self.given],
            "weights": sorted(describe(weight) for weight in self.weights),
            "sweight": None if self.sweight is None else describe(self.sweight),
            "event_id": [describe(part) for part in self.event_id],
            "one_per_event": self.one_per_event,
            "candidates": candidates,
            "define": {name: describe(quantity) for name, quantity in self.define.items()},
        }


def model_cuts(method: Method) -> tuple[Quantity, ...]:
    return method.model.cuts if isinstance(method, Fit) else ()


def needed_columns(
    quantities: Iterable[Quantity],
    define: Mapping[str, Quantity],
    known: Collection[str] = (),
    *,
    strict: bool = True,
) -> set[str]:
    """The names behind quantities, through `define`.

    A whole expression can be the name of a branch. With `strict`, it is one if it is in `known`.
    Otherwise the file is yet to be seen, and the result holds both readings.
    """
    names: set[str] = set()
    expanded: set[str] = set()
    pending = [(quantity, "") for quantity in quantities]
    for quantity, defined in pending:
        if isinstance(quantity, Derived):
            pending += [(expression, defined) for expression in quantity.expressions]
        elif isinstance(quantity, str):
            found = {quantity} if quantity in known or not strict else set()
            if quantity not in known:
                with suppress(*(() if strict else (InputError,))):
                    found |= names_in(quantity)
            names |= found - (define.keys() - {defined})
            pending += [(define[name], name) for name in found & define.keys() - expanded]
            expanded |= found
    return names
