"""Systematic shifts, and which part of each is more than noise."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..stats import Array

SIGNIFICANT, STANDS_ALONE = 2.0, 3.5  # standard deviations, of all bins together and of any one
CLEAR = 5.0  # from here on, a shift counts in full
RULE = (
    "A variation's shift is its value minus the nominal one. It counts as far as it exceeds its "
    "own statistical error, and only if it does so significantly. A source takes the largest shift "
    "of its variations in each bin, up and down alike. Sources add in quadrature."
)


class Shift(NamedTuple):
    """What one variation changes, the variance of that, and the part that is `kept`."""

    source: str
    value: Array
    variance: Array
    kept: Array

    @classmethod
    def of(cls, source: str, value: Array, variance: Array, error: Array) -> "Shift":
        """`error` is that of the nominal values, by which the bins are weighted."""
        kept, known = np.array(value, float), np.isfinite(value + variance) & (error > 0)
        if known.any():
            kept[known] = _beyond_noise(kept[known], variance[known], error[known] ** -2.0)
        return cls(source, value, variance, kept)


def _beyond_noise(shift: Array, variance: Array, weight: Array) -> Array:
    """The mean over the bins and the scatter around it are judged apart.

    After Barlow, hep-ex/0207026: a check that passes adds no uncertainty.
    """

    def share(square: Array, expected: Array, limit: Array) -> Array:
        is_real, is_clear = square > limit, square > CLEAR**2 * expected
        return np.sqrt(1 - expected / np.where(is_real & ~is_clear, square, np.inf)) * is_real

    weight = weight / weight.sum()
    mean, noise = weight @ shift, weight**2 @ variance
    kept = mean * share(mean**2, noise, SIGNIFICANT**2 * noise)
    parts = weight * (1 - weight) * variance
    limit = parts.sum() + SIGNIFICANT * np.sqrt(2 * parts @ parts)
    kept = kept + (shift - mean) * share(weight @ (shift - mean) ** 2, parts.sum(), limit)
    alone = share((shift - kept) ** 2, variance, STANDS_ALONE**2 * variance)
    # A bin that does not move has no noise to hide a shift in.
    return np.where((shift == 0) | (variance == 0), shift, kept + (shift - kept) * alone)


def by_source(shifts: Mapping[str, Shift]) -> dict[str, Array]:
    grouped: dict[str, list[Array]] = {}
    for shift in shifts.values():
        grouped.setdefault(shift.source, []).append(shift.kept)
    return {source: _largest(np.array(own)) for source, own in grouped.items()}


def _largest(shifts: Array) -> Array:
    """Opposite variations are turned one way first, or the bins would take signs at random."""
    flat = np.nan_to_num(shifts).reshape(len(shifts), -1)
    turned = shifts.T * np.where(flat @ flat[(flat**2).sum(axis=1).argmax()] < 0, -1, 1)
    return np.take_along_axis(turned.T, np.abs(shifts).argmax(axis=0)[None], 0)[0]


def filled(shift: Array) -> Array:
    """Where a variation is undefined, it takes its largest shift in any bin."""
    return np.nan_to_num(shift, nan=np.fmax.reduce(np.abs(shift), axis=None))
