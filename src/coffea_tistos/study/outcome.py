"""What a study found: results, systematics and scale factors."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..efficiency.estimate import Estimate
from ..errors import InputError, unknown
from ..maps.scale_factors import (
    EmptyBins,
    OutOfRange,
    Systematics,
    scale_factor,
    to_correction,
    unequal_levels,
)
from ..result import Result
from ..settings.axes import same_bins
from ..tables import TITLES, Table, Tabular, interval, number
from .parts import NOMINAL, StudySample

if TYPE_CHECKING:
    from correctionlib.schemav2 import Correction

Views = dict[str, Systematics]


def correction_name(measurement: str, kind: str, period: str) -> str:
    return "_".join(filter(None, (measurement, kind * (kind != "pass"), period)))


@dataclass(repr=False)
class Outcome(Tabular):
    """`results[measurement][sample][variation]`, where a sample is "data 2018" or "simulation"."""

    results: dict[str, dict[str, dict[str, Result]]]
    samples: dict[str, StudySample]
    sources: dict[str, dict[str, str]]  # of each measurement's variations
    empty_bins: EmptyBins
    out_of_range: OutOfRange

    def _varied(self, measurement: str, sample: str) -> dict[str, Result]:
        if measurement not in self.results:
            raise unknown("measurement", measurement, self.results)
        if sample not in self.results[measurement]:
            raise unknown("sample", sample, self.results[measurement])
        return self.results[measurement][sample]

    def result(self, measurement: str, sample: str = "data") -> Result:
        return self._varied(measurement, sample)[NOMINAL]

    def efficiency(self, measurement: str, kind: str, sample: str = "data") -> Views:
        """For the "total", the "bins", and each "projection <axis>"."""
        varied = self._varied(measurement, sample)
        return self._shifts(measurement, {name: r[kind].views() for name, r in varied.items()})

    def scale_factor(self, measurement: str, kind: str, sample: str = "data") -> Views:
        """Likewise. A variation acts on data and simulation together, so common effects cancel."""
        varied = self._varied(measurement, sample)
        if not (simulation := self.samples[sample].simulation):
            raise InputError(f"{sample} has no simulation")
        simulated, ratios = self._varied(measurement, simulation.name), {}
        for name, result in varied.items():
            below = simulated[name][kind].views()
            above = result[kind].views()
            alike = (v for v in above if v in below and same_bins(above[v].axes, below[v].axes))
            ratios[name] = {view: scale_factor(above[view], below[view]) for view in alike}
        return self._shifts(measurement, ratios)

    def _shifts(self, measurement: str, varied: dict[str, dict[str, Estimate]]) -> Views:
        sources, nominal = self.sources[measurement], varied.pop(NOMINAL)
        others = {view: {n: v[view] for n, v in varied.items() if view in v} for view in nominal}
        return {view: Systematics.of(own, others[view], sources) for view, own in nominal.items()}

    def parts(self) -> list[tuple[str, str, StudySample]]:
        """Every measurement, kind of efficiency and sample."""
        each = ((name, s) for name in self.results for s in self.samples.values())
        return [(name, kind, s) for name, s in each for kind in self.result(name, s.name)]

    def corrections(self) -> tuple[list["Correction"], list[str]]:
        """The scale factors as "<measurement>[_<kind>][_<period>]", and what to know about them."""
        corrections, notes = [], []
        export = partial(to_correction, empty_bins=self.empty_bins, out_of_range=self.out_of_range)
        for measurement, kind, sample in (part for part in self.parts() if part[2].simulation):
            name = correction_name(measurement, kind, sample.period)
            views = self.scale_factor(measurement, kind, sample.name)
            both = (
                self.result(measurement, own.name)[kind]
                for own in (sample, sample.simulation)
                if own
            )
            for level in unequal_levels(*both):
                notes.append(
                    f"In {name}, only one sample is seen to have passed {level}; cut both on it."
                )
            binned = views.get("bins", views["total"])
            try:
                corrections.append(export(name, binned))
            except InputError as error:
                notes.append(f"Not exported: {error}.")
                continue
            if empty := int(np.isnan(binned.nominal.value).sum()):
                notes += [f"The exported scale factor {name} is 1 ± 1 in {empty} undefined bins."]
        return corrections, notes

    def table(self) -> Table:
        def cells(views: Views) -> list[str]:
            total = views["total"]
            return [interval(total.nominal), number(total.combined) * bool(total.sources)]

        rows = []
        for name, kind, sample in self.parts():
            own = name, kind, sample.name
            ratio = cells(self.scale_factor(*own)) if sample.simulation else ["", ""]
            rows.append([name, sample.name, TITLES[kind], *cells(self.efficiency(*own)), *ratio])
        numbers = "total", "systematic", "data / simulation", "systematic"
        return Table(["measurement", "sample", "", *numbers], rows)
