"""What counts as passing: trigger lines for TISTOS, or one condition for tag and probe."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple, Self

from pydantic import Field, PlainValidator, model_validator

from ..errors import InputError, unknown
from .base import REQUIRED, AsDict, Many, Settings, Takes, default, replacing
from .lines import (
    AGGREGATE,
    LEVELS,
    ROLES,
    by_level,
    find_lines,
    find_particles,
    implies,
    level_of,
    matches,
    parse_flag,
    upstream_of,
)
from .quantity import Quantity, QuantityLike, label_of, to_quantity

_OWN_TRIG = "own_trig_lines"


class Filter(NamedTuple):
    """What a sample may have been filtered `on`, and what that spoils: tis, tos or upstream.

    "given" spoils nothing: it is the condition under which an upstream filter does no harm.
    """

    spoils: str
    on: str


@dataclass(frozen=True)
class Flags:
    """A trigger in terms of one file's columns.

    Attributes
    ----------
    conditions, lines
        The condition for each of tis, tos and trig, or for pass, and the lines that it matched.
    filters
        Conditions that, if true for every candidate, show that the sample was filtered.
    """

    conditions: dict[str, Quantity]
    lines: dict[str, list[str]] = field(default_factory=dict)
    filters: dict[Filter, Quantity] = field(default_factory=dict)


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


def _check_trig(value: object) -> object:
    return value if isinstance(value, bool) else _check_lines(value)


_Held = tuple[str, ...] | Condition | Quantity
_Written = str | list[str] | Condition
Lines = Takes[
    Sequence[str] | QuantityLike | Condition | AsDict,
    Annotated[_Held, PlainValidator(_check_lines, json_schema_input_type=_Written)],
]
TrigLines = Takes[
    bool | Sequence[str] | QuantityLike | Condition | AsDict,
    Annotated[bool | _Held, PlainValidator(_check_trig, json_schema_input_type=bool | _Written)],
]


class TisTos(Settings):
    """The TIS, TOS and Trig categories.

    >>> TisTos("B", tos="Hlt1TrackMVA", tis=["Hlt1TrackMVA", "Hlt1TwoTrackMVA"])

    Parameters
    ----------
    particle
        The prefix of the flags' branches. Without it, `tis`, `tos` and `trig` are expressions.
    tis, tos
        Names of lines or regular expressions, joined by OR within a level and AND between levels.
        A function of the events, or ``{"expression": ...}``, is used as it is.
    trig
        The same for Trig, which by default is the decision of the TOS lines. False omits it.
    tos_particles
        Take TOS from any of these particles, for example either daughter.
    absent_lines_did_not_fire
        Let a line be missing from some files.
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
        if (
            self.trig is not True
            and self.patterns("trig")
            and described["trig"] == described["tos"]
        ):
            described[_OWN_TRIG] = True
        return described | {
            "tos_particles": sorted(self.tos_particles),
            "absent_lines_did_not_fire": self.absent_lines_did_not_fire,
        }

    def quantities(self) -> list[Quantity]:
        return [q for role in ROLES if (q := self._condition(role)) is not None]

    def may_read(self, name: str) -> bool:
        """Whether resolving the lines could use this branch."""
        if self.particle is None or not name.endswith(("_TIS", "_TOS", "_Dec", "Decision")):
            return False
        patterns = [pattern for role in ROLES for pattern in self.patterns(role)]
        for particle in (self.particle, *self.tos_particles):
            if found := parse_flag(name, particle):
                line, kind = found
                if any(matches(pattern, line) for pattern in patterns):
                    return True
                if kind != "trig" and level_of(line) in upstream_of(patterns):
                    return True
        return False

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
                conditions[role] = self._combine(lines[role], patterns, menu[role])
        return Flags(conditions, lines, self._filters(conditions, lines, menu))

    def _match(
        self, patterns: Iterable[str], role: str, menu: Collection[str], names: Collection[str]
    ) -> list[str]:
        matched = set()
        for pattern in patterns:
            found = {line for line in menu if matches(pattern, line)}
            if not found and not self.absent_lines_did_not_fire:
                raise self._no_line(pattern, role, menu, names)
            matched |= found
        return sorted(matched)

    def _no_line(
        self, pattern: str, role: str, menu: Collection[str], names: Collection[str]
    ) -> InputError:
        if role == "trig":
            error = unknown("decision of the line", pattern, menu)
            return InputError(f"{error}. Trig needs it; trig=False leaves Trig out")
        particles = find_particles(names)
        for particle in (role == "tos" and self.tos_particles) or (str(self.particle),):
            if particles and not any(name.startswith(f"{particle}_") for name in names):
                return unknown("TIS/TOS flags of the particle", particle, particles)
        return unknown(f"{role.upper()} flag of {self.particle} for the line", pattern, menu)

    @staticmethod
    def _combine(lines: list[str], patterns: Iterable[str], menu: Mapping[str, str]) -> str:
        levels = by_level(lines)
        # A level whose lines are all absent from a file did not fire; it must not just vanish.
        if not levels or {level_of(p) for p in patterns} & set(LEVELS) - levels.keys():
            return "false"
        parts = [" || ".join(menu[line] for line in group) for group in levels.values()]
        return parts[0] if len(parts) == 1 else " && ".join(f"({part})" for part in parts)

    def _filters(
        self,
        conditions: Mapping[str, Quantity],
        lines: Mapping[str, list[str]],
        menu: Mapping[str, Mapping[str, str]],
    ) -> dict[Filter, Quantity]:
        filters: dict[Filter, Quantity] = {}
        if "tis" not in lines and "trig" in conditions:
            filters[Filter("tis", "Trig")] = conditions["trig"]
        named = sorted({line for group in lines.values() for line in group} & menu["trig"].keys())
        groups = [group for role in lines for group in by_level(lines[role]).values()]
        for group in [[line] for line in named] + [g for g in groups if set(g) <= set(named)]:
            for role in ("tis", "tos"):
                if role in lines and not implies(lines[role], group):
                    fired = " || ".join(menu["trig"][line] for line in group)
                    filters[Filter(role, " or ".join(group))] = fired
        flagged = by_level(sorted(menu["tis"].keys() & menu["tos"].keys()))
        for level in upstream_of(line for group in lines.values() for line in group):
            group = flagged.get(level, [])
            if group := [line for line in group if AGGREGATE.fullmatch(line)][-1:] or group:
                tis, tos = (" || ".join(menu[r][line] for line in group) for r in ("tis", "tos"))
                filters |= {
                    Filter("upstream", level): f"{tis} || {tos}",
                    Filter("given", level): tos,
                }
        return filters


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
