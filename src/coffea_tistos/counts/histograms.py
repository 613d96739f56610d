"""Turning histograms that a user already has into `Counts`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from ..settings import describe_axis, described_trigger, to_axis
from ..settings.axes import position_of
from ..settings.base import listed
from ..stats import effective_size, sums_of
from .cells import ENTRIES, MAGNITUDES, SQUARES, VALUES, VARIANCES, Cell
from .counts import Counts
from .recipe import Recipe

# For each set of overlapping categories, the disjoint cells as sums of them.
_TIS_ONLY, _TOS_ONLY, _BOTH = {"tis": 1, "tistos": -1}, {"tos": 1, "tistos": -1}, {"tistos": 1}
_NEITHER = {"trig": 1, "tis": -1, "tos": -1, "tistos": 1}
_FIRED = {Cell.TIS_TOS_TRIG: _BOTH, Cell.TIS_TRIG: _TIS_ONLY, Cell.TOS_TRIG: _TOS_ONLY}
_CELLS: dict[tuple[str, ...], dict[Cell, dict[str, int]]] = {
    ("pass", "fail"): {Cell.FAIL: {"fail": 1}, Cell.PASS: {"pass": 1}},
    ("pass", "total"): {Cell.FAIL: {"total": 1, "pass": -1}, Cell.PASS: {"pass": 1}},
    ("tis", "tistos"): {Cell.TIS: _TIS_ONLY, Cell.TIS_TOS: _BOTH},
    ("tis", "tos", "tistos"): {Cell.TIS: _TIS_ONLY, Cell.TIS_TOS: _BOTH, Cell.TOS: _TOS_ONLY},
    ("tis", "tos", "tistos", "trig"): _FIRED | {Cell.TRIG: _NEITHER},
}


def counts_from_histograms(
    histograms: Mapping[str, Any] | Any, *, names: str | Sequence[str] = (), mass: str | None = None
) -> Counts:
    """Make counts from `hist` or uproot histograms of overlapping categories.

    >>> counts_from_histograms({"tis": tis, "tistos": tistos}, mass="B_M")

    The keys are tis and tistos, optionally with tos, or with tos and trig (which must contain both
    TIS and TOS); or pass, with fail or total. A `TEfficiency` needs no keys. `names` renames the
    axes, in order, and `mass` is the name of the discriminating variable's.
    """
    if getattr(histograms, "classname", "") == "TEfficiency":
        histograms = {"pass": histograms.passed, "total": histograms.total}  # type: ignore[union-attr]
    if not isinstance(histograms, Mapping):
        raise InputError(f"expected histograms by their categories, but got {histograms!r:.60}")
    cells = next((cells for keys, cells in _CELLS.items() if set(keys) == set(histograms)), None)
    if cells is None:
        valid = "; ".join(", ".join(keys) for keys in _CELLS)
        raise InputError(f"got histograms of {', '.join(histograms)}, but need one of: {valid}")
    given = {key: h.to_hist() if hasattr(h, "to_hist") else h for key, h in histograms.items()}
    for key, histogram in given.items():
        _check_histogram(key, histogram)
    specs, *others = ([describe_axis(axis) for axis in h.axes] for h in given.values())
    bins = [[own.get("edges") or own["categories"] for own in axes] for axes in (specs, *others)]
    if any(own != bins[0] for own in bins):
        raise InputError("the histograms have different bins")
    if (names := listed(names)) and len(names) != len(specs):
        raise InputError(f"got {len(names)} names for {len(specs)} axes")
    specs = [s | {"name": n, "label": ""} for s, n in zip(specs, names, strict=False)] or specs
    axes = list(map(to_axis, specs))
    order = sorted(range(len(axes)), key=(position_of(axes, mass) if mass else -1).__eq__)
    axes = [axes[i] for i in order]

    sums = {key: np.array(sums_of(histogram), float) for key, histogram in given.items()}
    disjoint = np.stack([sum(sign * sums[k] for k, sign in c.items()) for c in cells.values()], 1)
    values, variances = disjoint.transpose(0, 1, *(i + 2 for i in order))
    # Single precision, as in a TH3F, leaves a residue where a category equals another.
    if (variances < -1e-6 * max(part[1].max() for part in sums.values())).any():
        raise InputError("the histograms are not nested: a category exceeds one that contains it")
    variances = variances.clip(0)
    total, squares = (part.sum(-1) if mass else part for part in (values, variances))
    layers = {VALUES: values, MAGNITUDES: np.abs(total), SQUARES: squares}
    layers[ENTRIES] = effective_size(np.abs(total), squares)
    layers |= {} if np.array_equal(values, variances) else {VARIANCES: variances}
    roles = {role: "histogram" for cell in cells for role in cell.roles}
    binned, last = (axes[:-1], axes[-1]) if mass else (axes, None)
    recipe = Recipe(trigger=described_trigger(roles), axes=tuple(binned), mass=last)
    return Counts(recipe, list(cells), layers)


def _check_histogram(key: str, histogram: Any) -> None:
    if not hasattr(histogram, "variances"):
        raise InputError(f"{key} is no histogram, but {histogram!r:.60}; give a TEfficiency alone")
    values, variances = histogram.values(), histogram.variances()
    if variances is None or (np.array_equal(values, variances) and (values % 1).any()):
        raise InputError(
            f"the histogram {key} is weighted but has no variances; "
            "fill it with hist's Weight storage, or after ROOT's Sumw2"
        )
