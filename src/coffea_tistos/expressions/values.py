"""What a value is: as a number, as a truth, as bits, and where it is missing.

Arithmetic is in 64 bits, as in TTree::Draw. A null, or an array element that does not exist, is
masked, so that a condition that depends on it is never true.
"""

import re
from functools import reduce
from typing import Any

import awkward as ak
import numpy as np

from ..errors import InputError


def is_set(value: Any, name: str, *, flag: bool) -> Any:
    """Whether a number is true; masked for NaN. A `flag` holds -1 for a line that was absent."""
    if (kind := np.asarray(value).dtype.kind) == "b":
        return value
    if kind not in "iuf":
        raise no_numbers(name, np.asarray(value))
    holds = (value != 0) & (value != -1) if flag else value != 0
    is_nan = kind == "f" and np.ma.filled(np.isnan(value), True)
    return np.ma.array(holds, mask=is_nan) if np.any(is_nan) else holds


def check_unambiguous(value: Any, name: str) -> None:
    """That of a branch which is not known to be a flag."""
    known = np.ma.filled(value, 0) if np.asarray(value).dtype.kind in "if" else np.zeros(1)
    if (known == -1).any() and np.isin(np.nan_to_num(known), (-1, 0, 1)).all():
        raise InputError(
            f"{name} holds -1, which is true in ROOT but can mark an absent line; "
            f"write {name} != 0 or {name} > 0"
        )


def no_numbers(name: str, values: Any) -> InputError:
    """It shows the value that made a column of a table into text."""
    texts = [*map(str, np.ravel(values)[:100_000])]
    odd = next(
        (own for own in texts if not re.fullmatch(r"[-+\d.eE]*", own)),
        max(texts, key=len, default=""),
    )
    return InputError(f"{name} holds text such as {odd!r:.60}, where numbers are needed")


def as_numpy(column: Any, name: str) -> Any:
    """One value for each candidate, masked where there is none."""
    if isinstance(column, ak.Array) and column.ndim == 1 and not column.fields:
        return ak.to_numpy(column)
    if isinstance(column, ak.Array) and column.fields:
        raise InputError(f"{name} has the fields {', '.join(column.fields)}; write {name}.<field>")
    if getattr(column, "ndim", 0) > 1:
        raise InputError(
            f"{name} holds an array for each candidate; pick an element, as in {name}[0], "
            "or name the collection as `candidates`"
        )
    return column


def _wide(value: Any) -> Any:
    """Promote to 64 bits. Scalars become Python's, which leave unsigned event numbers exact."""
    if np.ndim(value) == 0:
        scalar = np.asarray(value).item()
        return int(scalar) if isinstance(scalar, bool) else scalar
    if value.dtype.kind == "f":
        return value.astype(np.float64, copy=False)
    if value.dtype.kind in "biu" and not (value.dtype == np.uint64 and (value >= 2**63).any()):
        return value.astype(np.int64, copy=False)
    return value


def apply(function: Any, *values: Any) -> Any:
    """Call a ufunc on the bare data: NumPy would also mask whatever is outside its domain."""
    result = function(*(_wide(v.data if np.ma.isMaskedArray(v) else v) for v in values))
    masks = [np.ma.getmaskarray(v) for v in values if np.ma.isMaskedArray(v)]
    return np.ma.array(result, mask=reduce(np.logical_or, masks)) if masks else result


def join(truths: list[Any], *, decisive: bool) -> Any:
    """OR if `decisive` is true, else AND. One decisive value outweighs the masked ones."""
    result = reduce(np.logical_or if decisive else np.logical_and, truths)
    if np.ma.isMaskedArray(result):
        decided = reduce(np.logical_or, (np.ma.filled(t == decisive, False) for t in truths))
        return np.ma.where(decided, decisive, result)
    return result


def is_boolean(value: Any) -> bool:
    return np.asarray(value).dtype == bool


def _whole(value: Any) -> Any:
    """For an operation on bits. A table stores whole numbers as floats where some are missing."""
    if (kind := np.asarray(value).dtype.kind) in "biu":
        return value
    if kind != "f":
        raise TypeError("&, |, ~, << and >> need numbers")
    known = np.ma.masked_invalid(value)
    if (known.filled(0) % 1).any():
        raise TypeError("&, |, ~, << and >> need whole numbers")
    integers = known.filled(0).astype(np.int64)
    return np.ma.array(integers, mask=known.mask) if np.ma.is_masked(known) else integers


def on_bits(function: Any, *values: Any) -> Any:
    """NumPy has no common type for signed and unsigned 64 bits."""

    def alike(*sides: Any) -> Any:
        is_unsigned = any(np.asarray(side).dtype == np.uint64 for side in sides)
        return function(*(np.asarray(s).astype(np.uint64) if is_unsigned else s for s in sides))

    return apply(alike, *map(_whole, values))
