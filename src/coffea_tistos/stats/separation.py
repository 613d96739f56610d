"""Separation power and the minimum variance bound (Punzi, arXiv:physics/0611219).

A distribution is a callable density, a scipy or zfit distribution, a histogram, a `Sample`, or an
array of candidates (one row each). Histograms and samples are finite, which makes the plain
estimate too large; that bias is removed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .arrays import Array, effective_size, sums_of
from .reduction import out_of_fold_scores

__all__ = ["Sample", "fraction_covariance", "kendall_tau", "separation_power"]

GRID_POINTS = 200_000
MAX_DIMENSIONS = 4
MAX_CELLS = 4096
MAX_IN_CELLS = 3  # dimensions
Limits: TypeAlias = ArrayLike | None
Distribution: TypeAlias = Any  # one of many libraries' types


@dataclass(frozen=True)
class Sample:
    """Candidates, with one column for each dimension, and their weights.

    >>> separation_power(Sample(signal, weights), background)
    """

    values: ArrayLike
    weights: ArrayLike | None = None

    def arrays(self) -> tuple[Array, Array]:
        values = np.asarray(self.values, float)
        values = values.reshape(len(values), -1) if len(values) else values.reshape(0, 1)
        weights = np.ones(len(values)) if self.weights is None else np.asarray(self.weights, float)
        if weights.shape != (len(values),):
            raise InputError(f"a sample has {len(values)} candidates but {weights.size} weights")
        if not (np.isfinite(weights).all() and weights.sum() > 0):
            raise InputError("a sample is empty, or its weights have no positive, finite sum")
        return values, weights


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
    mixture = fractions @ shares
    shares, noise, mixture = (part[..., mixture > 0] for part in (shares, noise, mixture))
    contrast = np.hstack([np.eye(len(shares) - 1), -np.ones((len(shares) - 1, 1))])
    difference = contrast @ shares / mixture
    # The second-order term of each cell. It vanishes where only one class lives.
    levers = contrast[:, :, None] - difference[:, None] * fractions[:, None]
    bias = np.einsum("ikc,jkc,kc->ij", levers, levers, noise * (1 - shares) / mixture)
    return (difference * mixture) @ difference.T - bias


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
    samples = [(d if isinstance(d, Sample) else Sample(d)).arrays() for d in distributions]
    return _in_cells(samples, bounds)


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


def _in_cells(samples: list[tuple[Array, Array]], bounds: Array | None) -> tuple[Array, Array]:
    """Cut the pooled sample into equally full cells, one dimension after another.

    Equal values stay together, so discrete variables need no special care. NaN is a value too.
    """
    if len({values.shape[1] for values, _ in samples}) > 1:
        raise InputError("the samples have different numbers of dimensions")
    if bounds is not None:
        inside = [((v >= bounds[:, 0]) & (v <= bounds[:, 1])).all(axis=1) for v, _ in samples]
        samples = [Sample(v[i], w[i]).arrays() for (v, w), i in zip(samples, inside, strict=True)]
    values = np.concatenate([v for v, _ in samples])
    if values.shape[1] > max(MAX_IN_CELLS, len(samples) - 1):
        values = _scores(samples)
    share = np.concatenate([np.abs(w) / np.abs(w).sum() for _, w in samples])
    effective = min(effective_size(w.sum(), w @ w) for _, w in samples)
    dimensions = values.shape[1]
    wanted = min(2 * effective ** (dimensions / (dimensions + 2)), effective / 20, MAX_CELLS)
    splits = max(round(wanted ** (1 / dimensions)), 2)
    cells = np.zeros(len(values), int)
    for column in values.T:
        _, rank = np.unique(column, return_inverse=True)
        if rank.max() < 2 * splits:
            cells = cells * (rank.max() + 1) + rank
        else:
            cells = 2 * (cells * splits + _quantile(cells, rank, share, splits)) + np.isnan(column)
        _, cells = np.unique(cells, return_inverse=True)
    ends = pairwise(np.cumsum([0, *(len(w) for _, w in samples)]))
    parts = [(cells[start:stop], w) for (start, stop), (_, w) in zip(ends, samples, strict=True)]
    sums = [[np.bincount(own, w**power, cells.max() + 1) for own, w in parts] for power in (1, 2)]
    return np.array(sums[0]), np.array(sums[1])


def _scores(samples: list[tuple[Array, Array]]) -> Array:
    """Of each class against the last one. Their likelihood ratios hold all the information."""
    values, weights = (np.concatenate(own) for own in zip(*samples, strict=True))
    owner = np.arange(len(samples)).repeat([len(w) for _, w in samples])
    last, found = owner == len(samples) - 1, []
    for own in (owner == i for i in range(len(samples) - 1)):
        found.append(out_of_fold_scores(values, own, weights * (own | last)))
    return np.column_stack(found)


def _quantile(cells: Array, rank: Array, share: Array, splits: int) -> Array:
    """Which of `splits` equally full parts of its cell each value lies in."""
    keys, key_of = np.unique(cells * (rank.max() + 1) + rank, return_inverse=True)
    cell, content = keys // (rank.max() + 1), np.bincount(key_of, share)
    totals = np.bincount(cell, content)
    middle = content.cumsum() - content / 2 - (totals.cumsum() - totals)[cell]
    part = splits * middle / np.where(totals > 0, totals, 1)[cell]
    return part.astype(int).clip(0, splits - 1)[key_of]
