"""What counts as passing: trigger lines for TISTOS, or one condition for tag and probe."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Self

from pydantic import Field, PlainValidator, model_validator

from ..errors import InputError, unknown
from .base import REQUIRED, AsDict, Many, Settings, Takes, default, replacing
from .lines import (
    ROLES,
    Filter,
    Hints,
    combine,
    filters_of,
    find_lines,
    find_particles,
    hints_of,
    matches,
    may_need,
    upstream_flags,
    upstream_of,
    usual_variables,
)
from .quantity import Quantity, QuantityLike, label_of, to_quantity

Names = Collection[str]
_OWN_TRIG = "own_trig_lines"


@dataclass(frozen=True)
class Flags:
    """A trigger in terms of one file's columns."""

    conditions: dict[str, Quantity]  # for each of tis, tos and trig, or for pass
    lines: dict[str, list[str]] = field(default_factory=dict)  # that each matched
    filters: dict[Filter, Quantity] = field(default_factory=dict)  # evident if true for everyone
    upstream: dict[str, tuple[str, str]] = field(default_factory=dict)  # each level's TOS and TIS
    hints: Hints = field(default_factory=lambda: Hints([], {}, {}, {}))


class PassFail(Settings):
    """Tag and probe: the efficiency of one condition.

    >>> PassFail("probe_cutBased >= 4")
    """

    passes: Takes[QuantityLike, Quantity] = Field(default=REQUIRED, kw_only=False)
    replace = replacing(lambda: PassFail)

    @property
    def kinds(self) -> list[str]:
        return ["pass"]

    def describe(self) -> dict[str, object]:
        return {"pass": label_of(self.passes)}

    def quantities(self) -> list[Quantity]:
        return [self.passes]

    def may_read(self, name: str) -> bool:
        return False

    def resolve(self, names: Collection[str]) -> Flags:
        return Flags({"pass": self.passes})


class Condition(Settings):
    """An expression where line names are expected."""

    expression: Quantity = Field(default=REQUIRED, kw_only=False)


def _check_lines(value: object) -> object:
    if isinstance(value, Mapping | Condition):
        return Condition.parse(value)
    if isinstance(value, list | tuple):
        if not value or not all(isinstance(line, str) for line in value):
            raise InputError(f"expected the names of lines, but got {value!r:.60}")
        return tuple(value)
    return to_quantity(value)


_Held = tuple[str, ...] | Condition | Quantity
_Written = str | list[str] | Condition
_Given = Sequence[str] | QuantityLike | Condition | AsDict
Lines = Takes[_Given, Annotated[_Held, PlainValidator(_check_lines, _Written)]]
_or_flag = PlainValidator(lambda v: v if isinstance(v, bool) else _check_lines(v), bool | _Written)
TrigLines = Takes[bool | _Given, Annotated[bool | _Held, _or_flag]]


class TisTos(Settings):
    """The TIS, TOS and Trig categories, from the flags of a `particle` or else from expressions.

    >>> TisTos("B", tos="Hlt1TrackMVA", tis=["Hlt1TrackMVA", "Hlt1TwoTrackMVA"])

    Lines are names or regular expressions, joined by OR within a level and AND between levels. A
    function, or ``{"expression": ...}``, is used as it is. `trig` is by default the decision of the
    TOS lines, and False omits it. TOS can come from any of `tos_particles`, such as the daughters.
    """

    particle: str | None = Field(default=None, kw_only=False)
    tis: Lines = REQUIRED
    tos: Lines = REQUIRED
    trig: TrigLines = default(True)
    tos_particles: Many[str] = default(())
    absent_lines_did_not_fire: bool = False
    replace = replacing(lambda: TisTos)

    @model_validator(mode="after")
    def _valid_lines(self) -> Self:
        for role in ROLES:
            if self.particle is None and isinstance(getattr(self, role), tuple):
                raise InputError(f"the {role} lines need a particle")
            for pattern in self.patterns(role):
                try:
                    re.compile(pattern)
                except re.error as error:
                    raise InputError(f"{pattern!r} is no regular expression: {error}") from None
        return self

    def patterns(self, role: str) -> tuple[str, ...]:
        """The names or regular expressions of the lines for tis, tos or trig."""
        given = getattr(self, role)
        if given is True:
            return self.patterns("tos")
        if self.particle is None:
            return ()
        return (given,) if isinstance(given, str) else given if isinstance(given, tuple) else ()

    @property
    def earlier_levels(self) -> tuple[str, ...]:
        return upstream_of(pattern for role in ROLES for pattern in self.patterns(role))

    def _condition(self, role: str) -> Quantity | None:
        given = getattr(self, role)
        if isinstance(given, bool) or self.patterns(role):
            return None
        return given.expression if isinstance(given, Condition) else given

    @property
    def kinds(self) -> list[str]:
        """The efficiencies that it gives."""
        return [kind for kind in ("tos", "tis", "trig") if kind in self.describe()]

    def describe(self) -> dict[str, object]:
        described: dict[str, object] = {"particle": self.particle}
        for role in ROLES:
            if (condition := self._condition(role)) is not None:
                described[role] = label_of(condition)
            elif self.patterns(role):
                described[role] = sorted({p.removesuffix("Decision") for p in self.patterns(role)})
        # A pattern can match more decisions than TOS flags, so giving it again changes Trig.
        repeated = self.patterns("trig") and described["trig"] == described["tos"]
        if repeated and self.trig is not True:
            described[_OWN_TRIG] = True
        described["tos_particles"] = sorted(self.tos_particles)
        return described | {"absent_lines_did_not_fire": self.absent_lines_did_not_fire}

    def quantities(self) -> list[Quantity]:
        return [q for role in ROLES if (q := self._condition(role)) is not None]

    def may_read(self, name: str) -> bool:
        """Whether resolving the lines could use this branch."""
        if self.particle is None or name in usual_variables(self.particle):
            return name in usual_variables(self.particle)
        patterns = [pattern for role in ROLES for pattern in self.patterns(role)]
        return any(may_need(patterns, name, own) for own in (self.particle, *self.tos_particles))

    def resolve(self, names: Collection[str]) -> Flags:
        """Find the lines among a file's columns."""
        menu = find_lines(names, self.particle) if self.particle else defaultdict(dict)
        if self.tos_particles:
            daughters = [find_lines(names, particle)["tos"] for particle in self.tos_particles]
            shared = set(daughters[0]).intersection(*daughters)
            menu["tos"] = {line: " || ".join(d[line] for d in daughters) for line in shared}
        conditions: dict[str, Quantity] = {}
        lines: dict[str, list[str]] = {}
        for role in ROLES:
            if (condition := self._condition(role)) is not None:
                conditions[role] = condition
            elif patterns := self.patterns(role):
                follows_tos = role == "trig" and self.trig is True
                wanted = list(map(re.escape, lines["tos"])) if follows_tos else patterns
                lines[role] = self._match(wanted, role, menu[role], names)
                conditions[role] = combine(lines[role], patterns, menu[role])
        filters: dict[Filter, Quantity] = {}
        if "tis" not in lines and "trig" in conditions:
            filters[Filter("tis", "Trig")] = conditions["trig"]
        hints = hints_of(lines, menu, [n for n in usual_variables(self.particle) if n in names])
        filters |= filters_of(lines, menu)
        return Flags(conditions, lines, filters, upstream_flags(lines, menu), hints)

    def _match(self, patterns: Names, role: str, menu: Names, names: Names) -> list[str]:
        matched = set()
        for pattern in patterns:
            found = {line for line in menu if matches(pattern, line)}
            if not found and not self.absent_lines_did_not_fire:
                raise self._no_line(pattern, role, menu, names)
            matched |= found
        return sorted(matched)

    def _no_line(self, pattern: str, role: str, menu: Names, names: Names) -> InputError:
        if role == "trig":
            error = unknown("decision of the line", pattern, menu)
            return InputError(f"{error}. Trig needs it; trig=False leaves Trig out")
        particles = find_particles(names)
        for particle in (role == "tos" and self.tos_particles) or (str(self.particle),):
            if particles and not any(name.startswith(f"{particle}_") for name in names):
                return unknown("TIS/TOS flags of the particle", particle, particles)
        return unknown(f"{role.upper()} flag of {self.particle} for the line", pattern, menu)


Trigger = TisTos | PassFail


def to_trigger(value: object) -> Trigger:
    is_probe = isinstance(value, PassFail) or (isinstance(value, Mapping) and "passes" in value)
    return PassFail.parse(value) if is_probe else TisTos.parse(value)


def described_trigger(described: AsDict) -> Trigger:
    """The reverse of `describe`. A function comes back as its label."""
    if "pass" in described:
        return PassFail(described["pass"])
    own = {"trig": False, **described}
    if not own.pop(_OWN_TRIG, False) and isinstance(own["tos"], list) and own["trig"] == own["tos"]:
        own["trig"] = True
    return TisTos.parse(own | {r: Condition(own[r]) for r in ROLES if isinstance(own[r], str)})
