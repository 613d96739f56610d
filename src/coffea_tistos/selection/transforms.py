"""Transforms of a BDT's inputs. A fitted one is plain numbers, so it is stored as JSON."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from ..stats import Array

Transform = Literal["decorrelate", "pca", "gaussian"]
KNOTS = 256


def fit_transforms(
    kinds: Sequence[Transform], inputs: Array, weights: Array
) -> list[dict[str, Any]]:
    """Each is fitted to the output of the one before."""
    fitted = []
    for kind in kinds:
        step = _gaussian(inputs, weights) if kind == "gaussian" else _linear(kind, inputs, weights)
        fitted.append({"kind": kind, **step})
        inputs = apply_transforms(fitted[-1:], inputs)
    return fitted


def apply_transforms(fitted: Sequence[Mapping[str, Any]], inputs: Array) -> Array:
    for step in fitted:
        if step["kind"] == "gaussian":
            columns = zip(inputs.T, step["knots"], step["scores"], strict=True)
            inputs = np.column_stack([np.interp(*column) for column in columns])
        else:
            # A missing input counts as its mean, or it would take all the others with it.
            inputs = np.nan_to_num(inputs - np.array(step["mean"])) @ np.array(step["matrix"])
    return inputs


def weighted_moments(inputs: Array, weights: Array) -> tuple[Array, Array]:
    """The mean and the covariance, where a missing value counts as the mean."""
    mean = weights @ np.nan_to_num(inputs) / np.maximum(weights @ np.isfinite(inputs), 1e-300)
    centred = np.nan_to_num(inputs - mean)
    return mean, (centred.T * weights) @ centred / weights.sum()


def _linear(kind: Transform, inputs: Array, weights: Array) -> dict[str, Any]:
    """Principal components of the standardised inputs; to decorrelate, whitened and turned back."""
    mean, covariance = weighted_moments(inputs, weights)
    scale = np.sqrt(np.diag(covariance)).clip(1e-30)
    variances, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    matrix = vectors[:, ::-1]
    if kind == "decorrelate":
        matrix = vectors / np.sqrt(variances.clip(1e-9)) @ vectors.T
    return {"mean": mean.tolist(), "matrix": (matrix / scale[:, None]).tolist()}


def _gaussian(inputs: Array, weights: Array) -> dict[str, Any]:
    from scipy.special import ndtri

    levels = (np.arange(KNOTS) + 0.5) / KNOTS
    knots, scores = [], []
    for column in inputs.T:
        quantiles = np.nanquantile(column, levels, weights=weights, method="inverted_cdf")
        distinct, which = np.unique(np.nan_to_num(quantiles), return_inverse=True)
        knots.append(distinct.tolist())
        scores.append(ndtri(np.bincount(which, levels) / np.bincount(which)).tolist())
    return {"knots": knots, "scores": scores}
