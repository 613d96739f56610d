"""Confidence intervals for an efficiency k / (k + f).

Use `generalised_wilson` whenever the yields are not plain counts. `wilson` ignores the variance
that background subtraction adds, and `poisson` fails near 0 and 1; both serve for comparison.
"""

from statistics import NormalDist
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array

__all__ = ["CONFIDENCE", "Interval", "generalised_wilson", "poisson", "wilson", "z_score"]

Interval = Literal["generalised-wilson", "wilson", "poisson"]
CONFIDENCE = 0.68


def z_score(confidence: float) -> float:
    """Half the width, in standard deviations, of a central normal interval."""
    return NormalDist().inv_cdf(0.5 + confidence / 2)


def wilson(
    passed: ArrayLike, failed: ArrayLike, *, confidence: float = CONFIDENCE
) -> tuple[Array, Array]:
    """Bounds of the Wilson score interval for plain counts; NaN where there are none."""
    return generalised_wilson(passed, failed, passed, failed, confidence=confidence)


def generalised_wilson(
    passed: ArrayLike,
    failed: ArrayLike,
    var_passed: ArrayLike,
    var_failed: ArrayLike,
    covariance: ArrayLike = 0.0,
    *,
    confidence: float = CONFIDENCE,
) -> tuple[Array, Array]:
    """Bounds of the Wilson interval for yields whose variance is not Poisson's.

    Dembinski and Schmelling, arXiv:2110.00294, eq. 44, with a covariance term added. With
    n = k + f, s_k = var(k) - k and s_f = var(f) - f, it holds the p in [0, 1] for which

        (k - n p)^2 <= z^2 [n p (1 - p) + (1 - p)^2 s_k + p^2 s_f - 2 p (1 - p) cov(k, f)]

    Where no p does, because k / n lies far outside [0, 1], the estimate is moved to the boundary
    and keeps its variances. Bounds are NaN for n <= 0.
    """
    k, f, var_k, var_f, cov = _floats(passed, failed, var_passed, var_failed, covariance)
    z = z_score(confidence)
    n = np.where(k + f > 0, k + f, np.nan)
    inside = np.clip(k, 0, n)
    low, high = _accepted(z, k, n, var_k - k, var_f - f, cov)
    for excess in ((var_k - inside, var_f - (n - inside), cov), (0.0, 0.0, 0.0)):
        empty = ~(high - low > 1e-12)
        low, high = np.where(empty, _accepted(z, inside, n, *excess), (low, high))
    return np.minimum(low, inside / n), np.maximum(high, inside / n)


def variance_at(p: Array, k: Array, f: Array, var_k: Array, var_f: Array, cov: Array) -> Array:
    """That of k / (k + f) if the truth is p, as in `generalised_wilson`."""
    excess = (1 - p) ** 2 * (var_k - k) + p**2 * (var_f - f) - 2 * p * (1 - p) * cov
    return ((k + f) * p * (1 - p) + excess) / (k + f) ** 2


def _floats(*given: ArrayLike) -> tuple[Array, ...]:
    return np.broadcast_arrays(*(np.asarray(x, dtype=float) for x in given))


def _accepted(
    z: float, k: Array, n: Array, s_k: Array | float, s_f: Array | float, cov: Array | float
) -> tuple[Array, Array]:
    """The smallest and largest p in [0, 1] with a p^2 + b p + c <= 0, or NaN."""
    a = n**2 + z**2 * (n - s_k - s_f - 2 * cov)
    b = -2 * k * n - z**2 * (n - 2 * s_k - 2 * cov)
    c = k**2 - z**2 * s_k
    with np.errstate(divide="ignore", invalid="ignore"):
        q = -(b + np.copysign(np.sqrt(b**2 - 4 * a * c), b)) / 2
        roots = np.stack([q / a, c / q])
    roots = np.where((roots >= 0) & (roots <= 1), roots, np.nan)
    ends = np.stack([np.where(c <= 0, 0.0, np.nan), np.where(a + b + c <= 0, 1.0, np.nan)])
    points = np.concatenate([roots, ends])
    return np.fmin.reduce(points), np.fmax.reduce(points)


def poisson(
    passed: ArrayLike,
    failed: ArrayLike,
    var_passed: ArrayLike,
    var_failed: ArrayLike,
    covariance: ArrayLike = 0.0,
    *,
    confidence: float = CONFIDENCE,
) -> tuple[Array, Array]:
    """Symmetric bounds from linear error propagation. They can leave [0, 1]."""
    k, f, var_k, var_f, cov = _floats(passed, failed, var_passed, var_failed, covariance)
    n = np.where(k + f > 0, k + f, np.nan)
    variance = (f**2 * var_k + k**2 * var_f - 2 * k * f * cov) / n**4
    half_width = z_score(confidence) * np.sqrt(np.maximum(variance, 0))
    return k / n - half_width, k / n + half_width
