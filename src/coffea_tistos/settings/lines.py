"""How LHCb's ntuples name the flags of trigger lines."""

import re
from collections.abc import Iterable

from ..expressions.syntax import quote

LEVELS = ("L0", "Hlt1", "Hlt2", "Spruce")
ROLES = ("tis", "tos", "trig")
AGGREGATE = re.compile(r"(L0|Hlt1|Hlt2|Spruce)(Global|Phys)")
_FLAG = re.compile(r"(.+?)(?:Decision)?_(TIS|TOS|Dec)")


def level_of(line: str) -> str:
    return next((level for level in LEVELS if line.startswith(level)), "other")


def by_level(lines: Iterable[str]) -> dict[str, list[str]]:
    levels: dict[str, list[str]] = {level: [] for level in (*LEVELS, "other")}
    for line in lines:
        levels[level_of(line)].append(line)
    return {level: group for level, group in levels.items() if group}


def implies(lines: list[str], group: list[str]) -> bool:
    """Whether one of `group`, all of one level, must have fired whenever `lines` did."""
    own = by_level(lines).get(level_of(group[0]))
    return bool(own and (set(own) <= set(group) or any(map(AGGREGATE.fullmatch, group))))


def matches(pattern: str, line: str) -> bool:
    """Aggregates such as Hlt1Phys would swallow every other line, so only their name finds them."""
    if AGGREGATE.fullmatch(line):
        return pattern.removesuffix("Decision") == line
    return any(re.fullmatch(pattern, spelling) for spelling in (line, f"{line}Decision"))


def parse_flag(name: str, particle: str) -> tuple[str, str] | None:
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
        if found := parse_flag(name, particle):
            menu[found[1]][found[0]] = quote(name)
    return menu


def find_particles(names: Iterable[str]) -> list[str]:
    pattern = re.compile(rf"(.+?)_(?:{'|'.join(LEVELS)}).*_TOS|([^_]+)_.*_TOS")
    return list(dict.fromkeys(m[1] or m[2] for name in names if (m := pattern.fullmatch(name))))


def upstream_of(lines: Iterable[str]) -> tuple[str, ...]:
    """The levels before the first one that these lines belong to."""
    levels = {level_of(line) for line in lines}
    return LEVELS[: min((LEVELS.index(x) for x in levels if x in LEVELS), default=0)]
