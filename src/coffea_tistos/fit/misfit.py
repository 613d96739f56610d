"""What a model's misfit does to the yields, from one step of a refit with more freedom.

In each cell, the signal and the rest are each multiplied by a polynomial. Where the data call for
those terms, in one fit or in all together, the yields' shift is taken for their bias.
"""

from itertools import product

import numpy as np

from ..stats import Array, normalised
from .likelihood import solve
from .minimise import batches
from .stage import Stage

DEGREE = 4
SIZES = np.geomspace(0.001, 1, 7)  # of a typical coefficient
EVIDENCE = 10  # twice the logarithm of the ratio of marginal likelihoods
SHORTFALL = 1.5  # a misfit also distorts the shapes, so one step goes only part of the way


def misfit_bias(stage: Stage, compliance: Array, shift: Array) -> Array:
    """For each fit's vector. `compliance` is the inverse information on the centres of the ties.

    They have yet to move by `shift`, if a limit or the last round stopped them short.
    """
    good, n = stage.minima.converged, stage.likelihood.layout.n_yields
    parts = zip(*(_extend(stage, batch) for batch in batches(good)), strict=True)
    score, information, lever = (np.concatenate(part)[good] for part in parts)
    # Terms that all fits share also move the centres, which the fits then follow.
    pull = stage.likelihood.ties.precision[:, None] * lever[:, n:].sum(axis=0)
    score -= (stage.likelihood.ties.precision * shift) @ lever[:, n:]
    shared = information.sum(axis=0) - pull.T @ compliance @ pull
    dispersion = stage.dispersion[good]
    sizes = np.trace(information, axis1=1, axis2=2).clip(1e-9)
    mean = np.array([sizes @ dispersion / sizes.sum() if good.any() else 1])
    (common,) = _coefficients(score.sum(axis=0)[None], shared[None], mean)
    together = (lever + stage.follows[good] @ compliance @ pull) @ common
    bias = np.zeros_like(stage.minima.vectors)
    own = _coefficients(score - information @ common, information, dispersion)
    bias[good] = together + (lever @ own[..., None])[..., 0]
    return SHORTFALL * bias


def _extend(stage: Stage, batch: slice) -> tuple[Array, Array, Array]:
    """The new terms' score, their information, and how far they move the vector."""
    likelihood, layout = stage.likelihood[batch], stage.likelihood.layout
    vectors, observed = stage.minima.vectors[batch], likelihood.observed.values
    expected, jacobian = map(np.nan_to_num, likelihood.predict(vectors))
    peak = stage.evaluation.curves[batch][:, :, layout.is_signal].sum(axis=2, dtype=float)
    shares = np.nan_to_num(normalised(abs(peak)))
    # The signal's polynomials are in its quantiles, so that they leave its yield as it is.
    places = 2 * shares.cumsum(axis=-1) - shares - 1, np.linspace(-1, 1, shares.shape[-1])
    terms = np.concatenate(
        [
            part[..., None] * np.polynomial.legendre.legvander(place, DEGREE)[..., 1:]
            for part, place in zip((peak, expected - peak), places, strict=True)
        ],
        axis=-1,
    )
    weighted = terms / np.maximum(expected, likelihood.floor)[..., None]
    score = ((observed - expected)[:, :, None] @ weighted).reshape(len(vectors), -1)
    own = np.einsum("fcij,cd->fcidj", terms.swapaxes(2, 3) @ weighted, np.eye(len(layout.cells)))
    mixed = (layout.spread(vectors).swapaxes(2, 3) @ jacobian @ weighted).swapaxes(1, 2)
    mixed = mixed.reshape(*vectors.shape, -1)
    lever = stage.minima.inverse[batch] @ mixed
    information = own.reshape(*score.shape, -1) - mixed.swapaxes(1, 2) @ lever
    return score, information, lever


def _coefficients(score: Array, information: Array, dispersion: Array) -> Array:
    """Zero for the fits that do not need them.

    Their sizes are learned from the marginal likelihood, for the signal and the rest apart. With
    larger ones, the noise of the combinations that the data cannot tell would pass for a bias.
    """
    n = score.shape[1]
    score, information = score / dispersion[:, None], information / dispersion[:, None, None]
    sizes = np.repeat(list(product(SIZES, SIZES)), DEGREE, axis=1)
    variances = np.tile(sizes, n // (2 * DEGREE)) ** 2

    def solved(rows: Array | int, variance: Array) -> Array:
        with_prior = information[rows] + np.eye(n) / variance[..., None]
        return solve(with_prior, score[rows][..., None])[..., 0]

    found, everyone = np.zeros_like(score), np.arange(len(score))
    widest = (solved(everyone, variances[-1]) * score).sum(axis=1)
    for i in np.flatnonzero(widest > EVIDENCE + n / 2).tolist():
        each = solved(i, variances)
        cost = np.linalg.slogdet(np.eye(n) + information[i] * variances[:, None])[1]
        gain = each @ score[i] - cost
        found[i] = each[gain.argmax()] * (gain.max() > EVIDENCE)
    return found
