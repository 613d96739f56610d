"""Judging scores and cuts on them. Everything is weighted; negative weights count as they are."""

from typing import NamedTuple

import numpy as np

from ..efficiency.estimate import Efficiency
from ..measurement import Measurement
from ..settings import Axis, PassFail
from ..stats import Array, effective_size
from .rows import Rows
from .working_points import equally_full

MASS_BINS = 8
MAX_POINTS = 20_000


class Roc(NamedTuple):
    background: Array
    signal: Array
    auc: float

    @classmethod
    def of(cls, scores: Array, is_signal: Array, weights: Array) -> "Roc":
        """A score of NaN is the worst."""
        order = np.argsort(-scores)
        ordered = np.nan_to_num(scores[order], copy=False, nan=-np.inf)
        is_last = np.append(ordered[1:] != ordered[:-1], True)
        sums = (
            np.append(0.0, (weights * own)[order].cumsum()[is_last])
            for own in (~is_signal, is_signal)
        )
        with np.errstate(invalid="ignore"):
            background, signal = (np.divide(own, own[-1], out=own) for own in sums)
        auc = (signal[1:] + signal[:-1]) @ np.diff(background) / 2
        shown = np.unique(
            np.linspace(0, len(signal) - 1, min(len(signal), MAX_POINTS)).round().astype(int)
        )
        return cls(background[shown], signal[shown], float(auc))

    def rejection(self, efficiency: Array | float) -> Array:
        """One minus the background efficiency, at a signal efficiency."""
        kept = np.interp(efficiency, np.maximum.accumulate(self.signal), self.background)
        return 1 - np.asarray(kept)


class Performance(NamedTuple):
    roc: Roc
    folds: list[Roc]

    @classmethod
    def of(cls, scores: Array, is_signal: Array, weights: Array, folds: Array) -> "Performance":
        rows = (folds == fold for fold in np.unique(folds))
        each = [Roc.of(scores[own], is_signal[own], weights[own]) for own in rows]
        return cls(Roc.of(scores, is_signal, weights), each)

    def summary(self) -> dict[str, object]:
        aucs = [fold.auc for fold in self.folds]
        spread = {"auc_spread": float(np.std(aucs, ddof=1)), "auc_folds": aucs}
        return {"auc": self.roc.auc, **spread, "rejection_at_90": float(self.roc.rejection(0.9))}


class Gap(NamedTuple):
    at: float
    p_value: float


def largest_gap(first: tuple[Array, Array], second: tuple[Array, Array]) -> Gap:
    """Kolmogorov and Smirnov's test for two (values, weights), at their effective sizes."""
    from scipy.special import kolmogorov

    if not (first[1].sum() > 0 and second[1].sum() > 0):
        return Gap(np.nan, 1.0)
    values, position = np.unique(np.concatenate([first[0], second[0]]), return_inverse=True)
    steps = np.concatenate([first[1] / first[1].sum(), -second[1] / second[1].sum()])
    distance = np.abs(np.bincount(position, steps).cumsum())
    size = 1 / sum(1 / effective_size(w.sum(), w @ w) for _, w in (first, second))
    return Gap(values[distance.argmax()], float(kolmogorov(np.sqrt(size) * distance.max())))


def efficiency(
    table: Rows, passes: Array, axis: Axis | None = None, rejected: Rows | None = None
) -> Efficiency:
    """In total, and against an axis in one of the table's expressions. The `rejected` all fail."""
    if rejected:
        table = Rows.join([table, rejected], names=[axis.name] if axis else [])
        passes = np.pad(passes, (0, len(rejected)))
    events = {"the flag": passes, "the weight": table.weights}
    events |= {axis.name: table.values[axis.name]} if axis else {}
    measurement = Measurement(trigger=PassFail("the flag"), axes=axis, weights="the weight")
    return measurement.estimate(measurement.fill(events)).passing


def sculpting(background: Rows, passes: Array, mass: str) -> tuple[Efficiency, float]:
    """The background's efficiency against the mass, and the p-value that it is flat."""
    from scipy.special import chdtrc

    found = efficiency(background, passes, equally_full(mass, background.values[mass], MASS_BINS))
    difference = found.value - found.total.value
    error = np.where(difference > 0, found.value - found.low, found.high - found.value)
    pulls = (difference[error > 0] / error[error > 0]) ** 2
    return found, float(chdtrc(max(np.isfinite(difference).sum() - 1, 1), pulls.sum()))
