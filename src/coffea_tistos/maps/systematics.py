"""Systematic uncertainties, and scale factors."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from .. import plots
from ..counts import absent_line
from ..efficiency.estimate import Estimate
from ..efficiency.propagation import binary
from ..efficiency.sample import ALL_PASSED
from ..efficiency.shifts import Shift
from ..efficiency.subsamples import variance_of_difference
from ..errors import InputError
from ..settings.axes import same_bins
from ..stats import Array, Status, names_of, raise_to, ranks_of
from ..tables import SCALE_FACTOR

Sources = Mapping[str, str] | None


@dataclass(frozen=True)
class Systematics:
    """The shifts of `variations` with their statistical `errors`, and those of their `sources`.

    >>> Systematics.of(nominal.tos, {"method": varied.tos}).combined

    They are NaN where a variation is undefined. `nominal` passes them on to all that is computed
    from it.
    """

    nominal: Estimate

    @classmethod
    def of(cls, nominal: Estimate, varied: Mapping[str, Estimate], sources: Sources = None) -> Self:
        """`sources` groups variations; by default each is its own source.

        A variation with other bins says nothing about these, and is left to the totals.
        """
        shifts = {
            name: shift_to(own, nominal, (sources or {}).get(name, name))
            for name, own in varied.items()
            if same_bins(own.axes, nominal.axes)
        }
        return cls(with_shifts(nominal, shifts) if shifts else nominal)

    @property
    def variations(self) -> dict[str, Array]:
        return {name: own.value for name, own in self.nominal.shifts.items()}

    @property
    def errors(self) -> dict[str, Array]:
        return {name: np.sqrt(own.variance) for name, own in self.nominal.shifts.items()}

    @property
    def sources(self) -> dict[str, Array]:
        return self.nominal.sources

    def plot(self, ax: "plots.Axes | None" = None, **options: Any) -> "plots.Axes":
        """As `Estimate.plot`, with boxes for the systematics."""
        return self.nominal.plot(ax, **options)

    @property
    def combined(self) -> Array:
        return self.nominal.systematic


def shift_to(varied: Estimate, nominal: Estimate, source: str) -> Shift:
    value, variance = varied.value - nominal.value, variance_of_difference(nominal, varied)
    return Shift.of(source, np.asarray(value), variance, np.asarray(nominal.error))


@np.errstate(all="ignore")
def in_proportion(shift: Shift, of: Estimate, onto: Estimate) -> Shift:
    """The same relative shift. Where one number's goes onto many bins, it has no noise left."""
    factor = np.asarray(onto.value / of.value)
    if of.shape != onto.shape:
        return Shift(shift.source, shift.kept * factor, 0 * factor, shift.kept * factor)
    parts = shift.value * factor, shift.variance * factor**2, shift.kept * factor
    return Shift(shift.source, *map(np.asarray, parts))


def with_shifts(
    nominal: Estimate, shifts: Mapping[str, Shift], rebinned: Mapping[str, Estimate] | None = None
) -> Estimate:
    return replace(nominal, shifts=shifts, was_varied=True, rebinned=rebinned or {})


def unequal_levels(*both: Estimate) -> list[str]:
    """The trigger levels that filtered one sample, but not the other as far as its file shows."""
    levels = {level for own in both for level in own.passed}
    shares = {level: sorted(own.passed.get(level, 0) for own in both) for level in sorted(levels)}
    return [x for x, (low, high) in shares.items() if high >= ALL_PASSED and low < high - 0.05]


def ratio_to_simulation(data: Estimate, simulation: Estimate) -> Estimate:
    if not same_bins(data.axes, simulation.axes) or data.confidence != simulation.confidence:
        raise InputError("data and simulation need the same bins and confidence level")
    above, below = data.origin.lines, simulation.origin.lines
    for pattern in sorted(above.keys() & below.keys()):
        for line in sorted({*above[pattern]} ^ {*below[pattern]}):
            has, lacks = ("data", "the simulation")[:: 1 if line in above[pattern] else -1]
            raise absent_line(line, lacks, has)
    if simulation.key == data.key:  # equal by chance, and still independent
        own = {part.name: getattr(simulation, part.name) for part in fields(Estimate)}
        simulation = replace(Estimate(**own), links=(), low=np.nextafter(simulation.low, 0))
    found = binary(SCALE_FACTOR, operator.truediv, data, simulation)
    is_unequal = bool(unequal_levels(data, simulation))
    rank = raise_to(ranks_of(found["status"]), Status.UNEQUAL_CONDITIONS, is_unequal)
    both = ((name, own, simulation.rebinned.get(name)) for name, own in data.rebinned.items())
    rebinned = {name: a / b for name, a, b in both if b is not None and same_bins(a.axes, b.axes)}
    status, parts = names_of(np.asarray(rank)), (data, simulation)
    return replace(
        Estimate(**found),
        status=status,
        parts=parts,
        origin=data.origin._replace(lines={}),
        rebinned=rebinned,
    )
