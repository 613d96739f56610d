"""Separation power and the minimum variance bound (Punzi, arXiv:physics/0611219).

A distribution is a callable density, a scipy or zfit distribution, a histogram, a `Sample`, or an
array of candidates (one row each). Histograms and samples are finite, which makes the plain
estimate too large; that bias is removed.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .arrays import Array, sums_of
from .samples import Sample, in_cells

__all__ = ["Sample", "fraction_covariance", "kendall_tau", "separation_power"]

GRID_POINTS = 200_000
MAX_DIMENSIONS = 4
Limits: TypeAlias = ArrayLike | None
Distribution: TypeAlias = Any  # one of many libraries' types


def separation_power(
    first: Distribution, second: Distribution, fraction: float = 0.5, *, limits: Limits = None
) -> float:
    """s, from 0 for equal distributions to 1 for disjoint ones.

    >>> separation_power(scipy.stats.norm(0), scipy.stats.norm(1))  # 0.4517

    A fit for the fraction f of `first` among N candidates has at best the error
    sqrt(f (1 - f) / N) / s. Densities are normalised within `limits`, a (low, high) for each
    dimension, which only plain callables need.
    """
    if not 0 < fraction < 1:
        raise InputError(f"the fraction must lie between 0 and 1, but got {fraction}")
    information = _information([first, second], np.array([fraction, 1 - fraction]), limits)
    return float(np.sqrt(np.clip(fraction * (1 - fraction) * information[0, 0], 0, 1)))


def fraction_covariance(
    distributions: Sequence[Distribution],
    fractions: ArrayLike,
    candidates: float = 1,
    *,
    limits: Limits = None,
) -> Array:
    """The least covariance of the classes' fractions that any fit to `candidates` can reach.

    >>> fraction_covariance([peak, flat], [0.2, 0.8], 10_000)
    """
    shares, n = np.asarray(fractions, float), len(distributions)
    if shares.shape != (n,) or shares.min() <= 0 or abs(shares.sum() - 1) > 1e-6:
        raise InputError(f"{n} classes need as many positive fractions that sum to 1")
    information = candidates * _information(distributions, shares, limits)
    if np.linalg.eigvalsh(information).min() <= 1e-12 * candidates:
        return np.full((len(shares), len(shares)), np.inf)
    to_all = np.vstack([np.eye(len(information)), -np.ones(len(information))])
    return to_all @ np.linalg.inv(information) @ to_all.T


def yield_variance_bound(shares: Array, expected: Array) -> Array:
    """The same bound for the yields of binned components (... x components x bins)."""
    information = (shares / expected[..., None, :]) @ shares.swapaxes(-1, -2)
    return np.diagonal(np.linalg.pinv(information, hermitian=True), axis1=-2, axis2=-1)


def kendall_tau(mass: ArrayLike, variable: ArrayLike) -> tuple[float, float]:
    """The rank correlation in a pure sample, and its p-value. sPlot needs it to be zero.

    >>> tau, p_value = kendall_tau(events["B_M"], events["B_PT"])
    """
    from scipy.stats import kendalltau

    found = kendalltau(mass, variable, nan_policy="omit")
    return float(found.statistic), float(found.pvalue)


def _information(distributions: Sequence[Distribution], fractions: Array, limits: Limits) -> Array:
    """The sum over cells of (p_i - p_n)(p_j - p_n) / p, less the noise of finite samples."""
    contents, variances = _discretise(list(distributions), limits)
    totals = contents.sum(axis=1, keepdims=True)
    if not (np.isfinite(totals) & (totals > 0)).all():
        raise InputError("a distribution has no positive, finite integral within the limits")
    shares, noise = contents / totals, variances / totals**2
    # Negative weights can leave a cell below zero. That part counts as if it lived alone.
    lacking, shares = shares.clip(max=0).sum(axis=1) / fractions, shares.clip(0)
    mixture = fractions @ shares
    noise = np.minimum(noise, 2 * (mixture / fractions[:, None]) ** 2) if lacking.any() else noise
    shares, noise, mixture = (part[..., mixture > 0] for part in (shares, noise, mixture))
    contrast = np.hstack([np.eye(len(shares) - 1), -np.ones((len(shares) - 1, 1))])
    difference = contrast @ shares / mixture
    # The second-order term of each cell. It vanishes where only one class lives.
    levers = contrast[:, :, None] - difference[:, None] * fractions[:, None]
    bias = np.einsum("ikc,jkc,kc->ij", levers, levers, noise * (1 - shares) / mixture)
    return (difference * mixture) @ difference.T + (contrast * lacking) @ contrast.T - bias


def _discretise(distributions: list[Distribution], limits: Limits) -> tuple[Array, Array]:
    """The content of common cells, and its variance, for each distribution."""
    bounds = None if limits is None else np.asarray(limits, float).reshape(-1, 2)
    if bounds is not None and not (bounds[:, 0] < bounds[:, 1]).all():
        raise InputError(f"each lower limit must be below its upper limit, but got {limits!s}")
    if all(hasattr(d, "variances") for d in distributions):
        edges = [[list(axis) for axis in d.axes] for d in distributions]
        if any(own != edges[0] for own in edges):
            raise InputError("the histograms have different bins")
        sums = np.array([sums_of(d) for d in distributions], float).reshape(len(edges), 2, -1)
        return sums[:, 0], sums[:, 1]
    is_density = [callable(d) or hasattr(d, "pdf") or hasattr(d, "pmf") for d in distributions]
    if all(is_density):
        contents = _on_grid(distributions, bounds)
        return contents, np.zeros_like(contents)
    if any(is_density) or any(hasattr(d, "variances") for d in distributions):
        raise InputError("compare densities with densities, histograms or samples with their like")
    return in_cells([d if isinstance(d, Sample) else Sample(d) for d in distributions], bounds)


def _on_grid(densities: list[Distribution], bounds: Array | None) -> Array:
    if bounds is None:
        supports = np.array([_support(density) for density in densities])
        bounds = np.column_stack([supports[..., 0].min(axis=0), supports[..., 1].max(axis=0)])
    if len(bounds) > MAX_DIMENSIONS:
        raise InputError(f"densities can have up to {MAX_DIMENSIONS} dimensions; use samples")
    if all(hasattr(density, "pmf") for density in densities):
        low, high = np.clip(bounds[0], -5 * GRID_POINTS, 5 * GRID_POINTS)
        return np.array([d.pmf(np.arange(np.ceil(low), np.floor(high) + 1)) for d in densities])
    per_axis = round((GRID_POINTS * len(bounds) ** 2) ** (1 / len(bounds)))
    nodes, steps = zip(*(_nodes(a, b, per_axis, densities) for a, b in bounds), strict=True)
    points = np.stack(np.meshgrid(*nodes, indexing="ij"), axis=-1).reshape(-1, len(bounds))
    volumes = np.prod(np.meshgrid(*steps, indexing="ij"), axis=0).ravel()
    values = np.array([_evaluate(density, points) for density in densities])
    if (values < 0).any():
        raise InputError("a density is negative within the limits")
    return values * volumes


def _nodes(low: float, high: float, n: int, densities: list[Distribution]) -> tuple[Array, Array]:
    """Midpoints and widths. Known quantiles, or for an open end a logarithmic scale, add edges."""
    if np.isfinite([low, high]).all():
        edges = np.linspace(low, high, n + 1)
    else:
        origin = low if np.isfinite(low) else high if np.isfinite(high) else 0
        edges = origin + 1e-3 * np.sinh(np.linspace(-25, 25, n + 1))
    quantiles = [d.ppf(np.linspace(0, 1, 2001)[1:-1]) for d in densities if hasattr(d, "ppf")]
    edges = np.unique(np.concatenate([edges, *quantiles]).clip(low, high))
    return (edges[1:] + edges[:-1]) / 2, np.diff(edges)


def _support(density: Distribution) -> Array:
    if hasattr(density, "ppf"):
        return density.ppf([[1e-9, 1 - 1e-9]])
    if hasattr(density, "space"):
        return np.column_stack(density.space.v1.limits)
    raise InputError("this density needs limits=(low, high)")


def _evaluate(density: Distribution, points: Array) -> Array:
    if hasattr(density, "pdf"):
        return np.asarray(density.pdf(points[:, 0] if points.shape[1] == 1 else points))
    try:
        return np.broadcast_to(density(*points.T), len(points))
    except (TypeError, ValueError):  # written for single numbers, with `math` or `if`
        return np.vectorize(density, otypes=[float])(*points.T)
