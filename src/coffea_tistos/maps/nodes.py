"""Tables of numbers as correctionlib's nodes."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from ..settings.axes import Axis, describe_axis, is_category
from ..stats import Array

OutOfRange = Literal["clamp", "error"]
UNDEFINED = {"nodetype": "formula", "expression": "log(-1)", "parser": "TFormula", "variables": []}


def leaf_of(value: Array) -> object:
    """JSON has no NaN."""
    return float(value) if np.isfinite(value) else UNDEFINED


def input_of(axis: Axis) -> dict[str, str]:
    kind = "real" if not is_category(axis) else "string" if isinstance(axis[0], str) else "int"
    return {"name": axis.name, "type": kind, "description": axis.label}


def nested(
    axes: Sequence[Axis], table: Array, flow: OutOfRange, leaf: Callable[[Array], object]
) -> object:
    if not axes:
        return leaf(table)
    axis, inner = axes[0], [nested(axes[1:], row, flow, leaf) for row in table]
    if is_category(axis):
        content = [{"key": key, "value": node} for key, node in zip(axis, inner, strict=True)]
        return {"nodetype": "category", "input": axis.name, "content": content}
    bins = {"input": axis.name, "edges": describe_axis(axis)["edges"], "flow": flow}
    return {"nodetype": "binning", "content": inner} | bins


def compact(axes: Sequence[Axis], table: Array, flow: OutOfRange) -> object:
    """With its edges only once."""
    if len(axes) < 2 or any(map(is_category, axes)):
        return nested(axes, table, flow, leaf_of)
    bins = {
        "inputs": [own.name for own in axes],
        "edges": [describe_axis(own)["edges"] for own in axes],
    }
    return {
        "nodetype": "multibinning",
        "content": [*map(leaf_of, table.ravel())],
        "flow": flow,
    } | bins
