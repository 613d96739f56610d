"""The candidates that get a model of their own, and loading them."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..counts.binning import bin_number
from ..errors import InputError
from ..settings import Axis, Many, Quantity, Settings, Takes, default
from ..settings.base import Items, Several
from ..stats import Array
from .boosting import CLASSES
from .samples import Rows, Samples, load

VariableSets = Takes[Mapping[str, Several[str]], dict[str, Items[str]]]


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
    categories: Mapping[str, Category],
    watched: Sequence[str],
    conditions: Sequence[str],
    define: Mapping[str, Quantity],
) -> dict[str, dict[str, Rows]]:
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
            left = load(samples, role, [*inputs, *watched], [*cuts, *conditions], define)
            for name, category in group.items():
                own, left = left[left.truths[category.cut]], left[~left.truths[category.cut]]
                values = {x: own.values[x] for x in (*category.all_inputs, *watched)}
                parts[name][role] = Rows(
                    values, {c: own.truths[c] for c in conditions}, own.weights
                )
    return parts


def reweighted(
    classes: Mapping[str, Rows], passes: Mapping[str, Array], axes: Sequence[Axis]
) -> Rows:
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
