"""Fitting bins together: their shapes scatter around common centres, by amounts that are learned.

This is a hierarchical model, solved by empirical Bayes. A sparse bin borrows its shapes from the
others, as far as the bins are seen to agree, and its errors include what it borrowed.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..stats import Array
from .fitter import Fitter
from .likelihood import Observed, Ties, solve
from .stage import Stage

ROUNDS = 4
NEGLIGIBLE = 0.15  # of an error
_FACTORS = np.linspace(-2.5, 2.5, 21)  # logarithms of a tie's width over its default


@dataclass(frozen=True)
class Tied:
    """The fits of the `bins`, and what is believed of their centres without them."""

    bins: Stage
    prior: Ties

    @property
    def ties(self) -> Ties:
        return self.bins.likelihood.ties

    @property
    def n_yields(self) -> int:
        return self.bins.likelihood.layout.n_yields

    @property
    def good(self) -> Array:
        return self.bins.minima.converged

    @cached_property
    def stiffness(self) -> Array:
        """The information that the bins and the prior hold on the centres."""
        precision = self.ties.precision
        follows = self.bins.follows[self.good, self.n_yields :].sum(axis=0)
        own = precision[:, None] * (self.good.sum() * np.eye(len(precision)) - follows)
        return own + np.diag(self.prior.precision)

    @cached_property
    def compliance(self) -> Array:
        return solve(self.stiffness, np.eye(len(self.stiffness)))

    @cached_property
    def covariances(self) -> tuple[Array, Array, Array]:
        """Of each bin's vector at fixed centres, of that with the centres, and of the centres."""
        precision, n = self.ties.precision, self.n_yields
        good = self.good[:, None, None]
        inverse = np.where(good, self.bins.minima.inverse, 0)
        own = np.where(
            good, self.bins.evaluation.covariance + self.bins.follows @ inverse[:, n:], 0
        )
        compliance, to_centre = self.compliance, self.compliance * precision
        centre = to_centre @ (own - 2 * inverse)[:, n:, n:].sum(axis=0) @ to_centre.T
        centre += compliance * (self.good.sum() * precision + self.prior.precision) @ compliance.T
        return own, (own - inverse)[:, :, n:] @ to_centre.T, centre

    @cached_property
    def pull(self) -> Array:
        """Of the bins and the prior on the centres."""
        of_bins = self.ties.precision * (self.bins.shapes[self.good] - self.ties.centre).sum(axis=0)
        return of_bins + self.prior.precision * (self.prior.centre - self.ties.centre)

    def better_centre(self, movable: Array) -> Array:
        """Where the bins and the prior pull the centres."""
        ties, pull = self.ties, self.pull
        stuck = np.where(pull < 0, ties.centre <= ties.low, ties.centre >= ties.high)
        shift = solve(self.stiffness, pull[:, None], movable & ~stuck)[:, 0]
        reach = 2 * np.maximum(np.minimum(ties.precision, self.prior.precision), 1e-300) ** -0.5
        return ties.within(ties.centre + shift.clip(-reach, reach))

    def matters(self, moves: Array) -> bool:
        """Whether these moves of the vectors change the yields, in the bins or in their sums."""
        own = moves[self.good, : self.n_yields]
        variances = np.einsum("fii->fi", self.bins.minima.inverse)[self.good, : self.n_yields]
        in_bins = own**2 > NEGLIGIBLE**2 * variances
        return bool(in_bins.any() or (own.sum(0) ** 2 > NEGLIGIBLE**2 * variances.sum(0)).any())

    @np.errstate(all="ignore")
    def learned_precision(self, default: Array) -> Array:
        """From the marginal likelihood of each tie's width, with a log-normal prior on it."""
        ties, n = self.ties, self.n_yields
        borrowed = np.diagonal(self.bins.follows[self.good, n:], axis1=1, axis2=2)
        own = np.where(borrowed > 0, (1 - borrowed).clip(0), 0)  # a limit tells nothing
        # What each bin alone says, and how precisely.
        alone = np.where(own > 1e-9, (self.bins.shapes[self.good] - ties.centre) / own, 0)
        noise = borrowed.clip(1e-12) / (own * ties.precision)
        weight = 1 / (noise + np.exp(2 * _FACTORS)[:, None, None] / default)
        mean = (weight * alone).sum(axis=1, keepdims=True) / weight.sum(axis=1, keepdims=True)
        terms = weight * (alone - mean) ** 2 - np.log(np.where(weight > 0, weight, 1))
        cost = (
            np.nan_to_num(terms.sum(axis=1) + np.log(weight.sum(axis=1))) + _FACTORS[:, None] ** 2
        )
        posterior = np.exp((cost.min(axis=0) - cost) / 2)
        return default * np.exp(-2 * _FACTORS @ posterior / posterior.sum(axis=0))


def fit_bins(fitter: Fitter, whole: Stage, bins: Observed) -> Tied:
    """Fit every bin, move the ties to where the bins want them, and repeat until they stay.

    The whole sample mixes the bins, so its shapes are no bin's: where the resolution changes
    with pT, its ratio of widths is off even though all bins agree on theirs.
    """
    first, movable, prior = fitter.tied_to(whole, bins), fitter.is_free, whole.likelihood.ties
    tied, default = Tied(fitter.fit_parts(first), prior), first.ties.precision
    for _ in range(ROUNDS):
        old, centre = tied.ties, tied.better_centre(movable)
        precision = np.where(movable, tied.learned_precision(default), default)
        moves = tied.bins.follows @ (centre - old.centre)
        change = np.log(precision[movable] / old.precision[movable])
        if not tied.matters(moves) and (abs(change) < np.log(2)).all():
            break
        ties = old._replace(centre=centre, precision=precision)
        tied = Tied(fitter.refit(tied.bins, ties, tied.bins.minima.vectors + moves), prior)
    return tied
