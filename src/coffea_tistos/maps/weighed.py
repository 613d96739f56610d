"""The weights of some rows, from the values of their maps, and how they follow those values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import mul
from typing import Any, Literal, NamedTuple

import numpy as np

from ..stats import Array
from .kinds import Map, Points

Combine = Literal["any", "all", "asymmetric"]
Side = list[list[int]]  # for each leg, the positions of its leaves
MAX_FACTOR = 2.0  # what a scale factor that is unknown can be


def combined(how: Combine, legs: Sequence[Sequence[Array]]) -> Any:
    """Of independent particles. For "asymmetric" each has its chances for the high and low leg."""
    chances: list[Any] = [leg[0] for leg in legs]
    if how == "all":
        return reduce(mul, chances or [1.0])
    if how == "any":
        return reduce(lambda fired, own: fired + (1 - fired) * own, chances or [0.0])
    fired, only_low, one_high, none = np.array([0, 0, 0, 1.0])  # sums of products leave a 0 exact
    for high, low in legs:
        fired = fired + one_high * low + only_low * high
        one_high = one_high * (1 - low) + none * high
        none, only_low = none * (1 - low), only_low * (1 - high) + none * (low - high)
    return fired


class Leaf(NamedTuple):
    map: Map
    points: Points


class Term:
    """One factor of the weights: the combined legs of one side, or the ratio of two."""

    @np.errstate(all="ignore")
    def __init__(self, how: Combine, sides: Sequence[Side], values: Sequence[Array]) -> None:
        self.how, self.sides, self.values = how, sides, values
        self.parts = [self._combined(side, values) for side in sides]
        self.value = self.parts[0] if len(sides) == 1 else _ratio(*self.parts).clip(0)

    def _combined(self, side: Side, values: Sequence[Array]) -> Array:
        return combined(self.how, [[values[i] for i in leg] for leg in side])

    @np.errstate(all="ignore")
    def at(self, values: Sequence[Array]) -> Array:
        """For other values of the leaves. A change cannot define a ratio, or undo one."""
        own, *below = (self._combined(side, values) for side in self.sides)
        if not below:
            return own
        ratio = _ratio(own, below[0])
        stays = (self.parts[1] == 0) | (np.isnan(ratio) & np.isfinite(own + below[0]))
        return np.where(stays, self.value, ratio.clip(0))

    def slopes(self, scale: Array | float) -> Iterator[tuple[int, Array]]:
        """Of `scale` times its value, by each of its leaves. A side is linear in each."""
        scales = [scale]
        if len(self.sides) > 1:
            own, below = self.parts
            top = scale / np.where((below > 0) & (own >= 0), below, np.inf)
            scales = [top, -top * self.value]
        for side, part, factor in zip(self.sides, self.parts, scales, strict=True):
            for i in (i for leg in side for i in leg):
                raised = [*self.values[:i], self.values[i] + 1, *self.values[i + 1 :]]
                yield i, (self._combined(side, raised) - part) * factor


def _ratio(own: Array, below: Array) -> Array:
    """What can fire in neither sample needs no correction."""
    ratio = own / below
    if (is_dead := below <= 0).any():
        return np.where(is_dead, np.where(own == below, 1, np.nan), ratio)
    return ratio


def _product(terms: Sequence[Term], values: Sequence[Array]) -> Array:
    return reduce(mul, (own.at(values) for own in terms))


@dataclass(frozen=True)
class Weighed:
    """The product of the `terms`, which are made from the values of the `leaves`."""

    leaves: list[Leaf]
    terms: list[Term]
    ceiling: float

    @cached_property
    def value(self) -> Array:
        return reduce(mul, (own.value for own in self.terms))

    def bounds(self) -> list[Array]:
        """Between which a weight lies, whatever the values that are unknown."""
        if not len(rows := np.flatnonzero(np.isnan(self.value))):
            return [self.value] * 2
        values = [leaf.points.value[rows] for leaf in self.leaves]
        terms = [Term(own.how, own.sides, values) for own in self.terms]
        below = {i for own in self.terms for side in own.sides[1:] for leg in side for i in leg}
        found = [self.value.copy(), self.value.copy()]
        for is_upper, bound in enumerate(found):
            ends = [
                np.nan_to_num(
                    own, nan=(is_upper != (i in below)) * (1 if each.is_efficiency else MAX_FACTOR)
                )
                for i, (own, (each, _)) in enumerate(zip(values, self.leaves, strict=True))
            ]
            end = np.nan_to_num(_product(terms, ends), nan=is_upper * self.ceiling)
            bound[rows] = end.clip(0, self.ceiling)
        return found

    @cached_property
    @np.errstate(all="ignore")
    def slopes(self) -> list[tuple[Map, Array, Array]]:
        """For each leaf: which numbers of its map move each weight, and by how much."""
        found, undefined = [], np.flatnonzero(~np.isfinite(self.value))
        for term in self.terms:
            others = reduce(mul, (own.value for own in self.terms if own is not term), 1.0)
            for i, slope in term.slopes(others):
                slope[undefined] = 0
                each, points = self.leaves[i]
                found.append((each, points.numbers, slope * points.slope))
        return found

    def moved(self, changes: Callable[[Map], Array]) -> Array:
        """The weights for changes of each map's numbers, with one more axis first."""
        return _product(self.terms, [own.moved(changes(each)) for each, own in self.leaves])
