"""Filling all that a study needs, reading each file once and keeping the counts."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from coffea_tistos.config.dataset import Dataset
from coffea_tistos.config.definition import Definition, model_cuts
from coffea_tistos.fill.counts import Counts
from coffea_tistos.fill.reading import Execution, Job
from coffea_tistos.study.settings import NOMINAL, StudySettings

Key = tuple[str, str, str]  # measurement, variation, dataset


@dataclass
class Plan:
    """The jobs of a study, and for each key the job and the name under which it is filled."""

    definitions: dict[Key, Definition]
    jobs: list[Job]
    filled_as: dict[Key, list[tuple[int, str]]]
    folder: Path | None

    @classmethod
    def of(cls, study: StudySettings, execution: Execution, folder: Path | None) -> "Plan":
        definitions = {
            (name, variation, dataset): measurement.on(own, variation, study.classifiers)
            for name, measurement in study.measurements.items()
            for variation in (NOMINAL, *measurement.variations)
            for dataset, own in study.datasets.items()
        }
        jobs: list[Job] = []
        filled_as: dict[Key, list[tuple[int, str]]] = {key: [] for key in definitions}
        groups = _shared_files(study)
        for files, datasets in groups:
            alike: dict[str, list[Key]] = {}
            for key, definition in definitions.items():
                if key[2] in datasets:
                    alike.setdefault(_apart_from_windows(key, definition), []).append(key)
            fills = {}
            for keys in alike.values():
                name = ", ".join(keys[0])
                methods = [definitions[key].background for key in keys]
                fills[name] = definitions[keys[0]].replace(alternatives=methods)
                for key in keys:
                    filled_as[key].append((len(jobs), name))
            resumable = folder and not any(fill.functions for fill in fills.values())
            checkpoint = folder / f"checkpoint-{len(jobs)}" if folder and resumable else None
            jobs.append(
                Job.plan(
                    fills, files, execution.replace(checkpoint=checkpoint), whole=len(groups) == 1
                )
            )
        return cls(definitions, jobs, filled_as, folder)

    def _path(self, job: Job, name: str) -> Path | None:
        """Where counts are kept. What a Python function does cannot be known, so those are not."""
        if self.folder is None or job.definitions[name].functions:
            return None
        return self.folder / f"{job.key_of(name)[:24]}.npz"

    def run(self) -> dict[Key, Counts]:
        filled = [self._run(job) for job in self.jobs]
        counts = {}
        for key, places in self.filled_as.items():
            first, *others = (filled[job][name] for job, name in places)
            counts[key] = sum(others, first)
        return counts

    def _run(self, job: Job) -> Mapping[str, Counts]:
        paths = {name: self._path(job, name) for name in job.definitions}
        counts = {name: Counts.load(path) for name, path in paths.items() if path and path.exists()}
        for name, kept in counts.items():
            for axis, own in zip(
                kept.histogram.axes[1:], job.definitions[name].all_axes, strict=True
            ):
                axis.label = own.label
        if missing := [name for name in paths if name not in counts]:
            for name, part in job.only(missing).run().items():
                counts[name] = part
                # A file that failed while it was read may well work next time.
                if (path := paths[name]) and part.ledger.skipped == job.survey.skipped:
                    part.save(path)
            if job.execution.checkpoint:
                Path(job.execution.checkpoint).unlink(missing_ok=True)
        return counts


def _apart_from_windows(key: Key, definition: Definition) -> str:
    """Variations that agree in this can share one histogram."""
    method = definition.background
    same = definition.identity | {"mass": method.variable, "model_cuts": len(model_cuts(method))}
    return json.dumps([key[0], key[2], same])


def _shared_files(study: StudySettings) -> list[tuple[Dataset, set[str]]]:
    """Groups of files, each with the datasets that contain them, such as several run ranges."""
    owners: dict[Dataset, set[str]] = {}
    for name, dataset in study.datasets.items():
        if dataset.friends:
            parts = [Dataset.parse(dataset.part(Dataset))]
        else:
            parts = [Dataset(source.path, tree=source.tree) for source in dataset.sources()]
        for part in parts:
            owners.setdefault(part, set()).add(name)
    groups: dict[object, list[Dataset]] = {}
    for part, names in owners.items():
        groups.setdefault(part if part.friends else (frozenset(names), part.tree), []).append(part)
    return [
        (parts[0].replace(files=[path for part in parts for path in part.files]), owners[parts[0]])
        for parts in groups.values()
    ]
