"""Hashes of rows."""

from collections.abc import Iterable, Sequence

import numpy as np

from .arrays import Array


def hash_rows(columns: Iterable[Array]) -> Array:
    """A uint64 from each row's values alone. Stored fold rules rely on it, so it never changes."""
    state = np.zeros(1, np.uint64)
    for column in columns:
        state = _mix(state + _bits(column) + np.uint64(0x9E3779B97F4A7C15))
    return state


def _bits(column: Array) -> Array:
    """A whole number has the same bits whether it is stored as an integer or a float."""
    if column.dtype.kind != "f":
        return column.astype(np.uint64)
    values = column.astype(np.float64)
    values[np.isnan(values)] = np.nan  # of all its spellings
    whole = np.flatnonzero((column == np.rint(column)) & (np.abs(values) < 2.0**63))
    values.view(np.int64)[whole] = values[whole]
    return values.view(np.uint64)


def _mix(x: Array) -> Array:
    """The finaliser of SplitMix64, in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x ^= x >> np.uint64(shift)
        x *= np.uint64(factor)
    x ^= x >> np.uint64(31)
    return x


def quick_hash(columns: Sequence[Array]) -> Array:
    """Of each row's bits, as floats. Stored adjustments rely on it."""
    combined = np.zeros(len(columns[0]), np.uint64)
    for values in columns:
        combined += values.astype(float, copy=False).view(np.uint64)
        combined ^= combined >> np.uint64(29)
        combined *= np.uint64(0x9E3779B97F4A7C15)
    return combined ^ combined >> np.uint64(32)


def distinct(hashes: Array) -> Array:
    """Several times quicker than `np.unique`."""
    ordered = np.sort(hashes)
    return np.append(ordered[:1], ordered[1:][np.diff(ordered) > 0])
