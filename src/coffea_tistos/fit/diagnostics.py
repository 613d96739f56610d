"""Judging fits: convergence, goodness, and parameters at their limits."""

from collections.abc import Sequence

import numpy as np

from ..stats import Array, Curves, normalised
from ..stats.separation import yield_variance_bound
from .results import FitResult
from .stage import Stage

Places = Sequence[tuple[str, tuple[int, ...] | None]]  # the label and the bin of each fit
MIN_EXPECTED = 10  # candidates in a group of mass bins, for the chi-squared


def diagnose(
    stage: Stage, covariance: Array, units: Array, axis_label: str, places: Places
) -> list[FitResult]:
    from scipy.special import chdtrc

    likelihood, layout, minima = stage.likelihood, stage.likelihood.layout, stage.minima
    data, expected, n = likelihood.observed, stage.evaluation.curves, layout.n_yields
    total, noise = expected.sum(axis=2, dtype=float), stage.evaluation.template_noise
    chi2, groups, candidates = _pearson(data.values, data.variances, total, noise)
    _, precision, low, high = (part[:, n:] for part in likelihood.priors)
    # A parameter that its tie holds in place takes no degree of freedom.
    variances = np.diagonal(minima.inverse, axis1=1, axis2=2)[:, n:]
    used = np.where(variances > 0, 1 - variances * precision, 0).sum(axis=1)
    used += np.minimum(groups, layout.has.sum(axis=1)).sum(axis=1)
    ndf = np.maximum(np.rint(groups.sum(axis=1) - used), 0).astype(int)
    p_value = np.where(ndf > 0, chdtrc(np.maximum(ndf, 1), chi2), np.nan)
    misfit = np.sqrt(np.maximum(chi2 - ndf, 0) / np.maximum(candidates, 1))

    signal = np.kron(np.eye(len(layout.cells)), layout.is_signal)
    with np.errstate(all="ignore"):
        peak = expected[:, :, layout.is_signal].sum(axis=2, keepdims=True)
        shares = normalised(np.concatenate([peak, expected[:, :, ~layout.is_signal]], axis=2))
        bound = yield_variance_bound(np.nan_to_num(shares), np.maximum(total, likelihood.floor))
        least = (bound[..., 0] * _dispersion(data.values, data.variances)).sum(axis=1)
        by_cell = ((signal @ covariance[:, :n, :n]) * signal).sum(axis=2)
        ratio = np.sqrt(by_cell.sum(axis=1) / least)
        yields = np.stack([peak.sum(axis=(2, 3)), np.sqrt(by_cell)], axis=-1) * units[:, None]
    errors = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2)[:, n:].clip(0))
    near = 100 * layout.step
    at_limit = (low < high) & ((stage.shapes <= low + near) | (stage.shapes >= high - near))
    scale = units[:, None]
    observed, noise = data.values * scale, data.variances * scale**2
    expected = expected * scale[:, None].astype(np.float32)
    ratios = np.exp(stage.shapes * layout.is_log)
    values = np.where(layout.is_log, ratios, stage.shapes)
    parameters = np.stack([values, errors * ratios], axis=-1).tolist()
    common = axis_label, layout.model.edges, layout.cells, layout.components
    fits = []
    for i, place in enumerate(places):
        own = bool(minima.converged[i]), "zfit" if minima.by_zfit[i] else "scoring"
        head = *place, *own, float(chi2[i]), int(ndf[i]), float(p_value[i]), float(misfit[i])
        found = dict(zip(layout.names, map(tuple, parameters[i]), strict=True))
        limited = [layout.names[j] for j in np.flatnonzero(at_limit[i])]
        curves = Curves(*common, observed[i], noise[i], expected[i], units, yields[i])
        fits.append(FitResult(*head, found, limited, float(ratio[i]), curves))
    return fits


def _dispersion(observed: Array, variances: Array) -> Array:
    """Variance over count for each histogram; weights make it differ from 1."""
    total = np.abs(observed.sum(axis=-1))
    return np.divide(variances.sum(axis=-1), total, out=np.ones_like(total), where=total > 0)


def _pearson(
    observed: Array, variances: Array, expected: Array, noise: Array
) -> tuple[Array, Array, Array]:
    """For each fit: chi-squared, the number of groups in each cell, and the candidates."""
    unit = _dispersion(observed, variances)[..., None]
    observed, expected = observed / unit, expected / unit
    size = np.minimum(expected.clip(0), MIN_EXPECTED)
    group = np.minimum((size.cumsum(axis=-1) - size / 2) // MIN_EXPECTED, size.shape[-1] - 1)
    offsets = np.arange(0, size.size, size.shape[-1]).reshape(*size.shape[:-1], 1)
    index = (group.astype(int) + offsets).ravel()
    sums = (
        np.bincount(index, part.ravel(), size.size)
        for part in (observed, expected, noise / unit**2)
    )
    seen, wanted, noise = (part.reshape(size.shape) for part in sums)
    usable = np.maximum(wanted, seen) >= MIN_EXPECTED / 4
    chi2 = np.where(usable, (seen - wanted) ** 2 / np.maximum(wanted + noise, MIN_EXPECTED / 4), 0)
    return chi2.sum(axis=(1, 2)), usable.sum(axis=2), observed.sum(axis=(1, 2))
