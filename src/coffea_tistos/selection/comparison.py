"""Data against simulation on a control sample, and rescaling a simulated input to data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from coffea_tistos import plots
from coffea_tistos.config.axes import Axis, even_edges, is_category, to_axis
from coffea_tistos.config.definition import Definition, model_cuts
from coffea_tistos.config.methods import Count, Method, span_of
from coffea_tistos.config.quantity import Quantity
from coffea_tistos.config.settings import Many, Settings
from coffea_tistos.config.syntax import names_in
from coffea_tistos.config.trigger import PassFail
from coffea_tistos.errors import InputError
from coffea_tistos.estimation import estimate
from coffea_tistos.fill.binning import flat_bin
from coffea_tistos.fill.embedded import fill_events
from coffea_tistos.measurement import read_counts
from coffea_tistos.selection.classifier import Classifiers
from coffea_tistos.selection.samples import Candidates, Table, load
from coffea_tistos.stats import Array

BINS = 30
KNOTS = 150


@dataclass(frozen=True)
class Distribution:
    """Sums of weights and their variances in the bins of an axis."""

    axis: Any
    value: Array
    variance: Array

    @classmethod
    def of(cls, axis: Any, table: Table) -> "Distribution":
        bins = flat_bin([axis], [table.values[axis.name]]) + 1
        return cls(axis, *(np.bincount(bins, table.weights**n, len(axis) + 1)[1:] for n in (1, 2)))

    def normalised_to(self, other: "Distribution") -> "Distribution":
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
        terms = (self.data.value - self.simulation.value)[variance > 0] ** 2 / variance[
            variance > 0
        ]
        return float(terms.sum()), max(len(terms) - 1, 0)

    def plot(self, figure: Any = None) -> Any:
        """With a ratio panel. Returns the figure."""
        figure = figure or plots.new_figure()
        top, bottom = plots.ratio_panels(figure)
        data, axis, error = self.data.value, self.data.axis, np.sqrt(self.data.variance)
        edges, simulated = plots.drawn_edges(axis), self.simulation.value
        top.stairs(simulated, edges, fill=True, color="C0", alpha=0.35, label="simulation")
        if self.before_rescaling:
            top.stairs(
                self.before_rescaling.value, edges, color="C1", ls="--", label="not rescaled"
            )
        plots.draw_points(
            top, [axis], data, data - error, data + error, "Signal", color="k", label="data"
        )
        inverse = 1 / np.where(simulated > 0, simulated, np.nan)
        band = np.nan_to_num(np.sqrt(self.simulation.variance) * inverse)
        bottom.stairs(1 + band, edges, baseline=1 - band, fill=True, color="C0", alpha=0.35)
        ratio, error = data * inverse, error * inverse
        plots.draw_points(bottom, [axis], ratio, ratio - error, ratio + error, "Ratio", color="k")
        reach = np.clip(1.5 * np.quantile(np.nan_to_num(abs(ratio - 1) + error), 0.9), 0.03, 1)
        bottom.set_ylim(1 - reach, 1 + reach)
        top.set(xlabel="", ylim=(None, 1.25 * top.get_ylim()[1]))
        top.legend(title="chi2/ndf = {:.0f}/{}".format(*self.chi2), loc="best")
        return figure


@dataclass(frozen=True)
class Agreement:
    comparisons: dict[str, Comparison]
    rescalings: dict[str, Rescaling]
    notes: list[str]


class Control(Settings):
    """A control sample in data and in simulation.

    Parameters
    ----------
    data, simulation
        Samples as in `Training`.
    variables, axes
        What to compare: expressions, whose bins are chosen for you, and axes.
    background
        How to remove it from the data. Simulation is taken as signal within the same mass range.
    pileup
        An axis in which simulation is reweighted to the data first.
    rescale
        Branches whose linear rescaling is fitted, and applied to the simulation.
    fit_shift
        False fits only the scale.
    """

    data: Candidates
    simulation: Many[Candidates]
    cuts: Many[Quantity] = ()
    variables: Many[str] = ()
    axes: Many[Axis] = ()
    background: Method = Field(default_factory=Count)
    pileup: Axis | None = None
    rescale: Many[str] = ()
    fit_shift: bool = True
    define: dict[str, Quantity] = Field(default_factory=dict)
    classifiers: Classifiers = Field(default_factory=dict)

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
        rescalings = {
            n: fit_rescaling(data[n], raw, with_shift=self.fit_shift) for n in self.rescale
        }
        changed = {name: rescaling.expression for name, rescaling in rescalings.items()}
        final = self._reweighted(self._simulation(names, changed), data) if changed else raw
        comparisons = {}
        for name, axis in axes.items():
            after, before = (
                Distribution.of(axis, t).normalised_to(data[name]) for t in (final, raw)
            )
            moved = not np.array_equal(after.value, before.value)
            comparisons[name] = Comparison(data[name], after, before if moved else None)
        return Agreement(comparisons, rescalings, notes)

    def _simulation(self, names: Sequence[str], rescaled: Mapping[str, str]) -> Table:
        cuts, method = [*self.cuts, *model_cuts(self.background)], self.background
        if method.windows:
            low, high = span_of(method)
            cuts.append(f"{low!r} <= ({method.variable}) < {high!r}")
        samples = [sample.replace(cuts=(*sample.cuts, *cuts)) for sample in self.simulation]
        return load(
            samples, "simulation", names, define={**self.classifiers, **self.define, **rescaled}
        )

    def _data(self, axes: Mapping[str, Any]) -> tuple[dict[str, Distribution], list[str]]:
        measurements = {
            name: Definition(
                trigger=PassFail("true"),
                axes=axis,
                background=self.background,
                cuts=(*self.data.cuts, *self.cuts),
                weights=self.data.weights,
                define=self.classifiers | self.define,
            )
            for name, axis in axes.items()
        }
        if self.data.events is None:
            counts = read_counts(measurements, self.data.source)
        else:
            counts = {
                n: fill_events(m, self.data.events, None, None) for n, m in measurements.items()
            }
        found, notes = {}, []
        for name, axis in axes.items():
            result = estimate(counts[name], self.background)
            found[name] = Distribution(
                axis, *(result.counts["pass"][k] for k in ("value", "variance"))
            )
            notes += [f"{name} in the control data: {note}" for note in result.notes]
        return found, notes

    def _reweighted(self, table: Table, data: Mapping[str, Distribution]) -> Table:
        if self.pileup is None:
            return table
        wanted, own = data[self.pileup.name].value, Distribution.of(self.pileup, table).value
        factors = np.divide(
            np.nan_to_num(wanted).clip(0), own, out=np.zeros_like(own), where=own > 0
        )
        # Beyond the axis, the nearest bin's factor.
        bins = flat_bin([self.pileup], [table.values[self.pileup.name]], clamp=True)
        return Table(table.values, table.truths, table.weights * np.append(factors, 0)[bins])


def _axis_for(name: str, values: Array) -> Any:
    finite = values[np.isfinite(values)].astype(float)
    low, high = np.quantile(finite, [0.005, 0.995]) if len(finite) else (0, 0)
    if not low < high or ((finite == np.rint(finite)).all() and high - low < 2 * BINS):
        return to_axis({"name": name, "edges": (np.arange(np.floor(low), high + 2) - 0.5).tolist()})
    return to_axis({"name": name, "edges": even_edges(low, high, BINS).tolist()})


def fit_rescaling(data: Distribution, simulation: Table, *, with_shift: bool = True) -> Rescaling:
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
