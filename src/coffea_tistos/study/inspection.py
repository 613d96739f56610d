"""What a file holds, and a first study for it."""

import io
import re
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
from ruamel.yaml import YAML

from ..counts import Columns, Selector
from ..errors import InputError, public
from ..expressions.syntax import quote
from ..inputs.chunks import scan
from ..inputs.opening import format_of, open_tree
from ..inputs.root_trees import BOOKKEEPING, open_root, trees_in
from ..settings import LEVELS, Dataset, Source, find_lines, find_particles, level_of
from ..settings.lines import usual_variables
from ..stats import Array
from ..tables import Table

MAX_ENTRIES = 200_000
_ADVICE = """\
# A first study: `tistos run` takes it as it is. It removes no background yet. For that, add:
#     background: {method: sideband, variable: MASS, signal: [A, B], sidebands: [[C, D], [E, F]]}
#     background: {method: fit-count, model: model.yaml}
# `tistos schema` prints the schema of this file, for editors.
"""


class Line(NamedTuple):
    particle: str
    name: str
    counts: dict[str, int]  # of trig, tis, tos and both


def inspect(source: Source) -> tuple[str, str | None]:
    """A description, and the text of a study of the largest tree if anything can be measured."""
    trees: Sequence[str | None] = [source.tree]
    if source.tree is None and format_of(source.path) == "root":
        with open_root(source.path) as file:
            trees = trees_in(file)
    if not trees:
        raise InputError(f"{source.path} has no tree")
    parts, studies = [], []
    for tree in trees:
        with open_tree(Source(source.path, tree), lambda _: False) as opened:
            entries, names = opened.entries, opened.names
        parts.append(f"{tree or source.path}: {entries:,} entries, {len(names):,} branches")
        if not entries:
            continue
        dataset = Dataset(source.path, tree=tree)
        lines, seen = _count_lines(dataset, names)
        if lines:
            header = ["particle", "line", "fired", "TIS", "TOS", "TISTOS"]
            roles = "trig", "tis", "tos", "both"
            rows = [[x.particle, x.name, *(str(x.counts.get(k, "")) for k in roles)] for x in lines]
            scope = f"In the first {seen:,} entries:\n" if seen < entries else ""
            parts.append(scope + str(Table(header, rows, limit=None)))
        with closing(scan(dataset, Selector(reads=tuple(names)))) as chunks:
            measurement = _measurement(next(chunks), names, lines)
        if measurement and tree not in BOOKKEEPING:
            studies.append((entries, dataset, measurement))
    if not studies:
        return public("\n\n".join(parts)), None
    _, dataset, measurement = max(studies, key=lambda study: study[0])
    data = {"files": [public(source.path)]} | ({"tree": dataset.tree} if dataset.tree else {})
    study = {"format": 1, "datasets": {"data": data}, "measurements": {"first": measurement}}
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    writer.dump(study, text)
    hidden = "# Put the URL's query or password back first.\n" * (
        public(source.path) != source.path
    )
    return public("\n\n".join(parts)), _ADVICE + hidden + text.getvalue()


def _count_lines(dataset: Dataset, names: list[str]) -> tuple[list[Line], int]:
    lines, flags = [], []
    for particle in find_particles(names):
        menu = find_lines(names, particle)
        for name in (line for line in menu["tos"] if line in menu["tis"]):
            own = {role: menu[role][name] for role in menu if name in menu[role]}
            flags.append(own | {"both": f"{own['tis']} && {own['tos']}"})
            lines.append(Line(particle, name, dict.fromkeys(flags[-1], 0)))
    seen = 0
    selector = Selector(reads=tuple(flag for own in flags for flag in own.values()))
    for columns in scan(dataset, selector) if lines else ():
        for line, own in zip(lines, flags, strict=True):
            for role, flag in own.items():
                line.counts[role] += int(columns.fired(flag).sum())
        if (seen := seen + columns.size) >= MAX_ENTRIES:
            break
    return lines, seen


def _measurement(columns: Columns, names: list[str], lines: list[Line]) -> dict[str, object] | None:
    for collection, passes in (("Electron", "cutBased >= 4"), ("Muon", "tightId")):
        has_pairs = len(_flat(columns, f"{collection}_pt[1]")) >= 10
        if has_pairs and f"{collection}_{passes.split()[0]}" in names:
            return {
                "candidates": {"collection": collection, "tag": f"tag_{passes}"},
                "trigger": {"passes": f"probe_{passes}"},
                "axes": [{"name": "probe_pt", "edges": [0, 20, 35, 50, 500]}],
            }
    # The earliest level, because a later one needs --given; there, the best measured line.
    best = max(lines, key=_merit, default=None)
    prefix = best.particle if best else "probe"

    def rank(name: str) -> tuple[bool, bool, int]:
        is_momentum = re.search(r"(?i)_(pt|et)$|^pt", name)
        return not is_momentum, not name.lower().startswith(prefix.lower()), len(name)

    ranked = sorted(names, key=rank)
    axis = next(((n, v) for n in ranked if len(np.unique(v := _flat(columns, n))) > 2), None)
    if axis is None:
        return None
    axes = [{"name": quote(axis[0]), "edges": _edges(axis[1])}]
    if best:
        trigger = {"particle": best.particle, "tis": [best.name], "tos": [best.name]}
        without = {} if "trig" in best.counts else {"trig": False}
        usual = (name for name in usual_variables(best.particle) if name in names)
        others = [name for name in usual if name != axis[0] and len(_flat(columns, name))]
        return {"trigger": trigger | without, "axes": axes} | (
            {"adjust_for": others} if others else {}
        )
    likely = sorted(names, key=lambda name: "pass" not in name.lower())
    flag = next((quote(n) for n in likely if set(np.unique(_flat(columns, n))) == {0, 1}), None)
    passes = flag or f"{quote(axis[0])} > {np.median(axis[1]):.4g}"
    return {"trigger": {"passes": passes}, "axes": axes}


def _merit(line: Line) -> tuple[bool, int, int]:
    both = line.counts["both"]
    smallest = min(both, line.counts["tis"] - both, line.counts["tos"] - both)
    return smallest > 0, -[*LEVELS, "other"].index(level_of(line.name)), smallest


def _flat(columns: Columns, name: str) -> Array:
    """The finite values of a branch that has one number for each entry, else none."""
    try:
        values = columns.numbers(name).astype(float)
    except InputError:
        return np.empty(0)
    return values[np.isfinite(values)]


def _edges(values: Array) -> list[float]:
    quantiles = np.quantile(values, np.linspace(0, 1, int(np.clip(len(values) // 500, 2, 8)) + 1))
    step = 10 ** np.floor(np.log10(np.diff(np.unique(quantiles)).min() / 2))
    multiples = np.floor(quantiles / step) + (quantiles == quantiles[-1])
    edges = quantiles[0] // step * step, *multiples * step
    return sorted({float(f"{edge:.12g}") for edge in edges})
