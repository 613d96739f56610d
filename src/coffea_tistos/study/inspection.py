"""What a file holds, and a first study for it."""

import io
import textwrap
from collections.abc import Iterable, Sequence
from contextlib import closing
from fnmatch import fnmatch
from pathlib import Path

from ruamel.yaml import YAML

from ..counts import Selector
from ..errors import InputError, public, unknown
from ..inputs.chunks import scan
from ..inputs.opening import format_of, open_tree
from ..inputs.root_trees import BOOKKEEPING, open_root, trees_in
from ..paths import absolute, is_remote
from ..settings import Dataset, Source, find_lines, find_particles, level_of
from ..tables import Table
from .proposals import Line, composites, first_measurement, head_of

MAX_ENTRIES = 200_000
MAX_LINES = 14  # that are listed without a pattern
_ADVICE = """\
# A first study: `tistos run` takes it as it is. Its lines, pass condition, bins and windows are
# guesses, so check them. If the TOS line is prescaled, take it out of `tis`.
# Background is removed by one of:
#     background: {method: sideband, variable: MASS, signal: [A, B], sidebands: [[C, D], [E, F]]}
#     background: {method: fit-count, model: model.yaml}
# `tistos schema` prints the schema of this file, for editors.
"""


def inspect(
    sources: Sequence[Source],
    given: Sequence[str],
    particle: str = "",
    lines: str = "",
    branches: str = "",
) -> tuple[str, str | None]:
    """A description, and the text of a study of the largest tree if anything can be measured.

    It looks at the largest file. The study has the files as they were `given`.
    """
    source = max(sources, key=_size)
    trees: Sequence[str | None] = [source.tree]
    if source.tree is None and format_of(source.path) == "root":
        with open_root(source.path) as file:
            trees = trees_in(file)
    if not trees:
        raise InputError(f"{source.path} has no tree")
    found = {}
    for tree in trees:
        with open_tree(Source(source.path, tree), lambda _: False) as opened:
            found[tree] = opened.entries, list(opened.names)
    tree = max(found, key=lambda name: (name not in BOOKKEEPING, found[name][0]))
    sizes = [
        f"{name or source.path}: {n:,} entries, {len(own):,} branches"
        for name, (n, own) in found.items()
    ]
    if len(sizes) > MAX_LINES // 2:
        sizes = [
            sizes[[*found].index(tree)],
            f"and {len(sizes) - 1} more trees: {', '.join(map(str, found)):.200}",
        ]
    sizes = [f"In {source.path}, the largest of {len(sources)} files:"] * (len(sources) > 1) + sizes
    parts, (entries, names) = ["\n".join(sizes)], found[tree]
    parts += (
        [textwrap.fill(", ".join(_matching(branches, names)) or "No branch matches.", 100)]
        if branches
        else []
    )
    if not entries or tree in BOOKKEEPING:
        return public("\n\n".join(parts)), None
    dataset = Dataset(source.path, tree=tree)
    with closing(scan(dataset, Selector(reads=tuple(names)))) as chunks:
        columns, particles = next(chunks), find_particles(names)
        if particle and particle not in (known := [*particles, *composites(columns, names)]):
            raise unknown("particle", particle, known)
        head = particle or head_of(columns, names, particles)
        counted, seen = _count_lines(dataset, names, head, lines)
        measurement = first_measurement(columns, names, head, counted)
    if particles:
        others = ", ".join(own for own in particles if own != head)
        parts.append(
            f"Lines of {head}"
            + f", in the first {seen:,} entries" * (0 < seen < entries)
            + f"; --particle shows those of {others:.150}" * bool(others)
        )
        parts.append(_listing(counted, None if lines else MAX_LINES))
    return public("\n\n".join(parts)), _study(
        given if len(sources) > 1 else [source.path], tree, measurement
    ) if measurement else None


def _size(source: Source) -> int:
    is_local = not is_remote(source.path) and Path(source.path).is_file()
    return Path(source.path).stat().st_size if is_local else 0


def _matching(pattern: str, names: Iterable[str]) -> list[str]:
    """Those that contain the pattern, which can have * and ?."""
    return [name for name in names if fnmatch(name.lower(), f"*{pattern.lower()}*")]


def _listing(lines: list[Line], most: int | None) -> str:
    """Of too many, those with the most TOS candidates in each level."""
    ranked = sorted(lines, key=lambda own: -own.counts["tos"])
    place = {
        own.name: [level_of(x.name) for x in ranked[:i]].count(level_of(own.name))
        for i, own in enumerate(ranked)
    }
    shown = sorted(ranked, key=lambda own: place[own.name])[:most]
    rows = [
        [own.name, *(str(own.counts.get(k, "")) for k in ("trig", "tis", "tos", "both"))]
        for own in lines
        if own in shown
    ]
    more = [f"and {len(lines) - len(shown)} more; --lines PATTERN lists any"] * (
        len(shown) < len(lines)
    )
    return str(Table(["line", "fired", "TIS", "TOS", "TISTOS"], rows, remarks=more, limit=None))


def _study(paths: Sequence[str], tree: str | None, measurement: dict[str, object]) -> str:
    data = {"files": [public(absolute(own)) for own in paths]} | ({"tree": tree} if tree else {})
    study = {"format": 1, "datasets": {"data": data}, "measurements": {"first": measurement}}
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    writer.dump(study, text)
    hidden = "# Put the URL's query or password back first.\n" * (
        any(public(own) != own for own in paths)
    )
    return _ADVICE + hidden + text.getvalue()


def _count_lines(
    dataset: Dataset, names: list[str], particle: str, pattern: str
) -> tuple[list[Line], int]:
    lines, flags, menu = [], [], find_lines(names, particle)
    for name in _matching(pattern, (line for line in menu["tos"] if line in menu["tis"])):
        own = {role: menu[role][name] for role in menu if name in menu[role]}
        flags.append(own | {"both": f"{own['tis']} && {own['tos']}"})
        lines.append(Line(name, dict.fromkeys(flags[-1], 0)))
    seen = 0
    selector = Selector(reads=tuple(flag for own in flags for flag in own.values()))
    for columns in scan(dataset, selector) if lines else ():
        for line, own in zip(lines, flags, strict=True):
            for role, flag in own.items():
                line.counts[role] += int(columns.fired(flag).sum())
        if (seen := seen + columns.size) >= MAX_ENTRIES:
            break
    return lines, seen
