"""`Control`: data against simulation on a control sample, and rescaling an input to data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from .. import plots
from ..background import Count, Method
from ..counts import Counts, flat_bin
from ..errors import InputError
from ..expressions.syntax import names_in
from ..measurement import Measurement, read_counts
from ..processor.filler import NOMINAL, Filler
from ..settings import Candidates, Definitions, Events, PassFail, Quantities
from ..settings.axes import Axes, Axis, AxisLike, CheckedAxis, even_edges, to_axis
from ..settings.base import REQUIRED, Many, Settings, Takes, default, replacing
from ..settings.look import Label
from ..stats import Array
from .classifier import Classifiers
from .rescaling import Distribution, Rescaling, fit_rescaling
from .rows import Rows
from .samples import Loader, SampleLike, Samples, TrainingSample

BINS = 30
ALL = ""  # beside the names of the categories


@dataclass(frozen=True)
class Comparison:
    """Background-subtracted data, and simulation normalised to it before and after rescaling."""

    data: Distribution
    simulation: Distribution
    before_rescaling: Distribution | None = None

    @classmethod
    def of(cls, data: Distribution, final: Rows, raw: Rows) -> Comparison:
        after, before = (
            Distribution.of(data.axis, own).normalised_to(data) for own in (final, raw)
        )
        return cls(data, after, None if np.array_equal(after.value, before.value) else before)

    @property
    def chi2(self) -> tuple[float, int]:
        variance = self.data.variance + self.simulation.variance
        terms = (self.data.value - self.simulation.value)[variance > 0] ** 2
        return float((terms / variance[variance > 0]).sum()), max(len(terms) - 1, 0)

    def plot(
        self,
        figure: plots.Figure | None = None,
        *,
        ax: plots.Axes | None = None,
        experiment: Label | str | None = None,
        **options: Any,
    ) -> plots.Figure:
        """With a ratio panel. `options` go to matplotlib, for the data."""
        ax, title = (
            ax or (figure or plots.new_figure()).subplots(),
            "χ²/ndf = {:.0f}/{}".format(*self.chi2),
        )
        simulated = filter(None, [self.simulation, self.before_rescaling])
        plots.draw_comparison(ax, title, self.data, *simulated, **options)
        plots.add_label(ax, experiment)
        return cast("plots.Figure", ax.figure)


@dataclass(frozen=True)
class Agreement:
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    rescalings: dict[str, Rescaling] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    categories: dict[str, Agreement] = field(default_factory=dict)


class Control(Settings):
    """A control sample in data and in simulation; samples are as in `Training`.

    >>> Control(data="data.root", simulation="simulation.root", variables="B_ETA").compare()

    It compares `axes`, and `variables` in bins that it chooses. `background` is removed from the
    data. Simulation is first reweighted to them in the axis `pileup`. For the branches in `rescale`
    a scale is fitted and applied to the simulation, and with `fit_shift` also a shift. Each of
    `categories`, by the first cut that passes, also has plots and factors of its own.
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
    categories: Mapping[str, str] = {}
    candidates: Candidates = default(None)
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
        cuts = self._exclusive_cuts()
        simulated = self._simulation(names, cuts, {})
        raw = {key: simulated[simulated.truths[cut]] for key, cut in cuts.items()}
        binned = {
            key: {name: axes.get(name) or axis_for(name, own.values[name]) for name in names}
            for key, own in raw.items()
            if len(own)
        }
        data, notes = self._data(binned, cuts)
        notes += [f"The control sample has nothing in {key}." for key in cuts if key not in data]
        raw = {key: self._reweighted(raw[key], own) for key, own in data.items()}
        fitted = {
            key: {name: fit_rescaling(own[name], raw[key], self.fit_shift) for name in self.rescale}
            for key, own in data.items()
        }
        for name, whole in fitted[ALL].items():
            by_cut = {cuts[key]: own[name] for key, own in fitted.items() if key != ALL}
            fitted[ALL][name] = replace(whole, by_cut=by_cut)
        if changed := {name: own.expression for name, own in fitted[ALL].items()}:
            simulated = self._simulation(names, cuts, changed)
        found = {}
        for key, own in data.items():
            final = self._reweighted(simulated[simulated.truths[cuts[key]]], own)
            found[key] = Agreement(
                {name: Comparison.of(own[name], final, raw[key]) for name in names}, fitted[key]
            )
        return replace(found.pop(ALL), notes=notes, categories=found)

    def _exclusive_cuts(self) -> dict[str, str]:
        found, earlier = {ALL: "true"}, ""
        for name, cut in self.categories.items():
            found[name], earlier = f"{earlier}({cut})", f"{earlier}!({cut}) && "
        return found

    def _simulation(
        self, names: Sequence[str], parts: Mapping[str, str], rescaled: Mapping[str, str]
    ) -> Rows:
        cuts = [*self.cuts, *(needs := self.background.needs).cuts]
        if needs.windows:
            cuts.append(f"{needs.span[0]!r} <= ({needs.variable}) < {needs.span[1]!r}")
        samples = [sample.replace(cuts=(*sample.cuts, *cuts)) for sample in self.simulation]
        define = {**self.classifiers, **self.define, **rescaled}
        return Loader((), names, [*parts.values()], define, self.candidates)(samples, "simulation")

    def _data(
        self, axes: Mapping[str, Mapping[str, Axis]], parts: Mapping[str, str]
    ) -> tuple[dict[str, dict[str, Distribution]], list[str]]:
        """For each category that is not empty."""
        everything = Measurement(
            trigger=PassFail("true"),
            background=self.background,
            cuts=(*self.data.cuts, *self.cuts),
            weights=self.data.weights,
            define=self.classifiers | self.define,
            candidates=self.data.candidates or self.candidates,
        )
        places = {
            repr((key, name)): (key, axis)
            for key, own in axes.items()
            for name, axis in own.items()
        }
        measurements = {
            name: everything.replace(axes=axis, cuts=(*everything.cuts, parts[key]))
            for name, (key, axis) in places.items()
        }
        if self.data.events is None:
            counts = read_counts(measurements, {"data": self.data})["data"]
        else:
            counts = _fill_together(measurements, self.data.events)
        empty = {
            key
            for name, (key, _) in places.items()
            if key != ALL and not counts[name].entries.any()
        }
        found: dict[str, dict[str, Distribution]] = {}
        notes = []
        for name, (key, axis) in (item for item in places.items() if item[1][0] not in empty):
            signal = (result := everything.estimate(counts[name])).counts["pass"]
            found.setdefault(key, {})[axis.name] = Distribution(
                axis, signal["value"], signal["variance"]
            )
            notes += [
                f"{axis.name} in the control data{f' of {key}' * bool(key)}: {note}"
                for note in result.notes
            ]
        return found, notes

    def _reweighted(self, table: Rows, data: Mapping[str, Distribution]) -> Rows:
        if self.pileup is None:
            return table
        wanted, own = data[self.pileup.name].value, Distribution.of(self.pileup, table).value
        factors = np.nan_to_num(wanted).clip(0) / np.where(own > 0, own, np.inf)
        # Beyond the axis, the nearest bin's factor.
        bins = flat_bin([self.pileup], [table.values[self.pileup.name]], clamp=True)
        return table.weighted(np.append(factors, 0)[bins])


def _fill_together(measurements: Mapping[str, Measurement], events: Events) -> dict[str, Counts]:
    """In one pass, which for dask-awkward is made at once."""
    import dask

    filler = Filler({name: own.recipe for name, own in measurements.items()})
    (filled,) = dask.compute(filler.fill(events, {NOMINAL: None}, None))
    return {name: counts for (name, _), counts in filled.items()}


def axis_for(name: str, values: Array) -> Axis:
    finite = values[np.isfinite(values)].astype(float)
    low, high = np.quantile(finite, [0.005, 0.995]) if len(finite) else (0, 0)
    if not low < high or ((finite == np.rint(finite)).all() and high - low < 2 * BINS):
        return to_axis({"name": name, "edges": (np.arange(np.floor(low), high + 2) - 0.5).tolist()})
    return to_axis({"name": name, "edges": even_edges(low, high, BINS).tolist()})
