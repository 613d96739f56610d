"""What a study found: results, systematics and scale factors."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..efficiency.estimate import Estimate
from ..errors import InputError, unknown
from ..maps.corrections import EmptyBins, OutOfRange, to_correction
from ..maps.systematics import Systematics, scale_factor
from ..result import Result
from ..settings.axes import same_bins
from ..tables import TITLES, Table, Tabular, interval, number
from .parts import NOMINAL, StudySample

if TYPE_CHECKING:
    from correctionlib.schemav2 import Correction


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

    def efficiency(
        self, measurement: str, kind: str, sample: str = "data"
    ) -> dict[str, Systematics]:
        """For the "total", the "bins", and each "projection <axis>"."""
        varied = self._varied(measurement, sample)
        return self._shifts(measurement, {name: r[kind].views() for name, r in varied.items()})

    def scale_factor(
        self, measurement: str, kind: str, sample: str = "data"
    ) -> dict[str, Systematics]:
        """Likewise. A variation acts on data and simulation together, so common effects cancel."""
        varied = self._varied(measurement, sample)
        if not (simulation := self.samples[sample].simulation):
            raise InputError(f"{sample} has no simulation")
        simulated, ratios = self._varied(measurement, simulation.name), {}
        for name, result in varied.items():
            below = simulated[name][kind].views()
            ratios[name] = {
                view: scale_factor(estimate, below[view])
                for view, estimate in result[kind].views().items()
                if view in below and same_bins(estimate.axes, below[view].axes)
            }
        return self._shifts(measurement, ratios)

    def _shifts(
        self, measurement: str, varied: dict[str, dict[str, Estimate]]
    ) -> dict[str, Systematics]:
        sources, nominal = self.sources[measurement], varied.pop(NOMINAL)
        return {
            view: Systematics.of(
                estimate, {n: v[view] for n, v in varied.items() if view in v}, sources
            )
            for view, estimate in nominal.items()
        }

    def parts(self) -> list[tuple[str, str, StudySample]]:
        """Every measurement, kind of efficiency and sample."""
        return [
            (measurement, kind, self.samples[sample])
            for measurement, samples in self.results.items()
            for sample, varied in samples.items()
            for kind in varied[NOMINAL]
        ]

    def corrections(self) -> tuple[list["Correction"], list[str]]:
        """The scale factors as "<measurement>[_<kind>][_<period>]", and what to know about them."""
        corrections, notes = [], []
        for measurement, kind, sample in (part for part in self.parts() if part[2].simulation):
            name = "_".join(filter(None, (measurement, kind * (kind != "pass"), sample.period)))
            views = self.scale_factor(measurement, kind, sample.name)
            binned = views.get("bins", views["total"])
            try:
                corrections.append(
                    to_correction(
                        name, binned, empty_bins=self.empty_bins, out_of_range=self.out_of_range
                    )
                )
            except InputError as error:
                notes.append(f"Not exported: {error}.")
                continue
            if empty := int(np.isnan(binned.nominal.value).sum()):
                notes += [f"The exported scale factor {name} is 1 ± 1 in {empty} undefined bins."]
        return corrections, notes

    def table(self) -> Table:
        def cells(views: dict[str, Systematics] | None) -> list[str]:
            total = views and views["total"]
            return (
                [interval(total.nominal), number(total.combined) * bool(total.sources)]
                if total
                else ["", ""]
            )

        rows = []
        for name, kind, sample in self.parts():
            ratio = self.scale_factor(name, kind, sample.name) if sample.simulation else None
            own = self.efficiency(name, kind, sample.name)
            rows.append([name, sample.name, TITLES[kind], *cells(own), *cells(ratio)])
        header = (
            "measurement",
            "sample",
            "",
            "total",
            "systematic",
            "data / simulation",
            "systematic",
        )
        return Table(header, rows)
