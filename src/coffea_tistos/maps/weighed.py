"""The weights of some rows, from the values of their maps, and how they follow those values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import accumulate, chain
from operator import mul
from typing import Any, Literal, NamedTuple

import numpy as np

from ..stats import Array
from .kinds import Map, Points

Combine = Literal["any", "all", "asymmetric"]
Side = list[list[int]]  # for each leg, the positions of its leaves
MAX_FACTOR = 2.0  # what a scale factor that is unknown can be


def _state(how: Combine, chances: Sequence[Any]) -> Any:
    """Of one leg. For "asymmetric": the chances of nothing, only low legs, one high leg, firing."""
    if how != "asymmetric":
        return chances[0]
    high, low = chances
    return 1 - low, low - high, high, 0.0


def _joined(how: Combine, a: Any, b: Any) -> Any:
    """The state of two independent sets of legs, or None for no legs. A 0 stays exact."""
    if a is None or b is None:
        return b if a is None else a
    if how != "asymmetric":
        return a * b if how == "all" else a + (1 - a) * b
    (none, low, high, fired), (b_none, b_low, b_high, b_fired) = a, b
    fired = fired + (1 - fired) * b_fired + high * (b_low + b_high) + low * b_high
    return (
        none * b_none,
        low * (b_none + b_low) + none * b_low,
        high * b_none + none * b_high,
        fired,
    )


def _firing(how: Combine, state: Any) -> Any:
    if state is None:
        return float(how == "all")
    return state[-1] + 0 * state[1] if how == "asymmetric" else state  # a lone leg's NaN stays


def combined(how: Combine, legs: Sequence[Sequence[Array]]) -> Any:
    """Of independent particles. For "asymmetric" each has its chances for the high and low leg."""
    return _firing(how, reduce(partial(_joined, how), (_state(how, leg) for leg in legs), None))


def _with_each_raised(how: Combine, legs: Sequence[Sequence[Array]]) -> Iterator[Array]:
    """`combined`, with one chance after the other higher by 1."""
    states, join = [_state(how, leg) for leg in legs], partial(_joined, how)
    before = accumulate(states[:-1], join)
    after = [*accumulate(states[:0:-1], join)][::-1]
    for leg, others in zip(legs, map(join, chain([None], before), [*after, None]), strict=True):
        for i in range(len(leg)):
            raised = _state(how, [*leg[:i], leg[i] + 1, *leg[i + 1 :]])
            yield _firing(how, join(others, raised))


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
            each = _with_each_raised(self.how, [[self.values[i] for i in leg] for leg in side])
            for i, raised in zip(chain(*side), each, strict=True):
                yield i, (raised - part) * factor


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
    is_lookup: bool  # whether each is simply the value of one map at one place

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
