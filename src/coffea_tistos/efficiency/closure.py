"""Closure: TISTOS against the true efficiency, on simulation that keeps untriggered candidates."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from coffea_tistos import plots
from coffea_tistos.background import remove_background
from coffea_tistos.config.axes import is_category
from coffea_tistos.config.definition import Estimation
from coffea_tistos.config.methods import Count
from coffea_tistos.efficiency.estimates import TITLES, Estimate
from coffea_tistos.efficiency.grouping import Grouping, categories_of, kinds_of
from coffea_tistos.efficiency.sample import Limits
from coffea_tistos.errors import InputError
from coffea_tistos.fill.counts import Counts
from coffea_tistos.stats import Array
from coffea_tistos.tables import html_table, text_table


@dataclass(frozen=True, repr=False)
class Closure:
    """
    Attributes
    ----------
    true_total, true_bins
        The fraction of all candidates that is in each category.
    totals
        For each number of bins, from 1 to the binning that was filled, the TISTOS totals.
    """

    true_total: dict[str, float]
    true_bins: dict[str, Array]
    totals: dict[int, dict[str, Estimate]]

    def bias(self, kind: str) -> Array:
        return np.array([row[kind].value for row in self.totals.values()]) - self.true_total[kind]

    def plot(self, ax: Any = None) -> Any:
        """The bias of each total against the number of bins."""
        ax = ax or plots.new_figure().subplots()
        ax.axhline(0, color="0.6", lw=1)
        for kind in self.true_total:
            errors = [row[kind].error for row in self.totals.values()]
            ax.errorbar(list(self.totals), self.bias(kind), errors, marker="o", label=TITLES[kind])
        ax.set(xscale="log", xlabel="Number of bins", ylabel="TISTOS minus true efficiency")
        ax.legend()
        return ax

    def _table(self) -> tuple[list[str], list[list[str]]]:
        rows = [[str(n), *(part.cell() for part in row.values())] for n, row in self.totals.items()]
        true = ["true", *(f"{value:.4f}" for value in self.true_total.values())]
        return ["bins", *(TITLES[kind] for kind in self.true_total)], [*rows, true]

    def __repr__(self) -> str:
        return text_table(*self._table())

    def _repr_html_(self) -> str:
        return html_table(*self._table())


def closure(counts: Counts) -> Closure:
    """Compare TISTOS with the truth, merging the bins of truth-matched counts step by step."""
    if "none" not in counts.cells:
        raise InputError(
            "closure needs simulation that keeps candidates that are neither TIS nor TOS"
        )
    cells = counts.values.sum(axis=-1) if counts.mass else counts.values
    passed = {kind: cells[counts.holds(kind)].sum(axis=0) for kind in kinds_of(counts)}
    totals = {}
    for merged in _coarser(counts):
        yields = remove_background(merged, Count()).yields["signal"].combine(categories_of(merged))
        found = Grouping(yields, merged.axes, list(passed), Limits(), Estimation()).efficiencies()
        totals[len(yields.value)] = {kind: part.total for kind, part in found.items()}
    with np.errstate(invalid="ignore"):
        return Closure(
            {kind: float(part.sum() / cells.sum()) for kind, part in passed.items()},
            {kind: part / cells.sum(axis=0) for kind, part in passed.items()},
            dict(sorted(totals.items())),
        )


def _coarser(counts: Counts) -> Iterator[Counts]:
    yield counts.rebin(dict.fromkeys(axis.name for axis in counts.axes))
    ordered = [axis for axis in counts.axes if not is_category(axis)]
    longest = max(map(len, ordered), default=1)
    for step in sorted({-(-longest // n) for n in np.geomspace(1, longest, 8).astype(int)}):
        yield counts.rebin({axis.name: [*axis.edges[:-1:step], axis.edges[-1]] for axis in ordered})
