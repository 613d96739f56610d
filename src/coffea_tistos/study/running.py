"""`Study`: from a study file to results, scale factors and a report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from coffea_tistos.config.definition import Definition, Estimation
from coffea_tistos.config.methods import Fit
from coffea_tistos.errors import InputError, prefixed
from coffea_tistos.estimation import estimate
from coffea_tistos.files import PathLike, check_writable
from coffea_tistos.fill.counts import Counts
from coffea_tistos.fill.reading import Execution
from coffea_tistos.result import Result
from coffea_tistos.study.counting import Key, Plan
from coffea_tistos.study.outcome import Outcome
from coffea_tistos.study.report import write_study_report
from coffea_tistos.study.settings import NOMINAL, StudySettings


class Study(StudySettings):
    """Datasets, and measurements with their variations. `Study.load` reads a study file."""

    def run(self, output: PathLike | None = None, **execution: Any) -> Outcome:
        """Fill and estimate everything; with `output`, write the results and the report there.

        Counts are kept in that folder, and are read again only if the files, the cuts, the bins or
        the windows change. `read_counts` lists the options of `execution`.
        """
        plan = self.plan(output, Execution(**execution))
        return self.finish(plan, plan.run(), output)

    def plan(self, output: PathLike | None, execution: Execution) -> Plan:
        if output is not None:
            check_writable(Path(output, "report.html"))
        return Plan.of(self, execution, None if output is None else Path(output, "counts"))

    def finish(self, plan: Plan, counts: Mapping[Key, Counts], output: PathLike | None) -> Outcome:
        results: dict[str, dict[str, dict[str, Result]]] = {}
        for name, measurement in self.measurements.items():
            own = results[name] = {sample: {} for sample in self.samples}
            for sample in sorted(self.samples, reverse=True):  # simulation first: it is a reference
                for variation in (NOMINAL, *measurement.variations):
                    keys = {dataset: (name, variation, dataset) for dataset in self.samples[sample]}
                    definitions = [plan.definitions[key] for key in keys.values()]
                    nominal = [plan.definitions[name, NOMINAL, dataset] for dataset in keys]
                    if variation != NOMINAL and all(map(_same, definitions, nominal)):
                        own[sample][variation] = own[sample][NOMINAL]
                        continue
                    simulation = measurement.reference_from_simulation and self.simulation_of(
                        sample
                    )
                    with prefixed(f"{name}, {sample}, {variation}"):
                        own[sample][variation] = self._estimate(
                            definitions,
                            {dataset: counts[key] for dataset, key in keys.items()},
                            own[simulation][variation] if simulation else None,
                        )
        outcome = Outcome(self, results)
        if output is not None:
            outcome.save(Path(output))
            write_study_report(Path(output), outcome)
        return outcome

    def _estimate(
        self, definitions: list[Definition], counts: dict[str, Counts], reference: Result | None
    ) -> Result:
        method = definitions[0].background
        if any(other.background.describe() != method.describe() for other in definitions):
            raise InputError("datasets that are summed need the same background method")
        if reference and isinstance(method, Fit):
            method = method.replace(reference=reference.parameters)
        options = definitions[0].part(Estimation)
        luminosity = {name: self.datasets[name].luminosity for name in counts}
        return estimate(counts, method, luminosity=luminosity, **options)


def _same(first: Definition, second: Definition) -> bool:
    return (first.identity, first.background) == (second.identity, second.background)
