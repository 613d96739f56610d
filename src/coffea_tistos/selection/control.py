"""`Control`: data against simulation on a control sample, and rescaling an input to data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .. import plots
from ..background import Count, Method
from ..counts import flat_bin
from ..errors import InputError
from ..expressions.syntax import names_in
from ..measurement import Measurement, read_counts
from ..settings import Definitions, PassFail, Quantities
from ..settings.axes import Axes, Axis, AxisLike, CheckedAxis, even_edges, is_category, to_axis
from ..settings.base import REQUIRED, Many, Settings, Takes, default, replacing
from ..stats import Array
from .classifier import Classifiers
from .samples import Rows, SampleLike, Samples, TrainingSample, load

KNOTS = 150
BINS = 30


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
    """Simulation agrees best with data after x -> scale * x + shift."""

    variable: str
    scale: float
    shift: float
    scale_error: float
    shift_error: float

    @property
    def expression(self) -> str:
        """Apply it with ``define={variable: expression}``; a BDT then sees the new input too."""
        return f"{self.scale!r} * {self.variable} + {self.shift!r}"


@dataclass(frozen=True)
class Comparison:
    """Background-subtracted data, and simulation normalised to it before and after rescaling."""

    data: Distribution
    simulation: Distribution
    before_rescaling: Distribution | None = None

    @property
    def chi2(self) -> tuple[float, int]:
        variance = self.data.variance + self.simulation.variance
        terms = (self.data.value - self.simulation.value)[variance > 0] ** 2
        return float((terms / variance[variance > 0]).sum()), max(len(terms) - 1, 0)

    def plot(self, figure: plots.Figure | None = None) -> plots.Figure:
        """With a ratio panel."""
        title = "chi2/ndf = {:.0f}/{}".format(*self.chi2)
        simulated = filter(None, [self.simulation, self.before_rescaling])
        return plots.draw_comparison(figure, title, self.data, *simulated)


@dataclass(frozen=True)
class Agreement:
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    rescalings: dict[str, Rescaling] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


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
    return Rescaling(axis.name, *map(float, (*line(pulls), *np.sqrt(np.diag(covariance)))))


class Control(Settings):
    """A control sample in data and in simulation; samples are as in `Training`.

    >>> Control(data="data.root", simulation="simulation.root", variables="B_ETA").compare()

    It compares `axes`, and `variables` in bins that it chooses. `background` is removed from the
    data. Simulation is first reweighted to them in the axis `pileup`. For the branches in `rescale`
    a scale is fitted and applied to the simulation, and with `fit_shift` also a shift.
    """

    data: Takes[SampleLike, TrainingSample] = REQUIRED
    simulation: Samples = REQUIRED
    cuts: Quantities = default(())
    variables: Many[str] = default(())
    axes: Axes = default(())
    background: Method = default(Count.model_construct())
    pileup: Takes[AxisLike | None, CheckedAxis | None] = default(None)
    rescale: Many[str] = default(())
    fit_shift: bool = True
    define: Definitions = default({})
    classifiers: Classifiers = default({})
    replace = replacing(lambda: Control)

    def compare(self) -> Agreement:
        for name in self.rescale:
            if names_in(name) != {name} or name in self.define:
                raise InputError(f"only a branch can be rescaled, and {name} is none")
        axes = {axis.name: axis for axis in (*self.axes, *([self.pileup] if self.pileup else []))}
        names = list(dict.fromkeys([*self.variables, *self.rescale, *axes]))
        if not names:
            raise InputError("a comparison needs variables or axes")
        raw = self._simulation(names, {})
        axes = {name: axes.get(name) or _axis_for(name, raw.values[name]) for name in names}
        data, notes = self._data(axes)
        raw = self._reweighted(raw, data)
        rescalings = {name: fit_rescaling(data[name], raw, self.fit_shift) for name in self.rescale}
        changed = {name: rescaling.expression for name, rescaling in rescalings.items()}
        final = self._reweighted(self._simulation(names, changed), data) if changed else raw
        comparisons = {}
        for name, axis in axes.items():
            both = (Distribution.of(axis, rows) for rows in (final, raw))
            after, before = (own.normalised_to(data[name]) for own in both)
            moved = not np.array_equal(after.value, before.value)
            comparisons[name] = Comparison(data[name], after, before if moved else None)
        return Agreement(comparisons, rescalings, notes)

    def _simulation(self, names: Sequence[str], rescaled: Mapping[str, str]) -> Rows:
        cuts = [*self.cuts, *(needs := self.background.needs).cuts]
        if needs.windows:
            cuts.append(f"{needs.span[0]!r} <= ({needs.variable}) < {needs.span[1]!r}")
        samples = [sample.replace(cuts=(*sample.cuts, *cuts)) for sample in self.simulation]
        define = {**self.classifiers, **self.define, **rescaled}
        return load(samples, "simulation", define, names, ())

    def _data(self, axes: Mapping[str, Axis]) -> tuple[dict[str, Distribution], list[str]]:
        cuts, define = (*self.data.cuts, *self.cuts), self.classifiers | self.define
        everything = Measurement(trigger=PassFail("true"), background=self.background)
        everything = everything.replace(cuts=cuts, weights=self.data.weights, define=define)
        measurements = {name: everything.replace(axes=axis) for name, axis in axes.items()}
        if self.data.events is None:
            counts = read_counts(measurements, {"data": self.data})["data"]
        else:
            counts = {name: own.fill(self.data.events) for name, own in measurements.items()}
        found, notes = {}, []
        for name, axis in axes.items():
            signal = (result := everything.estimate(counts[name])).counts["pass"]
            found[name] = Distribution(axis, signal["value"], signal["variance"])
            notes += [f"{name} in the control data: {note}" for note in result.notes]
        return found, notes

    def _reweighted(self, table: Rows, data: Mapping[str, Distribution]) -> Rows:
        if self.pileup is None:
            return table
        wanted, own = data[self.pileup.name].value, Distribution.of(self.pileup, table).value
        factors = np.nan_to_num(wanted).clip(0) / np.where(own > 0, own, np.inf)
        # Beyond the axis, the nearest bin's factor.
        bins = flat_bin([self.pileup], [table.values[self.pileup.name]], clamp=True)
        return table.weighted(np.append(factors, 0)[bins])


def _axis_for(name: str, values: Array) -> Axis:
    finite = values[np.isfinite(values)].astype(float)
    low, high = np.quantile(finite, [0.005, 0.995]) if len(finite) else (0, 0)
    if not low < high or ((finite == np.rint(finite)).all() and high - low < 2 * BINS):
        return to_axis({"name": name, "edges": (np.arange(np.floor(low), high + 2) - 0.5).tolist()})
    return to_axis({"name": name, "edges": even_edges(low, high, BINS).tolist()})
