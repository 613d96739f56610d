"""A variation with other bins, as shifts in the cells that the two binnings make together."""

from dataclasses import replace
from typing import NamedTuple

import hist
import numpy as np

from ..counts import flat_bin
from ..efficiency.estimate import Estimate
from ..efficiency.shifts import Shift
from ..efficiency.uncertain import Link
from ..settings import Axis, is_category, to_axis
from ..stats import Array, finite_edges
from .systematics import shift_to

MAX_CELLS = 200_000


class Cells(NamedTuple):
    axes: tuple[Axis, ...]
    shift: Shift


def centres_of(axis: Axis) -> Array:
    edges = finite_edges(axis.edges)
    return np.array(list(axis)) if is_category(axis) else (edges[1:] + edges[:-1]) / 2


def cells_of(nominal: Estimate) -> dict[str, Cells]:
    """For the variations that need no other variable."""
    names, found = [axis.name for axis in nominal.axes], {}
    for name, varied in nominal.rebinned.items():
        theirs = {axis.name: axis for axis in varied.axes}
        axes = tuple(_joined(axis, theirs.get(axis.name, axis)) for axis in nominal.axes)
        if not theirs.keys() <= {*names} or not theirs or np.prod([*map(len, axes)]) > MAX_CELLS:
            continue
        grid = np.meshgrid(*map(centres_of, axes), indexing="ij")
        points = {own: x.ravel() for own, x in zip(names, grid, strict=True)}
        rows = [
            flat_bin(own.axes, [points[x.name] for x in own.axes], clamp=True)
            for own in (varied, nominal)
        ]
        flat = (_numbered(len(rows[0])),)
        both = (
            own.taken(flat, np.where(i < 0, 0, i))
            for own, i in zip((varied, nominal), rows, strict=True)
        )
        shift = shift_to(next(both), next(both), nominal.shifts[name].source)
        parts = (np.where(rows[0] < 0, 0, np.nan_to_num(own)) for own in shift[1:])
        found[name] = Cells(axes, Shift(shift.source, *parts))
    return found


def _joined(ours: Axis, theirs: Axis) -> Axis:
    if is_category(ours) or is_category(theirs):
        return ours
    edges = np.union1d(ours.edges, theirs.edges.clip(ours.edges[0], ours.edges[-1]))
    return to_axis({"name": ours.name, "edges": edges.tolist()})


def _numbered(n: int) -> Axis:
    return hist.axis.IntCategory(range(n), name="number", overflow=False)


def with_cells(nominal: Estimate, cells: dict[str, Cells]) -> Estimate:
    """The flattened bins, followed by an exact 0 for each cell, which only its variation moves."""
    size, ends = nominal.value.size, np.cumsum([len(own.shift.value) for own in cells.values()])

    def padded(own: Array, before: int = 0) -> Array:
        return np.pad(own.ravel(), (before, size + ends[-1] - before - own.size))

    shifts = {n: Shift(own.source, *map(padded, own[1:])) for n, own in nominal.shifts.items()}
    for (name, own), end in zip(cells.items(), ends, strict=True):
        start = size + end - len(own.shift.value)
        shifts[name] = Shift(own.shift.source, *(padded(part, start) for part in own.shift[1:]))
    numbers = {
        key: padded(getattr(nominal, key))
        for key in ("value", "low", "high", "unclipped", "own_variance")
    }
    zeros = np.zeros(size + ends[-1])
    blank = Estimate.independent(
        nominal.name, (_numbered(len(zeros)),), zeros, zeros, nominal.confidence
    )
    return replace(
        blank,
        **numbers,  # type: ignore[arg-type]
        factors=np.pad(nominal.flat_factors, ((0, ends[-1]), (0, 0))),
        coupling=nominal.coupling,
        status=np.append(nominal.status, blank.status[size:]),
        details={"bias": padded(nominal.unclipped - nominal.unbiased)},
        origin=nominal.origin,
        links=(Link(nominal, np.arange(size), np.arange(size), np.ones(size)),),
        shifts=shifts,
        was_varied=True,
    )
