"""The extended binned likelihood of many histograms, with its gradient and Fisher information.

Below a small floor, the Poisson term continues as a parabola. So yields can go negative, which
keeps their sums unbiased, and cells without background need no special treatment.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..stats import Array
from .layout import Layout

FLOOR_CANDIDATES = 5.0  # spread evenly over the fit range


class Expansion(NamedTuple):
    """The negative log-likelihood of each fit to second order."""

    value: Array
    gradient: Array
    information: Array


@dataclass(frozen=True)
class Likelihood:
    """A layout, with limits and Gaussian constraints on its shape parameters."""

    layout: Layout
    centre: Array
    precision: Array
    low: Array
    high: Array

    @property
    def floor(self) -> Array:
        edges = self.layout.model.edges
        return FLOOR_CANDIDATES * np.diff(edges) / (edges[-1] - edges[0])

    def padded(self, shape_part: Array, fill: float) -> Array:
        return np.concatenate([np.full(self.layout.n_yields, fill), shape_part])

    @property
    def limits(self) -> tuple[Array, Array]:
        return self.padded(self.low, -np.inf), self.padded(self.high, np.inf)

    def within(self, shapes: Array) -> Array:
        return np.clip(shapes, self.low, self.high)

    def holding(self, which: Array) -> "Likelihood":
        """With these shape parameters fixed at their centres."""
        low, high = (
            np.where(which, self.within(self.centre), end) for end in (self.low, self.high)
        )
        return replace(self, low=low, high=high)

    def predict(self, vectors: Array) -> tuple[Array, Array]:
        """The expected counts, and each cell's derivatives of them by its own parameters."""
        shares, slopes = self.layout.shapes(vectors)
        yields = self.layout.yields(vectors)
        slopes *= yields[:, :, self.layout.owner, None]
        return (yields[:, :, None] @ shares)[:, :, 0], np.concatenate([shares, slopes], axis=2)

    def gather(self, spread: Array, jacobian: Array, weights: Array) -> Array:
        """The sum over cells and mass bins of J w J^T, for the fit's whole vector."""
        local = (jacobian * weights[:, :, None]) @ jacobian.swapaxes(2, 3)
        flat = len(local), -1, spread.shape[-1]
        return spread.reshape(flat).swapaxes(1, 2) @ (local @ spread).reshape(flat)

    def expand(self, vectors: Array, observed: Array) -> Expansion:
        with np.errstate(all="ignore"):
            expected, jacobian = self.predict(vectors)
            variance = np.maximum(expected, self.floor)
            local = jacobian @ ((expected - observed) / variance)[..., None]
            spread = self.layout.spread(vectors)
            gradient = (local * spread).sum(axis=(1, 2))
            information = self.gather(spread, jacobian, 1 / variance)
            value = self._half_deviance(expected, variance, observed).sum(axis=(1, 2))
        precision = self.padded(self.precision, 0)
        offset = vectors - self.padded(self.centre, 0)
        usable = np.isfinite(value) & np.isfinite(information).all(axis=(1, 2))
        value = np.where(usable, value + offset**2 @ precision / 2, np.inf)
        gradient = np.where(usable[:, None], gradient + offset * precision, 0)
        information = np.where(usable[:, None, None], information, 0) + np.diag(precision)
        return Expansion(value, gradient, information)

    def _half_deviance(self, expected: Array, variance: Array, observed: Array) -> Array:
        saturated = np.maximum(observed, self.floor)
        poisson = variance - saturated - observed * np.log(variance / saturated)
        parabola = (expected - observed) ** 2 - (variance - observed) ** 2
        return poisson + (parabola + (saturated - observed) ** 2) / (2 * self.floor)

    def start(self, shapes: Array, observed: Array) -> Array:
        """Vectors with these shape parameters, and yields that suit them."""
        n_yields = self.layout.n_yields
        shares = np.nan_to_num(self.layout.shapes(np.pad(shapes, ((0, 0), (n_yields, 0))))[0])
        expected = observed.mean(axis=-1, keepdims=True)
        for _ in range(3):
            weighted = shares / np.maximum(expected, self.floor)[:, :, None]
            yields = solve(weighted @ shares.swapaxes(2, 3), weighted @ observed[..., None])
            expected = (yields.swapaxes(2, 3) @ shares)[:, :, 0]
        shapes = np.broadcast_to(shapes, (len(observed), shapes.shape[1]))
        return np.hstack([yields.reshape(len(observed), -1), shapes])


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
