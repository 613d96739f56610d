"""Closure: TISTOS against the true efficiency, on simulation that keeps untriggered candidates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import plots
from ..background import Count
from ..background.parts import extract
from ..background.yields import Yields
from ..counts import TALLIES, Cell, Counts, Ledger
from ..counts.cells import BY_SUBSAMPLE, VALUES, VARIANCES
from ..errors import InputError
from ..settings import PassFail, is_category
from ..settings.look import Label
from ..stats import Array
from ..tables import TITLES, Table, Tabular, interval
from .estimate import Estimate
from .grouping import Grouping, in_categories
from .ratio import Inference
from .sample import Limits


@dataclass(frozen=True, repr=False)
class Closure(Tabular):
    """The true fraction in each category, and the TISTOS `totals` for each number of bins."""

    true_total: dict[str, float]
    true_bins: dict[str, Array]
    totals: dict[int, dict[str, Estimate]]
    adjusted: dict[str, Estimate]  # the totals with `adjust_for`

    def bias(self, kind: str) -> Array:
        return np.array([row[kind].value for row in self.totals.values()]) - self.true_total[kind]

    def plot(
        self,
        ax: "plots.Axes | None" = None,
        *,
        experiment: Label | str | None = None,
        **options: Any,
    ) -> "plots.Axes":
        """The bias of each total against the number of bins. `options` go to matplotlib."""
        errors = np.array([[own.error for own in row.values()] for row in self.totals.values()]).T
        biases = {TITLES[k]: (self.bias(k), errors[i]) for i, k in enumerate(self.true_total)}
        plots.add_label(
            ax := plots.draw_closure(ax, list(self.totals), biases, **options), experiment
        )
        return ax

    def to_dict(self) -> dict[str, object]:
        def stored(row: dict[str, Estimate]) -> dict[str, object]:
            keys = "value", "low", "high", "status"
            return {kind: {key: getattr(own, key) for key in keys} for kind, own in row.items()}

        totals = {"totals": {n: stored(row) for n, row in self.totals.items()}}
        return vars(self) | totals | {"adjusted": stored(self.adjusted)}

    def table(self) -> Table:
        rows = [[str(n), *map(interval, row.values())] for n, row in self.totals.items()]
        rows += [["adjusted", *map(interval, self.adjusted.values())]] if self.adjusted else []
        true = ["true", *(f"{value:.4f}" for value in self.true_total.values())]
        return Table(["bins", *(TITLES[kind] for kind in self.true_total)], [*rows, true])


def knows_truth(counts: Counts) -> bool:
    """Whether it kept the candidates that did not fire."""
    evident = [
        own
        for own, n in counts.ledger.exceptions.items()
        if n == 0 and own.spoils in ("tis", "tos")
    ]
    return Cell.NONE in counts.cells and not evident


def truth_of(counts: Counts, kind: str) -> Counts:
    """Every candidate as a probe, which passes if it is in this category."""
    if not knows_truth(counts):
        raise InputError(
            "closure needs unfiltered simulation, with candidates that are neither TIS nor TOS"
        )
    cells, kept = (
        np.array([~counts.holds(kind), counts.holds(kind)], float),
        (VALUES, VARIANCES, *TALLIES, BY_SUBSAMPLE),
    )
    layers = {
        own: np.tensordot(cells, counts.layers[own], 1) for own in kept if own in counts.layers
    }
    recipe = replace(counts.recipe, trigger=PassFail(kind), adjust_for=())
    return Counts(recipe, [Cell.FAIL, Cell.PASS], layers, Ledger(counts.ledger.flow))


def closure(counts: Counts) -> Closure:
    """Compare TISTOS with the truth, merging the bins of truth-matched counts step by step.

    >>> closure(measurement.replace(cuts="isSignal").read("simulation.root")).plot()
    """
    cells = counts.values.sum(axis=-1) if counts.recipe.mass else counts.values
    probes = {kind: truth_of(counts, kind).values[1] for kind in counts.recipe.trigger.kinds}
    passed = {kind: own.sum(axis=-1) if counts.recipe.mass else own for kind, own in probes.items()}
    totals = {}
    for merged in _coarser(counts):
        (signal,) = extract(merged, {}, Count(), {}).values()
        totals[len(signal.strata[0].value)] = _totals(signal.found.yields["signal"], merged)
    with np.errstate(invalid="ignore"):
        true_bins = {kind: part / cells.sum(axis=0) for kind, part in passed.items()}
    true_total = {kind: float(part.sum() / cells.sum()) for kind, part in passed.items()}
    (signal,) = extract(counts, {}, Count(), {}).values()
    adjusted = _totals(signal.adjusted, counts) if signal.adjusted else {}
    return Closure(true_total, true_bins, dict(sorted(totals.items())), adjusted)


def _totals(yields: Yields, counts: Counts) -> dict[str, Estimate]:
    grouping = Grouping(in_categories(yields, counts), counts.recipe, Limits(), Inference())
    return {kind: part.total for kind, part in grouping.efficiencies().items()}


def _coarser(counts: Counts) -> Iterator[Counts]:
    yield counts.rebin(dict.fromkeys(axis.name for axis in counts.axes))
    ordered = [axis for axis in counts.axes if not is_category(axis)]
    longest = max(map(len, ordered), default=1)
    for step in sorted({-(-longest // n) for n in np.geomspace(1, longest, 8).astype(int)}):
        yield counts.rebin({axis.name: [*axis.edges[:-1:step], axis.edges[-1]] for axis in ordered})
