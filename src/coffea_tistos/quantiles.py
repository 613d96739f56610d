"""Bins with equal populations."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from .counts import cell_codes, counted
from .errors import InputError
from .inputs.chunks import as_source, scan
from .measurement import Measurement
from .settings import Axis, Events, Files, to_axis

RESERVOIR = 1_000_000


def equal_population_axes(
    measurement: Measurement,
    source: Files | Events,
    bins: Mapping[str, int],
    *,
    tree: str | None = None,
) -> list[Axis]:
    """Axes whose bins hold equally many TISTOS candidates, or passing probes.

    >>> axes = equal_population_axes(measurement, "data.root", {"B_PT": 6, "B_ETA": 3})

    The candidates are those that the measurement counts, so its axes give the outer edges. Repeated
    values can make the bins fewer. Memory is bounded: the quantiles are those of a random million.
    """
    recipe, rng = replace(measurement.recipe, reads=tuple(bins)), np.random.default_rng(0)
    kept = np.empty((0, len(bins) + 1))
    extremes = np.array([[np.inf], [-np.inf]]).repeat(len(bins), axis=1)
    for columns in scan(as_source(source, tree), recipe):
        values = np.column_stack([columns.numbers(name) for name in bins])
        flags = recipe.flags(columns.branches)
        usable = counted(recipe, columns, flags) & np.isfinite(values).all(axis=1)
        seen = np.vstack([values[usable], extremes[:1]]), np.vstack([values[usable], extremes[1:]])
        extremes = np.array([seen[0].min(axis=0), seen[1].max(axis=0)])
        code, cells = cell_codes(columns, flags)
        fired = np.array([cell.roles - {"trig"} in ({"tis", "tos"}, {"pass"}) for cell in cells])
        rows = values[usable & fired[code]]
        kept = np.vstack([kept, np.column_stack([rows, rng.random(len(rows))])])
        if len(kept) > RESERVOIR:
            kept = kept[np.argpartition(kept[:, -1], RESERVOIR)[:RESERVOIR]]
    if not len(kept):
        raise InputError("there are no TISTOS candidates to make bins from")
    given, axes = {axis.name: axis for axis in recipe.axes}, []
    for (name, n), values, (low, high) in zip(bins.items(), kept.T, extremes.T, strict=False):
        ends = given[name].edges[[0, -1]] if name in given else (low, np.nextafter(high, np.inf))
        edges = np.union1d(ends, np.quantile(values, np.arange(1, n) / n, method="higher"))
        label = given[name].label if name in given else ""
        axes.append(to_axis({"name": name, "label": label, "edges": edges.tolist()}))
    return axes
