"""One pass over a dataset's files for any number of measurements."""

import hashlib
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import PositiveInt

from coffea_tistos.config.dataset import Dataset, Text
from coffea_tistos.config.definition import Definition
from coffea_tistos.config.settings import Settings
from coffea_tistos.config.trigger import ROLES, Flags, TisTos
from coffea_tistos.errors import InputError, UnreadableFileError, prefixed
from coffea_tistos.files import check_writable
from coffea_tistos.fill.chunks import Wanted, open_chunks
from coffea_tistos.fill.columns import column_paths, find_path
from coffea_tistos.fill.counts import Counts, load_counts, save_counts
from coffea_tistos.fill.executors import Cluster, Threads
from coffea_tistos.fill.filling import empty_counts, fill_all
from coffea_tistos.fill.ledger import absent_line
from coffea_tistos.fill.survey import File, Survey, survey

TASK_ENTRIES = 200_000, 4_000_000  # each task opens its file
MIN_TASKS = 4


class Execution(Settings):
    """How files are read. None of this changes the counts, except for skipping.

    Parameters
    ----------
    threads
        On this machine; by default one for each core, up to 8.
    client
        A `distributed.Client` to run on instead.
    progress
        Show a progress bar if the output is a terminal or a notebook.
    skip_bad_files
        Leave out, whole, files that cannot be read, and record them.
    checkpoint, checkpoint_seconds
        A file in which to save the work so far, and how often. The same job resumes from it, and
        any other ignores it.
    """

    threads: PositiveInt | None = None
    client: Any = None
    progress: bool = False
    skip_bad_files: bool = False
    checkpoint: Text | None = None
    checkpoint_seconds: float = 10.0

    @property
    def executor(self) -> Threads | Cluster:
        return Threads(self.threads) if self.client is None else Cluster(self.client)


class Task(NamedTuple):
    file: File
    flags: dict[str, Flags]
    steps: tuple[tuple[int, int], ...]


class Partial(NamedTuple):
    counts: dict[str, Counts]
    skipped: dict[str, str]


def wanted_by(definitions: Mapping[str, Definition]) -> Wanted | None:
    """None if a Python function could ask for any branch."""
    if any(definition.functions for definition in definitions.values()):
        return None
    names = {n for d in definitions.values() for n in d.columns(d.quantities(), strict=False)}
    return Wanted(names, [definition.trigger for definition in definitions.values()])


@dataclass
class Job:
    """A pass whose files, branches, lines and expressions have been checked."""

    definitions: Mapping[str, Definition]
    execution: Execution
    tasks: list[Task]
    survey: Survey
    wanted: Wanted | None

    @classmethod
    def plan(
        cls,
        definitions: Mapping[str, Definition],
        dataset: Dataset,
        execution: Execution,
        *,
        whole: bool = True,
    ) -> "Job":
        """Unless these files are the `whole` sample, a line that may be absent can be so in all."""
        wanted = wanted_by(definitions)
        skip = execution.skip_bad_files
        found = survey(dataset, wanted, skip_bad_files=skip, mapper=execution.executor.map)
        files = [file for file in found.files if file.entries]
        flags = _resolve(definitions, files, whole) if files else {}
        entries = sum(file.entries for file in files)
        size = min(max(entries // MIN_TASKS, TASK_ENTRIES[0]), TASK_ENTRIES[1])
        used = {names: tuple(filter(wanted, names)) for names in flags}  # keeps the tasks small
        tasks = [
            Task(replace(file, names=used[file.names]), flags[file.names], steps)
            for file in files
            # A file that fails half way can be dropped whole only if it is one task.
            for steps in ([file.steps] if skip else _group(file.steps, size))
        ]
        if execution.checkpoint:
            check_writable(execution.checkpoint, [file.path for file in files])
        return cls(definitions, execution, tasks, found, wanted)

    @cached_property
    def key(self) -> str | None:
        """Changes with the settings and the files. What a function does cannot be known."""
        if self.wanted is None:
            return None
        keys = {name: self.key_of(name) for name in self.definitions}
        return _digest(keys, [task.steps for task in self.tasks])

    def key_of(self, name: str) -> str:
        """The same for one measurement's counts, however the work is split."""
        return _digest(self.definitions[name].identity, self._files_key)

    @cached_property
    def _files_key(self) -> str:
        files = [replace(file, names=(), steps=()) for file in self.survey.files]
        return _digest(files, self.survey.skipped)

    def only(self, names: Collection[str]) -> "Job":
        return replace(self, definitions={name: self.definitions[name] for name in names})

    def run(self) -> dict[str, Counts]:
        execution, checkpoint = self.execution, self.execution.checkpoint
        if checkpoint and self.key is None:
            raise InputError(
                "a checkpoint cannot tell whether a Python function has changed; use expressions"
            )
        done, total = self._resume()
        work = partial(_run_task, self.definitions, self.wanted, execution.skip_bad_files)
        sizes = [task.steps[-1][1] - task.steps[0][0] for task in self.tasks]
        saved = time.monotonic()
        with _progress_bar(sum(sizes), shown=execution.progress) as advance:
            advance(sum(sizes[:done]))
            for n_tasks, part in execution.executor.sums(work, self.tasks[done:], _add):
                advance(sum(sizes[done : done + n_tasks]))
                done, total = done + n_tasks, _add(total, part)
                if checkpoint and time.monotonic() - saved >= execution.checkpoint_seconds:
                    save_counts(checkpoint, total[0], key=self.key, done=done, skipped=total[1])
                    saved = time.monotonic()
        if not self.tasks:
            total = Partial({name: empty_counts(d) for name, d in self.definitions.items()}, {})
        if not total.counts:
            raise InputError(f"no file could be read; {next(iter(total.skipped.values()))}")
        for counts in total.counts.values():
            counts.ledger.skipped = self.survey.skipped | total.skipped
            for file in self.survey.files:
                if not file.entries:
                    counts.ledger.record(file.identity, file.path, file.source.tree or "", 0, 0)
        return total.counts

    def _resume(self) -> tuple[int, Partial]:
        checkpoint = self.execution.checkpoint
        if checkpoint and Path(checkpoint).exists():
            counts, notes = load_counts(checkpoint)
            if notes.get("key") == self.key:
                return notes["done"], Partial(counts, notes["skipped"])
        return 0, Partial({}, {})


def _digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def plan_jobs(
    definitions: Mapping[str, Definition],
    datasets: Mapping[str, Dataset],
    execution: Execution,
    *,
    whole: bool = True,
) -> dict[str, Job]:
    """Check every dataset before reading any. Each has its own checkpoint."""
    jobs, whole = {}, whole and len(datasets) == 1
    for i, (name, dataset) in enumerate(datasets.items()):
        own = f"{execution.checkpoint}.{i}" if execution.checkpoint and i else execution.checkpoint
        jobs[name] = Job.plan(definitions, dataset, execution.replace(checkpoint=own), whole=whole)
    return jobs


def _resolve(
    definitions: Mapping[str, Definition], files: list[File], whole: bool
) -> dict[tuple[str, ...], dict[str, Flags]]:
    """The flags for each distinct set of branches, once all that is needed has been found."""
    layouts = {file.names: file for file in reversed(files)}
    everywhere = dict.fromkeys(name for names in layouts for name in names)
    resolved: dict[tuple[str, ...], dict[str, Flags]] = {names: {} for names in layouts}
    for key, definition in definitions.items():
        trigger = definition.trigger
        lenient = isinstance(trigger, TisTos) and trigger.absent_lines_did_not_fire
        if isinstance(trigger, TisTos):
            with prefixed(files[0].path):
                strictly = trigger.replace(absent_lines_did_not_fire=lenient and not whole)
                expected = strictly.resolve(everywhere)
            trigger = trigger.replace(absent_lines_did_not_fire=True)
        for names, file in layouts.items():
            paths = column_paths(file)
            for name in sorted(definition.columns(definition.quantities(), paths)):
                find_path(name, paths, file.path)
            resolved[names][key] = trigger.resolve(names)
        for role in ROLES if isinstance(trigger, TisTos) and not lenient else ():
            for line in expected.lines.get(role, ()):
                has = {line in resolved[n][key].lines[role]: f.path for n, f in layouts.items()}
                if False in has:
                    raise absent_line(line, has[False], has.get(True, "another file"))
    return resolved


def _group(steps: tuple[tuple[int, int], ...], size: int) -> Iterator[tuple[tuple[int, int], ...]]:
    first = 0
    for last, (_, stop) in enumerate(steps, 1):
        if stop - steps[first][0] >= size or last == len(steps):
            yield steps[first:last]
            first = last


def _run_task(
    definitions: Mapping[str, Definition], wanted: Wanted | None, skip: bool, task: Task
) -> Partial:
    file, total = task.file, Partial({}, {})
    try:
        with prefixed(file.path), open_chunks(file, task.steps, wanted) as chunks:
            for chunk in chunks:
                total = _add(total, Partial(fill_all(definitions, task.flags, chunk), {}))
    except UnreadableFileError as error:
        if skip:
            return Partial({}, {file.path: str(error)})
        raise
    for counts in total.counts.values():
        entries = task.steps[0][0], task.steps[-1][1]
        counts.ledger.record(file.identity, file.path, file.source.tree or "", *entries)
    return total


def _add(left: Partial, right: Partial) -> Partial:
    summed = {name: left.counts[name] + right.counts[name] for name in left.counts if right.counts}
    return Partial(summed or left.counts or right.counts, left.skipped | right.skipped)


@contextmanager
def _progress_bar(entries: int, *, shown: bool) -> Iterator[Callable[[int], None]]:
    if not shown or not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        yield partial(bar.advance, bar.add_task(f"Reading {entries:,} entries", total=entries))
