"""What a study found: results, systematics and scale factors."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..efficiency.closure import Closure
from ..efficiency.estimate import Estimate
from ..efficiency.shifts import Shift
from ..errors import InputError, unknown
from ..files import PathLike
from ..maps.exports import (
    PARTS,
    EmptyBins,
    OutOfRange,
    check_values,
    status_correction,
    to_correction,
)
from ..maps.systematics import (
    Systematics,
    in_proportion,
    ratio_to_simulation,
    shift_to,
    unequal_levels,
    with_shifts,
)
from ..result import Result
from ..settings.axes import same_bins
from ..tables import TITLES, Table, Tabular, interval, number
from .loading import load_study
from .parts import NOMINAL, StudySample

if TYPE_CHECKING:
    from correctionlib.schemav2 import Correction

Views = dict[str, Systematics]
Truths = dict[str, dict[str, Result]]  # for each closure variation, by the kind of efficiency


def correction_name(measurement: str, kind: str, period: str) -> str:
    return "_".join(filter(None, (measurement, kind * (kind != "pass"), period)))


def _tis_of(result: Result) -> str | None:
    return result.record.expressions.get("tis")


@dataclass(repr=False)
class Outcome(Tabular):
    """`results[measurement][sample][variation]`, where a sample is "data 2018" or "simulation".

    >>> Outcome.load("results").efficiency("hlt1", "tos")["bins"]

    `closures[measurement][dataset]` compare TISTOS with the truth; they are not saved.
    """

    results: dict[str, dict[str, dict[str, Result]]]
    samples: dict[str, StudySample]
    sources: dict[str, dict[str, str]]  # of each measurement's variations
    empty_bins: EmptyBins = "unity"
    out_of_range: OutOfRange = "clamp"
    truths: dict[str, dict[str, Truths]] = field(default_factory=dict)  # by measurement and sample
    closures: dict[str, dict[str, Closure]] = field(default_factory=dict)
    _views: dict[tuple[str, ...], Views] = field(default_factory=dict, init=False)

    @classmethod
    def load(cls, folder: PathLike) -> "Outcome":
        """From the folder that a study wrote."""
        return cls(**load_study(folder))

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
        if (key := (measurement, kind, sample)) not in self._views:
            nominal = self.result(measurement, sample)[kind].views()
            varied = {
                n: own[kind] for n, own in self._varied(measurement, sample).items() if kind in own
            }
            others = {
                n: own for n, own in varied.items() if not same_bins(own.axes, varied[NOMINAL].axes)
            }
            self._views[key] = {
                view: Systematics(
                    with_shifts(
                        own, dict(self._shifts(*key, view)), others if view == "bins" else None
                    )
                )
                for view, own in nominal.items()
            }
        return self._views[key]

    def _shifts(
        self, measurement: str, kind: str, sample: str, view: str
    ) -> Iterator[tuple[str, Shift]]:
        varied, own = self._varied(measurement, sample), self.samples[sample]
        onto, simulated = varied[NOMINAL][kind].views()[view], (own.simulation or own).name
        truths = self.truths.get(measurement, {}).get(simulated, {})
        for name, source in self.sources[measurement].items():
            if name in truths:  # data are taken to be off by the same factor as the simulation
                other, nominal = (
                    truths[name][kind].passing,
                    self.result(measurement, simulated)[kind],
                )
            elif (
                kind == "tis"
                and name in varied
                and _tis_of(varied[name]) != _tis_of(varied[NOMINAL])
            ):
                continue  # other TIS lines have another efficiency, and that is no uncertainty
            elif name in varied and kind in varied[name]:
                other, nominal = varied[name][kind], varied[NOMINAL][kind]
            else:
                continue
            views = other.views(), nominal.views()
            is_alike = all(view in own and same_bins(own[view].axes, onto.axes) for own in views)
            to, of = (own[view if is_alike else "total"] for own in views)
            shift = shift_to(to, of, source)
            yield name, shift if of is onto else in_proportion(shift, of, onto)

    def scale_factor(self, measurement: str, kind: str, sample: str = "data") -> Views:
        """Likewise. A variation acts on data and simulation together, so common effects cancel."""
        above = self.efficiency(measurement, kind, sample)
        if not (simulation := self.samples[sample].simulation):
            raise InputError(f"{sample} has no simulation")
        if (key := (measurement, kind, sample, "ratio")) not in self._views:
            below = self.efficiency(measurement, kind, simulation.name)
            each = {v: ratio_to_simulation(above[v].nominal, below[v].nominal) for v in above}
            self._views[key] = {view: Systematics(own) for view, own in each.items()}
        return self._views[key]

    def parts(self) -> list[tuple[str, str, StudySample]]:
        """Every measurement, kind of efficiency and sample."""
        each = ((name, s) for name in self.results for s in self.samples.values())
        return [(name, kind, s) for name, s in each for kind in self.result(name, s.name)]

    def _exported(self) -> Iterator[tuple[str, Estimate, tuple[str, str]]]:
        for measurement, kind, sample in (part for part in self.parts() if part[2].simulation):
            views = self.scale_factor(measurement, kind, sample.name)
            name = correction_name(measurement, kind, sample.period)
            yield name, views.get("bins", views["total"]).nominal, (measurement, sample.name)

    def corrections(self) -> tuple[list["Correction"], list[str]]:
        """The scale factors as "<measurement>[_<kind>][_<period>]", and what to know about them.

        Each is followed by the same name with "_data", "_simulation" and "_status".
        """
        corrections = []
        export = partial(to_correction, empty_bins=self.empty_bins, out_of_range=self.out_of_range)
        for name, ratio, _ in self._exported():
            if not self._problem(name, ratio):
                parts = dict(zip(PARTS, ratio.parts, strict=True))
                corrections.append(export(name, ratio))
                corrections += [
                    export(f"{name}_{key}", own, modes=False) for key, own in parts.items()
                ]
                corrections += [
                    status_correction(name, {NOMINAL: ratio} | parts, self.out_of_range)
                ]
        return corrections, [note for *_, note in self.export_notes()]

    def _problem(self, name: str, ratio: Estimate) -> str:
        try:
            check_values(name, ratio, self.empty_bins)
        except InputError as error:
            return str(error)
        return ""

    def export_notes(self) -> Iterator[tuple[str, str, str, str]]:
        """Each with its measurement, its sample and a word for its cause."""
        for name, ratio, place in self._exported():
            for level in unequal_levels(*ratio.parts):
                seen = f"In {name}, only one sample is seen to have passed {level}"
                yield *place, "levels", f"{seen}; cut both on it."
            if problem := self._problem(name, ratio):
                yield *place, "export", f"Not exported: {problem}. Mend those bins first."
            elif empty := int(np.isnan(ratio.value).sum()):
                held = f"The exported scale factor {name} is 1 ± 1 in {empty} undefined bins"
                yield *place, "unity", f"{held}. Merge them with their neighbours."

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
