"""Fitting the line that brings an input of the simulation to its distribution in data."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..counts import flat_bin
from ..errors import InputError
from ..settings.axes import Axis, is_category
from ..stats import Array
from .rows import Rows

KNOTS = 150


class Distribution(NamedTuple):
    """Sums of weights and their variances in the bins of an axis."""

    axis: Axis
    value: Array
    variance: Array

    @classmethod
    def of(cls, axis: Axis, table: Rows) -> Distribution:
        bins = flat_bin([axis], [table.values[axis.name]]) + 1
        return cls(axis, *(np.bincount(bins, table.weights**n, len(axis) + 1)[1:] for n in (1, 2)))

    def normalised_to(self, other: Distribution) -> Distribution:
        known = np.isfinite(other.value)
        if not min(self.value[known].sum(), other.value[known].sum()) > 0:
            raise InputError(f"data or simulation has no signal in the range of {self.axis.name}")
        scale = other.value[known].sum() / self.value[known].sum()
        return Distribution(self.axis, self.value * scale, self.variance * scale**2)


@dataclass(frozen=True)
class Rescaling:
    """Simulation agrees best with data after x -> scale * x + shift.

    Where categories have rescalings of their own, the `expression` uses those.
    """

    variable: str
    scale: float
    shift: float
    scale_error: float
    shift_error: float
    by_cut: dict[str, Rescaling] = field(default_factory=dict, repr=False)

    @property
    def expression(self) -> str:
        """Apply it with ``define={variable: expression}``; a BDT then sees the new input too."""
        choices = "".join(f"({cut}) ? {own.expression} : " for cut, own in self.by_cut.items())
        return f"{choices}{self.scale!r} * {self.variable} + {self.shift!r}"

    def summary(self) -> dict[str, object]:
        return {key: own for key, own in vars(self).items() if key != "by_cut"} | {
            "expression": self.expression
        }


def fit_rescaling(data: Distribution, simulation: Rows, with_shift: bool) -> Rescaling:
    """The binned Poisson likelihood, maximised by iterated least squares.

    In that form the variances of the subtracted background and of the simulation simply add.
    """
    from scipy.optimize import least_squares
    from scipy.special import ndtr

    axis, known = data.axis, np.isfinite(data.value)
    values = simulation.values[axis.name].astype(float)
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    values, cumulative = values[order], simulation.weights[order].cumsum()
    # Between knots the distribution is taken as even, which makes the likelihood smooth.
    # They crowd towards the tails, where the density changes fastest.
    knots = np.unique(np.rint(ndtr(np.linspace(-5, 5, KNOTS)) * (len(values) - 1)).astype(int))
    if is_category(axis) or len(np.unique(values[knots])) < 10:
        raise InputError(f"{axis.name} has too few distinct values to be rescaled")
    centre, width = np.median(values), np.ptp(np.quantile(values, [0.16, 0.84])) or np.ptp(values)

    def line(pulls: Array) -> tuple[float, float]:
        """In these units the two parameters are of one size, and nearly independent."""
        if not with_shift:
            return 1 + pulls[0] * width / (abs(centre) + width), 0.0
        return 1 + pulls[0], width * pulls[1] - pulls[0] * centre

    def expected(pulls: Array) -> Array:
        scale, shift = line(pulls)
        shares = np.diff(np.interp((axis.edges - shift) / scale, values[knots], cumulative[knots]))
        return shares[known] * data.value[known].sum() / max(shares[known].sum(), 1e-300)

    own = Distribution.of(axis, simulation).normalised_to(data)
    observed, variance = data.value[known], data.variance[known]
    unit = np.min(variance[observed > 0] / observed[observed > 0])
    background = (variance - unit * observed).clip(0)
    per_candidate = unit + own.variance.sum() / own.value.sum()
    pulls = np.zeros(1 + with_shift)
    for _ in range(4):
        errors = np.sqrt(per_candidate * expected(pulls).clip(unit) + background)
        found = least_squares(lambda p, e=errors: (expected(p) - observed) / e, pulls)
        pulls = found.x
    # Over a finite step, so that the simulation's noise does not pass for a slope.
    steps = 0.03 * np.eye(len(pulls))
    slopes = np.array([(expected(pulls + h) - expected(pulls - h)) / 0.06 / errors for h in steps])
    to_line = np.array([np.subtract(line(h), line(0 * h)) / 0.03 for h in steps]).T
    covariance = to_line @ np.linalg.pinv(slopes @ slopes.T) @ to_line.T
    if not found.success:
        raise InputError(f"the fit for the rescaling of {axis.name} did not converge")
    (scale, shift), errors = map(float, line(pulls)), np.sqrt(np.diag(covariance))
    return Rescaling(axis.name, scale, shift, float(errors[0]), float(errors[1]))
