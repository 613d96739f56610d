"""Judging scores. Everything is weighted, and negative weights count as they are."""

from dataclasses import dataclass

import numpy as np

from ..stats import Array, effective_size


@dataclass(frozen=True)
class Roc:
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


@dataclass(frozen=True)
class Performance:
    roc: Roc
    folds: list[Roc]

    @classmethod
    def of(cls, scores: Array, is_signal: Array, weights: Array, folds: Array) -> "Performance":
        rows = [folds == fold for fold in np.unique(folds)]
        each = [Roc.of(scores[own], is_signal[own], weights[own]) for own in rows]
        return cls(Roc.of(scores, is_signal, weights), each)

    def summary(self) -> dict[str, object]:
        aucs = [fold.auc for fold in self.folds]
        return {
            "auc": self.roc.auc,
            "auc_spread": float(np.std(aucs, ddof=1)),
            "auc_folds": aucs,
            "rejection_at_90": float(self.roc.rejection(0.9)),
        }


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
