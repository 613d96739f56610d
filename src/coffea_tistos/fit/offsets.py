"""How the signal's parameters differ in the cells that did not fire, and in those that are TIS."""

from collections.abc import Collection, Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np

from ..counts import Cell
from ..stats import Array
from .binned import ADMIXTURE, BinnedModel

WIDTH_RATIO = "width_ratio"
_CONTRASTS = {"": "fail", "tis_": "tis"}
_RATIO_LIMITS = (0.0, -1.6, 1.6)  # of its logarithm
_ADMIXTURE_LIMITS = (0.0, -0.8, 0.8)


class Offset(NamedTuple):
    """How the `parameters` of a `group` of cells differ. A fraction has the ratio of its "odds"."""

    name: str
    kind: Literal["shift", "ratio", "odds"]
    parameters: list[str]
    group: str
    limits: tuple[float, float, float]

    def apply(self, values: Array, by: Array) -> Array:
        if self.kind == "shift":
            return values + by
        return values * np.exp(by) / (1 + values * np.expm1(by) if self.kind == "odds" else 1)


def offsets_of(
    model: BinnedModel, users: Mapping[str, list[Cell]], widths: Collection[str]
) -> Iterator[Offset]:
    """All widths have one ratio. A parameter whose limits make it a scale has its own."""
    for prefix, group in _CONTRASTS.items():
        names = [name for name in users if len({group in c.groups for c in users[name]}) > 1]
        if own := [name for name in names if name in widths]:
            yield Offset(prefix + WIDTH_RATIO, "ratio", own, group, _RATIO_LIMITS)
        for name in (name for name in names if name not in own):
            _, low, high = model.limits[name]
            if name == ADMIXTURE:
                yield Offset(prefix + name, "shift", [name], group, _ADMIXTURE_LIMITS)
            elif low >= 0 and high <= 1:
                yield Offset(f"{name}.{prefix}odds", "odds", [name], group, _RATIO_LIMITS)
            elif 0 <= 2 * low < high or low < 2 * high <= 0:
                yield Offset(f"{name}.{prefix}ratio", "ratio", [name], group, _RATIO_LIMITS)
            else:
                limits = 0, low - high, high - low
                yield Offset(f"{name}.{prefix}shift", "shift", [name], group, limits)
