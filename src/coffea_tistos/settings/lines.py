"""How LHCb's ntuples name the flags of trigger lines."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from ..expressions.syntax import quote

LEVELS = ("L0", "Hlt1", "Hlt2", "Spruce")
MAX_LINES = 30  # of a level without an aggregate, to tell whether it fired
ROLES = ("tis", "tos", "trig")
AGGREGATE = re.compile(r"(L0|Hlt1|Hlt2|Spruce)(Global|Phys)")
Menu = dict[str, dict[str, str]]
Names = Collection[str]
_KINEMATICS = "_PT", "_P", "_M", "_MM", "_ETA"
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


def find_lines(names: Names, particle: str) -> Menu:
    """For each of tis, tos and trig, the expression of each line that a particle has."""
    flags = {name: found for name in names if (found := parse_flag(name, particle))}
    lines, menu = {line for line, _ in flags.values()}, Menu({role: {} for role in ROLES})
    for name, (line, role) in flags.items():
        if not _is_anothers(line, lines, particle, names):
            menu[role][line] = quote(name)
    return menu


def _is_anothers(line: str, lines: Names, particle: str, names: Names) -> bool:
    """B_s_Hlt1A_TOS is the line Hlt1A of the particle B_s, and not a line s_Hlt1A of B."""
    return not line.startswith(LEVELS) and any(
        (rest := line[at.end() :]).startswith(LEVELS)
        or rest in lines
        or any(f"{particle}_{line[: at.start()]}{own}" in names for own in _KINEMATICS)
        for at in re.finditer("_", line)
    )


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
    for level, (tos, tis) in upstream_flags(lines, menu).items():
        filters[Filter("upstream", level)] = f"{tis} || {tos}"
        filters[Filter("given", level)] = tos
    return filters


def _any_line(lines: Iterable[str], menu: Mapping[str, str]) -> str:
    """An aggregate stands for all the others."""
    listed = sorted(lines)
    chosen = [line for line in listed if AGGREGATE.fullmatch(line)][-1:] or listed
    return " || ".join(menu[line] for line in chosen) or "false"


def upstream_flags(lines: dict[str, list[str]], menu: Menu) -> dict[str, tuple[str, str]]:
    """TOS and TIS at each earlier level whose TOS flags the file has."""
    tis, tos = by_level(menu["tis"]), by_level(menu["tos"])
    levels = upstream_of(line for group in lines.values() for line in group)
    return {
        level: (_any_line(tos[level], menu["tos"]), _any_line(tis.get(level, ()), menu["tis"]))
        for level in levels
        if level in tos
    }


class Hints(NamedTuple):
    """What else a file has that can test the assumptions. It is read for a part of the sample."""

    variables: list[str]
    tags: dict[str, str]  # the TIS of each line, if there are several
    other_tos: dict[str, str]  # TOS on those of them that are not measured
    levels: dict[str, str]  # whether each other level fired

    @property
    def expressions(self) -> list[str]:
        return [
            *self.variables,
            *self.tags.values(),
            *self.other_tos.values(),
            *self.levels.values(),
        ]


def usual_variables(particle: str | None) -> list[str]:
    """Those that often drive both TIS and TOS."""
    own = ("P", "PT", "ETA", "TAU", "BPVLTIME", "OWNPVLTIME") if particle else ()
    return [*(f"{particle}_{name}" for name in own), "nPVs", "nTracks", "nLongTracks", "nSPDHits"]


def hints_of(lines: dict[str, list[str]], menu: Menu, variables: list[str]) -> Hints:
    tags = {line: menu["tis"][line] for line in lines.get("tis", ())}
    others = sorted(tags.keys() & menu["tos"].keys() - set(lines.get("tos", tags)))
    other_tos = {" or ".join(others): _any_line(others, menu["tos"])} if others else {}
    flagged = menu["tis"].keys() & menu["tos"].keys()
    fired = {line: f"{menu['tis'][line]} || {menu['tos'][line]}" for line in flagged} | menu["trig"]
    measured, levels = {"other", *map(level_of, lines.get("tos", ()))}, {}
    for level, group in by_level(fired).items() if "tos" in lines else ():
        if level not in measured and (
            len(group) <= MAX_LINES or any(map(AGGREGATE.fullmatch, group))
        ):
            levels[level] = _any_line(group, fired)
    return Hints(variables, tags if len(tags) > 1 else {}, other_tos, levels)


def may_need(patterns: list[str], branch: str, particle: str) -> bool:
    """Whether this is a flag of these lines, or one that can show a filter at another level."""
    line, role = parse_flag(branch, particle) or ("", "")
    levels = set(map(level_of, patterns))
    if not role or level_of(line) == "other":  # these tell the particles apart
        is_kinematic = branch.startswith(f"{particle}_") and branch.endswith(_KINEMATICS)
        return "other" in levels and (bool(role) or is_kinematic)
    is_elsewhere = level_of(line) not in levels
    return is_elsewhere or any(matches(pattern, line) for pattern in patterns)
