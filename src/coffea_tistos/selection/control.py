"""`Control`: data against simulation on a control sample."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ..background import Count, Method
from ..counts.binning import flat_bin
from ..errors import InputError
from ..expressions.syntax import names_in
from ..measurement import Measurement, read_counts
from ..settings.axes import Axes, Axis, AxisLike, CheckedAxis, even_edges, to_axis
from ..settings.base import REQUIRED, Many, Settings, Takes, default, replacing
from ..settings.quantity import Definitions, Quantities
from ..settings.trigger import PassFail
from ..stats import Array
from .classifier import Classifiers
from .comparison import Agreement, Comparison, Distribution, fit_rescaling
from .samples import Rows, SampleLike, Samples, TrainingSample, load

BINS = 30


class Control(Settings):
    """A control sample in data and in simulation.

    >>> Control(data="data.root", simulation="simulation.root", variables="B_ETA").compare()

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
        return load(samples, "simulation", names, define=define)

    def _data(self, axes: Mapping[str, Axis]) -> tuple[dict[str, Distribution], list[str]]:
        everything = Measurement(
            trigger=PassFail("true"),
            background=self.background,
            cuts=(*self.data.cuts, *self.cuts),
            weights=self.data.weights,
            define=self.classifiers | self.define,
        )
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
