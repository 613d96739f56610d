"""How LHCb's ntuples name the flags of trigger lines."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..expressions.syntax import quote

LEVELS = ("L0", "Hlt1", "Hlt2", "Spruce")
ROLES = ("tis", "tos", "trig")
AGGREGATE = re.compile(r"(L0|Hlt1|Hlt2|Spruce)(Global|Phys)")
Menu = dict[str, dict[str, str]]
_FLAG = re.compile(r"(.+?)(?:Decision)?_(TIS|TOS|Dec)")


class Filter(NamedTuple):
    """What a sample may have been filtered `on`, and what that spoils: tis, tos or upstream.

    "given" spoils nothing: it is the condition under which an upstream filter does no harm.
    """

    spoils: str
    on: str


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


def find_lines(names: Iterable[str], particle: str) -> Menu:
    """For each of tis, tos and trig, the expression of each line that a particle has."""
    menu: Menu = {role: {} for role in ROLES}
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


def combine(lines: list[str], patterns: Iterable[str], menu: Mapping[str, str]) -> str:
    levels = by_level(lines)
    # A level whose lines are all absent from a file did not fire; it must not just vanish.
    if not levels or {level_of(p) for p in patterns} & set(LEVELS) - levels.keys():
        return "false"
    parts = [" || ".join(menu[line] for line in group) for group in levels.values()]
    return parts[0] if len(parts) == 1 else " && ".join(f"({part})" for part in parts)


def filters_of(lines: dict[str, list[str]], menu: Menu) -> dict[Filter, str]:
    filters = {}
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
            filters[Filter("upstream", level)] = f"{tis} || {tos}"
            filters[Filter("given", level)] = tos
    return filters


def may_need(patterns: list[str], branch: str, particle: str) -> bool:
    """Whether this is a flag of these lines, or one that can show a filter before them."""
    line, role = parse_flag(branch, particle) or ("", "")
    is_upstream = role != "trig" and level_of(line) in upstream_of(patterns)
    return bool(line) and (is_upstream or any(matches(pattern, line) for pattern in patterns))
