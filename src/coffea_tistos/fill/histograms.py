"""Turning histograms that a user already has into `Counts`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from coffea_tistos.config.axes import describe_axis, to_axis
from coffea_tistos.config.definition import Definition
from coffea_tistos.config.trigger import PassFail
from coffea_tistos.errors import InputError, unknown
from coffea_tistos.fill.counts import Counts, make_histogram

# For each set of overlapping categories, the disjoint cells as sums of them.
_CELLS: dict[tuple[str, ...], dict[str, dict[str, int]]] = {
    ("pass", "fail"): {"fail": {"fail": 1}, "pass": {"pass": 1}},
    ("pass", "total"): {"fail": {"total": 1, "pass": -1}, "pass": {"pass": 1}},
    ("tis", "tistos"): {"tis": {"tis": 1, "tistos": -1}, "tis+tos": {"tistos": 1}},
    ("tis", "tos", "tistos"): {
        "tis": {"tis": 1, "tistos": -1},
        "tis+tos": {"tistos": 1},
        "tos": {"tos": 1, "tistos": -1},
    },
    ("tis", "tos", "tistos", "trig"): {
        "tis+tos+trig": {"tistos": 1},
        "tis+trig": {"tis": 1, "tistos": -1},
        "tos+trig": {"tos": 1, "tistos": -1},
        "trig": {"trig": 1, "tis": -1, "tos": -1, "tistos": 1},
    },
}


def counts_from_histograms(
    histograms: Mapping[str, Any], *, names: Sequence[str] = (), mass: str | None = None
) -> Counts:
    """Make counts from histograms of overlapping categories.

    Parameters
    ----------
    histograms
        `hist` or uproot histograms under the keys tis and tistos, optionally with tos, or with tos
        and trig (which must contain both TIS and TOS); or under pass, with fail or total.
    names
        New names for the axes, in order.
    mass
        The name of the discriminating variable's axis, if there is one.
    """
    cells = next((cells for keys, cells in _CELLS.items() if set(keys) == set(histograms)), None)
    if cells is None:
        valid = "; ".join(", ".join(keys) for keys in _CELLS)
        raise InputError(f"got histograms of {', '.join(histograms)}, but need one of: {valid}")
    given = {key: h.to_hist() if hasattr(h, "to_hist") else h for key, h in histograms.items()}
    specs, *others = ([describe_axis(axis) for axis in h.axes] for h in given.values())
    if any(_bins(other) != _bins(specs) for other in others):
        raise InputError("the histograms have different bins")
    if names and len(names) != len(specs):
        raise InputError(f"got {len(names)} names for {len(specs)} axes")
    specs = [s | {"name": n, "label": ""} for s, n in zip(specs, names, strict=False)] or specs
    found = [spec["name"] for spec in specs]
    if mass is not None and mass not in found:
        raise unknown("axis", mass, found)
    order = sorted(range(len(found)), key=lambda i: found[i] == mass)
    axes = [to_axis(specs[i]) for i in order]

    sums = {
        key: np.array([h.values(), h.values() if h.variances() is None else h.variances()], float)
        for key, h in given.items()
    }
    disjoint = np.stack([sum(sign * sums[k] for k, sign in c.items()) for c in cells.values()], 1)
    values, variances = disjoint.transpose(0, 1, *(i + 2 for i in order))
    # Single precision, as in a TH3F, leaves a residue where a category equals another.
    if (variances < -1e-6 * max(part[1].max() for part in sums.values())).any():
        raise InputError("the histograms are not nested: a category exceeds one that contains it")
    variances = variances.clip(0)
    total, squares = (part.sum(-1) if mass else part for part in (values, variances))
    entries = np.divide(total**2, squares, out=np.zeros_like(total), where=squares > 0)

    roles = (
        ["pass"] if "pass" in given else [r for r in ("tis", "tos", "trig") if r in "".join(cells)]
    )
    definition = Definition(trigger=PassFail("histogram")).identity | {
        "trigger": dict.fromkeys(roles, "histogram"),
        "axes": [describe_axis(axis, label=False) for axis in axes if axis.name != mass],
        "mass": describe_axis(axes[-1], label=False) if mass else None,
    }
    plain = np.array_equal(values, variances)
    histogram = make_histogram(list(cells), axes, values, None if plain else variances)
    return Counts(definition, histogram, np.stack([entries, np.abs(total), squares]))


def _bins(specs: list[dict[str, Any]]) -> list[Any]:
    return [spec.get("edges") or spec["categories"] for spec in specs]
