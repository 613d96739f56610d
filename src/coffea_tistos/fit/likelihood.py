"""The extended binned likelihood of many histograms, with its gradient and Fisher information.

Below a small floor, the Poisson term continues as a parabola. So yields can go negative, which
keeps their sums unbiased, and cells without background need no special treatment.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..stats import Array
from .binned import Templates
from .layout import Layout

FLOOR_CANDIDATES = 5.0  # spread evenly over the fit range
Rows = Array | slice


class Ties(NamedTuple):
    """Gaussian constraints on the shape parameters, and their limits."""

    centre: Array
    precision: Array
    low: Array
    high: Array

    def within(self, shapes: Array) -> Array:
        return np.clip(shapes, self.low, self.high)

    def holding(self, which: Array) -> "Ties":
        """With these shape parameters fixed at their centres."""
        low, high = (np.where(which, self.within(self.centre), end) for end in self[2:])
        return self._replace(low=low, high=high)


@dataclass(frozen=True)
class Observed:
    """Histograms (fits x cells x mass bins) in units of one candidate's weight.

    Other samples give each fit its `templates`, and `pins` for its shape parameters.
    """

    values: Array
    variances: Array
    templates: Templates = field(default_factory=dict)
    pins: Ties | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Rows) -> "Observed":
        templates = {name: part[rows] for name, part in self.templates.items()}
        pins = self.pins and Ties(*(part[rows] for part in self.pins))
        return Observed(self.values[rows], self.variances[rows], templates, pins)

    def merged(self) -> "Observed":
        """With all cells in one."""
        values, variances, *templates = (
            part.sum(axis=1, keepdims=True)
            for part in (self.values, self.variances, *self.templates.values())
        )
        return Observed(values, variances, dict(zip(self.templates, templates, strict=True)))


class Expansion(NamedTuple):
    """The negative log-likelihood of each fit to second order."""

    value: Array
    gradient: Array
    information: Array


@dataclass(frozen=True)
class Likelihood:
    """Of several fits, which have their `ties` in common."""

    layout: Layout
    observed: Observed
    ties: Ties

    def __len__(self) -> int:
        return len(self.observed)

    def __getitem__(self, rows: Rows) -> "Likelihood":
        return replace(self, observed=self.observed[rows])

    @property
    def floor(self) -> Array:
        edges = self.layout.model.edges
        return FLOOR_CANDIDATES * np.diff(edges) / (edges[-1] - edges[0])

    @cached_property
    def priors(self) -> Ties:
        """The ties, or the pins where there are any, for each fit's whole vector."""
        n, pins = self.layout.n_yields, self.observed.pins
        found = np.empty((4, len(self), n + len(self.layout.names)))
        found[..., :n] = np.reshape([0, 0, -np.inf, np.inf], (4, 1, 1))
        ties = np.array(self.ties)[:, None]
        found[..., n:] = np.where(np.isnan(pins.centre), ties, pins) if pins else ties
        return Ties(*found)

    def predict(self, vectors: Array) -> tuple[Array, Array]:
        """The expected counts, and each cell's derivatives of them by its own parameters."""
        shares, slopes = self.layout.shapes(vectors, self.observed.templates)
        yields = self.layout.yields(vectors)
        slopes *= yields[:, :, self.layout.owner, None]
        return (yields[:, :, None] @ shares)[:, :, 0], np.concatenate([shares, slopes], axis=2)

    def gather(self, spread: Array, jacobian: Array, weights: Array) -> Array:
        """The sum over cells and mass bins of J w J^T, for the fit's whole vector."""
        local = (jacobian * weights[:, :, None]) @ jacobian.swapaxes(2, 3)
        flat = len(local), -1, spread.shape[-1]
        return spread.reshape(flat).swapaxes(1, 2) @ (local @ spread).reshape(flat)

    def expand(self, vectors: Array) -> Expansion:
        observed = self.observed.values
        with np.errstate(all="ignore"):
            expected, jacobian = self.predict(vectors)
            variance = np.maximum(expected, self.floor)
            local = jacobian @ ((expected - observed) / variance)[..., None]
            spread = self.layout.spread(vectors)
            gradient = (local * spread).sum(axis=(1, 2))
            information = self.gather(spread, jacobian, 1 / variance)
            value = self._half_deviance(expected, variance, observed).sum(axis=(1, 2))
        precision, offset = self.priors.precision, vectors - self.priors.centre
        usable = np.isfinite(value) & np.isfinite(information).all(axis=(1, 2))
        value = np.where(usable, value + (offset**2 * precision).sum(axis=1) / 2, np.inf)
        gradient = np.where(usable[:, None], gradient + offset * precision, 0)
        information = np.where(usable[:, None, None], information, 0)
        information += precision[:, None] * np.eye(vectors.shape[1])
        return Expansion(value, gradient, information)

    def _half_deviance(self, expected: Array, variance: Array, observed: Array) -> Array:
        saturated = np.maximum(observed, self.floor)
        poisson = variance - saturated - observed * np.log(variance / saturated)
        parabola = (expected - observed) ** 2 - (variance - observed) ** 2
        return poisson + (parabola + (saturated - observed) ** 2) / (2 * self.floor)

    def start(self, shapes: Array | None = None) -> Array:
        """Vectors with these shape parameters or the priors' centres, and yields that suit them."""
        n, observed, vectors = self.layout.n_yields, self.observed.values, self.priors.centre.copy()
        if shapes is not None:
            vectors[:, n:] = shapes
        vectors = self.priors.within(vectors)
        shares = np.nan_to_num(self.layout.shapes(vectors, self.observed.templates)[0])
        expected = observed.mean(axis=-1, keepdims=True)
        for _ in range(3):
            weighted = shares / np.maximum(expected, self.floor)[:, :, None]
            yields = solve(weighted @ shares.swapaxes(2, 3), weighted @ observed[..., None])
            expected = (yields.swapaxes(2, 3) @ shares)[:, :, 0]
        vectors[:, :n] = yields.reshape(len(observed), -1)
        return vectors


def solve(
    matrix: Array, right: Array, free: Array | None = None, damping: Array | float = 0
) -> Array:
    """Solve for the free parameters, scaled so that their units do not matter."""
    diagonal = np.diagonal(matrix, axis1=-2, axis2=-1)
    usable = diagonal > 0 if free is None else free & (diagonal > 0)
    scale = np.where(usable, np.where(usable, diagonal, 1) ** -0.5, 0)[..., None]
    ridge = np.asarray(damping)[..., None, None] + np.where(usable, 1e-11, 1)[..., None]
    scaled = matrix * scale * scale.swapaxes(-1, -2) + ridge * np.eye(matrix.shape[-1])
    return scale * np.linalg.solve(scaled, scale * right)
