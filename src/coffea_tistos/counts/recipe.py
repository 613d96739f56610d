"""The one path from events to selected, weighted candidates, and the `Recipe` that counts them."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, reduce
from math import prod
from typing import Any

import numpy as np

from ..errors import InputError, unknown
from ..expressions.syntax import names_in
from ..expressions.values import as_numpy, is_set
from ..settings import AsDict, Flags, Pairs, Quantity, Trigger, described_trigger, label_of
from ..settings.axes import Axis, describe_axis, to_axis
from ..settings.pairs import Particles, other_spelling, stored_form, to_candidates, visible
from ..settings.quantity import Derived, Function
from ..stats import Array
from .adjustment import Adjustment
from .branches import Branches, Column
from .columns import CollectionColumns, Columns, JaggedColumns, in_collection, unmask
from .ledger import CutFlow, Loss, Step
from .pairs import PairColumns, ParticleColumns

MAX_SPLIT = 400_000  # bins x mass bins x subsamples
Names = Collection[str]
GIVEN = "the weight"  # that the caller passes as an array
STRUCTURE = "the candidates"  # the column that stands in for events that were jagged themselves


@dataclass
class Selected:
    """Which candidates are kept, why the others are not, and everyone's weight if there are any."""

    kept: Array
    flow: CutFlow
    weight: Array | None = None

    def require(self, step: Step, condition: Array) -> None:
        self.kept = self.kept & condition
        self.flow = self.flow.losing(step, self.flow.left - int(np.count_nonzero(self.kept)))

    def require_finite(self, name: str, values: Array) -> None:
        if values.dtype.kind == "f":
            self.require(Step(Loss.UNDEFINED, name), np.isfinite(values))

    @np.errstate(all="ignore")  # the estimate refuses weights that overflow
    def weigh(self, name: str, factor: Array) -> None:
        self.require_finite(name, factor)
        self.weight = factor.astype(float) if self.weight is None else self.weight * factor

    @property
    def weights(self) -> Array:
        return np.ones(len(self.kept)) if self.weight is None else self.weight


@dataclass(frozen=True, eq=False, kw_only=True)
class Selector:
    """What the candidates are, which are kept, their weights, and what else the caller `reads`."""

    cuts: tuple[Quantity, ...] = ()
    weights: tuple[Quantity, ...] = ()
    reads: tuple[Quantity, ...] = ()
    define: Mapping[str, Quantity] = field(default_factory=dict)
    candidates: str | Pairs | Particles | None = None

    def quantities(self) -> list[Quantity]:
        """All that is evaluated, apart from the flags of trigger lines."""
        return [*self.cuts, *self.weights, *self.reads]

    @property
    def functions(self) -> list[Function]:
        """The Python functions, which can read any branch."""
        return [q for q in (*self.quantities(), *self.define.values()) if isinstance(q, Function)]

    def may_read(self, name: str) -> bool:
        """Whether a branch that no quantity names could be needed."""
        return isinstance(self.candidates, str) and f"{name}_".startswith(f"{self.candidates}_")

    def needs(self, known: Names | None, *quantities: Quantity) -> set[str]:
        """The branches behind these quantities, through `define`.

        A whole expression can be the name of a branch. It is one if it is among those `known`. If
        the file is yet to be seen, the result holds both readings.
        """
        names: set[str] = set()
        expanded: set[str] = set()
        pending = [(quantity, "") for quantity in quantities]
        for quantity, defined in pending:
            if isinstance(quantity, Derived):
                pending += [(expression, defined) for expression in quantity.expressions]
            elif isinstance(quantity, str):
                found = {quantity} if known is None or quantity in known else set()
                if known is None or not found:
                    with suppress(*[InputError] * (known is None)):
                        found |= names_in(quantity)
                spelt = {other_spelling(name, self.candidates) for name in found}
                found |= spelt & self.define.keys() - {defined}
                names |= found - (self.define.keys() - {defined})
                pending += [(self.define[n], n) for n in found & self.define.keys() - expanded]
                expanded |= found
        if isinstance(self.candidates, Pairs):
            return reduce(set.union, map(self.candidates.branches, (*names, "probe_pt")))
        if isinstance(self.candidates, Particles):
            return set().union(*map(self.candidates.branches, names))
        if self.candidates:
            absent = {name for name in names if known is None or name not in known}
            names -= set() if known is None else absent
            names |= {in_collection(name, f"{self.candidates}_") for name in absent}
        return names

    def structure(self, branches: Branches) -> str:
        """A column of the collection of candidates, preferably one that is read anyway."""
        for name in (*sorted(self.needs(branches, *self.quantities())), *branches):
            if Selector.may_read(self, name.replace(".", "_")):
                if getattr(branches[name], "ndim", 1) < 2:
                    raise InputError(f"{name} does not hold a list of candidates for each event")
                return name
        raise unknown("collection", str(self.candidates), branches)

    def view(self, branches: Branches) -> Columns:
        if isinstance(self.candidates, Pairs):
            return PairColumns(branches, self.define, self.candidates)
        if isinstance(self.candidates, Particles):
            return ParticleColumns(branches, self.define, self.candidates)
        if self.candidates is not None:
            return CollectionColumns(
                branches, self.define, self.candidates, self.structure(branches)
            )
        if STRUCTURE in branches:
            return JaggedColumns(branches, self.define, branches[STRUCTURE])
        if hasattr(branches.events, "layout") and branches.events.ndim > 1:
            return JaggedColumns(branches, self.define, branches.events)
        return Columns(branches, self.define)

    def select(
        self, columns: Columns, finite: Names = (), weight: Column = None, selection: Column = None
    ) -> Selected:
        """Apply the cuts, and drop the candidates whose weight or `finite` variables are not."""

        def given(column: Column, name: str) -> Array:
            return as_numpy(columns.spread(column, name), name)

        selected = Selected(np.ones(columns.size, bool), CutFlow(columns.size))
        if selection is not None:
            chosen = np.ma.filled(
                is_set(given(selection, "the selection"), "the selection", flag=True), False
            )
            selected.require(Step(Loss.CUT, "selection"), chosen)
        for cut in self.cuts:
            selected.require(Step(Loss.CUT, label_of(cut)), columns.truth(cut))
        for name in finite:
            selected.require_finite(name, columns.values(name))
        for factor in self.weights:
            selected.weigh(label_of(factor), columns.numbers(factor))
        if weight is not None:
            selected.weigh(GIVEN, unmask(given(weight, GIVEN)))
        return selected


@dataclass(frozen=True, eq=False, kw_only=True)
class Recipe(Selector):
    """`mass` is the fine axis in the discriminating variable. `cuts` include those `given`."""

    trigger: Trigger
    axes: tuple[Axis, ...] = ()
    mass: Axis | None = None
    given: tuple[Quantity, ...] = ()
    sweight: Quantity | None = None
    event_id: tuple[Quantity, ...] = ()
    one_per_event: bool = False
    subsamples: bool = False
    adjust_for: tuple[str, ...] = ()
    adjustment: Adjustment | None = None
    learned: str | None = None  # the digest of an adjustment that stayed behind
    scattered: Array = field(default_factory=lambda: np.zeros(0, np.uint64))  # hashes of events

    @property
    def all_axes(self) -> tuple[Axis, ...]:
        return (*self.axes, self.mass) if self.mass else self.axes

    @property
    def mass_bins(self) -> int:
        return len(self.mass) if self.mass else 1

    @property
    def n_subsamples(self) -> int:
        """Fewer or none where they would take much memory."""
        size = prod(map(len, self.all_axes))
        return next((n for n in (32, 16, 8) if self.subsamples and n * size <= MAX_SPLIT), 0)

    @property
    def needs_same_lines(self) -> bool:
        return not getattr(self.trigger, "absent_lines_did_not_fire", False)

    def quantities(self) -> list[Quantity]:
        own = *self.trigger.quantities(), *(axis.name for axis in self.all_axes), *self.event_id
        return [*own, *self.adjust_for, *super().quantities(), *filter(None, [self.sweight])]

    def may_read(self, name: str) -> bool:
        aliases = self.candidates.aliases(name) if isinstance(self.candidates, Particles) else ()
        return any(map(self.trigger.may_read, (name, *aliases))) or super().may_read(name)

    def flags(self, names: Names) -> Flags:
        """The trigger, in terms of these branches."""
        return self.trigger.resolve(visible(self.candidates, names))

    @cached_property
    def identity(self) -> dict[str, Any]:
        """What must be equal for two sets of counts to add, as it is stored."""
        learned = self.adjustment.digest if self.adjustment else self.learned
        adjusted = {"adjust_for": list(self.adjust_for), "adjustment": learned}
        return (
            {
                "trigger": self.trigger.describe(),
                "axes": [describe_axis(axis, label=False) for axis in self.axes],
                "mass": describe_axis(self.mass, label=False) if self.mass else None,
                **{
                    key: [*map(label_of, getattr(self, key))]
                    for key in ("cuts", "given", "event_id")
                },
                "weights": sorted(map(label_of, self.weights)),
                "sweight": self.sweight and label_of(self.sweight),
                "one_per_event": self.one_per_event,
                "candidates": stored_form(self.candidates),
                "define": {name: label_of(quantity) for name, quantity in self.define.items()},
            }
            | (adjusted if self.adjust_for else {})
            | ({"subsamples": True} if self.subsamples else {})
        )

    @cached_property
    def keys(self) -> tuple[str, str]:
        """The first is equal for recipes that see the same columns; both, if they place alike."""
        seen, placed = ("candidates", "define"), ("axes", "mass", "cuts", "weights", "sweight")
        own = [self.identity[k] for k in placed], self.one_per_event and self.identity["event_id"]
        return repr([self.identity[k] for k in seen]), repr(own)

    @cached_property
    def described(self) -> "Recipe":
        """With labels in place of functions and models, so that counts travel lightly."""
        return Recipe.from_identity(self.identity, self.all_axes)

    @classmethod
    def from_identity(cls, stored: AsDict, all_axes: tuple[Axis, ...] = ()) -> "Recipe":
        """`all_axes` keep their labels, which the identity does not have."""
        axes = all_axes or tuple(map(to_axis, filter(None, [*stored["axes"], stored["mass"]])))
        own = {key: stored[key] for key in ("sweight", "one_per_event", "define", "candidates")}
        own |= {key: tuple(stored[key]) for key in ("cuts", "given", "weights", "event_id")}
        own |= {
            "adjust_for": tuple(stored.get("adjust_for", ())),
            "learned": stored.get("adjustment"),
            "subsamples": stored.get("subsamples", False),
        }
        own["candidates"] = to_candidates(own["candidates"])
        binned, mass = (axes[:-1], axes[-1]) if stored["mass"] else (axes, None)
        return cls(trigger=described_trigger(stored["trigger"]), axes=binned, mass=mass, **own)


Recipes = Mapping[str, Recipe]
