"""Small tools for arrays, and for sums of weights."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Sums = TypeVar("Sums", float, Array)
_UNTHREADED = 2**18  # multiplications


def effective_size(total: Sums, variance: Sums) -> Sums:
    """How many unweighted candidates are as precise as a sum of weights; 0 if not positive."""
    return total**2 / (variance + (variance == 0)) * ((total > 0) & (variance > 0))


@np.errstate(all="ignore")
def normalised(contents: Array) -> Array:
    return contents / contents.sum(axis=-1, keepdims=True)


def ratio_or_zero(above: Array, below: Array) -> Array:
    return np.divide(above, below, out=np.zeros_like(above), where=below != 0)


def inner(first: Array, second: Array) -> Array:
    """As `np.inner`, for the work on chunks: after a call, BLAS's threads spin beside ours."""
    sums = np.einsum("in,jn->ij", *np.atleast_2d(first, second))
    return sums.reshape(first.shape[:-1] + second.shape[:-1])


def in_strips(rows: Array, matrix: Array) -> Array:
    """As `rows @ matrix`, in products that are too small for BLAS to start its threads."""
    size = max(_UNTHREADED // max(matrix.size, 1), 64)
    return np.concatenate([own @ matrix for own in np.split(rows, range(size, len(rows), size))])


def diagonal_blocks(first: Array, second: Array) -> Array:
    return np.pad(first, (0, len(second))) + np.pad(second, (len(first), 0))


def rebinned(contents: Array, old: Array, new: Array) -> Array:
    """Each old bin's content is spread evenly across it."""
    position = np.interp(new, old, np.arange(len(old)))
    index = np.minimum(position.astype(int), len(old) - 2)
    below = contents.cumsum(axis=-1)[..., index] - contents[..., index] * (index + 1 - position)
    return np.diff(below)


def finite_edges(edges: Array) -> Array:
    """An open end becomes as wide as the bin beside it."""
    finite = edges[np.isfinite(edges)]
    widths = np.diff(finite) if len(finite) > 1 else [1.0]
    ends = (finite[0] - widths[0], finite[-1] + widths[-1]) if len(finite) else (0, 1)
    return np.nan_to_num(edges, neginf=ends[0], posinf=ends[1])


def with_each(event: Array, lengths: Array, *, others: bool = False) -> tuple[Array, Array]:
    """Every row of `event` with each object of that event, as positions in the two.

    With `others` the rows are those objects, and none goes with itself.
    """
    n = lengths.take(event) - others
    first = np.arange(len(event)).repeat(n)
    second = ((lengths.cumsum() - others).take(event) - n.cumsum()).take(first)
    second += np.arange(len(first))
    if others:
        second += second >= first
    return first, second


def sums_of(histogram: Any) -> tuple[Array, Array]:
    """Its values and variances; Poisson's if it has none."""
    values, variances = histogram.values(), histogram.variances()
    return values, values if variances is None else variances
