"""Which maps make a weight, and how they combine for several particles."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..counts import Columns
from ..errors import InputError, unknown
from ..settings import Quantity, Several
from ..settings.base import listed
from ..settings.quantity import QuantityLike, to_quantities
from ..stats import Array
from .kinds import Map
from .loading import Loaded, Loader
from .rebinned import centres_of
from .weighed import MAX_FACTOR, Combine, Leaf, Term, Weighed

Legs = Sequence[Several[QuantityLike]]


class Leg(NamedTuple):
    maps: tuple[Map, ...]
    variables: tuple[Quantity, ...]


@dataclass(frozen=True)
class Factor:
    """The legs of data, and for a ratio those of the simulation too."""

    sides: tuple[tuple[Leg, ...], ...]
    combine: Combine | None

    @classmethod
    def of(
        cls,
        maps: Any,
        load: Loader,
        *,
        variables: Several[QuantityLike] = (),
        legs: Legs = (),
        particles: Several[str] = (),
        combine: Combine | None = None,
    ) -> "Factor":
        if combine not in (None, "any", "all", "asymmetric"):
            raise unknown("way to combine", str(combine), ["any", "all", "asymmetric"])
        if sum(map(bool, map(listed, (variables, legs, particles)))) > 1:
            raise InputError("give only one of `variables`, `legs` and `particles`")
        n = len(listed(legs) or listed(particles)) or 1
        if n > 1 and not combine:
            raise InputError(f"say how to `combine` the {n} legs: any, all or asymmetric")
        each = [[*map(load, own)] for own in _by_leg(maps, n, combine)]
        sides = _sides(each, is_product=combine in (None, "all"))
        names = [*map(to_quantities, listed(legs) or [variables] * n)]
        for i, particle in enumerate(listed(particles)):
            names[i] = _of_particle(sides[0][i][0].variables, particle)
        made = (tuple(map(_leg, side, names)) for side in sides)
        return cls(tuple(made), combine)

    @property
    def is_efficiency(self) -> bool:
        return len(self.sides) == 1 and all(
            m.is_efficiency for leg in self.sides[0] for m in leg.maps
        )


def _by_leg(maps: Any, n: int, combine: Combine | None) -> list[Sequence[Any]]:
    each = list(listed(maps)) if isinstance(maps, list) or type(maps) is tuple else [maps]
    if combine != "asymmetric":
        each = [[own] for own in each]
    elif not isinstance(each[0], list) and type(each[0]) is not tuple:
        each = [each]
    if combine == "asymmetric" and any(len(own) != 2 for own in each):
        raise InputError("an asymmetric trigger needs two maps: of its high leg, then its low leg")
    if len(each) not in (1, n):
        raise InputError(f"{n} legs need one map or {n}, but got {len(each)}")
    return each * (n // len(each))


def _sides(legs: list[list[Loaded]], *, is_product: bool) -> list[list[tuple[Map, ...]]]:
    """A product of ratios is the ratio of the products, but that holds for no other combination."""
    every = [own for leg in legs for own in leg]
    wholes = [tuple(own.whole for own in leg if own.whole) for leg in legs]
    if all(own.whole and (is_product or own.whole.is_efficiency) for own in every):
        return [wholes]
    if not all(own.parts for own in every):
        raise InputError(
            "for several legs a weight is the ratio of the combined efficiencies, so each scale "
            "factor needs its two; give scale_factor(data, simulation)"
        )
    return [[tuple(own.parts[side] for own in leg) for leg in legs] for side in (0, 1)]


def _of_particle(names: Sequence[str], particle: str) -> tuple[Quantity, ...]:
    own = tuple(re.sub(r"\bprobe_", lambda _: f"{particle}_", name) for name in names)
    if own == tuple(names):
        raise InputError(f"none of {', '.join(names)} is a probe_<name>, so give `legs` instead")
    return own


def _leg(maps: tuple[Map, ...], variables: tuple[Quantity, ...]) -> Leg:
    first, last = maps[0], maps[-1]
    if not variables and any(re.fullmatch(r"[xyz]?axis\d*", name) for name in first.variables):
        raise InputError("the histogram's axes have no names; give `variables` or `legs`")
    variables = variables or tuple(first.variables)
    for own in (own for own in maps if len(own.variables) != len(variables) or not variables):
        takes = f"{len(own.variables)} axes ({', '.join(own.variables)})"
        raise InputError(f"the map has {takes}, but got {len(variables)} variables")
    if first is not last and first.axes and last.axes:
        grid = [own.ravel() for own in np.meshgrid(*map(centres_of, last.axes))]
        if np.nan_to_num(first.at(grid).value - last.at(grid).value).mean() > 0.02:
            raise InputError("the first map is the more efficient; give the high leg, then the low")
    return Leg(maps, variables)


@dataclass(frozen=True)
class Weighting:
    """The product of the `factors`."""

    factors: tuple[Factor, ...]

    @classmethod
    def of(cls, maps: Any, load: Loader, **how: Any) -> "Weighting":
        """A list holds factors, unless it is one for each leg."""
        entries = maps if isinstance(maps, list) or type(maps) is tuple else [maps]
        has_legs = how["legs"] or how["particles"] or how["combine"] == "asymmetric"
        if has_legs and not any(map(_is_factor, entries)):
            entries = [maps]
        if not entries:
            raise InputError("there is no map to apply")
        factors = []
        for entry in entries:
            own = dict(entry) if _is_factor(entry) else {"map": entry} | how
            for key in own.keys() - {"map", *how}:
                raise unknown("key", key, ["map", *how])
            factors.append(Factor.of(own.pop("map"), load, **own))
        return cls(tuple(factors))

    @property
    def legs(self) -> list[Leg]:
        return [leg for factor in self.factors for side in factor.sides for leg in side]

    @cached_property
    def maps(self) -> list[Map]:
        return list({id(own): own for leg in self.legs for own in leg.maps}.values())

    @property
    def is_efficiency(self) -> bool:
        return all(factor.is_efficiency for factor in self.factors)

    def over_lists(self, columns: Columns) -> bool:
        """Whether the particles that are combined are the candidates of an event."""
        each = {bool(own.combine) and len(own.sides[0]) == 1 for own in self.factors}
        if columns.counts is not None and len(each) > 1:
            raise InputError("each factor must `combine` the collection, or none")
        return columns.counts is not None and each == {True}

    def weigh(self, columns: Columns, slots: Sequence[Array | slice], size: int) -> Weighed:
        """`slots` has the rows of the first, second, ... candidate of the events that have one."""
        leaves: list[Leaf] = []

        def added(leg: Leg, how: Combine) -> Iterator[list[int]]:
            for rows in slots:
                values = [columns.values(name)[rows] for name in leg.variables]
                leaves.extend(
                    Leaf(own, own.at(values).padded(size, how == "all")) for own in leg.maps
                )
                yield list(range(len(leaves) - len(leg.maps), len(leaves)))

        def term_of(factor: Factor) -> Term:
            how = factor.combine or "all"
            sides = [[own for leg in legs for own in added(leg, how)] for legs in factor.sides]
            return Term(how, sides, [leaf.points.value for leaf in leaves])

        terms = [*map(term_of, self.factors)]
        is_lookup = len(leaves) == 1 and not self.over_lists(columns)
        return Weighed(leaves, terms, 1 if self.is_efficiency else MAX_FACTOR, is_lookup)


def _is_factor(entry: object) -> bool:
    return isinstance(entry, Mapping) and "map" in entry
