"""Finding each value's bin.

The index is found once and shared by all measurements of a pass, which `hist.fill` cannot do.
"""

from collections.abc import Sequence

import hist
import numpy as np

from ..errors import InputError
from ..expressions.values import no_numbers
from ..settings import Axis, is_category
from ..stats import Array
from ..stats.levels import finder

_BLOCK = 2**16


def flat_bin(axes: Sequence[Axis], columns: Sequence[Array], *, clamp: bool = False) -> Array:
    """Each row's bin in flattened order, or -1. With `clamp`, the nearest bin on ordered axes."""
    flat, inside = np.zeros(len(columns[0]), np.int32), np.ones(len(columns[0]), bool)
    for axis, values in zip(axes, columns, strict=True):
        number = bin_number(axis, values)
        if clamp and not is_category(axis):
            number = number.clip(1, len(axis)) * (values == values)
        inside &= (number > 0) & (number <= len(axis))
        flat *= len(axis)
        flat += number
        flat -= 1
    return np.subtract((flat + 1) * inside, 1, dtype=np.intp)


def bin_number(axis: Axis, values: Array) -> Array:
    """1 to len(axis) inside the axis, whose bins include their lower edge; else 0 or len + 1."""
    if (values.dtype.kind in "US") != isinstance(axis, hist.axis.StrCategory):
        if values.dtype.kind in "US":
            raise no_numbers(axis.name, values)
        raise InputError(f"{axis.name} holds numbers, which do not suit its bins")
    if is_category(axis):
        categories = np.array(list(axis))
        order = np.argsort(categories)
        nearest = order[np.searchsorted(categories[order], values).clip(max=len(order) - 1)]
        return np.where(categories[nearest] == values, nearest + 1, 0)
    find = finder(axis.edges)
    # In blocks that stay in the processor's cache over the several passes.
    blocks = np.split(values, range(_BLOCK, len(values), _BLOCK))
    return np.concatenate([find(block.astype(float, copy=False)) for block in blocks])


def edge_positions(axis: Axis, edges: Sequence[float] | Array) -> Array:
    """Where these edges lie on an axis. One that is not on it is refused, never rounded."""
    own = axis.edges
    # Histograms from ROOT store edges in single precision at times.
    tolerance = 1e-4 * np.diff(own).min() if len(own) > 2 else 1e-9
    positions = np.clip(np.searchsorted(own, np.asarray(edges) - tolerance), 0, len(own) - 1)
    for edge, position in zip(edges, positions, strict=True):
        allowed = min(tolerance, 1e-4 * abs(edge) + 1e-9)
        if not np.isclose(own[position], edge, rtol=0, atol=allowed):
            near = ", ".join(f"{e:.10g}" for e in own[max(position - 1, 0) : position + 1])
            problem = f"{edge:g} is not an edge of the {axis.name} axis that was filled"
            raise InputError(f"{problem} (nearest: {near}); declare it before filling")
    return positions
