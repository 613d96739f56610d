"""The TISTOS estimator (LHCb-PUB-2014-039) for any group of bins, with its interval.

A bin, a slice and a total are all the same thing: the efficiencies of blocks of bins, averaged
with their N_sel as weights. That is sum(N_category) / sum(N_sel). Tag and probe is the TOS
efficiency, with the failing probes for TIS only and the passing ones for TISTOS.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from pydantic import Field, NonNegativeInt

from ..background.yields import Yields
from ..settings import Settings
from ..stats import Array, Status, raise_to
from ..stats.intervals import CONFIDENCE, Interval, generalised_wilson, poisson, wilson
from .pooling import TIS, TISTOS, TOS, TRIG, variance_of

TAGS = {"tos": TIS, "pass": TIS, "trig": TIS, "tis": TOS}
TOLERATED_BIAS = 0.1  # of the error; below it the published formula is left as it is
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


def sum_by(index: Array, values: Array, size: int) -> Array:
    columns = values.reshape(len(values), -1).T
    sums = [np.bincount(index, column, size) for column in columns]
    return np.array(sums).T.reshape(size, *values.shape[1:])


def log_selected_gradient(value: Array) -> Array:
    """Of log N_sel = log(TIS * TOS / TISTOS), by the four columns."""
    tis, tos, tistos = (value @ category[:, None] for category in (TIS, TOS, TISTOS))
    return TIS / tis + TOS / tos - TISTOS / tistos


@np.errstate(all="ignore")
def ratio_in_groups(
    kind: str, yields: Yields, blocks: Array, groups: Array, dead: Array, options: Inference
) -> Ratio:
    """For each bin: its block, which lies in one group; its group; if it is below the threshold."""
    n_blocks, n_groups = blocks.max() + 1, groups.max() + 1
    parent = np.zeros(n_blocks, int)
    parent[blocks] = groups

    def over_blocks(part: Array) -> Array:
        return np.bincount(parent, np.where(live, part, 0), n_groups)

    tag = TAGS[kind]
    value, tallies = (sum_by(blocks, part, n_blocks) for part in (yields.value, yields.tallies))
    live = np.any(tallies[:, :3, 0], axis=1)
    alone = over_blocks(np.ones(n_blocks))[parent] == 1
    tagged, tistos = value @ tag, value @ TISTOS
    selected = (value @ TIS) * (value @ TOS) / tistos
    weight = np.where(alone, 1, selected / over_blocks(selected)[parent])
    if kind == "trig":
        local = value @ TRIG / selected
        slope = TRIG / selected[:, None] - local[:, None] * log_selected_gradient(value)
    else:
        local = tistos / tagged
        slope = (TISTOS - local[:, None] * tag) / tagged[:, None]
    estimate = over_blocks(weight * local)

    # The estimate, and the relative size of the tagged sample, to first order in the yields.
    moves_weight = (local - estimate[parent])[:, None] * log_selected_gradient(value)
    gradient = weight[:, None] * (slope + np.where(alone[:, None], 0, moves_weight))
    rows = np.stack([gradient, (weight / tagged)[:, None] * tag], axis=1)
    rows = np.where(live[:, None, None] & np.isfinite(rows), rows, 0)[blocks]
    own = sum_by(groups, rows @ yields.covariance @ rows.swapaxes(1, 2), n_groups)
    factors = sum_by(groups, rows @ yields.factors, n_groups)
    covariance = own + factors @ yields.coupling @ factors.swapaxes(1, 2)
    error = np.sqrt(covariance[:, 0, 0].clip(0))

    # The capture-recapture term of N_sel is too large on average. Chapman's correction removes
    # that; a block that is alone in its group needs none.
    noise = np.bincount(blocks, variance_of(yields, TISTOS), n_blocks)
    excess = value[:, 0] * value[:, 1] / tistos * noise / (tistos**2 + noise) / selected
    bias = -estimate * over_blocks(np.where(alone, 0, weight * (1 - weight) * excess))
    estimate -= np.sign(bias) * np.maximum(np.abs(bias) - TOLERATED_BIAS * error, 0)

    unit = (tallies[:, :, 2] @ tag) / (tallies[:, :, 1] @ tag)
    n_effective = 1 / over_blocks(weight**2 * unit / tagged)
    low, high = _bounds(estimate, covariance, n_effective, options)

    needs_selected = ~alone | (kind == "trig")
    status = np.zeros(n_groups, int)
    np.maximum.at(status, groups, yields.status)
    lacks_tistos = over_blocks(needs_selected & ~(tistos > 0)) > 0
    lacks_signal = ~(tagged > 0) | (needs_selected & (tistos > 0) & ~(selected > 0))
    dead_share = np.bincount(blocks, yields.value @ TIS * dead, n_blocks) / (value @ TIS)
    extrapolated = over_blocks(weight * np.nan_to_num(dead_share).clip(0, 1))
    method_bias = np.bincount(groups, (rows[:, 0] * yields.bias).sum(axis=1), n_groups)
    margin = RIVAL_BIAS * np.maximum(error, 1 / n_effective)
    several = np.bincount(groups, yields.tallies[:, :3, 0].any(axis=1), n_groups) > 1
    np.maximum.at(status, groups, yields.blame * (np.abs(method_bias) > margin)[groups])
    for reason, applies in {
        Status.CLIPPED: (estimate < -1e-12) | (estimate > 1 + 1e-12),
        Status.UNCONSTRAINED: (low <= 0) & (high >= 1),
        Status.EXTRAPOLATED: several & (extrapolated * estimate > margin),
        Status.NO_TISTOS: lacks_tistos,
        Status.NO_SIGNAL: (over_blocks(lacks_signal) > 0) | (~np.isfinite(low) & ~lacks_tistos),
        Status.EMPTY: over_blocks(tallies[:, :, 0] @ tag) == 0,
    }.items():
        status = raise_to(status, reason, applies)
    return Ratio(estimate, low, high, status, own[:, 0, 0], factors[:, 0], extrapolated)


def _bounds(p: Array, covariance: Array, n: Array, options: Inference) -> tuple[Array, Array]:
    """Treat the estimate as n p passing and n (1 - p) failing candidates of the tagged sample.

    For one bin these are its own counts, in units of its weights. For Trig and for totals, the
    variance away from the estimate then grows as it does for the tagged counts, so the interval
    stays open where the propagated variance vanishes.
    """
    one = np.ones_like(p)
    to_counts = n[:, None, None] * np.stack([np.stack([one, p], 1), np.stack([-one, 1 - p], 1)], 1)
    moments = to_counts @ covariance @ to_counts.swapaxes(1, 2)
    counts = n * p, n * (1 - p)
    spread = moments[:, 0, 0], moments[:, 1, 1], moments[:, 0, 1]
    if options.interval == "wilson":
        return wilson(*counts, confidence=options.confidence)
    low, high = generalised_wilson(*counts, *spread, confidence=options.confidence)
    if options.interval == "poisson":
        bounds = np.clip(poisson(*counts, *spread, confidence=options.confidence), 0, 1)
        low, high = np.where(bounds[1] - bounds[0] > 1e-6 / n, bounds, (low, high))
    return low, high
