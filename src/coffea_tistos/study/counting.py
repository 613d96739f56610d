"""Filling all that a study needs, reading each file once and keeping the counts."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ..counts import Counts, Recipe, load_counts, save_counts
from ..errors import InputError
from ..files import protecting
from ..inputs.data_files import File
from ..inputs.filesets import sources_of
from ..measurement import Measurement
from ..processor.execution import Execution
from ..processor.job import Job
from ..settings import Dataset, Source
from .overlaps import check_apart, overlap_recipe
from .parts import NOMINAL, StudyDataset

Sums = Collection[Collection[str]]


class Key(NamedTuple):
    measurement: str
    variation: str
    dataset: str
    serves: str = ""  # the sample to whose fits it gives shapes, if it is not measured itself


@dataclass
class Plan:
    """The jobs of a study, and for each key the jobs and the name under which it is filled."""

    measurements: Mapping[Key, Measurement]
    datasets: Mapping[str, StudyDataset]
    folder: Path | None
    jobs: list[Job] = field(default_factory=list)
    filled_as: dict[Key, list[tuple[int, str]]] = field(default_factory=dict)
    summed: dict[str, list[str]] = field(default_factory=dict)  # whose overlap each name counts

    def add(self, sums: Sums, execution: Execution) -> None:
        """Plan the jobs that fill the measurements from datasets, some of which are summed."""
        measurements, datasets, folder = self.measurements, self.datasets, self.folder
        apart = any(
            own.recipe.functions or own.adjust_for or own.event_id for own in measurements.values()
        )
        groups = _shared_files(datasets, apart)
        sharing = [group for group in _shared_files(datasets, False) if len(group[1]) > 1]
        for i, (files, owners) in enumerate(groups + sharing * apart):
            # Only equal recipes share counts, so that no variation can change another's result.
            recipes: dict[str, Recipe] = {}
            for key in (key for key in measurements if key.dataset in owners and i < len(groups)):
                recipe = measurements[key].recipe
                name = json.dumps([key.measurement, key.dataset, recipe.identity])
                recipes.setdefault(name, recipe)
                self.filled_as.setdefault(key, []).append((i, name))
            recipes |= self._overlaps({n: own for n, own in datasets.items() if n in owners}, sums)
            resumable = not any(recipe.functions for recipe in recipes.values())
            checkpoint = folder / f"checkpoint-{i}" if folder and resumable else None
            own = replace(execution, checkpoint=checkpoint)
            self.jobs.append(Job.plan(recipes, files, own))

    def _overlaps(self, sharing: Mapping[str, StudyDataset], sums: Sums) -> dict[str, Recipe]:
        """What to count for the datasets of one sample that share these files."""
        recipes, like = {}, next(iter(self.measurements.values())).recipe
        for summed in sums:
            if len(names := [name for name in summed if name in sharing]) > 1:
                self.summed[key := json.dumps([*names, len(self.jobs)])] = names
                recipes[key] = overlap_recipe({name: sharing[name] for name in names}, like)
        return recipes

    def files_of(self, keys: Collection[Key]) -> list[File]:
        jobs = {i: self.jobs[i] for key in keys for i, _ in self.filled_as.get(key, ())}
        return [file for job in jobs.values() for file in job.survey.files]

    def kept_counts(self) -> list[Path]:
        is_kept = any(self._key(job, name) for job in self.jobs for name in job.recipes)
        return [self.folder / "kept.npz"] if self.folder and is_kept else []

    def is_nominal(self, key: Key) -> bool:
        """Whether this variation changes nothing for this dataset."""
        own, plain = self.measurements[key], self.measurements.get(key._replace(variation=NOMINAL))
        if plain is None or own.recipe.identity != plain.recipe.identity:
            return False
        how = "background", "alternatives", "unfiltered", "min_entries"
        return all(getattr(own, name) == getattr(plain, name) for name in how)

    def _key(self, job: Job, name: str) -> str | None:
        """Under which counts are kept. What a function does cannot be known, so those are not."""
        return None if job.recipes[name].functions or not job.is_versioned else job.key_of(name)

    def run(self) -> dict[Key, Counts]:
        kept: dict[str, Counts] = {}
        for path in self.kept_counts():
            with suppress(InputError), protecting():  # absent or damaged; and no input to protect
                kept = load_counts(path)[0]
        before, filled = set(kept), list[Mapping[str, Counts]]()
        try:
            filled += (self._run(job, kept) for job in self.jobs)
        finally:  # also for the jobs before one that fails
            wanted = {self._key(job, name) for job in self.jobs for name in job.recipes}
            for path in self.kept_counts() if kept.keys() - before else ():
                save_counts(path, {key: own for key, own in kept.items() if key in wanted})
        for checkpoint in filter(None, (job.execution.checkpoint for job in self.jobs)):
            Path(checkpoint).unlink(missing_ok=True)
        for name, counts in (item for own in filled for item in own.items()):
            if name in self.summed:
                check_apart(self.summed[name], counts)
        parts = {key: [filled[i][name] for i, name in own] for key, own in self.filled_as.items()}
        return {key: sum(others, first) for key, (first, *others) in parts.items()}

    def _run(self, job: Job, kept: dict[str, Counts]) -> Mapping[str, Counts]:
        keys = {name: self._key(job, name) for name in job.recipes}
        counts = {  # with today's labels
            name: replace(kept[key], recipe=job.recipes[name].described)
            for name, key in keys.items()
            if key and key in kept
        }
        if missing := [name for name in keys if name not in counts]:
            for name, part in job.only(missing).run().items():
                counts[name] = part
                # A file that failed while it was read may well work next time.
                if (key := keys[name]) and part.ledger.skipped == job.survey.skipped:
                    kept[key] = part
        return counts


def _shared_files(datasets: Mapping[str, Dataset], apart: bool) -> list[tuple[Dataset, set[str]]]:
    """Groups of files, each with the datasets that contain them, such as several run ranges.

    Datasets stay `apart` if a function could ask which one it sees, or if each is needed whole.
    """
    groups: dict[object, tuple[Dataset, set[str]]] = {}
    owners: dict[Source, set[str]] = {}
    for name, dataset in datasets.items():
        if dataset.friends or apart:
            own = Dataset.parse(dataset.part(Dataset)).named(name)
            groups.setdefault(name if apart else tuple(map(tuple, sources_of(own))), (own, set()))[
                1
            ].add(name)
            continue
        for source in sources_of(dataset)[0]:
            owners.setdefault(source, set()).add(name)
    files: dict[frozenset[str], list[Source]] = {}
    for source, names in owners.items():
        files.setdefault(frozenset(names), []).append(source)
    return [*groups.values(), *((Dataset(own), set(names)) for names, own in files.items())]
