"""One curve through the bins of an efficiency.

The likelihood is Wedderburn's quasi-likelihood (Biometrika 61, 439) with the variance of the
generalised Wilson interval. For plain counts that is the binomial likelihood.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..efficiency.estimate import Estimate
from ..errors import InputError
from ..stats import Array, finite_edges, normalised, rebinned
from ..stats.intervals import variance_at
from .curves import FIXED_RANGES, Curve

NODES = 40  # in each bin
Nodes = tuple[Array, Array]  # their positions and weights, as bins x nodes


class CurveFit(NamedTuple):
    values: Array
    factors: Array  # times its transpose, their covariance
    response: Array  # parameters x bins
    chi2: float
    ndf: int


def nodes_in(edges: Array, spectrum: Any, contents: Array) -> Nodes:
    """Without a finer `spectrum`, its logarithm is a smooth curve that gives the bins' contents."""
    from scipy.interpolate import PchipInterpolator

    edges = finite_edges(edges)
    fine = edges[:-1, None] + np.diff(edges)[:, None] * np.linspace(0, 1, NODES + 1)
    x, known = (fine[:, 1:] + fine[:, :-1]) / 2, contents > 0
    if spectrum is not None:
        spectrum = spectrum.to_hist() if hasattr(spectrum, "to_hist") else spectrum
        if getattr(spectrum, "ndim", 0) != 1 or not hasattr(spectrum, "axes"):
            raise InputError("the spectrum must be a histogram with one axis")
        own = (rebinned(spectrum.values(), spectrum.axes[0].edges, row) for row in fine)
        return x, normalised(np.array([*own]).clip(1e-100))
    weights = np.ones_like(x)
    centres, wanted = x.mean(axis=1)[known], np.log(contents[known] / np.diff(edges)[known])
    heights = wanted.copy()
    for _ in range(30 if len(centres) > 1 else 0):
        smooth, inside = PchipInterpolator(centres, heights), x.clip(centres[0], centres[-1])
        ends = np.where(x < inside, *(np.diff(heights) / np.diff(centres))[[0, -1]])
        weights = np.exp(smooth(inside) + (ends * (x - inside)).clip(-30, 30))
        heights += 0.7 * (wanted - np.log(weights.mean(axis=1)[known]))
    return x, normalised(weights)


def fit_curve(curve: Curve, bins: Estimate, nodes_of: Callable[[Array], Nodes]) -> CurveFit:
    """Its values are NaN if it fails."""
    from scipy.optimize import least_squares

    n_parameters, used = len(curve.parameters), np.isfinite(bins.value) & (bins.error > 0)
    response, nothing = np.zeros((n_parameters, len(used))), np.full(n_parameters, np.nan)
    failed = CurveFit(nothing, np.diag(nothing), response, np.nan, int(used.sum()) - n_parameters)
    if failed.ndf < 0:
        return failed
    x, weights = (own[used] for own in nodes_of(bins.details.get("tagged", 0 * used)))
    seen, variance, whiten = bins.unbiased[used], _variance(bins, used), _whitening(bins, used)
    steps, parts = np.polynomial.legendre.leggauss(24)
    steps = (steps[:, None] + 1) / 2

    def expected(values: Array) -> Array:
        return (curve(x, values) * weights).sum(axis=1)

    def pulls(values: Array) -> Array:
        """Their squares are the deviance, whose integrand is steepest near the expectation."""
        gap = seen - (mean := expected(values))
        integral = 2 * parts @ (steps * (1 - steps**2) / variance(mean + gap * steps**2))
        return whiten @ (gap * np.sqrt(integral))

    start, *limits = _start(curve, (x * weights).sum(axis=1), bins.value[used], np.ptp(x))
    scale = np.where(np.isin(curve.parameters, ["threshold", "width"]), start[2], 1)
    best = least_squares(pulls, start, bounds=limits, x_scale=scale)
    noise = np.sqrt(variance(expected(best.x)))
    slopes = whiten @ (np.einsum("bnp,bn->bp", curve.slopes(x, best.x), weights) / noise[:, None])
    # A parameter that the bins say nothing about is still within its limits.
    information = slopes.T @ slopes + np.diag(12 / np.subtract(*limits) ** 2)
    if not (best.success and np.isfinite(information).all()):
        return failed
    covariance = np.linalg.inv(information * np.outer(scale, scale)) * np.outer(scale, scale)
    response[:, used] = covariance @ slopes.T @ whiten / noise
    telling = int((noise > 0.3 * bins.error[used]).sum())  # others expect not even one candidate
    factors = np.linalg.cholesky(covariance)
    return CurveFit(best.x, factors, response, 2 * best.cost, max(telling - n_parameters, 0))


def _variance(bins: Estimate, used: Array) -> Callable[[Array], Array]:
    """That of each bin's estimate, for any true efficiency."""
    if "moments" not in bins.details:
        return lambda true: bins.error[used] ** 2 + 0 * true
    size, *spread = bins.details["moments"][used].T
    counts = size * bins.unclipped[used], size * (1 - bins.unclipped[used])
    return lambda true: np.maximum(variance_at(true.clip(0, 1), *counts, *spread), 1e-9 / size**2)


def _whitening(bins: Estimate, used: Array) -> Array:
    covariance = np.diag(bins.noise) + bins.flat_factors @ bins.coupling @ bins.flat_factors.T
    errors = np.sqrt(np.diag(covariance := covariance[np.ix_(used, used)]))
    strengths, turn = np.linalg.eigh(covariance / np.outer(errors, errors))
    return turn / np.sqrt(strengths.clip(1e-3)) @ turn.T


def _start(curve: Curve, x: Array, values: Array, span: float) -> Array:
    """The start and the limits of each parameter."""
    plateau = np.clip(np.median(values[-max(len(values) // 3, 1) :]), 0.02, 0.98)
    low, middle, high = np.interp([0.2, 0.5, 0.8], np.maximum.accumulate(values) / plateau, x)
    own = {
        "plateau": (plateau, 0, 1),
        "threshold": (middle, x[0] - 2 * span, x[-1] + 2 * span),
        "width": (max((high - low) / 2, np.diff(x).min() / 2), 1e-5 * span, 3 * span),
    }
    return np.array([(FIXED_RANGES | own)[name] for name in curve.parameters], float).T
