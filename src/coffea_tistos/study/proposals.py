"""Guessing a first measurement from the names and values of the branches."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..counts import Columns
from ..errors import InputError
from ..expressions.syntax import quote
from ..settings import LEVELS, level_of
from ..settings.lines import AGGREGATE, usual_variables
from ..stats import Array

Settings = dict[str, object]
MASS = re.compile(r"(?i)(.*_)?(mm?|(invariant)?mass)")
MOMENTUM = re.compile(r"(?i)(.*_)?(pt|et)\d?")
DECISION = re.compile(r"(?i)pass|fired|hlt|cutbased|wp\d|tight|ismuon")
SIGNAL, SIDEBAND = 3.5, 8.0  # where the window and the sidebands end, in widths of the peak


class Line(NamedTuple):
    name: str
    counts: dict[str, int]  # of trig, tis, tos and both


def _flat(columns: Columns, name: str) -> Array:
    """The finite values of a branch that has one number for each entry, else none."""
    try:
        values = columns.numbers(name).astype(float)
    except InputError:
        return np.empty(0)
    return values[np.isfinite(values)]


def composites(columns: Columns, names: list[str]) -> list[str]:
    """The particles whose mass varies, heaviest first."""
    each = ((name[:-2], _flat(columns, name)) for name in names if name.endswith("_M"))
    masses = {
        name: np.median(own) for name, own in each if len(own) and own.std() > 1e-4 * own.mean()
    }
    return sorted(masses, key=lambda name: -masses[name])


def head_of(columns: Columns, names: list[str], flagged: list[str]) -> str:
    ranked = composites(columns, names)
    return next(iter([own for own in ranked if own in flagged or not flagged] or flagged), "")


def first_measurement(
    columns: Columns, names: list[str], head: str, lines: list[Line]
) -> Settings | None:
    for collection, passes in (("Electron", "cutBased >= 4"), ("Muon", "tightId")):
        has_pairs = len(_flat(columns, f"{collection}_pt[1]")) >= 10
        if has_pairs and f"{collection}_{passes.split()[0]}" in names:
            return {
                "candidates": {"collection": collection, "tag": f"tag_{passes}"},
                "trigger": {"passes": f"probe_{passes}"},
                "axes": [{"name": "probe_pt", "edges": [0, 20, 35, 50, 500]}],
            }
    found = _tistos(columns, names, head, lines) if lines else _probes(columns, names, head)
    masses = sorted(
        filter(MASS.fullmatch, names),
        key=lambda own: (not own.startswith(f"{head}_"), not own.endswith("MM")),
    )
    windows = next(filter(None, (_windows(name, _flat(columns, name)) for name in masses)), None)
    return found | {"background": windows} if found and windows else found


def _tistos(columns: Columns, names: list[str], head: str, lines: list[Line]) -> Settings | None:
    """The earliest level, because a later one needs `given`; there, the busiest line."""

    def merit(line: Line) -> tuple[bool, int, bool, int]:
        both = line.counts["both"]
        smallest = min(both, line.counts["tis"] - both, line.counts["tos"] - both)
        return (
            smallest > 0,
            -[*LEVELS, "other"].index(level_of(line.name)),
            not AGGREGATE.fullmatch(line.name),
            line.counts["tos"],
        )

    best = max(lines, key=merit)
    level = [own for own in lines if level_of(own.name) == level_of(best.name)]
    ranked = sorted(level, key=lambda own: -own.counts["tis"])
    tags = [own for own in ranked if AGGREGATE.fullmatch(own.name)][:1] or ranked[:5]
    if not (axes := _axes(columns, names, f"{head}_", best.counts["both"] * 10)):
        return None
    trigger = {"particle": head, "tis": [own.name for own in tags], "tos": [best.name]} | (
        {} if "trig" in best.counts else {"trig": False}
    )
    usual = (name for name in usual_variables(head) if name in names and name != axes[0]["name"])
    others = (
        [name for name in usual if len(_flat(columns, name))] if best.counts["both"] >= 300 else []
    )
    return {"trigger": trigger, "axes": axes} | ({"adjust_for": others} if others else {})


def _probes(columns: Columns, names: list[str], head: str) -> Settings | None:
    """A flag that looks like a decision, or else a cut on the identification or the momentum."""
    likely = sorted(
        filter(DECISION.search, names),
        key=lambda own: ("tag" in own.lower(), not own.lower().startswith("pass")),
    )
    flag = next((own for own in likely if set(np.unique(_flat(columns, own))) == {0, 1}), "")
    scores = (
        own for own in names if re.search("(?i)^mu.*_(ProbNNmu|PIDmu)$|^K.*_(ProbNNk|PIDK)$", own)
    )
    chosen = flag or min(scores, key=len, default="")
    owner = chosen.partition("_")[0]
    if not (
        axes := _axes(
            columns, names, owner if f"{owner}_PT" in names else head or "probe", columns.size
        )
    ):
        return None
    chosen = chosen or str(axes[0]["name"]).strip("`")
    return {
        "trigger": {
            "passes": quote(flag)
            if flag
            else f"{quote(chosen)} > {np.median(_flat(columns, chosen)):.3g}"
        },
        "axes": axes,
    }


def _axes(columns: Columns, names: Iterable[str], prefix: str, size: int) -> list[Settings]:
    def rank(name: str) -> tuple[bool, ...]:
        is_other = re.match("(?i)tag|pair|met", name)
        return (
            not MOMENTUM.fullmatch(name),
            not name.lower().startswith(prefix.lower()),
            bool(is_other),
            bool(MASS.fullmatch(name)),
        )

    for name in sorted(sorted(names, key=len), key=rank):
        if len(np.unique(values := _flat(columns, name))) > 2:
            return [{"name": quote(name), "edges": _edges(values, int(np.clip(size // 500, 2, 8)))}]
    return []


def _edges(values: Array, n: int) -> list[float]:
    """Round ones for about equally full bins. The last is open."""
    quantiles = np.unique(np.quantile(values, np.linspace(0, 0.995, n + 1), method="nearest"))
    quantiles = quantiles if len(quantiles) > 1 else np.array([values.min(), values.max()])
    gaps = np.minimum([*np.diff(quantiles), np.inf], [np.inf, *np.diff(quantiles)]) / 2
    steps = 10 ** np.floor(np.log10(np.where(quantiles > 0, np.minimum(gaps, quantiles), gaps)))
    edges = sorted({float(f"{edge:.12g}") for edge in np.floor(quantiles / steps) * steps})
    return [*edges[: max(len(edges) - 1, 1)], np.inf]


def _windows(name: str, values: Array) -> Settings | None:
    """Around the highest peak, if it is narrow enough to leave room for sidebands."""
    if len(values := np.sort(values)) < 200:
        return None
    low, high = np.quantile(values, [0.001, 0.999])
    n = max(len(values) // 12, 10)
    spans = values[n:] - values[:-n]
    if not (span := spans.min()) > 0:
        return None
    dense = np.flatnonzero(spans < 2 * span)  # above half of the greatest density
    first, last = values[n // 2 + dense[[0, -1]]]
    densest = np.flatnonzero(spans < 1.3 * span)
    centre = values[n // 2 + int(np.median(densest))]
    width = min(last - first, 3 * (last - centre)) / 2.355  # radiation leaves a shoulder below
    reach = min(SIDEBAND * width, centre - low, high - centre)
    if not (width > 0 and reach > (SIGNAL + 1) * width):
        return None
    step = 10 ** np.floor(np.log10(width / 2))
    centre, inner, outer = round(centre / step), round(SIGNAL * width / step), int(reach / step) - 1
    a, b, c, d = (float(f"{(centre + own) * step:.12g}") for own in (-outer, -inner, inner, outer))
    return {
        "method": "sideband",
        "variable": quote(name),
        "signal": [b, c],
        "sidebands": [[a, b], [c, d]],
    }
