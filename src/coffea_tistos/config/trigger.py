"""What counts as passing: trigger lines for TISTOS, or one condition for tag and probe."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from pydantic import PlainValidator, model_validator

from coffea_tistos.config.quantity import Quantity, check_quantity, describe
from coffea_tistos.config.settings import Many, Settings
from coffea_tistos.config.syntax import quote
from coffea_tistos.errors import InputError, unknown

LEVELS = ("L0", "Hlt1", "Hlt2", "Spruce")
ROLES = ("tis", "tos", "trig")
_FLAG = re.compile(r"(.+?)(?:Decision)?_(TIS|TOS|Dec)")
_AGGREGATE = re.compile(r"(L0|Hlt1|Hlt2|Spruce)(Global|Phys)")


@dataclass(frozen=True)
class Flags:
    """A trigger in terms of one file's columns.

    Attributes
    ----------
    conditions
        The condition for each of tis, tos and trig, or for pass.
    lines
        The lines that each of them matched.
    filters
        Conditions that, if true for every candidate, show that the sample was filtered. The key is
        what that spoils (tis, tos, upstream or given), a colon, and what it was filtered on.
    """

    conditions: dict[str, Quantity]
    lines: dict[str, list[str]] = field(default_factory=dict)
    filters: dict[str, Quantity] = field(default_factory=dict)


class PassFail(Settings):
    """Tag and probe: the efficiency of one condition."""

    positional = ("passes",)
    passes: Quantity

    def describe(self) -> dict[str, Any]:
        return {"pass": describe(self.passes)}

    def quantities(self) -> list[Quantity]:
        return [self.passes]

    def may_read(self, name: str) -> bool:
        return False

    def resolve(self, names: Collection[str]) -> Flags:
        return Flags({"pass": self.passes})


class Condition(Settings):
    """An expression where line names are expected."""

    positional = ("expression",)
    expression: Quantity


def _check_lines(value: Any) -> Any:
    if isinstance(value, Mapping):
        return Condition.parse(value)
    if isinstance(value, list | tuple):
        if not value or not all(isinstance(line, str) for line in value):
            raise InputError(f"expected the names of lines, but got {value!r:.60}")
        return tuple(value)
    return value if isinstance(value, Condition) else check_quantity(value)


Lines = Annotated[
    Any, PlainValidator(_check_lines, json_schema_input_type=str | list[str] | Condition)
]


class TisTos(Settings):
    """The TIS, TOS and Trig categories.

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

    positional = ("particle",)
    particle: str | None = None
    tis: Lines
    tos: Lines
    trig: Annotated[
        Any,
        PlainValidator(
            lambda value: value if isinstance(value, bool) else _check_lines(value),
            json_schema_input_type=bool | str | list[str] | Condition,
        ),
    ] = True
    tos_particles: Many[str] = ()
    absent_lines_did_not_fire: bool = False

    @model_validator(mode="after")
    def _valid_lines(self) -> Self:
        for role in ROLES:
            if self.particle is None and isinstance(getattr(self, role), tuple):
                raise InputError(f"the {role} lines need a particle")
            for pattern in self._patterns(role):
                try:
                    re.compile(pattern)
                except re.error as error:
                    raise InputError(f"{pattern!r} is no regular expression: {error}") from None
        return self

    def _patterns(self, role: str) -> tuple[str, ...]:
        given = getattr(self, role)
        if isinstance(given, bool):
            return self._patterns("tos")
        if self.particle is None:
            return ()
        return (given,) if isinstance(given, str) else given if isinstance(given, tuple) else ()

    def _condition(self, role: str) -> Quantity | None:
        given = getattr(self, role)
        if isinstance(given, bool) or self._patterns(role):
            return None
        return given.expression if isinstance(given, Condition) else given

    def describe(self) -> dict[str, Any]:
        described: dict[str, Any] = {"particle": self.particle}
        for role in ROLES:
            if (condition := self._condition(role)) is not None:
                described[role] = describe(condition)
            elif getattr(self, role) is not False and self._patterns(role):
                described[role] = sorted({p.removesuffix("Decision") for p in self._patterns(role)})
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
        patterns = [pattern for role in ROLES for pattern in self._patterns(role)]
        for particle in (self.particle, *self.tos_particles):
            if found := _parse_flag(name, particle):
                line, kind = found
                if any(matches(pattern, line) for pattern in patterns):
                    return True
                if kind != "trig" and level_of(line) in self._upstream(patterns):
                    return True
        return False

    @staticmethod
    def _upstream(lines: Iterable[str]) -> tuple[str, ...]:
        """The levels before the first one that these lines belong to."""
        levels = {level_of(line) for line in lines}
        return LEVELS[: min((LEVELS.index(x) for x in levels if x in LEVELS), default=0)]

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
            elif getattr(self, role) is not False and self._patterns(role):
                patterns = self._patterns(role)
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
            return InputError(f"{error}. Trig needs it; --no-trig or trig=False leaves Trig out")
        particles = find_particles(names)
        for particle in (role == "tos" and self.tos_particles) or (str(self.particle),):
            if particles and not any(name.startswith(f"{particle}_") for name in names):
                return unknown("TIS/TOS flags of the particle", particle, particles)
        return unknown(f"{role.upper()} flag of {self.particle} for the line", pattern, menu)

    @staticmethod
    def _combine(lines: list[str], patterns: Iterable[str], menu: Mapping[str, str]) -> str:
        levels = _by_level(lines)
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
    ) -> dict[str, Quantity]:
        filters: dict[str, Quantity] = {}
        if "tis" not in lines and "trig" in conditions:
            filters["tis:Trig"] = conditions["trig"]
        named = sorted({line for group in lines.values() for line in group} & menu["trig"].keys())
        groups = [group for role in lines for group in _by_level(lines[role]).values()]
        for group in [[line] for line in named] + [g for g in groups if set(g) <= set(named)]:
            for role in ("tis", "tos"):
                if role in lines and not _implies(lines[role], group):
                    fired = " || ".join(menu["trig"][line] for line in group)
                    filters[f"{role}:{' or '.join(group)}"] = fired
        flagged = _by_level(sorted(menu["tis"].keys() & menu["tos"].keys()))
        for level in self._upstream(line for group in lines.values() for line in group):
            group = flagged.get(level, [])
            if group := [line for line in group if _AGGREGATE.fullmatch(line)][-1:] or group:
                tis, tos = (" || ".join(menu[r][line] for line in group) for r in ("tis", "tos"))
                filters |= {f"upstream:{level}": f"{tis} || {tos}", f"given:{level}": tos}
        return filters


def level_of(line: str) -> str:
    return next((level for level in LEVELS if line.startswith(level)), "other")


def _by_level(lines: Iterable[str]) -> dict[str, list[str]]:
    levels: dict[str, list[str]] = {level: [] for level in (*LEVELS, "other")}
    for line in lines:
        levels[level_of(line)].append(line)
    return {level: group for level, group in levels.items() if group}


def _implies(lines: list[str], group: list[str]) -> bool:
    """Whether one of `group`, all of one level, must have fired whenever `lines` did."""
    own = _by_level(lines).get(level_of(group[0]))
    return bool(own and (set(own) <= set(group) or any(map(_AGGREGATE.fullmatch, group))))


def matches(pattern: str, line: str) -> bool:
    """Aggregates such as Hlt1Phys would swallow every other line, so only their name finds them."""
    if _AGGREGATE.fullmatch(line):
        return pattern.removesuffix("Decision") == line
    return any(re.fullmatch(pattern, spelling) for spelling in (line, f"{line}Decision"))


def _parse_flag(name: str, particle: str) -> tuple[str, str] | None:
    """The line and role of a branch, in the naming of Run 1, 2 or 3."""
    if name.endswith("Decision"):
        return name.removesuffix("Decision"), "trig"
    if name.startswith(f"{particle}_") and (found := _FLAG.fullmatch(name, len(particle) + 1)):
        return found[1], {"TIS": "tis", "TOS": "tos", "Dec": "trig"}[found[2]]
    return None


def find_lines(names: Iterable[str], particle: str) -> dict[str, dict[str, str]]:
    """For each of tis, tos and trig, the expression of each line that a particle has."""
    menu: dict[str, dict[str, str]] = {role: {} for role in ROLES}
    for name in names:
        if found := _parse_flag(name, particle):
            menu[found[1]][found[0]] = quote(name)
    return menu


def find_particles(names: Iterable[str]) -> list[str]:
    pattern = re.compile(rf"(.+?)_(?:{'|'.join(LEVELS)}).*_TOS|([^_]+)_.*_TOS")
    return list(dict.fromkeys(m[1] or m[2] for name in names if (m := pattern.fullmatch(name))))
