"""`Recipe`: everything that decides what is filled, and nothing else."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..settings import AsDict, Axis, Quantity, label_of, to_axis
from ..settings.axes import describe_axis
from ..settings.pairs import Pairs
from ..settings.trigger import Trigger, described_trigger
from .selector import Selector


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

    @property
    def all_axes(self) -> tuple[Axis, ...]:
        return (*self.axes, self.mass) if self.mass else self.axes

    def quantities(self) -> list[Quantity]:
        own = *self.trigger.quantities(), *(axis.name for axis in self.all_axes), *self.event_id
        return [*own, *super().quantities(), *filter(None, [self.sweight])]

    def may_read(self, name: str) -> bool:
        return self.trigger.may_read(name) or super().may_read(name)

    @cached_property
    def identity(self) -> dict[str, Any]:
        """What must be equal for two sets of counts to add, as it is stored."""
        candidates: object = self.candidates
        if isinstance(candidates, Pairs):  # whose cuts are among the others
            candidates = candidates.model_dump(mode="json", include={"collection", "matches"})
        return {
            "trigger": self.trigger.describe(),
            "axes": [describe_axis(axis, label=False) for axis in self.axes],
            "mass": describe_axis(self.mass, label=False) if self.mass else None,
            "cuts": [*map(label_of, self.cuts)],
            "given": [*map(label_of, self.given)],
            "weights": sorted(map(label_of, self.weights)),
            "sweight": self.sweight and label_of(self.sweight),
            "event_id": [*map(label_of, self.event_id)],
            "one_per_event": self.one_per_event,
            "candidates": candidates,
            "define": {name: label_of(quantity) for name, quantity in self.define.items()},
        }

    @cached_property
    def keys(self) -> tuple[str, str]:
        """The first is equal for recipes that see the same columns; both, if they place alike."""
        seen, placed = ("candidates", "define"), ("axes", "mass", "cuts", "weights", "sweight")
        return repr([self.identity[k] for k in seen]), repr([self.identity[k] for k in placed])

    @cached_property
    def described(self) -> "Recipe":
        """With labels in place of functions and models, so that counts travel lightly."""
        return Recipe.from_identity(self.identity, self.all_axes)

    @classmethod
    def from_identity(cls, stored: AsDict, all_axes: tuple[Axis, ...] = ()) -> "Recipe":
        """`all_axes` keep their labels, which the identity does not have."""
        axes = all_axes or tuple(
            to_axis(axis) for axis in (*stored["axes"], stored["mass"]) if axis
        )
        own = {key: stored[key] for key in ("sweight", "one_per_event", "define", "candidates")}
        own |= {key: tuple(stored[key]) for key in ("cuts", "given", "weights", "event_id")}
        if isinstance(own["candidates"], dict):
            own["candidates"] = Pairs.parse(own["candidates"])
        binned, mass = (axes[:-1], axes[-1]) if stored["mass"] else (axes, None)
        return cls(trigger=described_trigger(stored["trigger"]), axes=binned, mass=mass, **own)
