"""Loading the values of expressions for weighted samples, in the categories of a training."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field, PositiveFloat

from ..counts import Loss, Selector, bin_number
from ..errors import InputError
from ..inputs.chunks import is_in_memory, scan
from ..settings import Axis, Dataset, Events, Files, Quantities, Quantity, Sources
from ..settings.base import Items, Many, Settings, Several, Takes, default
from ..stats import Array

VariableSets = Takes[Mapping[str, Several[str]], dict[str, Items[str]]]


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
        given = content if isinstance(content, Mapping) else {}
        if given.keys() & {"files", "events"} or any(isinstance(v, str) for v in given.values()):
            return content if "files" not in given else super().respell(content)
        return {"events" if is_in_memory(content) else "files": content}

    @property
    def source(self) -> Dataset | Events:
        return self if self.events is None else self.events


CLASSES = {"signal": True, "background": False}
Combine = Callable[[list[Array]], Array]
Names = Sequence[str]
Defined = Mapping[str, Quantity]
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
        return self.join([self], lambda arrays: arrays[0][rows])

    @classmethod
    def join(cls, parts: Sequence["Rows"], combine: Combine = np.concatenate) -> "Rows":
        values = {name: combine([part.values[name] for part in parts]) for name in parts[0].values}
        truths = {name: combine([part.truths[name] for part in parts]) for name in parts[0].truths}
        return cls(values, truths, combine([part.weights for part in parts]))

    def passing(self, conditions: Iterable[str]) -> Array:
        return np.all([np.ones(len(self), bool), *(self.truths[c] for c in conditions)], axis=0)

    def weighted(self, factors: Array | float) -> "Rows":
        return Rows(self.values, self.truths, self.weights * factors)


Classes = dict[str, Rows]  # the signal and the background


def load(
    samples: Sequence[TrainingSample], role: str, define: Defined, names: Names, conditions: Names
) -> Rows:
    """The candidates of these samples that pass their own cuts. `role` names them in errors."""
    parts, reads = [], (*names, *conditions)
    for sample in samples:
        own, total = [], 0.0
        selector = Selector(cuts=sample.cuts, weights=sample.weights, reads=reads, define=define)
        for columns in scan(sample.source, selector):
            selected = selector.select(columns)
            total += selected.weights.sum() if sample.cross_section else 0
            if any(selected.flow.lost_to(Loss.UNDEFINED).values()) or not np.isfinite(total):
                raise InputError(f"the {role} has NaN or infinite weights")
            values = {name: columns.numbers(name) for name in names}
            truths = {condition: columns.truth(condition) for condition in conditions}
            own.append(Rows(values, truths, selected.weights)[selected.kept])
        scale = sample.cross_section / total if sample.cross_section and total else 1
        parts += [part.weighted(scale) for part in own]
    if not sum(map(len, parts)):
        raise InputError(f"the {role} is empty: it has no entries, or none passes its cuts")
    return Rows.join(parts)


class Category(Settings):
    """What is not given is the training's."""

    cut: str = "true"
    variables: Many[str] = default(())
    variable_sets: VariableSets = default({})
    signal: Samples = default(())
    background: Samples = default(())

    @classmethod
    def respell(cls, content: object) -> object:
        return {"cut": content} if isinstance(content, str) else content

    @property
    def all_inputs(self) -> list[str]:
        in_sets = (name for names in self.variable_sets.values() for name in names)
        return list(dict.fromkeys([*self.variables, *in_sets]))


def load_categories(
    categories: Mapping[str, Category], watched: Names, conditions: Names, define: Defined
) -> dict[str, Classes]:
    """Each one's classes, with its inputs and what is `watched`. Shared samples are read once."""
    parts: dict[str, dict[str, Rows]] = {name: {} for name in categories}
    for role in CLASSES:
        sharing: dict[tuple[int, ...], dict[str, Category]] = {}
        for name, category in categories.items():
            if not (samples := getattr(category, role)) or not category.variables:
                raise InputError("a training needs a signal, a background and variables")
            sharing.setdefault(tuple(map(id, samples)), {})[name] = category
        for group in sharing.values():
            samples = getattr(next(iter(group.values())), role)
            inputs = [name for category in group.values() for name in category.all_inputs]
            cuts = [category.cut for category in group.values()]
            left = load(samples, role, define, [*inputs, *watched], [*cuts, *conditions])
            for name, category in group.items():
                own, left = left[left.truths[category.cut]], left[~left.truths[category.cut]]
                values = {x: own.values[x] for x in (*category.all_inputs, *watched)}
                truths = {condition: own.truths[condition] for condition in conditions}
                parts[name][role] = Rows(values, truths, own.weights)
    return parts


def reweighted(classes: Classes, passes: Mapping[str, Array], axes: Sequence[Axis]) -> Rows:
    """The signal, shaped like the background. Candidates beyond an axis form bins of their own."""
    shape = [len(axis) + 2 for axis in axes]
    bins, sums = {}, {}
    for role, rows in classes.items():
        numbers = [bin_number(axis, rows.values[axis.name]) for axis in axes]
        bins[role] = np.ravel_multi_index(numbers, shape)
        sums[role] = np.bincount(bins[role], rows.weights * passes[role], np.prod(shape)).clip(0)
    own, wanted = (sums[role] / sums[role].sum() for role in CLASSES)
    factors = np.divide(wanted, own, out=np.ones_like(own), where=own > 0)
    return classes["signal"].weighted(factors[bins["signal"]])
