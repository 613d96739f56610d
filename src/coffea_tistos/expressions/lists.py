"""One value for each candidate from its list of elements, such as the event's jets."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def reduced(name: str, elements: Any, counts: Array) -> Array:
    """Masked elements are left out. Of none, `max` is -inf and `min` is inf, so vetoes hold."""
    rows = np.arange(len(counts)).repeat(counts)
    present = ~np.broadcast_to(np.ma.getmask(elements), rows.shape)
    rows, values = rows[present], np.broadcast_to(np.ma.getdata(elements), len(present))[present]
    if name in ("max", "min"):
        found = np.full(len(counts), -np.inf if name == "max" else np.inf)
        (np.maximum if name == "max" else np.minimum).at(found, rows, values.astype(float))
        return found
    if name == "count" and values.dtype != bool:
        return np.bincount(rows, minlength=len(counts))
    total = np.bincount(rows, ~values if name == "all" else values, len(counts))
    if name in ("any", "all"):
        return total > 0 if name == "any" else total == 0
    return total if values.dtype.kind == "f" else total.astype(np.int64)
