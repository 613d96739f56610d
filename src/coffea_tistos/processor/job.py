"""One pass over a dataset's files for any number of measurements."""

import hashlib
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.metadata import version
from typing import Self

from ..counts import (
    Adjustment,
    Counts,
    Recipe,
    Recipes,
    empty_counts,
    load_counts,
    save_counts,
)
from ..counts.drawing import SIZE
from ..counts.learning import learn
from ..errors import InputError
from ..files import check_writable, protecting
from ..inputs.chunks import Chunk, Wanted, check_branches
from ..inputs.survey import Survey, survey
from ..settings import Dataset
from . import scattered
from .execution import Execution
from .filler import Filler
from .line_checks import check_lines
from .tasks import Partial, Process, Task, entries_in, run_task, split

FIRST_DRAW = 1_500_000  # entries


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
    def plan(cls, recipes: Recipes, dataset: Dataset, execution: Execution) -> Self:
        wanted, skip = Wanted.by(recipes.values()), execution.skip_bad_files
        ids = {name for own in recipes.values() for name in own.needs(None, *own.event_id)}
        mapper = execution.workers.map
        found = survey(dataset, wanted, event_id=ids, skip_bad_files=skip, mapper=mapper)
        files = [file for file in found.files if file.steps]
        for recipe in recipes.values():
            check_lines(recipe, files, exist=False, alike=True)
            check_branches(recipe, files)
        tasks = split(files, wanted, execution.workers.processes, whole=skip)
        if execution.checkpoint:
            check_writable(execution.checkpoint)
        return cls(recipes, execution, tasks, found, wanted, dataset.metadata)

    @cached_property
    def is_versioned(self) -> bool:
        """Only then can anything that it has counted be used again."""
        return all(file.version is not None for file in self.survey.files)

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
        files = [(file.source, file.identity, file.version) for file in self.survey.files]
        return _digest(files, self.survey.skipped, version("coffea-tistos"))

    def only(self, names: Collection[str]) -> "Job":
        return replace(self, recipes={name: self.recipes[name] for name in names})

    def _work(self, process: Process) -> Callable[[Task], Partial]:
        return partial(run_task, process, self.wanted, self.metadata, self.execution.skip_bad_files)

    def learned(self) -> Recipes:
        """With the models of those that adjust. Blocks of entries are read until they suffice."""
        wanting = {
            n: own for n, own in self.recipes.items() if own.adjust_for and not own.adjustment
        }
        drawn, entries = Partial(), sum(entries_in(task.steps) for task in self.tasks)
        low, high = 0.0, FIRST_DRAW / max(entries, 1)
        while wanting and low < 1:
            if tasks := [own for task in self.tasks if (own := task.in_blocks(low, high)).steps]:
                sums = self.execution.workers.sums(
                    self._work(Filler(wanting).draw), tasks, early=False
                )
                drawn = sum((part for _, part in sums), drawn)
            wanting = {n: own for n, own in wanting.items() if len(drawn.counts.get(n, ())) < SIZE}
            low, high = high, 2 * high
        each = ((name, self.recipes[name], draw) for name, draw in drawn.counts.items())
        return {**self.recipes} | {n: replace(own, adjustment=learn(own, d)) for n, own, d in each}

    def _with_scattered(self, recipes: Recipes) -> Recipes:
        """With the events that have candidates in several chunks."""
        asking = {scattered.key_of(own): own for own in recipes.values() if own.event_id}
        steps = [step for task in self.tasks for step in task.steps]
        if not asking or len(steps) < 2 or entries_in(steps) > scattered.MAX_ENTRIES:
            return recipes
        work = self._work(partial(scattered.events_in, asking))
        total = sum(
            (p for _, p in self.execution.workers.sums(work, self.tasks, early=False)), Partial()
        )
        found = {key: scattered.repeated(chunks) for key, chunks in total.counts.items()}
        return {
            name: replace(own, scattered=found.get(scattered.key_of(own), own.scattered))
            for name, own in recipes.items()
        }

    def run(self) -> dict[str, Counts]:
        execution, checkpoint = self.execution, self.execution.checkpoint
        if checkpoint and self.wanted is None:
            raise InputError("a checkpoint cannot tell whether a function changed; use expressions")
        done, total = self._resume()
        recipes = self._with_scattered(self.learned())
        work = self._work(partial(_counts_of, Filler(recipes)))
        sums = execution.workers.sums(work, self.tasks[done:], early=bool(checkpoint))
        sizes, saved = [entries_in(task.steps) for task in self.tasks], time.monotonic()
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
            total = Partial({name: empty_counts(own) for name, own in recipes.items()})
        if not total.counts:
            raise InputError(f"no file could be read; {next(iter(total.skipped.values()))}")
        for counts in total.counts.values():
            counts.ledger.skipped = self.survey.skipped | total.skipped
            counts.roster = counts.roster.settled()
            for file in (file for file in self.survey.files if not file.steps):
                counts.ledger.record(file.identity, file.as_input((0, 0)))
        return total.counts

    def _resume(self) -> tuple[int, Partial]:
        try:
            with protecting():  # it is no input, and will be replaced
                counts, notes = load_counts(path := self.execution.checkpoint or "")
        except InputError:  # there is none, or it is damaged
            return 0, Partial()
        if "done" not in notes:
            raise InputError(f"cannot write the checkpoint {path}: it holds finished counts")
        is_ours = notes["key"] == self.key and self.is_versioned
        return (notes["done"], Partial(counts, notes["skipped"])) if is_ours else (0, Partial())


def adjustment_of(recipe: Recipe, dataset: Dataset, execution: Execution) -> Adjustment:
    job = plan_jobs({"": replace(recipe, adjustment=None)}, {"": dataset}, execution)[""]
    if (found := job.learned()[""].adjustment) is None:
        raise InputError("there is nothing to learn, without `adjust_for` or without entries")
    return found


def plan_jobs(
    recipes: Recipes,
    datasets: Mapping[str, Dataset],
    execution: Execution,
    *,
    whole: bool = True,
    summed: bool = False,
) -> dict[str, Job]:
    """Check every dataset before reading any. Each has its own checkpoint.

    Unless these are the `whole` sample, a line that may be absent can be so in all.
    """
    jobs, checkpoint = {}, execution.checkpoint
    for i, (name, dataset) in enumerate(datasets.items()):
        own = replace(execution, checkpoint=f"{checkpoint}.{i}" if checkpoint and i else checkpoint)
        jobs[name] = Job.plan(recipes, dataset.named(name), own)
    files = [file for job in jobs.values() for file in job.survey.files]
    for recipe in recipes.values():
        check_lines(recipe, files, exist=whole, alike=summed)
    return jobs


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _counts_of(filler: Filler, chunk: Chunk) -> dict[str, Counts]:
    return next(iter(filler.process(chunk).values()))
