"""The zfit PDFs that zfit itself lacks."""

from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf
import zfit

from ..settings import Pdf
from ..settings.own_model import limits_of
from ..settings.shapes import Template
from ..stats import Array
from .formulas import interpolate

CONVOLUTION_STEPS = 1024  # across the range, which is extended by half of it on either side


def quadrature(edges: Array, order: int) -> tuple[Array, Array]:
    """Gauss-Legendre points and weights, as bins x order."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    half_widths = np.diff(edges)[:, None] / 2
    return edges[:-1, None] + half_widths * (nodes + 1), half_widths * weights


class _Smooth(zfit.pdf.BasePDF):
    """Normalised on a fixed grid in its space, which TensorFlow can do for many values at once."""

    def __init__(self, obs: zfit.Space, params: Mapping[str, zfit.Parameter]) -> None:
        super().__init__(obs=obs, params=dict(params))
        self.ends = limits_of(obs)

    def at(self, x: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def _unnormalized_pdf(self, x: zfit.Data) -> tf.Tensor:
        return self.at(zfit.z.unstack_x(x))

    @zfit.supports(norm=True)
    def _normalization(self, norm: zfit.Space, options: object) -> tf.Tensor:
        points, weights = quadrature(np.linspace(*self.ends, 41), 8)
        return tf.reduce_sum(self.at(tf.constant(points.ravel())) * weights.ravel())


class Formula(_Smooth):
    """From the logarithm of a density, which takes the parameters in their order."""

    def __init__(
        self, log: Callable[..., tf.Tensor], roles: Mapping[str, zfit.Parameter], obs: zfit.Space
    ) -> None:
        super().__init__(obs=obs, params=roles)
        self.log, self.roles = log, list(roles)

    def at(self, x: tf.Tensor) -> tf.Tensor:
        return tf.exp(self.log(x, *(self.params[role].value() for role in self.roles)))


class Histogram(_Smooth):
    """A template as it is, or shifted and smeared with a Gaussian."""

    def __init__(
        self, template: Template, parameters: list[zfit.Parameter], obs: zfit.Space
    ) -> None:
        super().__init__(obs=obs, params=dict(zip(("shift", "sigma"), parameters, strict=False)))
        self.edges = np.array(template.edges)
        heights = np.clip(template.values, 0, None) / np.diff(self.edges)
        self.steps = np.diff(heights, prepend=0, append=0)

    def at(self, x: tf.Tensor) -> tf.Tensor:
        distance = x[:, None] - self.edges
        if self.params:
            pull = (distance - self.params["shift"]) / self.params["sigma"]
            passed = (1 + tf.math.erf(pull / np.sqrt(2))) / 2
        else:
            passed = tf.cast(distance >= 0, tf.float64)
        return tf.maximum(tf.linalg.matvec(passed, self.steps), 0)


class Convolution(_Smooth):
    """A shape smeared with a resolution, each of which lives in one of `spaces_for` the range."""

    def __init__(self, shape: Pdf, resolution: Pdf, obs: zfit.Space) -> None:
        own = [p for part in (shape, resolution) for p in part.get_params(floating=True)]
        super().__init__(obs=obs, params={f"p{i}": p for i, p in enumerate(own)})
        self.shape, self.resolution = shape, resolution

    @staticmethod
    def spaces_for(obs: zfit.Space) -> list[zfit.Space]:
        low, high = limits_of(obs)
        reach = (high - low) / 2
        return [
            zfit.Space(obs.obs, ends) for ends in ((low - reach, high + reach), (-reach, reach))
        ]

    def at(self, x: tf.Tensor) -> tf.Tensor:
        n, (low, high) = CONVOLUTION_STEPS, self.ends
        step = (high - low) / n
        # At the middles of the steps, where a template has no edge.
        shape = self.shape.pdf(low + step * (np.arange(-n // 2, 3 * n // 2) + 0.5), norm=False)
        kernel = self.resolution.pdf(step * (np.arange(-n // 2, n // 2) + 0.5), norm=False)
        spectra = (tf.signal.rfft(part, [2 * n]) for part in (shape, kernel))
        smeared = tf.signal.irfft(tf.multiply(*spectra), [2 * n])[n - 1 :]
        return interpolate(x, np.linspace(low, high, n + 1), tf.maximum(smeared, 0))
