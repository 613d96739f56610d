"""Systematic uncertainties from named variations, and scale factors."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..efficiency.estimate import SCALE_FACTOR, Estimate
from ..errors import InputError
from ..settings.axes import same_bins
from ..stats import Array
from ..stats.status import Status, is_defined, names_of, raise_to, ranks_of

RULE = (
    "A variation's shift is its value minus the nominal one. A source takes the largest shift of "
    "its variations in each bin, up and down alike. Sources add in quadrature."
)


@dataclass(frozen=True)
class Systematics:
    """Shifts for each variation and for each source; NaN where a variation is undefined.

    >>> Systematics.of(nominal.tos, {"method": varied.tos}).combined
    """

    nominal: Estimate
    variations: dict[str, Array]
    sources: dict[str, Array]

    @classmethod
    def of(
        cls,
        nominal: Estimate,
        varied: Mapping[str, Estimate],
        sources: Mapping[str, str] | None = None,
    ) -> "Systematics":
        """`sources` groups variations; by default each is its own source.

        A variation with other bins says nothing about these, and is left to the totals.
        """
        alike = {name: own for name, own in varied.items() if same_bins(own.axes, nominal.axes)}
        shifts = {name: own.value - nominal.value for name, own in alike.items()}
        grouped: dict[str, list[Array]] = {}
        for name, shift in shifts.items():
            grouped.setdefault((sources or {}).get(name, name), []).append(shift)
        largest = {
            source: np.take_along_axis(np.array(own), np.abs(own).argmax(axis=0)[None], 0)[0]
            for source, own in grouped.items()
        }
        return cls(nominal, shifts, largest)

    @property
    def combined(self) -> Array:
        return np.sqrt(sum((shift**2 for shift in self.sources.values()), 0 * self.nominal.value))


@np.errstate(all="ignore")
def scale_factor(data: Estimate, simulation: Estimate) -> Estimate:
    """Data over simulation. Each bound adds the two intervals' relevant halves in quadrature.

    >>> scale_factor(data.tos, simulation.tos).plot()
    """
    if not same_bins(data.axes, simulation.axes) or data.confidence != simulation.confidence:
        raise InputError("data and simulation need the same bins and confidence level")
    status = np.maximum(ranks_of(data.status), ranks_of(simulation.status))
    status = raise_to(status, Status.NO_SIGNAL, simulation.value == 0)
    inverse = np.where(is_defined(status), 1 / simulation.value, np.nan)
    value = data.value * inverse
    down = inverse * np.hypot(data.value - data.low, value * (simulation.high - simulation.value))
    up = inverse * np.hypot(data.high - data.value, value * (simulation.value - simulation.low))
    factors = [data.factors, -value[..., None] * simulation.factors]
    n, m = len(data.coupling), len(simulation.coupling)
    parts = (
        value,
        np.maximum(value - down, 0),
        value + up,
        names_of(np.asarray(status)),
        value,
        (data.own_variance + value**2 * simulation.own_variance) * inverse**2,
        np.concatenate(factors, axis=-1) * inverse[..., None],
        np.pad(data.coupling, (0, m)) + np.pad(simulation.coupling, (n, 0)),
    )
    return Estimate(SCALE_FACTOR, data.axes, data.confidence, *map(np.asarray, parts))
