"""The categories of a training, and the candidates of each."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..settings.base import Items, Many, Settings, Several, Takes, default
from .rows import CLASSES, Classes, Rows
from .samples import Loader, Samples

VariableSets = Takes[Mapping[str, Several[str]], dict[str, Items[str]]]


class Sampled(Settings):
    signal: Samples = default(())
    background: Samples = default(())


class Category(Sampled):
    """What is not given is the training's."""

    cut: str = "true"
    variables: Many[str] = default(())
    variable_sets: VariableSets = default({})

    @classmethod
    def respell(cls, content: object) -> object:
        return {"cut": content} if isinstance(content, str) else content

    @property
    def all_inputs(self) -> list[str]:
        in_sets = (name for names in self.variable_sets.values() for name in names)
        return list(dict.fromkeys([*self.variables, *in_sets]))


def load_categories(categories: Mapping[str, Category], loader: Loader) -> dict[str, Classes]:
    """The classes that each has samples of. Shared samples are read once."""
    parts: dict[str, Classes] = {name: {} for name in categories}
    for role in CLASSES:
        sharing: dict[tuple[int, ...], dict[str, Category]] = {}
        for name, category in categories.items():
            if samples := getattr(category, role):
                sharing.setdefault(tuple(map(id, samples)), {})[name] = category
        for group in sharing.values():
            samples = getattr(next(iter(group.values())), role)
            inputs = dict.fromkeys(name for own in group.values() for name in own.all_inputs)
            conditions = [*(own.cut for own in group.values()), *loader.conditions]
            table = replace(loader, inputs=[*inputs], conditions=conditions)(samples, role)
            left = np.ones(len(table), bool)
            for name, category in group.items():
                values = {x: table.values[x] for x in (*category.all_inputs, *loader.exact)}
                truths = {condition: table.truths[condition] for condition in loader.conditions}
                parts[name][role] = Rows(values, truths, table.weights)[
                    left & table.truths[category.cut]
                ]
                left &= ~table.truths[category.cut]
    return parts


def check_complete(category: Category) -> None:
    if not (category.signal and category.background and category.variables):
        raise InputError("a training needs a signal, a background and variables")
