"""What an index in hist's style picks from each axis. hist itself reads it."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import hist
import numpy as np

from ..settings.axes import Axis, position_of, to_axis
from ..stats import Array


class Pick(NamedTuple):
    """Each new bin is `sizes` old ones from `starts` on. Without an `axis` there is one."""

    axis: Axis | None
    starts: Array
    sizes: Array


def picks_of(axes: Sequence[Axis], index: object) -> list[Pick]:
    items: list[object] = [slice(None)] * len(axes)
    if isinstance(index, Mapping):
        for key, item in index.items():
            items[key if isinstance(key, int) else position_of(axes, key)] = item
    else:
        given = list(index) if isinstance(index, tuple) else [index]
        gap = next((i for i, item in enumerate(given) if item is ...), len(given))
        before, after = given[:gap], given[gap + 1 :]
        if len(before + after) > len(axes):
            raise IndexError(f"got {len(before + after)} indices for {len(axes)} axes")
        items = before + items[len(before + after) :] + after
    return list(map(_pick, axes, items))


def _pick(axis: Axis, item: Any) -> Pick:
    """Slice a histogram that holds each bin's position as its value, and 1 as its variance."""
    positions = hist.Hist(axis, storage=hist.storage.Weight())
    positions[...] = np.column_stack([np.arange(len(axis)), np.ones(len(axis))])
    with warnings.catch_warnings(action="ignore"):  # that lists are new
        found = positions[item,]
    sums: Any = found.view() if isinstance(found, hist.Hist) else found
    total, sizes = np.atleast_1d(sums.value, sums.variance)
    if not sizes.all():
        raise IndexError(f"{item} lies outside the axis {axis.name}")
    new = to_axis(found.axes[0]) if isinstance(found, hist.Hist) else None
    return Pick(new, np.rint(total / sizes - (sizes - 1) / 2).astype(int), sizes.astype(int))


def groups_of(axes: Sequence[Axis], picks: Sequence[Pick]) -> Array:
    """The new bin of each old one, both flattened. Those left out form one more."""
    groups, inside = np.zeros((), int), np.ones((), bool)
    for axis, pick in zip(axes, picks, strict=True):
        own = np.full(len(axis), -1)
        for i, (start, size) in enumerate(zip(pick.starts, pick.sizes, strict=True)):
            own[start : start + size] = i
        groups, inside = groups[..., None] * len(pick.starts) + own, inside[..., None] & (own >= 0)
    return np.where(inside, groups, groups[inside].max() + 1).ravel()
