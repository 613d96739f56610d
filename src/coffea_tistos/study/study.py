"""`Study`: from a study file to results, scale factors and a report."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import chain, product
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ..background.method import Background
from ..counts import Counts
from ..errors import InputError, prefixed, unknown
from ..files import PathLike, protecting
from ..maps.exports import PARTS, EmptyBins, OutOfRange, check_exportable
from ..measurement import Measurement
from ..processor.execution import CoffeaExecutor, DaskClient, Execution, start_workers
from ..processor.line_checks import check_lines
from ..result import Result
from ..selection.classifier import Classifiers
from ..settings import SIMULATION, Files
from ..settings.base import REQUIRED, AsDict, Takes, default, replacing
from .closures import add_closures
from .counting import Key, Plan
from .outcome import Outcome, correction_name
from .parts import NOMINAL, StudyDataset, StudyMeasurement, StudySample, chain_of, samples_of
from .report import Looks, write_report
from .saving import folder_of, pack_variations, save_study

_SOME = Field(min_length=1)
Datasets = Takes[Mapping[str, Files | AsDict], Annotated[dict[str, StudyDataset], _SOME]]
_Held = Annotated[dict[str, StudyMeasurement], _SOME]
Measurements = Takes[Mapping[str, Measurement | AsDict], _Held]


class Study(Looks):
    """Datasets, and measurements with their variations, which all start from `defaults`.

    >>> outcome = Study.load("study.yaml").run("results")

    `classifiers` are trained models by name, for use in any expression. `empty_bins` and
    `out_of_range` are as in `to_correction`. The other keys shape the report.
    """

    datasets: Datasets = REQUIRED
    measurements: Measurements = REQUIRED
    defaults: AsDict = {}
    classifiers: Classifiers = default({})
    empty_bins: EmptyBins = "unity"
    out_of_range: OutOfRange = "clamp"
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
            if any(own.closure for own in measurement.variations.values()):
                for sample in (
                    s for s in self.samples.values() if not (s.simulated or s.simulation)
                ):
                    raise InputError(
                        f"{name} has a closure, so {sample.name} needs a simulated dataset"
                    )
        chain_of(self.measurements, self.chain)
        names = {axis.name for own in self.measurements.values() for axis in own.axes}
        for name in set(self.log_axes) - names:
            raise unknown("axis", name, names)
        if not self.samples:
            raise InputError("every dataset is a control sample, so there is nothing to measure")
        return self

    @model_validator(mode="after")
    def _exportable(self) -> Self:
        names: dict[str, str] = {}
        periods = [own.period for own in self.samples.values() if own.simulation]
        for (name, own), period in product(self.measurements.items(), periods):
            check_exportable(own.axes)
            stems = (correction_name(name, kind, period) for kind in own.trigger.kinds)
            for export in map("".join, product(stems, ("", "_status", *(f"_{p}" for p in PARTS)))):
                if (other := names.setdefault(export, name)) != name:
                    raise InputError(f"{other} and {name} would both export {export}; rename one")
        return self

    @cached_property
    def samples(self) -> dict[str, StudySample]:
        """The sums of datasets, by names such as "data 2018"."""
        others = {
            d
            for m in self.measurements.values()
            for v in m.variations.values()
            for d in v.simulation
        }
        for name in sorted(others):
            if name not in self.datasets or not self.datasets[name].simulation:
                simulated = (name for name, own in self.datasets.items() if own.simulation)
                raise unknown("simulated dataset", name, simulated)
        samples = samples_of({n: own for n, own in self.datasets.items() if n not in others})
        if others and not any(own.simulated for own in samples.values()):
            raise InputError("variations name every simulated dataset, so none is the nominal one")
        return samples

    def _datasets(self, name: str, variation: str, sample: StudySample) -> list[str]:
        """Those that this variation sums."""
        change = self.measurements[name].variations.get(variation)
        if not (change and change.simulation and sample.simulated):
            return sample.datasets
        for period in (sample.period, ""):
            if found := [own for own in change.simulation if self.datasets[own].period == period]:
                return found
        raise InputError(f"the variation {variation} has no dataset to replace {sample.name}")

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
        with protecting(*(own.path for own in self.classifiers.values())):
            with start_workers(threads, executor, client, progress) as workers:
                execution = Execution(workers, progress, skip_bad_files, None, checkpoint_seconds)
                counts = (plan := self.plan(output, execution)).run()
            return self.finish(plan, counts, output)

    def plan(self, output: PathLike | None, execution: Execution) -> Plan:
        measurements, sums = {}, dict[tuple[str, ...], None]()
        for name, measurement in self.measurements.items():
            for variation, sample in product(measurement.estimated, self.samples):
                sums[summed := tuple(self._datasets(name, variation, self.samples[sample]))] = None
                served = self.datasets[summed[0]]
                for key in chain(*self._keys(name, variation, sample).values()):
                    own, serves = self.datasets[key.dataset], served if key.serves else None
                    measurements[key] = measurement.on(own, variation, self.classifiers, serves)
        plan = Plan(measurements, self.datasets, None if output is None else Path(output, "counts"))
        plan.add(sums, execution)
        self._check_lines(plan)
        if output is not None:
            folder_of(output, exports=any(own.simulation for own in self.samples.values()))
        return plan

    def _check_lines(self, plan: Plan) -> None:
        for name, measurement in self.measurements.items():
            for variation in measurement.estimated:
                self._check_lines_of(plan, name, variation)

    def _check_lines_of(self, plan: Plan, name: str, variation: str) -> None:
        """Each trigger must exist somewhere, and be alike in what is summed or divided."""

        def check(samples: Iterable[StudySample | None], *, exist: bool) -> None:
            summed = (self._datasets(name, variation, own) for own in samples if own)
            keys = [Key(name, variation, dataset) for dataset in chain(*summed)]
            recipes = {key: plan.measurements[key].recipe for key in keys}
            for trigger in {repr(own.trigger): own for own in recipes.values()}.values():
                files = plan.files_of([k for k in keys if recipes[k].trigger == trigger.trigger])
                check_lines(trigger, files, exist=exist, alike=not exist)

        check(self.samples.values(), exist=True)
        for sample in self.samples.values():
            check([sample, sample.simulation], exist=False)

    def finish(self, plan: Plan, counts: Mapping[Key, Counts], output: PathLike | None) -> Outcome:
        results: dict[str, dict[str, dict[str, Result]]] = {}
        for name, measurement in self.measurements.items():
            own = results[name] = {sample: {} for sample in self.samples}
            for sample, variation in product(self.samples, measurement.estimated):
                keys = self._keys(name, variation, sample)
                if variation != NOMINAL and all(map(plan.is_nominal, chain(*keys.values()))):
                    own[sample][variation] = own[sample][NOMINAL]
                    continue
                with prefixed(f"{name}, {sample}, {variation}"):
                    own[sample][variation] = self._estimate(plan, counts, keys)
        sources = {name: measurement.sources for name, measurement in self.measurements.items()}
        outcome = Outcome(results, self.samples, sources, self.empty_bins, self.out_of_range)
        for name, simulated in product(self.measurements, self.samples.values()):
            if simulated.simulated:
                with prefixed(f"{name}, {simulated.name}"):
                    add_closures(outcome, name, self.measurements[name], simulated, plan, counts)
        if output is not None:
            with folder_of(output, exports=False).rewritten(plan.kept_counts()) as scratch:
                save_study(scratch, outcome)
                if self.outputs == "note":
                    pack_variations(scratch)
                write_report(scratch, outcome, self, chain_of(self.measurements, self.chain))
        return outcome

    def _keys(self, name: str, variation: str, sample: str) -> dict[str, list[Key]]:
        """Under "" the sample's own, then those of the samples that give it shapes."""
        measurement, own = self.measurements[name], self.samples[sample]
        summed = self._datasets(name, variation, own)
        methods, *others = (measurement.methods(self.datasets[d], variation) for d in summed)
        if any(other != methods for other in others):
            raise InputError(f"{name}: the datasets of {sample} need the same background method")
        needs = [method.needs for method in methods.values()]
        wanted = {needed for each in needs for needed in each.samples}
        simulation = (
            self._datasets(name, variation, own.simulation)
            if own.simulation
            else summed * own.simulated
        )
        own_methods = (self.datasets[dataset].background for dataset in simulation)
        is_pure = not any(method and method.subtracts for method in own_methods)
        refers = measurement.reference_from_simulation and any(n.takes_reference for n in needs)
        if own.simulation and (refers or (is_pure and any(each.takes_tails for each in needs))):
            wanted.add(SIMULATION)
        keys, available = {}, own.controls | {SIMULATION: simulation}
        for role in sorted(wanted):
            if not available.get(role):
                kind = "simulation: true" if role == SIMULATION else f"control: {role}"
                raise InputError(
                    f"{name} has a template, so {sample} needs a dataset with `{kind}`"
                )
            keys[role] = [Key(name, variation, dataset, sample) for dataset in available[role]]
        return {"": [Key(name, variation, dataset) for dataset in summed]} | keys

    def _estimate(
        self, plan: Plan, counts: Mapping[Key, Counts], keys: Mapping[str, list[Key]]
    ) -> Result:
        name, variation, dataset, _ = keys[""][0]
        measurement, datasets = self.measurements[name], self.datasets
        methods = measurement.methods(datasets[dataset], variation)
        if not all(measurement.is_counted(datasets[k.dataset]) for k in keys.get(SIMULATION, ())):
            methods = {
                index: own.for_each(_with_impure_simulation) for index, own in methods.items()
            }
        samples = {
            role: {key.dataset: counts[key] * datasets[key.dataset].weight for key in own}
            for role, own in keys.items()
            if role
        }
        return plan.measurements[keys[""][0]].estimate(
            {key.dataset: counts[key] for key in keys[""]},
            methods[None],
            luminosity={key.dataset: datasets[key.dataset].weight for key in keys[""]},
            refit={index: own for index, own in methods.items() if index is not None},
            simulation=samples.pop(SIMULATION, None),
            controls=samples,
        )

    @classmethod
    def json_schema(cls) -> dict[str, Any]:
        """For editors. A measurement may leave any setting to `defaults`."""
        schema = cls.model_json_schema()
        del schema["$defs"]["StudyMeasurement"]["required"]
        schema["properties"] |= {"defaults": {"$ref": "#/$defs/StudyMeasurement"}, "$schema": {}}
        return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema


def _with_impure_simulation(method: Background) -> Background:
    return method.replace(pure_simulation=False) if method.fits else method
