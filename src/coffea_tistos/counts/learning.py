"""Learning the chance of TIS from the TOS candidates, and that of TOS from the TIS ones.

The bias of N_sel is the product of the two models' errors. So each fold is scored by two models
that saw neither it nor each other's candidates.
"""

from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..stats import Array
from ..stats.logistic import fit_logistic
from .adjustment import Adjustment
from .design import Design
from .drawing import Draw
from .filling import signal_weights
from .recipe import Recipe

FOLDS = 5
SUMMARISED = 100_000
FLOOR = 0.05  # of a chance, relative to its mean
MIN_DISTINCT = 500  # with fewer kinds of candidates, a fold would lack some kinds altogether


def learn(recipe: Recipe, draw: Draw) -> Adjustment:
    if not recipe.adjust_for:
        raise InputError("there is nothing to learn without `adjust_for`")
    names, (sizes, weights) = draw.names, draw.sums
    inputs, flags = draw.inputs[: len(names)], np.array([draw.cells & 1, draw.cells >> 1], bool)
    weights = signal_weights(recipe, draw.inputs[-1], weights)
    weights = weights * abs(weights.sum()) / max((weights**2 / sizes).sum(), 1e-300)
    folds = FOLDS if np.count_nonzero(np.bincount(draw.families)) >= MIN_DISTINCT else 1
    ahead, fold = (np.arange(folds)[:, None] - np.arange(folds)) % folds, draw.families % folds
    design, fitted, means = Design(inputs, sizes), [], []
    for flag, other, steps in zip(flags, flags[::-1], ([1, 2], [3, 4]), strict=True):
        rows, sees = np.flatnonzero(other), np.isin(ahead, steps) | (folds == 1)
        seen = (weights[rows] * sees.T.take(fold[rows], axis=1)).T
        priors = design.groups, design.scales
        fitted.append(fit_logistic(design.matrix(rows), flag[rows], seen, *priors))
        means.append((weights[rows] @ flag[rows] + 0.5) / (abs(weights[rows].sum()) + 1))
    effects, couplings = design.as_tables(np.transpose(fitted, (2, 0, 1)))
    edges, floors = [own.edges for own in design.variables], FLOOR * np.clip(means, 1e-3, 1)
    found = Adjustment(names, edges, effects, design.trends, couplings, floors.astype("f4"), {})

    some = np.arange(min(len(draw), SUMMARISED))
    chances, flags = found.chances(list(inputs[:, some]), draw.families[some]), flags[:, some]
    logits = design.matrix(some) @ (fitted[0].mean(axis=1)[:, None] * design.shares).astype("f4")
    shares = _shares(logits, chances, weights[some].clip(0) * flags[0], draw.bins[some])
    each = zip(("tis", "tos"), chances, flags, flags[::-1], strict=True)
    calibration = {
        role: _calibration(*(own[some][rows] for own in (chance, flag, weights, sizes)))
        for role, chance, flag, rows in each
    }
    varying = {n: share for n, share, own in zip(names, shares, edges, strict=True) if len(own)}
    summary = {"events": round(sizes.sum()), "shares": varying}
    return replace(found, summary=summary | {"calibration": calibration})


def _shares(logits: Array, chances: Array, weights: Array, bins: Array) -> list[float]:
    """Of the covariance of the two chances within the bins, by each variable's part of a logit."""
    tis, tos = chances
    means = np.bincount(bins, weights * tos) / np.bincount(bins, weights).clip(1e-300)
    parts = (weights * (1 - tis) * (tos - means[bins])) @ logits
    return (parts / (parts.sum() or 1)).round(3).tolist()


def _calibration(chance: Array, flag: Array, weights: Array, sizes: Array) -> list[list[float]]:
    """In fifths of the candidates by their chance: its mean, the observed share, and its error."""
    rows = []
    for part in np.array_split(np.argsort(chance, kind="stable"), 5):
        if (total := weights[part].sum()) > 0:
            noise = (weights[part] ** 2 / sizes[part]) @ (flag[part] - chance[part]) ** 2
            sums = weights[part] @ chance[part], weights[part] @ flag[part], np.sqrt(noise)
            rows.append([round(float(own / total), 4) for own in sums])
    return rows
