"""`Study`: from a study file to results, scale factors and a report."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property, reduce
from operator import add
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ..counts import Counts
from ..errors import InputError, prefixed
from ..files import PathLike, check_writable
from ..maps.scale_factors import EmptyBins, OutOfRange
from ..measurement import Measurement
from ..processor.execution import CoffeaExecutor, DaskClient, Execution, start_workers
from ..result import Result
from ..selection.classifier import Classifiers
from ..settings import Files
from ..settings.base import REQUIRED, AsDict, Settings, Style, Takes, default, replacing
from .counting import Key, Plan
from .outcome import Outcome
from .parts import NOMINAL, StudyDataset, StudyMeasurement, StudySample, samples_of
from .report import save_study, write_report

_SOME = Field(min_length=1)
Datasets = Takes[Mapping[str, Files | AsDict], Annotated[dict[str, StudyDataset], _SOME]]
_Held = Annotated[dict[str, StudyMeasurement], _SOME]
Measurements = Takes[Mapping[str, Measurement | AsDict], _Held]


class Study(Settings):
    """Datasets, and measurements with their variations, which all start from `defaults`.

    >>> outcome = Study.load("study.yaml").run("results")

    `classifiers` are trained models by name, for use in any expression. `empty_bins` and
    `out_of_range` are as in `to_correction`. `fit_plots` says whose fits are drawn.
    """

    datasets: Datasets = REQUIRED
    measurements: Measurements = REQUIRED
    defaults: AsDict = {}
    classifiers: Classifiers = default({})
    title: str = "Efficiency study"
    style: Style = "LHCb"
    empty_bins: EmptyBins = "unity"
    out_of_range: OutOfRange = "clamp"
    fit_plots: Literal["all", "nominal"] = "all"
    format: Literal[1] = 1
    replace = replacing(lambda: Study)

    @classmethod
    def respell(cls, content: Any) -> object:
        if not isinstance(content, Mapping):
            return content
        content = {key: value for key, value in content.items() if key != "$schema"}
        for key in ("datasets", "measurements"):
            if isinstance(content.get(key), Mapping):  # a year is a fine name
                content[key] = {str(name): part for name, part in content[key].items()}
        defaults, measurements = content.get("defaults"), content.get("measurements")
        if isinstance(defaults, Mapping) and isinstance(measurements, Mapping):
            content["measurements"] = {
                name: {**defaults, **own} if isinstance(own, Mapping) else own or defaults
                for name, own in measurements.items()
            }
        return content

    @model_validator(mode="after")
    def _has_simulation(self) -> Self:
        for name, measurement in self.measurements.items():
            for sample in self.samples.values() if measurement.reference_from_simulation else ():
                if not (sample.simulated or sample.simulation):
                    cause = f"{name} takes a reference from simulation"
                    raise InputError(f"{cause}, so {sample.name} needs a simulated dataset")
        return self

    @cached_property
    def samples(self) -> dict[str, StudySample]:
        """The sums of datasets, by names such as "data 2018"."""
        return samples_of(self.datasets)

    def run(
        self,
        output: PathLike | None = None,
        *,
        threads: int | None = None,
        executor: CoffeaExecutor = None,
        client: DaskClient = None,
        progress: bool = False,
        skip_bad_files: bool = False,
        checkpoint_seconds: float = 10.0,
    ) -> Outcome:
        """Fill and estimate everything; with `output`, write the results and the report there.

        Counts are kept in that folder, and are read again only if the files, the cuts, the bins or
        the windows change. `read_counts` explains the keywords.
        """
        with start_workers(threads, executor, client, progress) as workers:
            execution = Execution(workers, progress, skip_bad_files, None, checkpoint_seconds)
            counts = (plan := self.plan(output, execution)).run()
        return self.finish(plan, counts, output)

    def plan(self, output: PathLike | None, execution: Execution) -> Plan:
        if output is not None:
            check_writable(Path(output, "report.html"))
        measurements = {
            Key(name, variation, dataset): measurement.on(own, variation, self.classifiers)
            for name, measurement in self.measurements.items()
            for variation in (NOMINAL, *measurement.variations)
            for dataset, own in self.datasets.items()
        }
        plan = Plan(measurements, None if output is None else Path(output, "counts"))
        plan.add(self.datasets, execution)
        return plan

    def finish(self, plan: Plan, counts: Mapping[Key, Counts], output: PathLike | None) -> Outcome:
        results: dict[str, dict[str, dict[str, Result]]] = {}
        for name, measurement in self.measurements.items():
            own = results[name] = {sample: {} for sample in self.samples}
            for sample in self.samples.values():
                simulation = measurement.reference_from_simulation and sample.simulation
                referred = simulation.datasets if simulation else []
                for variation in (NOMINAL, *measurement.variations):
                    keys = [Key(name, variation, dataset) for dataset in sample.datasets]
                    behind = [Key(name, variation, dataset) for dataset in referred]
                    if variation != NOMINAL and all(map(plan.is_nominal, keys + behind)):
                        own[sample.name][variation] = own[sample.name][NOMINAL]
                        continue
                    with prefixed(f"{name}, {sample.name}, {variation}"):
                        own[sample.name][variation] = self._estimate(plan, counts, keys, behind)
        sources = {name: measurement.sources for name, measurement in self.measurements.items()}
        outcome = Outcome(results, self.samples, sources, self.empty_bins, self.out_of_range)
        if output is not None:
            save_study(Path(output), outcome)
            write_report(Path(output), outcome, self.title, self.style, self.fit_plots == "all")
        return outcome

    def _estimate(
        self, plan: Plan, counts: Mapping[Key, Counts], keys: list[Key], behind: list[Key]
    ) -> Result:
        first, *others = (plan.measurements[key] for key in keys)
        method = first.background
        if any(other.background != method for other in others):
            raise InputError("datasets that are summed need the same background method")
        if behind and method.fits:
            method = method.replace(reference=self._reference(plan, counts, behind))
        luminosity = {key.dataset: self.datasets[key.dataset].luminosity for key in keys}
        return first.estimate({k.dataset: counts[k] for k in keys}, method, luminosity=luminosity)

    def _reference(self, plan: Plan, counts: Mapping[Key, Counts], keys: list[Key]) -> AsDict:
        """The shapes of these simulated datasets together, whatever their cuts and weights."""
        first, recipe = plan.measurements[keys[0]], counts[keys[0]].recipe
        parts = (counts[key] * self.datasets[key.dataset].luminosity for key in keys)
        total = reduce(add, (Counts(recipe, own.cells, own.layers) for own in parts))
        method = next(own for own in (first.background, *first.alternatives) if own.fits)
        whole = total.rebin(dict.fromkeys(axis.name for axis in total.axes))
        return first.estimate(whole, method).parameters

    @classmethod
    def json_schema(cls) -> dict[str, Any]:
        """For editors. A measurement may leave any setting to `defaults`."""
        schema = cls.model_json_schema()
        del schema["$defs"]["StudyMeasurement"]["required"]
        schema["properties"] |= {"defaults": {"$ref": "#/$defs/StudyMeasurement"}, "$schema": {}}
        return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema
