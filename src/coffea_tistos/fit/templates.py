"""Smooth templates for each bin and cell, from the counts of another sample.

A noisy template would bias the yields towards the smooth components. So each is its neighbours'
shape times a smooth function, whose stiffness its own candidates decide.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from ..counts import Cell, Counts
from ..errors import InputError, prefixed
from ..settings import SIMULATION
from ..stats import Array, effective_size, normalised, rebinned
from .binned import FIRED, Grid, Templates

MIN_CANDIDATES = 100  # with fewer, the error of the shape cannot be told from the sample
BORROWED = 10  # candidates of the neighbours' shape in each template
DECAYS = 0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 0.9
STIFFNESSES = 10.0 ** np.arange(-1, 8)


def templates_of(samples: Mapping[str, Counts], cells: Sequence[Cell], edges: Array) -> Templates:
    """As fits x cells x steps of the `Grid`. The whole sample comes first, and then each bin."""
    found = {}
    for name, sample in samples.items():
        with prefixed(f"the sample {name}"):
            found[name] = _of_sample(sample, cells, edges)
    if (own := found.get(SIMULATION)) is not None:
        sizes = own[..., Grid(edges).inside].sum(axis=-1, keepdims=True)
        fired = np.array([[cell.fired or not any(c.fired for c in cells) for cell in cells]])
        found[FIRED] = sizes * (fired @ own) / (fired @ sizes)
    return found


def _of_sample(sample: Counts, cells: Sequence[Cell], edges: Array) -> Array:
    grid = Grid(edges)
    on_grid = rebinned(np.stack([sample.values, sample.variances]), sample.mass.edges, grid.edges)
    total = on_grid.sum(axis=tuple(range(1, on_grid.ndim - 1)))
    if (size := effective_size(*total[:, grid.inside].sum(axis=1))) < MIN_CANDIDATES:
        worth = f"its weights in the fit range {edges[[0, -1]].tolist()} are worth {size:.0f}"
        raise InputError(f"a template needs {MIN_CANDIDATES} candidates, but {worth}")
    # The sample may have been cut outside the fit range, and then part way through a step.
    filled = np.flatnonzero(total[1] > 1e-9 * total[1].sum())
    start, stop = min(filled[0] + 1, grid.inside.start), max(filled[-1], grid.inside.stop)
    picks = np.equal.outer(np.array(cells), np.array(sample.cells)).astype(float)
    own = np.einsum("cs,vs...m->v...cm", picks, on_grid[..., start:stop])
    overall = normalised(total[0, start:stop].clip(0))

    def smoothed(own: Array, around: Array) -> Array:
        pilot = _smooth(around + overall, np.ones(1))
        found = _smooth(own + BORROWED * normalised(pilot), pilot)
        margins = (0, 0), (0, 0), (start, len(total[0]) - stop)
        return np.pad(found.reshape(-1, len(cells), stop - start), margins, "edge")

    whole = _in_candidates(*own.sum(axis=tuple(range(1, own.ndim - 2))))
    bins = _in_candidates(*own)
    around = _with_neighbours(bins, _best_decays(bins))
    return np.concatenate([smoothed(whole, whole), smoothed(bins, around)])


def _in_candidates(values: Array, variances: Array) -> Array:
    size = effective_size(values.sum(axis=-1), variances.sum(axis=-1))
    return np.nan_to_num(normalised(values.clip(0))) * size[..., None]


def _with_neighbours(counts: Array, decays: Sequence[float]) -> Array:
    """Each bin with a share of the others, which falls by an axis's decay at each step along it."""
    for axis, decay in enumerate(decays):
        own = np.moveaxis(counts, axis, 0)
        below, above = own.copy(), own.copy()
        for i in range(1, len(own)):
            below[i] += decay * below[i - 1]
            above[-1 - i] += decay * above[-i]
        counts = np.moveaxis(below + above - own, 0, axis)
    return counts


def _best_decays(counts: Array) -> list[float]:
    """Those with which the other candidates best predict the mass of each one that is left out."""
    coarse = np.add.reduceat(counts, range(0, counts.shape[-1], -(-counts.shape[-1] // 20)), -1)
    floor = normalised(coarse.reshape(-1, coarse.shape[-1]).sum(axis=0) + 1)

    def score(axis: int, decay: float) -> float:
        around = _with_neighbours(coarse, [*best[:axis], decay, *best[axis + 1 :]])
        others = (around - np.minimum(coarse, 1)).clip(0) + floor
        return float((coarse * np.log(others / around.sum(axis=-1, keepdims=True).clip(1))).sum())

    best = [DECAYS[0]] * (counts.ndim - 2)
    for axis in [*range(len(best))] * 2:
        best[axis] = max(DECAYS, key=partial(score, axis))
    return best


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
