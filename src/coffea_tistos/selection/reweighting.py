"""Giving the signal the background's distribution in some variables."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..counts import bin_number
from ..errors import InputError
from ..settings import Axis, is_category
from ..stats import Array
from .metrics import largest_gap
from .rows import Classes

DIFFERENT = 0.05  # the p-value below which a cell is split
MAX_SPLITS = 14
FEW, LARGE = 10, 10.0  # so few signal candidates cannot carry so large a factor


def reweighted(
    classes: Classes, passes: Mapping[str, Array], axes: Sequence[Axis]
) -> tuple[Classes, list[str]]:
    """And notes on what was left out, because only one class lives there.

    It starts from the bins, and those beyond each axis. Wherever the classes still differ within
    one, it is split at the point where they differ most.
    """
    signal, background = classes["signal"], classes["background"]
    is_signal = np.arange(len(signal) + len(background)) < len(signal)
    weights = np.concatenate(
        [signal.weights * passes["signal"], background.weights * passes["background"]]
    )
    values = [
        np.concatenate([own.values[axis.name] for own in (signal, background)]) for axis in axes
    ]
    numbers = [bin_number(axis, own) for axis, own in zip(axes, values, strict=True)]
    bins = np.ravel_multi_index(numbers, [len(axis) + 2 for axis in axes])
    ordered = [own for axis, own in zip(axes, values, strict=True) if not is_category(axis)]
    order, cell = np.argsort(bins, kind="stable"), np.empty(len(bins), int)
    starts = np.split(order, np.flatnonzero(np.diff(bins[order])) + 1)
    each = (
        own
        for rows in starts
        for own in _cells(rows, ordered, is_signal, weights.clip(0), MAX_SPLITS)
    )
    for i, rows in enumerate(each):
        cell[rows] = i

    own, wanted, entries = (
        np.bincount(cell, w)
        for w in (weights * is_signal, weights * ~is_signal, is_signal & (weights > 0))
    )
    is_matched = (own > 0) & (wanted > 0)
    if is_matched.any():
        is_large = wanted * own[is_matched].sum() > LARGE * own * wanted[is_matched].sum()
        is_matched &= ~is_large | (entries >= FEW)
    names = " and ".join(axis.name for axis in axes)
    if not is_matched.any():
        raise InputError(
            f"signal and background do not overlap in {names}, so cannot be reweighted"
        )
    factors = np.divide(wanted, own, out=np.zeros_like(own), where=is_matched)
    factors *= own[is_matched].sum() / wanted[is_matched].sum()
    kept, notes = is_matched[cell], []
    lost = [1 - sums[is_matched].sum() / sums.sum() for sums in (own, wanted)]
    if max(map(abs, lost)) > 5e-4:
        spans = (
            f"{x[kept].min():.4g} to {x[kept].max():.4g}"
            for x in ordered
            if np.isfinite(x[kept]).all()
        )
        notes.append(
            f"Reweighting in {names} left out {lost[0]:.1%} of the signal and {lost[1]:.1%} of the "
            f"background, which the other class cannot match. The models saw {' and '.join(spans)}."
        )
    signal = signal.weighted(factors[cell[is_signal]])[kept[is_signal]]
    return {"signal": signal, "background": background[kept[~is_signal]]}, notes


def _cells(
    rows: Array, values: list[Array], is_signal: Array, weights: Array, splits: int
) -> Iterator[Array]:
    both = [rows[(is_signal[rows] == label) & (weights[rows] > 0)] for label in (True, False)]
    is_open = splits and all(map(len, both))
    gaps = [(largest_gap(*((x[own], weights[own]) for own in both)), x) for x in values if is_open]
    if not gaps or (best := min(gaps, key=lambda gap: gap[0].p_value))[0].p_value > DIFFERENT:
        yield rows
        return
    is_below = best[1][rows] <= best[0].at
    for part in (rows[is_below], rows[~is_below]):
        yield from _cells(part, values, is_signal, weights, splits - 1)
