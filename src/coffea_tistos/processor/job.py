"""One pass over a dataset's files for any number of measurements."""

import hashlib
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import add
from pathlib import Path
from typing import NamedTuple, Self

from ..counts import Counts, Recipes, absent_line, empty_counts, join, load_counts, save_counts
from ..errors import InputError, UnreadableFileError, prefixed
from ..files import check_writable
from ..inputs.chunks import Wanted, check_branches, open_chunks
from ..inputs.survey import File, Survey, survey
from ..settings import Dataset, Range, TisTos
from .execution import Execution
from .filler import Filler

TASK_ENTRIES = 200_000, 4_000_000  # each task opens its file
MIN_TASKS = 4


class Task(NamedTuple):
    file: File
    steps: tuple[Range, ...]

    @property
    def path(self) -> str:
        return self.file.path


@dataclass(frozen=True)
class Partial:
    counts: dict[str, Counts] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)

    def __add__(self, other: "Partial") -> "Partial":
        return Partial(join(self.counts, other.counts, add), self.skipped | other.skipped)


@dataclass
class Job:
    """A pass whose files, branches, lines and expressions have been checked."""

    recipes: Recipes
    execution: Execution
    tasks: list[Task]
    survey: Survey
    wanted: Wanted | None
    metadata: Mapping[str, object]

    @classmethod
    def plan(cls, recipes: Recipes, dataset: Dataset, execution: Execution, *, whole: bool) -> Self:
        """Unless these files are the `whole` sample, a line that may be absent can be so in all."""
        wanted, skip = Wanted.by(recipes.values()), execution.skip_bad_files
        found = survey(dataset, wanted, skip_bad_files=skip, mapper=execution.workers.map)
        files = [file for file in found.files if file.steps]
        for recipe in recipes.values() if files else ():
            if isinstance(recipe.trigger, TisTos):
                _check_lines(recipe.trigger, files, whole)
            check_branches(recipe, files)
        entries = sum(_entries(file.steps) for file in files)
        n_tasks = max(MIN_TASKS, 2 * execution.workers.processes)
        size = min(max(entries // n_tasks, TASK_ENTRIES[0]), TASK_ENTRIES[1])
        # Tasks travel, so they name only the branches that they use.
        used = {names: tuple(filter(wanted, names)) for names in {file.names for file in files}}
        tasks = [
            Task(replace(file, names=used[file.names], steps=()), steps)
            for file in files
            # A file that fails half way can be dropped whole only if it is one task.
            for steps in ([file.steps] if skip else _group(file.steps, size))
        ]
        if execution.checkpoint:
            check_writable(execution.checkpoint, [file.path for file in files])
        return cls(recipes, execution, tasks, found, wanted, dataset.metadata)

    @cached_property
    def key(self) -> str:
        """Changes with the settings, the files, and how the work is split."""
        keys = {name: self.key_of(name) for name in self.recipes}
        return _digest(keys, [task.steps for task in self.tasks], self.execution.skip_bad_files)

    def key_of(self, name: str) -> str:
        """The same for one measurement's counts, however the work is split."""
        return _digest(self.recipes[name].identity, self._files_key)

    @cached_property
    def _files_key(self) -> str:
        files = [replace(file, names=(), steps=()) for file in self.survey.files]
        return _digest(files, self.survey.skipped)

    def only(self, names: Collection[str]) -> "Job":
        return replace(self, recipes={name: self.recipes[name] for name in names})

    def run(self) -> dict[str, Counts]:
        execution, checkpoint = self.execution, self.execution.checkpoint
        if checkpoint and self.wanted is None:
            raise InputError("a checkpoint cannot tell whether a function changed; use expressions")
        done, total = self._resume()
        setting = Filler(self.recipes), self.wanted, self.metadata, execution.skip_bad_files
        work = partial(_run_task, *setting)
        sums = execution.workers.sums(work, self.tasks[done:], early=bool(checkpoint))
        sizes, saved = [_entries(task.steps) for task in self.tasks], time.monotonic()
        with execution.progress_bar(sum(sizes)) as advance:
            advance(sum(sizes[:done]))
            for n_tasks, part in sums:
                advance(sum(sizes[done : done + n_tasks]))
                done, total = done + n_tasks, total + part
                if checkpoint and time.monotonic() - saved >= execution.checkpoint_seconds:
                    notes = {"key": self.key, "done": done, "skipped": total.skipped}
                    save_counts(checkpoint, total.counts, **notes)
                    saved = time.monotonic()
        if not self.tasks:
            total = Partial({name: empty_counts(own) for name, own in self.recipes.items()})
        if not total.counts:
            raise InputError(f"no file could be read; {next(iter(total.skipped.values()))}")
        for counts in total.counts.values():
            counts.ledger.skipped = self.survey.skipped | total.skipped
            for file in (file for file in self.survey.files if not file.steps):
                counts.ledger.record(file.identity, file.path, file.source.tree or "", 0, 0)
        return total.counts

    def _resume(self) -> tuple[int, Partial]:
        checkpoint = self.execution.checkpoint
        if checkpoint and Path(checkpoint).exists():
            counts, notes = load_counts(checkpoint)
            if notes.get("key") == self.key:
                return notes["done"], Partial(counts, notes["skipped"])
        return 0, Partial()


def plan_jobs(
    recipes: Recipes, datasets: Mapping[str, Dataset], execution: Execution, *, whole: bool = True
) -> dict[str, Job]:
    """Check every dataset before reading any. Each has its own checkpoint."""
    jobs, whole, checkpoint = {}, whole and len(datasets) == 1, execution.checkpoint
    for i, (name, dataset) in enumerate(datasets.items()):
        own = replace(execution, checkpoint=f"{checkpoint}.{i}" if checkpoint and i else checkpoint)
        jobs[name] = Job.plan(recipes, dataset.named(name), own, whole=whole)
    return jobs


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _entries(steps: Collection[Range]) -> int:
    return sum(stop - start for start, stop in steps)


def _check_lines(trigger: TisTos, files: list[File], whole: bool) -> None:
    """That each line is in some file, and unless it may be absent, in all."""
    paths = {file.names: file.path for file in reversed(files)}
    lenient = trigger.absent_lines_did_not_fire
    with prefixed(files[0].path):
        strictly = trigger.replace(absent_lines_did_not_fire=lenient and not whole)
        expected = strictly.resolve(dict.fromkeys(name for names in paths for name in names)).lines
    if lenient or len(paths) == 1:
        return
    loosely = trigger.replace(absent_lines_did_not_fire=True)
    found = {path: loosely.resolve(names).lines for names, path in paths.items()}
    for role, line in ((role, line) for role, lines in expected.items() for line in lines):
        if False in (has := {line in own[role]: path for path, own in found.items()}):
            raise absent_line(line, has[False], has.get(True, "another file"))


def _group(steps: tuple[Range, ...], size: int) -> Iterator[tuple[Range, ...]]:
    first = 0
    for last in range(1, len(steps) + 1):
        if _entries(steps[first:last]) >= size or last == len(steps):
            yield steps[first:last]
            first = last


def _run_task(
    filler: Filler, wanted: Wanted | None, metadata: Mapping[str, object], skip: bool, task: Task
) -> Partial:
    try:
        with prefixed(task.path), open_chunks(task.file, task.steps, wanted, metadata) as chunks:
            outputs = (counts for chunk in chunks for counts in filler.process(chunk).values())
            return sum(map(Partial, outputs), Partial())
    except UnreadableFileError as error:
        if skip:
            return Partial(skipped={task.path: str(error)})
        raise
