"""Loading the values of expressions for weighted samples."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat

from coffea_tistos.config.dataset import Dataset, Text
from coffea_tistos.config.quantity import Quantity
from coffea_tistos.config.settings import Many, Settings
from coffea_tistos.errors import InputError
from coffea_tistos.fill.scanning import is_in_memory, passing, scan, weight_of
from coffea_tistos.stats import Array


class Candidates(Settings):
    """One sample: `files` as in `Dataset`, or `events` in memory, with its cuts and weights.

    With a `cross_section`, the weights are scaled so that before any cut they sum to it.
    """

    files: Many[Text] = ()
    tree: str | None = None
    friends: Many[Text] = ()
    friend_tree: str | None = None
    events: Any = Field(default=None, repr=False)
    cuts: Many[Quantity] = ()
    weights: Many[Quantity] = ()
    cross_section: PositiveFloat | None = None

    @classmethod
    def respell(cls, content: Any) -> Any:
        if isinstance(content, Mapping) and content.keys() & {"files", "events"}:
            return content
        if is_in_memory(content):
            is_settings = isinstance(content, Mapping) and any(
                isinstance(v, str) for v in content.values()
            )
            return content if is_settings else {"events": content}
        return {"files": content}

    @property
    def source(self) -> Any:
        if self.events is not None:
            return self.events
        return Dataset.parse(self.part(Dataset))


@dataclass(frozen=True)
class Table:
    """The values of expressions and the truth of conditions, for weighted candidates."""

    values: dict[str, Array]
    truths: dict[str, Array]
    weights: Array

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: Any) -> "Table":
        values, truths = (
            {k: v[rows] for k, v in part.items()} for part in (self.values, self.truths)
        )
        return Table(values, truths, self.weights[rows])

    @classmethod
    def join(cls, parts: Sequence["Table"]) -> "Table":
        return cls(
            {
                name: np.concatenate([part.values[name] for part in parts])
                for name in parts[0].values
            },
            {
                name: np.concatenate([part.truths[name] for part in parts])
                for name in parts[0].truths
            },
            np.concatenate([part.weights for part in parts]),
        )

    def passing(self, conditions: Iterable[str]) -> Array:
        return np.logical_and.reduce(
            [np.ones(len(self), bool), *(self.truths[c] for c in conditions)]
        )


def load(
    samples: Sequence[Candidates],
    role: str,
    expressions: Iterable[str],
    conditions: Iterable[str] = (),
    define: Mapping[str, Quantity] | None = None,
) -> Table:
    """The candidates of these samples that pass their own cuts. `role` names them in errors."""
    expressions, conditions = list(dict.fromkeys(expressions)), list(dict.fromkeys(conditions))
    parts = []
    for sample in samples:
        own, total = [], 0.0
        needed = [*expressions, *conditions, *sample.cuts, *sample.weights]
        for columns in scan(sample.source, needed, define):
            weights, rows = weight_of(columns, sample.weights), passing(columns, sample.cuts)
            if not np.isfinite(weights if sample.cross_section else weights[rows]).all():
                raise InputError(f"the {role} has NaN or infinite weights")
            total += weights.sum()
            values = {name: columns.numbers(name) for name in expressions}
            own.append(Table(values, {c: columns.truth(c) for c in conditions}, weights)[rows])
        for part in own if sample.cross_section and total else ():
            part.weights[:] *= sample.cross_section / total  # type: ignore[operator]
        parts += own
    if not sum(map(len, parts)):
        raise InputError(f"the {role} is empty: it has no entries, or none passes its cuts")
    return Table.join(parts)
