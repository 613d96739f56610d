"""Weights that cancel a smooth background under a peak, without a model of either."""

import numpy as np

from .arrays import Array

STEPS = 40


def peak_weights(mass: Array, weights: Array, low: float, high: float) -> Array:
    """For each candidate. They average 1 over the peak, and 0 over any parabola.

    If there is no peak, all are 1. They are rough, and serve where errors are of second order.
    """
    step = ((mass - low) * (STEPS / (high - low))).astype(int).clip(0, STEPS - 1)
    seen, noise = (np.bincount(step, own, STEPS) for own in (weights, weights**2))
    precision = (noise > 0) / np.maximum(noise, noise.max() / 100)
    smooth = np.vander(np.linspace(-1, 1, STEPS), 3)

    def beyond_smooth(contents: Array) -> Array:
        root = np.sqrt(precision)
        return contents - smooth @ np.linalg.lstsq(smooth * root[:, None], contents * root)[0]

    excess = beyond_smooth(seen)
    peak = np.where(excess > 3 * np.sqrt(noise), excess, 0) * (noise > 0)
    if not peak.any():
        return np.ones(len(mass))
    table = beyond_smooth(peak) * precision
    return (table * peak.sum() / (table @ peak))[step]
