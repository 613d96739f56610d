"""Between which edges each value lies."""

from collections.abc import Callable

import numpy as np

from .arrays import Array

_FEW_EDGES = 24
_MAX_TABLE = 2**16


def finder(edges: Array) -> Callable[[Array], Array]:
    """`searchsorted`, which is slow on unordered values, or a quicker equivalent."""

    def by_counting(values: Array) -> Array:
        number = np.zeros(len(values), np.uint8)
        for edge in edges:
            number += (values >= edge).view(np.uint8)
        return number

    if len(edges) <= _FEW_EDGES:
        return by_counting
    step = np.diff(edges).min() / 2
    if not edges[-1] - edges[0] < _MAX_TABLE * step:
        return lambda values: np.searchsorted(edges, values, side="right")
    # A grid finer than any bin leaves at most one edge to compare with.
    grid = np.arange(edges[0] - 2 * step, edges[-1] + 2 * step, step)
    table, upper = np.searchsorted(edges, grid - step / 2, side="right"), np.append(edges, np.nan)

    def by_table(values: Array) -> Array:
        slot = np.fmin(np.fmax((values - grid[0]) / step, 0), len(grid) - 1).astype(np.intp)
        number = table.take(slot)
        return (number + (values >= upper.take(number))).astype(np.int32)

    return by_table


def level_finder(edges: Array) -> Callable[[Array], Array]:
    """The level between these edges. Undefined values have one more."""
    find = finder(edges)

    def levels(values: Array) -> Array:
        found = find(values.astype(float, copy=False)).astype(np.intp)
        if values.dtype.kind == "f":
            found[np.isnan(values)] = len(edges) + 1
        return found

    return levels
