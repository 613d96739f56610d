"""Sideband subtraction, which is exact for a linear background, and a test of that assumption."""

from dataclasses import replace

import numpy as np

from coffea_tistos.background.yields import Extraction, Yields, flatten
from coffea_tistos.config.axes import edge_positions
from coffea_tistos.config.methods import Sidebands, span_of
from coffea_tistos.errors import InputError
from coffea_tistos.fill.counts import Counts
from coffea_tistos.stats import Array

SIGNIFICANT = 3.0
MIN_EVIDENCE = 25


def subtract_sidebands(counts: Counts, method: Sidebands) -> Extraction:
    values, variances = flatten(counts)
    bands = np.array(method.sidebands)
    in_signal = np.zeros(values.shape[-1])
    in_signal[slice(*edge_positions(counts.mass, method.signal))] = 1
    shares, used = np.zeros_like(in_signal), np.zeros(len(in_signal), bool)
    for band, weight in zip(bands, _prediction(bands, method.signal, degree=1), strict=True):
        inside = slice(*edge_positions(counts.mass, band))
        shares[inside], used[inside] = weight, True

    def weighted(weights: Array) -> Yields:
        return Yields.independent(counts, values @ weights, variances @ weights**2)

    pieces = np.column_stack([counts.mass.edges[:-1], counts.mass.edges[1:]])[used]
    whole, noise = (part.sum(axis=0)[:, used] for part in (values, variances))
    excess = _relative_excess(whole, noise, pieces, shares[used], method)
    if not (variances @ in_signal).any():
        raise InputError(
            f"the signal window {list(method.signal)} of {method.variable} holds no data"
        )
    # A sideband that is empty beside a full one was cut away, and half the background stays in.
    entries = [_entries(values, variances, edge_positions(counts.mass, band)) for band in bands]
    if min(entries) == 0 and max(entries) >= MIN_EVIDENCE:
        excess = -np.ones_like(excess)
    signal = replace(weighted(in_signal - shares), bias=-excess * (values @ shares))
    span = np.zeros_like(in_signal)
    span[slice(*edge_positions(counts.mass, span_of(method)))] = 1
    windows = {"all": span, "signal": in_signal, "sideband": used.astype(float)}
    return Extraction({"signal": signal}, windows={k: weighted(w) for k, w in windows.items()})


def _entries(values: Array, variances: Array, window: Array) -> float:
    total, variance = (part[..., slice(*window)].sum() for part in (values, variances))
    return total**2 / variance if variance else 0


def _prediction(windows: Array, signal: tuple[float, float], degree: int) -> Array:
    """Weights that turn the windows' contents into a fitted polynomial's integral over `signal`."""
    powers = np.arange(1, min(degree + 1, len(windows)) + 1)

    def integrals(limits: Array) -> Array:
        scaled = (limits[..., None] - np.mean(signal)) / np.ptp(windows)
        return np.diff(scaled**powers / powers, axis=-2)[..., 0, :]

    root_width = np.sqrt(np.diff(windows))
    fitted = np.linalg.pinv(integrals(windows) / root_width) / root_width.T
    return integrals(np.array(signal)) @ fitted


def _relative_excess(
    values: Array, variances: Array, pieces: Array, shares: Array, method: Sidebands
) -> Array:
    """For each cell of the whole sample, the fraction by which the subtraction is too large.

    A polynomial of one more degree measures it, but less precisely than the efficiency. So unless
    that measurement is significant or speaks against it, the background counts as exponential.
    """
    difference = shares - _prediction(pieces, method.signal, min(len(method.sidebands), 2))
    values, variances = (np.vstack([part, part.sum(axis=0)]) for part in (values, variances))
    with np.errstate(all="ignore"):
        subtracted = values @ shares
        measured = values @ difference / subtracted
        error = np.sqrt(variances @ difference**2) / np.abs(subtracted)
        exponential = _exponential_excess(values, pieces, shares, method.signal)
        from_line, from_exponential = ((measured[-1] - x) / error[-1] for x in (0, exponential[-1]))
    if abs(from_exponential) < SIGNIFICANT and from_exponential**2 - from_line**2 < 2**2:
        assumed = exponential
    else:
        assumed = np.full_like(measured, measured[-1] * (abs(from_line) > SIGNIFICANT))
    excess = np.where(np.abs(measured - assumed) > (SIGNIFICANT + 1) * error, measured, assumed)
    return np.nan_to_num(excess[:-1], posinf=0, neginf=0)


def _exponential_excess(
    values: Array, pieces: Array, shares: Array, signal: tuple[float, float]
) -> Array:
    """The excess for the exponential that has the same mean mass in the sidebands."""
    scaled, window = ((np.array(x) - np.mean(signal)) / np.ptp(pieces) for x in (pieces, signal))
    slopes = np.linspace(-20, 20, 800)[:, None]  # an even number of them leaves out zero
    contents = (np.exp(slopes * scaled[:, 1]) - np.exp(slopes * scaled[:, 0])) / slopes
    in_window = np.diff(np.exp(slopes * window))[:, 0] / slopes[:, 0]
    centres = scaled.mean(axis=1)
    means = contents @ centres / contents.sum(axis=1)
    observed = values @ centres / values.sum(axis=1)
    return np.interp(observed, means, 1 - in_window / (contents @ shares))
