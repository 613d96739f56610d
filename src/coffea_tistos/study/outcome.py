"""What a study found: results, systematics and scale factors."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from coffea_tistos.config.axes import describe_axis
from coffea_tistos.efficiency.estimates import TITLES
from coffea_tistos.efficiency.systematics import RULE, Systematics, same_bins, scale_factor
from coffea_tistos.errors import InputError, unknown
from coffea_tistos.files import slug, write_json
from coffea_tistos.output.corrections import to_correction, write_corrections
from coffea_tistos.report.page import number
from coffea_tistos.result import Result
from coffea_tistos.study.settings import NOMINAL, StudySettings
from coffea_tistos.tables import html_table, text_table

FORMAT = 1


@dataclass(repr=False)
class Outcome:
    """`results[measurement][sample][variation]`, where a sample is "data 2018" or "simulation"."""

    study: StudySettings
    results: dict[str, dict[str, dict[str, Result]]]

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
        if not self.study.simulation_of(sample):
            raise InputError(f"{sample} has no simulation")
        simulated = self._varied(measurement, self.study.simulation_of(sample))
        ratios = {}
        for name, result in self._varied(measurement, sample).items():
            below = simulated[name][kind].views()
            ratios[name] = {
                view: scale_factor(estimate, below[view])
                for view, estimate in result[kind].views().items()
                if view in below and same_bins(estimate, below[view])
            }
        return self._shifts(measurement, ratios)

    def _shifts(
        self, measurement: str, varied: dict[str, dict[str, Any]]
    ) -> dict[str, Systematics]:
        sources = self.study.measurements[measurement].sources
        nominal = varied.pop(NOMINAL)
        return {
            view: Systematics.of(
                estimate, {n: v[view] for n, v in varied.items() if view in v}, sources
            )
            for view, estimate in nominal.items()
        }

    def parts(self) -> list[tuple[str, str, str]]:
        """Every measurement, kind of efficiency and sample."""
        return [
            (measurement, kind, sample)
            for measurement, samples in self.results.items()
            for sample, varied in samples.items()
            for kind in varied[NOMINAL].efficiencies
        ]

    def corrections(self) -> tuple[list[Any], list[str]]:
        """The scale factors as "<measurement>[_<kind>][_<period>]", and what to know about them."""
        corrections, notes = [], []
        for measurement, kind, sample in self.parts():
            if not self.study.simulation_of(sample):
                continue
            parts = measurement, kind != "pass" and kind, sample.removeprefix("data").strip()
            name = "_".join(part for part in parts if part)
            views = self.scale_factor(measurement, kind, sample)
            binned = views.get("bins", views["total"])
            policies: Any = {
                key: getattr(self.study, key) for key in ("empty_bins", "out_of_range")
            }
            try:
                corrections.append(to_correction(name, binned, **policies))
            except InputError as error:
                notes.append(f"Not exported: {error}.")
                continue
            if empty := int(np.isnan(binned.nominal.value).sum()):
                notes.append(
                    f"The exported scale factor {name} is 1 ± 1 in {empty} undefined bins."
                )
        return corrections, notes

    def save(self, folder: Path) -> None:
        """Each result, summary.json with the systematics, and scale_factors.json."""
        summary: dict[str, Any] = {}
        for measurement, kind, sample in self.parts():
            axes = [describe_axis(axis) for axis in self.result(measurement, sample).axes]
            own = summary.setdefault(measurement, {"axes": axes, "samples": {}})["samples"]
            found = {"efficiency": self.efficiency(measurement, kind, sample)}
            if self.study.simulation_of(sample):
                found["scale_factor"] = self.scale_factor(measurement, kind, sample)
            own.setdefault(sample, {})[kind] = {
                what: {view: part.to_dict() for view, part in views.items()}
                for what, views in found.items()
            }
        for measurement, samples in self.results.items():
            for sample, varied in samples.items():
                for name, result in varied.items():
                    parts = map(slug, (measurement, sample.replace(" ", "_", 1), name))
                    result.save(folder.joinpath("results", *parts).with_suffix(".json"))
        header = {"format": FORMAT, "kind": "a study summary", "rule": RULE}
        write_json(folder / "summary.json", header | {"measurements": summary})
        if corrections := self.corrections()[0]:
            write_corrections(folder / "scale_factors.json", corrections)
        else:
            (folder / "scale_factors.json").unlink(missing_ok=True)

    def table(self) -> tuple[list[str], list[list[str]]]:
        def cells(total: Systematics) -> list[str]:
            return [total.nominal.cell(), number(total.combined) if total.sources else ""]

        rows = []
        for part in self.parts():
            measurement, kind, sample = part
            has_ratio = self.study.simulation_of(sample)
            ratio = cells(self.scale_factor(*part)["total"]) if has_ratio else ["", ""]
            rows.append(
                [measurement, sample, TITLES[kind], *cells(self.efficiency(*part)["total"]), *ratio]
            )
        return [
            "measurement",
            "sample",
            "",
            "total",
            "systematic",
            "data / simulation",
            "systematic",
        ], rows

    def __repr__(self) -> str:
        return text_table(*self.table())

    def _repr_html_(self) -> str:
        return html_table(*self.table())
