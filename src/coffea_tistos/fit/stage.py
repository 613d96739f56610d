"""`Stage`: fits that have been minimised, and their errors."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..stats import Array, normalised
from .likelihood import Likelihood, solve
from .minimise import Minima, batches


class Evaluation(NamedTuple):
    """For each fit. Covariances are those of its vector, with the common ties held in place."""

    curves: Array  # cells x components x mass bins
    template_noise: Array  # the variance that templates add to each cell and mass bin
    covariance: Array
    from_samples: Array  # the part of it that is due to simulation and control samples


@dataclass(frozen=True)
class Stage:
    likelihood: Likelihood
    minima: Minima

    @property
    def shapes(self) -> Array:
        return self.minima.vectors[:, self.likelihood.layout.n_yields :]

    @cached_property
    def follows(self) -> Array:
        """How each fit's vector follows the centres of its ties."""
        n = self.likelihood.layout.n_yields
        return self.minima.inverse[:, :, n:] * self.likelihood.ties.precision

    @cached_property
    def dispersion(self) -> Array:
        """By how much weights and templates make a fit's test statistic larger than chi-squared."""
        observed = self.likelihood.observed
        sizes = np.abs(observed.values).sum(axis=2)
        ratio = observed.variances.sum(axis=(1, 2)) / sizes.sum(axis=1).clip(1)
        noise = self.evaluation.template_noise.sum(axis=2) / sizes.clip(1)
        return np.maximum(ratio, 1) + noise.max(axis=1)

    @cached_property
    def evaluation(self) -> Evaluation:
        each = map(self._evaluate, batches(self.likelihood))
        return Evaluation(*map(np.concatenate, zip(*each, strict=True)))

    def sweights(self) -> Array:
        """The signal's, from each fit's own shapes, as fits x cells x mass bins."""
        curves = self.evaluation.curves.astype(float)
        shares = np.nan_to_num(normalised(curves))
        weighted = shares / np.maximum(curves.sum(axis=2, keepdims=True), self.likelihood.floor)
        return self.likelihood.layout.is_signal @ solve(weighted @ shares.mT, weighted)

    def _evaluate(self, batch: slice) -> Evaluation:
        """The sandwich estimate. A template of n candidates adds multinomial noise."""
        likelihood, layout = self.likelihood[batch], self.likelihood.layout
        vectors, inverse = self.minima.vectors[batch], self.minima.inverse[batch]
        expected, jacobian = map(np.nan_to_num, likelihood.predict(vectors))
        spread, expected = layout.spread(vectors), np.maximum(expected, likelihood.floor)
        own = likelihood.gather(spread, jacobian, likelihood.observed.variances / expected**2)
        pinned = likelihood.priors.precision.copy()
        pinned[:, layout.n_yields :] -= likelihood.ties.precision
        others, noise = pinned[:, None] * np.eye(vectors.shape[1]), np.zeros_like(expected)
        for part, per_candidate in layout.sampled(vectors, likelihood.observed.templates):
            noise += (variance := part * part.sum(axis=-1, keepdims=True) * per_candidate)
            together = ((jacobian @ (part / expected)[..., None]) * spread).sum(axis=2)
            others += likelihood.gather(spread, jacobian, variance / expected**2)
            others -= together.swapaxes(1, 2) @ (together * per_candidate)
        curves = jacobian[:, :, : len(layout.components)] * layout.yields(vectors)[..., None]
        covariances = (inverse @ part @ inverse for part in (own + others, others))
        return Evaluation(curves.astype(np.float32), noise, *covariances)
