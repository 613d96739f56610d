"""Judging scores and cuts on them. Everything is weighted; negative weights count as they are."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..efficiency.estimate import Efficiency
from ..measurement import Measurement
from ..settings import Axis, PassFail, to_axis
from ..stats import Array, effective_size
from .samples import Classes, Rows

MASS_BINS = 8


class Roc(NamedTuple):
    background: Array
    signal: Array

    @classmethod
    def of(cls, scores: Array, is_signal: Array, weights: Array) -> "Roc":
        from sklearn.metrics import roc_curve

        curve = roc_curve(is_signal, scores, sample_weight=weights, drop_intermediate=False)
        return cls(*curve[:2])

    @property
    def auc(self) -> float:
        return float(np.trapezoid(self.signal, self.background))

    def rejection(self, efficiency: Array | float) -> Array:
        """One minus the background efficiency, at a signal efficiency."""
        kept = np.interp(efficiency, np.maximum.accumulate(self.signal), self.background)
        return 1 - np.asarray(kept)


class Performance(NamedTuple):
    roc: Roc
    folds: list[Roc]

    @classmethod
    def of(cls, scores: Array, is_signal: Array, weights: Array, folds: Array) -> "Performance":
        rows = [folds == fold for fold in np.unique(folds)]
        each = [Roc.of(scores[own], is_signal[own], weights[own]) for own in rows]
        return cls(Roc.of(scores, is_signal, weights), each)

    def summary(self) -> dict[str, object]:
        aucs = [fold.auc for fold in self.folds]
        spread = {"auc_spread": float(np.std(aucs, ddof=1)), "auc_folds": aucs}
        return {"auc": self.roc.auc, **spread, "rejection_at_90": float(self.roc.rejection(0.9))}


def kolmogorov_smirnov(first: tuple[Array, Array], second: tuple[Array, Array]) -> float:
    """The p-value of the two-sample test for (values, weights), at their effective sizes."""
    from scipy.special import kolmogorov

    _, position = np.unique(np.concatenate([first[0], second[0]]), return_inverse=True)
    steps = np.concatenate([first[1] / first[1].sum(), -second[1] / second[1].sum()])
    distance = np.abs(np.bincount(position, steps).cumsum()).max()
    size = 1 / sum(1 / effective_size(w.sum(), w @ w) for _, w in (first, second))
    return float(kolmogorov(np.sqrt(size) * distance))


def threshold_for(scores: Array, weights: Array, efficiency: float) -> float:
    """The highest t for which score >= t keeps at least this share of the weight."""
    order = np.argsort(-scores)
    reached = weights[order].cumsum() >= (efficiency - 1e-12) * weights.sum()
    return float(scores[order][reached.argmax()])


class Selection(NamedTuple):
    """A cut on the score, or a reference. `passes` has a flag for each candidate of each class."""

    threshold: float | None
    passes: dict[str, Array]


def selections_of(
    classes: Classes, scores: dict[str, Array], targets: Sequence[float], cuts: Mapping[str, str]
) -> dict[str, Selection]:
    """A working point for each target, and each of `cuts` with one that keeps as much."""
    signal = classes["signal"]

    def working_point(efficiency: float) -> Selection:
        threshold = threshold_for(scores["signal"], signal.weights, efficiency)
        return Selection(threshold, {name: own >= threshold for name, own in scores.items()})

    found = {f"BDT at {100 * target:g}%": working_point(target) for target in targets}
    for name, cut in cuts.items():
        found[name] = Selection(None, {role: table.truths[cut] for role, table in classes.items()})
        kept = np.average(signal.truths[cut], weights=signal.weights)
        found[f"BDT matched to {name}"] = working_point(kept)
    return found


def efficiency(table: Rows, passes: Array, axis: Axis | None = None) -> Efficiency:
    """In total, and against an axis whose name is one of the table's expressions."""
    events = {"the flag": passes, "the weight": table.weights}
    events |= {axis.name: table.values[axis.name]} if axis else {}
    measurement = Measurement(trigger=PassFail("the flag"), axes=axis, weights="the weight")
    return measurement.estimate(measurement.fill(events)).passing


def with_preselection(kept: Rows, passes: Array, rejected: Rows) -> Efficiency:
    """The efficiency among all candidates, of which the preselection has rejected some."""
    return efficiency(Rows.join([kept, rejected]), np.pad(passes, (0, len(rejected))))


def sculpting(background: Rows, passes: Array, mass: str) -> tuple[Efficiency, float]:
    """The background's efficiency against the mass, and the p-value that it is flat."""
    from scipy.special import chdtrc

    values = background.values[mass].astype(float)
    edges = np.nanquantile(values, np.linspace(0, 1, MASS_BINS + 1))
    edges[-1] = np.nextafter(edges[-1], np.inf)
    axis = to_axis({"name": mass, "edges": np.unique(edges).tolist()})
    found = efficiency(background, passes, axis)
    difference = found.value - found.total.value
    error = np.where(difference > 0, found.value - found.low, found.high - found.value)
    pulls = (difference[error > 0] / error[error > 0]) ** 2
    return found, float(chdtrc(max(np.isfinite(difference).sum() - 1, 1), pulls.sum()))
