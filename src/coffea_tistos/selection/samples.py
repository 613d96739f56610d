"""Loading the values of expressions for weighted samples."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field, PositiveFloat

from ..counts.flow import Loss
from ..counts.selector import Selector
from ..errors import InputError
from ..inputs.scanning import is_in_memory, scan
from ..settings import Dataset, Events, Files, Quantities, Quantity, Takes, default
from ..settings.base import Items, Several
from ..settings.dataset import Sources
from ..stats import Array


class TrainingSample(Dataset):
    """`files`, or `events` in memory, with their cuts and weights.

    With a `cross_section`, the weights are scaled so that before any cut they sum to it.
    """

    files: Sources = default(())
    events: Events = Field(default=None, repr=False)
    cuts: Quantities = default(())
    weights: Quantities = default(())
    cross_section: PositiveFloat | None = None

    @classmethod
    def respell(cls, content: object) -> object:
        if isinstance(content, Mapping) and (
            content.keys() & {"files", "events"}
            or any(isinstance(v, str) for v in content.values())
        ):
            return content if "files" not in content else super().respell(content)
        return {"events" if is_in_memory(content) else "files": content}

    @property
    def source(self) -> Dataset | Events:
        return self if self.events is None else self.events


SampleLike = Files | Events
Samples = Takes[Several[SampleLike], Items[TrainingSample]]


@dataclass(frozen=True)
class Rows:
    """The values of expressions and the truth of conditions, for weighted candidates."""

    values: dict[str, Array]
    truths: dict[str, Array]
    weights: Array

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: Array) -> "Rows":
        return self._of([self], lambda arrays: arrays[0][rows])

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        return cls._of(parts, np.concatenate)

    @classmethod
    def _of(cls, parts: Sequence["Rows"], combine: Callable[[list[Array]], Array]) -> "Rows":
        values = {name: combine([part.values[name] for part in parts]) for name in parts[0].values}
        truths = {name: combine([part.truths[name] for part in parts]) for name in parts[0].truths}
        return cls(values, truths, combine([part.weights for part in parts]))

    def passing(self, conditions: Iterable[str]) -> Array:
        return np.all([np.ones(len(self), bool), *(self.truths[c] for c in conditions)], axis=0)

    def weighted(self, factors: Array | float) -> "Rows":
        return Rows(self.values, self.truths, self.weights * factors)


def load(
    samples: Sequence[TrainingSample],
    role: str,
    expressions: Iterable[str],
    conditions: Iterable[str] = (),
    define: Mapping[str, Quantity] | None = None,
) -> Rows:
    """The candidates of these samples that pass their own cuts. `role` names them in errors."""
    expressions, conditions = list(dict.fromkeys(expressions)), list(dict.fromkeys(conditions))
    parts, reads = [], (*expressions, *conditions)
    for sample in samples:
        own, total = [], 0.0
        selector = Selector(
            cuts=sample.cuts, weights=sample.weights, reads=reads, define=define or {}
        )
        for columns in scan(sample.source, selector):
            selected = selector.select(columns)
            total += selected.weights.sum() if sample.cross_section else 0
            if any(selected.flow.lost_to(Loss.UNDEFINED).values()) or not np.isfinite(total):
                raise InputError(f"the {role} has NaN or infinite weights")
            values = {name: columns.numbers(name) for name in expressions}
            truths = {condition: columns.truth(condition) for condition in conditions}
            own.append(Rows(values, truths, selected.weights)[selected.kept])
        scale = sample.cross_section / total if sample.cross_section and total else 1
        parts += [part.weighted(scale) for part in own]
    if not sum(map(len, parts)):
        raise InputError(f"the {role} is empty: it has no entries, or none passes its cuts")
    return Rows.join(parts)
