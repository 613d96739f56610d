"""The logarithms of densities, up to a constant, in RooFit's conventions.

zfit has some of these shapes too, but its forms overflow for parameters that RooFit accepts.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

_BESSEL_NODES = np.linspace(0, 1, 64)
_LANDAU_NODES = np.linspace(np.arcsinh(-7), np.arcsinh(1e6), 100_001)


def power_tail(beyond: Tensor, slope: Tensor, n: Tensor) -> Tensor:
    """A power law that starts at 0 with this slope. It tends to an exponential for large n."""
    return -n * tf.math.log1p(slope * tf.maximum(beyond, 0) / n)


def crystal_ball(x: Tensor, mean: Tensor, sigma: Tensor, alpha: Tensor, n: Tensor) -> Tensor:
    """The tail is on the low side, or for a negative alpha on the high one."""
    t, alpha = (mean - x) / sigma * tf.sign(alpha), abs(alpha)
    return power_tail(t - alpha, alpha, n) - tf.minimum(t, alpha) ** 2 / 2


def double_crystal_ball(x: Tensor, mean: Tensor, *widths_and_tails: Tensor) -> Tensor:
    *widths, alpha_low, n_low, alpha_high, n_high = widths_and_tails
    low = x < mean
    sigma, n = tf.where(low, widths[0], widths[-1]), tf.where(low, n_low, n_high)
    t, alpha = abs(x - mean) / sigma, abs(tf.where(low, alpha_low, alpha_high))
    return power_tail(t - alpha, alpha, n) - tf.minimum(t, alpha) ** 2 / 2


def gauss_exp_tails(x: Tensor, mean: Tensor, sigma: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Das, arXiv:1603.08591: exponential from `low` and `high` sigmas on."""
    t = (x - mean) / sigma
    core = tf.maximum(tf.minimum(t, high), -low)
    return core * (core / 2 - t)


def cruijff(x: Tensor, mean: Tensor, *sides: Tensor) -> Tensor:
    """BaBar, arXiv:1005.4087."""
    sigma, alpha = (tf.where(x < mean, *sides[i : i + 2]) for i in (0, 2))
    return -((x - mean) ** 2) / (2 * sigma**2 + alpha * (x - mean) ** 2)


def novosibirsk(x: Tensor, peak: Tensor, sigma: Tensor, tail: Tensor) -> Tensor:
    """Ikeda et al., NIM A441 (2000) 401."""
    tail = tf.where(abs(tail) < 1e-9, tf.constant(1e-9, tf.float64), tail)
    half_maximum = np.sqrt(np.log(4))
    spread = tf.asinh(tail * half_maximum) / half_maximum
    return -((tf.math.log1p(tf.maximum(tail * (peak - x) / sigma, -1)) / spread) ** 2) / 2


def landau(x: Tensor, mean: Tensor, sigma: Tensor) -> Tensor:
    return interpolate(tf.asinh((x - mean) / sigma), _LANDAU_NODES, _landau_table())


@cache
def _landau_table() -> np.ndarray:
    from scipy import stats

    standard = stats.landau(np.log(np.pi / 2), np.pi / 2)  # ROOT's location and scale
    return np.log(standard.pdf(np.sinh(_LANDAU_NODES)).clip(1e-300))


def interpolate(x: Tensor, nodes: np.ndarray, values: Tensor) -> Tensor:
    """Linearly, between equally spaced nodes."""
    place = tf.maximum(tf.minimum((x - nodes[0]) / (nodes[1] - nodes[0]), len(nodes) - 1.001), 0)
    below = tf.cast(place, tf.int32)
    first, second = tf.gather(values, below), tf.gather(values, below + 1)
    return first + (second - first) * (place - tf.floor(place))


def hypatia(with_zeta: bool) -> Callable[..., Tensor]:
    """Martinez Santos and Dupertuis, arXiv:1312.5000. The usual zeta = 0 is far quicker."""

    def density(x: Tensor, *parameters: Tensor) -> Tensor:
        lambd, zeta, beta, sigma, mean, a_low, n_low, a_high, n_high = parameters

        def core(d: Tensor) -> Tensor:
            if not with_zeta:
                return beta * d + (lambd - 0.5) * tf.math.log1p((d / sigma) ** 2)
            positive = tf.maximum(zeta, 1e-12)
            ratio = tf.exp(_log_bessel(lambd + 1, positive) - _log_bessel(lambd, positive))
            z = tf.sqrt(positive**2 + positive * ratio * (d / sigma) ** 2)
            own = (lambd - 0.5) * tf.math.log(z / positive) + _log_bessel(lambd - 0.5, z)
            return beta * d + own - _log_bessel(lambd - 0.5, positive)

        ends, step = tf.stack([-a_low, a_high]) * sigma, 1e-3 * sigma
        slopes = (core(ends + step) - core(ends - step)) / (2 * step)
        low = power_tail(ends[0] + mean - x, slopes[0], n_low)
        high = power_tail(x - mean - ends[1], -slopes[1], n_high)
        return core(tf.maximum(tf.minimum(x - mean, ends[1]), ends[0])) + low + high

    return density


def _log_bessel(order: Tensor, z: Tensor) -> Tensor:
    """log K(z) from the integral of exp(-z cosh t) cosh(order t), by the trapezoid rule."""
    order, z = abs(order), z[..., None]
    reach = tf.acosh(1 + (30 + 6 * order) / z)
    t = reach * _BESSEL_NODES
    terms = order * t - z * tf.cosh(t) + tf.math.log1p(tf.exp(-2 * order * t))
    return tf.reduce_logsumexp(terms + tf.math.log(reach) - np.log(2) * (_BESSEL_NODES == 0), -1)


def exponential(limits: tuple[float, float]) -> Callable[..., Tensor]:
    """Relative to the higher end of the range, so that no slope overflows."""
    return lambda x, c: c * x - tf.maximum(c * limits[0], c * limits[1])


def cms_shape(limits: tuple[float, float]) -> Callable[..., Tensor]:
    """A turn-on times an exponential. RooCMSShape's peak only changes the normalisation."""

    def density(x: Tensor, alpha: Tensor, beta: Tensor, gamma: Tensor, *_: Tensor) -> Tensor:
        return tf.math.log(tf.math.erfc((alpha - x) * beta)) + exponential(limits)(x, -gamma)

    return density


def polynomial(x: Tensor, *coefficients: Tensor) -> Tensor:
    """1 + a1 x + a2 x^2 + ..., and 0 where that is negative."""
    value = sum((a * x ** (i + 1) for i, a in enumerate(coefficients)), tf.ones_like(x))
    return tf.math.log(tf.maximum(value, 0))
