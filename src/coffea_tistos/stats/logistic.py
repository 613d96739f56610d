"""Ridge logistic regression with signed weights, on several subsets of the rows at once."""

import numpy as np

from .arrays import Array

ROUNDS = (30_000, 3), (30_000, 4), (None, 4)  # the rows that each takes, and its steps


def expit(logits: Array) -> Array:
    return (1 + np.tanh(logits / 2)) / 2


def fit_logistic(
    design: Array, outcome: Array, weights: Array, groups: Array, scales: Array
) -> Array:
    """Coefficients x models, for `weights` that are rows x models and in units of one candidate.

    The rows are in random order, and the first column is the intercept.
    Each of the `groups` of columns has a Gaussian prior, whose
    width starts at its `scales` and follows the evidence (MacKay, Neural Comput. 4 (1992) 415).
    """
    precision, found = scales[groups] ** -2.0, np.zeros((design.shape[1], weights.shape[1]))
    mean = ((outcome @ weights + 0.5) / (weights.sum(axis=0).clip(0) + 1)).clip(1e-4, 1 - 1e-4)
    found[0] = np.log(mean / (1 - mean))
    for size, steps in ROUNDS:
        rows, seen, own = design[:size], outcome[:size, None], weights[:size].astype("f4", "F")
        for step in range(steps):
            chances = expit(found.T.astype(np.float32) @ rows.T).T
            if not step:
                # One serves all models. It is too large where weights are negative, which is safe.
                spread = (own.clip(0) * (chances * (1 - chances)).clip(0.01)).mean(axis=1)
                scaled = rows * np.sqrt(1.1 * spread)[:, None]
                curvature = (scaled.T @ scaled).astype(float)
            inverse = np.linalg.inv(curvature + np.diag(precision))
            found += inverse @ (rows.T @ (own * (seen - chances)) - precision[:, None] * found)
            if step < steps - 2 or size:
                measured = np.bincount(groups, 1 - precision * np.diag(inverse), len(scales))
                squares = np.bincount(groups, (found**2).mean(axis=1), len(scales))
                precision = ((measured + 1) / (squares + scales**2))[groups]
    return found
