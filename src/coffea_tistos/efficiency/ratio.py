"""From an estimate and its gradient to its interval, and to the statuses that any can have."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from pydantic import Field, NonNegativeInt

from ..background.yields import Yields
from ..settings import Settings
from ..stats import Array, Status, raise_to
from ..stats.intervals import CONFIDENCE, Interval, generalised_wilson, poisson, wilson

RIVAL_BIAS = 0.7  # of the error; from here on a failing assumption sets the status


class Inference(Settings):
    """None of this changes what is filled. `Measurement` explains each."""

    interval: Interval = "generalised-wilson"
    confidence: float = Field(default=CONFIDENCE, gt=0, lt=1)
    unfiltered: bool = False
    min_entries: NonNegativeInt = 0


class Ratio(NamedTuple):
    """For each group. `own_variance` and `factors` split the covariance as in `Yields`."""

    value: Array
    low: Array
    high: Array
    status: Array
    own_variance: Array
    factors: Array
    extrapolated: Array
    for_bins: dict[str, Array]  # what sums and fits over these groups need

    def flagged(self, reasons: Mapping[Status, Array]) -> Ratio:
        each = (raise_to(self.status, reason, applies) for reason, applies in reasons.items())
        return self._replace(status=np.maximum.reduce([*each]))


def sum_by(index: Array, values: Array, size: int) -> Array:
    columns = values.reshape(len(values), -1).T
    sums = [np.bincount(index, column, size) for column in columns]
    return np.array(sums).T.reshape(size, *values.shape[1:])


class Linear:
    """`rows` are how each group's estimate, and its tagged sample's relative size, follow a bin."""

    def __init__(self, yields: Yields, groups: Array, rows: Array) -> None:
        self.yields, self.groups, self.rows = yields, groups, rows
        self.own = sum_by(groups, rows @ yields.covariance @ rows.mT, groups.max() + 1)
        self.factors = sum_by(groups, rows @ yields.factors, groups.max() + 1)
        self.covariance = self.own + self.factors @ yields.coupling @ self.factors.mT
        self.error = np.sqrt(self.covariance[:, 0, 0].clip(0))

    def shift(self, changes: Array) -> Array:
        return np.bincount(self.groups, (self.rows[:, 0] * changes).sum(axis=1))

    def ratio(
        self, estimate: Array, n_effective: Array, extrapolated: Array, options: Inference
    ) -> tuple[Ratio, Array]:
        """And the error that a bias is compared with, which does not vanish at 0 and 1."""
        moments = _moments(estimate, self.covariance, n_effective)
        low, high = _bounds(estimate, n_effective, moments, options)
        margin, status = np.maximum(self.error, 1 / n_effective), np.zeros(len(estimate), int)
        is_biased = abs(self.shift(self.yields.bias)) > RIVAL_BIAS * margin
        own = np.maximum(self.yields.status, self.yields.blame * is_biased[self.groups])
        np.maximum.at(status, self.groups, own)
        spread = self.own[:, 0, 0], self.factors[:, 0]
        reasons = {
            Status.CLIPPED: (estimate < -1e-12) | (estimate > 1 + 1e-12),
            Status.UNCONSTRAINED: (low <= 0) & (high >= 1),
        }
        more = extrapolated, {"moments": np.column_stack([n_effective, *moments])}
        return Ratio(estimate, low, high, status, *spread, *more).flagged(reasons), margin


def _moments(p: Array, covariance: Array, n: Array) -> tuple[Array, Array, Array]:
    """Treat the estimate as n p passing and n (1 - p) failing candidates of the tagged sample.

    For one bin these are its own counts, in units of its weights. For Trig and for totals, the
    variance away from the estimate then grows as it does for the tagged counts, so the interval
    stays open where the propagated variance vanishes.
    """
    one = np.ones_like(p)
    to_counts = n[:, None, None] * np.stack([np.stack([one, p], 1), np.stack([-one, 1 - p], 1)], 1)
    moments = to_counts @ covariance @ to_counts.swapaxes(1, 2)
    return moments[:, 0, 0], moments[:, 1, 1], moments[:, 0, 1]


def _bounds(
    p: Array, n: Array, spread: tuple[Array, Array, Array], options: Inference
) -> tuple[Array, Array]:
    counts = n * p, n * (1 - p)
    if options.interval == "wilson":
        return wilson(*counts, confidence=options.confidence)
    low, high = generalised_wilson(*counts, *spread, confidence=options.confidence)
    if options.interval == "poisson":
        bounds = np.clip(poisson(*counts, *spread, confidence=options.confidence), 0, 1)
        low, high = np.where(bounds[1] - bounds[0] > 1e-6 / n, bounds, (low, high))
    return low, high
