"""The TISTOS estimator (LHCb-PUB-2014-039) for any group of bins, with its interval.

A bin, a slice and a total are all the same thing: the efficiencies of blocks of bins, averaged
with their N_sel as weights. That is sum(N_category) / sum(N_sel). Tag and probe is the TOS
efficiency, with the failing probes for TIS only and the passing ones for TISTOS.
"""

import numpy as np

from ..background.yields import Yields
from ..stats import Array, Status
from .pooling import TIS, TISTOS, TOS, TRIG, variance_of
from .ratio import RIVAL_BIAS, Inference, Linear, Ratio, sum_by

TAGS = {"tos": TIS, "pass": TIS, "trig": TIS, "tis": TOS}
TOLERATED_BIAS = 0.1  # of the error; below it the published formula is left as it is
CLEAR_BIAS = 1.5  # likewise; from here on the variables that were not adjusted for set the status
_COUNTED = {"tos": TOS, "tis": TIS, "trig": TRIG}


def log_selected_gradient(value: Array) -> Array:
    """Of log N_sel = log(TIS * TOS / TISTOS), by the four columns."""
    tis, tos, tistos = (value @ category[:, None] for category in (TIS, TOS, TISTOS))
    return TIS / tis + TOS / tos - TISTOS / tistos


@np.errstate(all="ignore")
def ratio_in_groups(
    kind: str,
    yields: Yields,
    blocks: Array,
    groups: Array,
    dead: Array,
    options: Inference,
    correlation: float = 0,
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

    moves_weight = (local - estimate[parent])[:, None] * log_selected_gradient(value)
    gradient = weight[:, None] * (slope + np.where(alone[:, None], 0, moves_weight))
    rows = np.stack([gradient, (weight / tagged)[:, None] * tag], axis=1)
    rows = np.where(live[:, None, None] & np.isfinite(rows), rows, 0)[blocks]
    linear = Linear(yields, groups, rows)

    # The capture-recapture term of N_sel is too large on average. Chapman's correction removes
    # that; a block that is alone in its group needs none.
    noise = np.bincount(blocks, variance_of(yields, TISTOS), n_blocks)
    excess = value[:, 0] * value[:, 1] / tistos * noise / (tistos**2 + noise) / selected
    bias = -estimate * over_blocks(np.where(alone, 0, weight * (1 - weight) * excess))
    estimate -= np.sign(bias) * np.maximum(np.abs(bias) - TOLERATED_BIAS * linear.error, 0)

    unit = (tallies[:, :, 2] @ tag) / (tallies[:, :, 1] @ tag)
    n_effective = 1 / over_blocks(weight**2 * unit / tagged)
    dead_share = np.bincount(blocks, yields.value @ TIS * dead, n_blocks) / (value @ TIS)
    extrapolated = over_blocks(weight * np.nan_to_num(dead_share).clip(0, 1))
    several = np.bincount(groups, yields.tallies[:, :3, 0].any(axis=1), n_groups) > 1
    ratio, margin = linear.ratio(estimate, n_effective, extrapolated, options)
    own = _bias(kind, local, value, sum_by(blocks, yields.covariance, n_blocks))
    ratio.for_bins.update(tagged=over_blocks(tagged), bias=over_blocks(np.where(alone, own, 0)))

    # If the logits of the two chances covary, TISTOS is too large by this much.
    chances = [np.nan_to_num(tistos / (value @ own)).clip(0, 1)[blocks] for own in (TIS, TOS)]
    too_many = correlation * (1 - chances[0]) * (1 - chances[1]) * (yields.value @ TISTOS)
    hidden = linear.shift(too_many[:, None] * (3 * TISTOS - TIS - TOS))
    needs_selected = ~alone | (kind == "trig")
    lacks_tistos = over_blocks(needs_selected & ~(tistos > 0)) > 0
    lacks_signal = ~(tagged > 0) | (needs_selected & (tistos > 0) & ~(selected > 0))
    no_signal = (over_blocks(lacks_signal) > 0) | (~np.isfinite(ratio.low) & ~lacks_tistos)
    return ratio.flagged(
        {
            Status.EXTRAPOLATED: several & (extrapolated * estimate > RIVAL_BIAS * margin),
            Status.CORRELATED: abs(hidden) > CLEAR_BIAS * margin,
            Status.NO_TISTOS: lacks_tistos,
            Status.NO_SIGNAL: no_signal,
            Status.EMPTY: over_blocks(tallies[:, :, 0] @ tag) == 0,
        }
    )


def _bias(kind: str, estimate: Array, value: Array, covariance: Array) -> Array:
    """Of a ratio whose denominator fluctuates, damped as by Beale where that is very noisy."""

    def between(first: Array, second: Array) -> Array:
        return first @ covariance @ second / (value @ second)

    tag = TAGS[kind]
    if kind != "trig":
        noise = between(tag, tag) / (value @ tag)
        return (estimate * noise - between(TISTOS, tag) / (value @ tag)) / (1 + noise)
    signs, factors = np.array([1, 1, -1, -1]), (TRIG, TISTOS, TIS, TOS)
    relative = np.array([[between(a, b) / (value @ a) for a in factors] for b in factors])
    second_order = np.einsum("i,ijb,j->b", signs, relative, signs) - np.einsum(
        "i,iib->b", signs, relative
    )
    return estimate * second_order / 2 / (1 + relative[2, 2] + relative[3, 3])


@np.errstate(all="ignore")
def adjusted_ratio(kind: str, yields: Yields, groups: Array, options: Inference) -> Ratio:
    """For yields with two more columns: N_sel, and the part of it where nothing is measured."""
    value, tallies = (
        sum_by(groups, own, groups.max() + 1) for own in (yields.value, yields.tallies)
    )
    counted, tag = (np.pad(own, (0, 2)) for own in (_COUNTED[kind], TAGS[kind]))
    selected, blind, tagged = value[:, -2], value[:, -1], value @ tag
    estimate = value @ counted / selected
    gradient = (counted - estimate[:, None] * np.eye(6)[-2]) / selected[:, None]
    rows = np.nan_to_num(np.stack([gradient, tag / tagged[:, None]], axis=1), posinf=0, neginf=0)
    n_effective = tagged * (tallies[:, :, 1] @ tag) / (tallies[:, :, 2] @ tag)
    extrapolated = np.nan_to_num(blind / selected).clip(0, 1)
    ratio, margin = Linear(yields, groups, rows[groups]).ratio(
        estimate, n_effective, extrapolated, options
    )
    ratio.for_bins.update(tagged=selected)
    return ratio.flagged(
        {
            Status.EXTRAPOLATED: extrapolated * estimate > RIVAL_BIAS * margin,
            Status.NO_SIGNAL: ~((selected > 0) & (tagged > 0) & np.isfinite(ratio.low)),
            Status.EMPTY: tallies[:, :, 0] @ tag == 0,
        }
    )
