"""Loading the values of expressions for weighted samples."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from pydantic import Field, PositiveFloat

from ..counts import Columns, Loss, Selector
from ..errors import InputError
from ..inputs.chunks import is_in_memory
from ..processor.scanning import each_chunk
from ..settings import Candidates, Dataset, Events, Files, Pairs, Quantities, Quantity, Sources
from ..settings.base import Items, Several, Takes, default
from ..settings.pairs import Particles, cuts_of
from ..stats import Array, hash_rows
from .classifier import as_inputs
from .rows import Rows

Names = Sequence[str]
_SAMPLE, _DRAW = "the sample", "the draw"


class TrainingSample(Dataset):
    """`files`, or `events` in memory, with their cuts and weights, and any `candidates` of its own.

    With a `cross_section`, the events' weights are scaled so that before any cut they sum to it.
    """

    files: Sources = default(())
    events: Events = Field(default=None, repr=False)
    cuts: Quantities = default(())
    weights: Quantities = default(())
    cross_section: PositiveFloat | None = None
    candidates: Candidates = default(None)

    @classmethod
    def respell(cls, content: object) -> object:
        given = content if isinstance(content, Mapping) else {}
        if given.keys() & {"files", "events"} or any(isinstance(v, str) for v in given.values()):
            return content if "files" not in given else super().respell(content)
        return {"events" if is_in_memory(content) else "files": content}

    @property
    def source(self) -> Dataset | Events:
        return self if self.events is None else self.events


SampleLike = Files | Events
Samples = Takes[Several[SampleLike], Items[TrainingSample]]


@dataclass(frozen=True)
class Loader:
    """What to load. `inputs` are kept in single precision, unless they are also `exact`."""

    inputs: Names = ()
    exact: Names = ()
    conditions: Names = ()
    define: Mapping[str, Quantity] = field(default_factory=dict)
    candidates: str | Pairs | Particles | None = None
    at_most: int | None = None

    def __call__(self, samples: Sequence[TrainingSample], role: str) -> Rows:
        """The candidates that pass their samples' own cuts. `role` names them in errors."""
        parts: list[Rows] = []
        totals, n_seen = np.zeros(len(samples)), 0
        for i, sample in enumerate(samples):
            for part, total in self._chunks(sample, i, role):
                parts.append(part)
                totals[i], n_seen = totals[i] + total, n_seen + len(part)
                if self.at_most and sum(map(len, parts)) > 1.5 * self.at_most:
                    parts = [self._drawn(parts)]
        if not n_seen:
            raise InputError(f"the {role} is empty: it has no entries, or none passes its cuts")
        table = self._drawn(parts)
        scales = [
            own.cross_section / n if own.cross_section and n else 1
            for own, n in zip(samples, totals, strict=True)
        ]
        weights = table.weights * np.array(scales)[table.values[_SAMPLE]] * (n_seen / len(table))
        values = {name: table.values[name] for name in (*self.inputs, *self.exact)}
        return Rows(values, table.truths, weights)

    def _chunks(
        self, sample: TrainingSample, number: int, role: str
    ) -> Iterator[tuple[Rows, float]]:
        """Each with the sum of its events' weights, if that is needed."""
        candidates = sample.candidates or self.candidates
        selector = Selector(
            cuts=(*cuts_of(candidates), *sample.cuts),
            weights=sample.weights,
            reads=(*self.inputs, *self.exact, *self.conditions),
            define=self.define,
            candidates=candidates,
        )

        def load(columns: Columns) -> tuple[Rows, float]:
            selected, total = selector.select(columns), 0.0
            if sample.cross_section:
                events = (
                    Columns(columns.branches, self.define)
                    if columns.counts is not None
                    else columns
                )
                total = replace(selector, cuts=()).select(events).weights.sum()
            if any(selected.flow.lost_to(Loss.UNDEFINED).values()) or not np.isfinite(total):
                raise InputError(f"the {role} has NaN or infinite weights")
            kept = np.flatnonzero(selected.kept)
            values = {name: as_inputs([columns.numbers(name)[kept]])[:, 0] for name in self.inputs}
            values |= {name: columns.numbers(name)[kept] for name in self.exact}
            values |= {_DRAW: hash_rows([*values.values(), np.ones(1)])} if self.at_most else {}
            values[_SAMPLE] = np.full(len(kept), number, np.uint16)
            truths = {condition: columns.truth(condition)[kept] for condition in self.conditions}
            return Rows(values, truths, selected.weights[kept]), total

        return each_chunk(load, sample.source, selector)

    def _drawn(self, parts: list[Rows]) -> Rows:
        """Those with the least hashes, whichever file they are in. It takes the parts' columns."""
        rows: Array | slice = np.s_[:]
        if self.at_most and sum(map(len, parts)) > self.at_most:
            draws = np.concatenate([own.values[_DRAW] for own in parts])
            rows = np.sort(np.argpartition(draws, self.at_most)[: self.at_most])
        columns, rest = [dict(own.values) for own in parts], Rows.join(parts, rows, ())
        parts.clear()
        values = {
            name: np.concatenate([own.pop(name) for own in columns])[rows] for name in [*columns[0]]
        }
        return Rows(values, rest.truths, rest.weights)
