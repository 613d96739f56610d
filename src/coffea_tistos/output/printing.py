"""A result in words and in one table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ..background.yields import SWeights
from ..counts import Loss
from ..efficiency.estimate import Efficiency
from ..efficiency.grouping import Signal
from ..efficiency.record import Record
from ..efficiency.sample import ALL_PASSED
from ..fit.results import Fits
from ..settings import AsDict, Axis
from ..stats.status import ADVICE, MEANINGS
from ..tables import TITLES, Table, bin_labels, interval


@dataclass(repr=False, eq=False)
class Findings:
    """The data of a `Result`, which is all that tables, files and reports need."""

    axes: tuple[Axis, ...]
    components: dict[str, dict[str, Efficiency]]
    counts: dict[str, Signal]
    notes: list[str]
    record: Record
    fits: Fits = field(default_factory=Fits)
    datasets: dict[str, Self] = field(default_factory=dict)
    sweights: SWeights | None = None
    unadjusted: Self | None = None
    adjustment: AsDict = field(default_factory=dict)
    other_counts: dict[str, dict[str, Signal]] = field(default_factory=dict)

    @property
    def plain(self) -> Self:
        return self.unadjusted or self

    @property
    def efficiencies(self) -> dict[str, Efficiency]:
        return next(iter(self.components.values()))


def table(result: Findings) -> Table:
    named = {TITLES[kind]: own for kind, own in result.efficiencies.items()}
    if result.unadjusted:
        named["plain TOS"] = result.plain.efficiencies["tos"]
    parts = named.values()

    def rows() -> Iterator[list[str]]:
        yield ["total", "", *(interval(part.total) for part in parts)]
        for axis in result.axes:
            for i, label in enumerate(bin_labels(axis)):
                cells = (interval(part.projections[axis.name], (i,)) for part in parts)
                yield ["" if i else axis.name, label, *cells]

    above = _heading(result.record) + _adjustment(result.adjustment)
    return Table(["", "", *named], rows(), above, remarks(result))


def _adjustment(summary: AsDict) -> list[str]:
    if not summary:
        return []
    shares = sorted(summary["shares"].items(), key=lambda item: -abs(item[1]))
    scales = (f"{TITLES[role]} {scale:.3f}" for role, scale in summary["scales"].items())
    return [
        f"Shares of the adjustment: {', '.join(f'{name} {share:.0%}' for name, share in shares)}",
        f"Observed over modelled chances: {', '.join(scales)}",
    ]


def _heading(record: Record) -> list[str]:
    lines = [f"{TITLES[role]}: {text}" for role, text in record.expressions.items()]
    if (flow := record.flow).read:
        steps = {s: f"fail {s.subject}" if s.loss == Loss.CUT else s for s in flow.lost}
        lost = (f"{n:,} {steps[step]}" for step, n in flow.lost.items() if n)
        lines.append("; ".join([f"{flow.left:,} of {flow.read:,} candidates counted", *lost]))
    if levels := [level for level, share in record.passed.items() if share >= ALL_PASSED]:
        lines.append(f"Conditional on {' and '.join(levels)}, which all candidates passed")
    if names := record.recipe.adjust_for:
        lines.append(f"Adjusted for {', '.join(names)}")
    intervals = f"{100 * record.inference.confidence:g}% {record.inference.interval} intervals"
    return [*lines, f"Method: {record.background['method']}; {intervals}"]


def remarks(result: Findings) -> list[str]:
    """The notes, then each status other than "ok" that occurs, with where and what it means."""
    found: dict[str, list[str]] = {}
    for kind, efficiency in result.efficiencies.items():
        for status, n in Counter(efficiency.status.ravel()).items():
            where = f"{TITLES[kind]} in {n} of {efficiency.status.size} bins"
            found.setdefault(status, []).append(where)
        for part in (efficiency.total, *efficiency.projections.values()):
            found = {status: [] for status in np.unique(part.status)} | found
    occurring = (status for status in MEANINGS if status in found)
    return result.notes + [
        f"{', '.join([s, *found[s]])}: {MEANINGS[s]}. {ADVICE[s]}" for s in occurring
    ]
