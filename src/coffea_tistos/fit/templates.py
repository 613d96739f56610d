"""Smooth templates for each bin and cell, from the counts of another sample.

A noisy template would bias the yields towards the smooth components. So each is its neighbours'
shape times a smooth function, whose stiffness its own candidates decide.
"""

from collections.abc import Sequence

import numpy as np

from ..counts import Cell, Counts
from ..errors import InputError
from ..stats import Array, effective_size, normalised, rebinned
from .binned import Grid

BORROWED = 10  # candidates of the neighbours' shape in each template
NEIGHBOUR = 0.3  # the weight of a bin that is one step away
STIFFNESSES = 10.0 ** np.arange(-1, 8)


def templates_of(sample: Counts, cells: Sequence[Cell], edges: Array) -> tuple[Array, Array]:
    """For the whole sample and for each bin, as fits x cells x steps of the `Grid`."""
    grid = Grid(edges)
    on_grid = rebinned(np.stack([sample.values, sample.variances]), sample.mass.edges, grid.edges)
    total = on_grid.sum(axis=tuple(range(1, on_grid.ndim - 1)))
    if not effective_size(*total[:, grid.inside].sum(axis=1)):
        raise InputError(f"it has no candidates in the fit range {edges[[0, -1]].tolist()}")
    # The sample may have been cut outside the fit range, and then part way through a step.
    filled = np.flatnonzero(total[1] > 1e-9 * total[1].sum())
    start, stop = min(filled[0] + 1, grid.inside.start), max(filled[-1], grid.inside.stop)
    picks = np.equal.outer(np.array(cells), np.array(sample.cells)).astype(float)
    own = np.einsum("cs,vs...m->v...cm", picks, on_grid[..., start:stop])
    overall = normalised(total[0, start:stop].clip(0))

    def smoothed(own: Array, around: Array) -> Array:
        pilot = _smooth(_in_candidates(*around) + overall, np.ones(1))
        found = _smooth(_in_candidates(*own) + BORROWED * normalised(pilot), pilot)
        margins = (0, 0), (0, 0), (start, len(total[0]) - stop)
        return np.pad(found.reshape(-1, len(cells), stop - start), margins, "edge")

    whole = own.sum(axis=tuple(range(1, own.ndim - 2)))
    return smoothed(whole, whole), smoothed(own, _with_neighbours(own))


def _in_candidates(values: Array, variances: Array) -> Array:
    size = effective_size(values.sum(axis=-1), variances.sum(axis=-1))
    return np.nan_to_num(normalised(values.clip(0))) * size[..., None]


def _with_neighbours(sums: Array) -> Array:
    """Values and variances x the axes x cells x steps, each bin with a share of the others."""
    for axis in range(1, sums.ndim - 2):
        own = np.moveaxis(sums, axis, 0)
        decay = np.array([NEIGHBOUR, NEIGHBOUR**2]).reshape(2, *[1] * (sums.ndim - 2))
        below, above = own.copy(), own.copy()
        for i in range(1, len(own)):
            below[i] += decay * below[i - 1]
            above[-1 - i] += decay * above[-i]
        sums = np.moveaxis(below + above - own, 0, axis)
    return sums


def _smooth(counts: Array, pilot: Array) -> Array:
    """The Poisson fit of pilot x exp(f), with a penalty on the third differences of f.

    It keeps each histogram's sum, mean and variance (Eilers and Marx, Statist. Sci. 11 (1996) 89).
    Each takes the stiffness with the best marginal likelihood. All form one banded system.
    """
    from scipy.linalg import cho_solve_banded, cholesky_banded

    n = counts.shape[-1]
    seen = counts.reshape(-1, n) + 1e-3 / n
    base = np.log(normalised(np.broadcast_to(pilot, counts.shape).reshape(-1, n) + 1e-12))
    base += np.log(seen.sum(axis=1, keepdims=True))
    differences = np.diff(np.eye(n), 3, axis=0)
    penalty = differences.T @ differences
    bands = np.tile([np.pad(np.diag(penalty, k), (0, k)) for k in range(4)], len(seen))
    f = np.log(seen + np.minimum(np.exp(base), 0.5)) - base
    best, lowest = np.empty_like(seen), np.full(len(seen), np.inf)
    for stiffness in STIFFNESSES:
        for _ in range(5):
            fitted = np.exp(base + f)
            matrix = stiffness * bands
            matrix[0] += fitted.ravel() + 1e-13 * stiffness
            root = cholesky_banded(matrix, lower=True, check_finite=False)
            pull = (seen - fitted - stiffness * f @ penalty).ravel()
            step = cho_solve_banded((root, True), pull, check_finite=False).reshape(-1, n)
            f += step * 3 / np.maximum(step.max(axis=1, keepdims=True), 3)
        fitted = np.exp(base + f)
        terms = (
            fitted - seen * f + np.log(root[0]).reshape(-1, n) + stiffness * f * (f @ penalty) / 2
        )
        cost = terms.sum(axis=1) - (n - 3) * np.log(stiffness) / 2
        best[cost < lowest], lowest = fitted[cost < lowest], np.minimum(cost, lowest)
    return (normalised(best) * seen.sum(axis=1, keepdims=True)).reshape(counts.shape)
