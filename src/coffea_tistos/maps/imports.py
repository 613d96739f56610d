"""Our own corrections in bins, read back with their statistical and systematic errors."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from ..efficiency.estimate import Estimate
from ..efficiency.shifts import Shift
from ..efficiency.uncertain import MAX_MODES
from ..settings import Axis, to_axis
from ..settings.lookups import Correction
from ..stats import Array, is_defined, ranks_of, z_score
from ..tables import SCALE_FACTOR
from .exports import MODE, PARTS, RESERVED, SIGNATURE


def is_ours(correction: Correction) -> bool:
    stored = correction.stored
    return str(stored.get("description")).endswith(SIGNATURE) and not stored.get("generic_formulas")


def estimate_in(correction: Correction) -> Estimate:
    """With the statuses and the two efficiencies that stand beside it in a study's file."""
    axes, tables = _axes(correction.stored["data"]["content"][0]["value"]), _tables(correction)
    value, status = tables["nominal"], _statuses(correction)
    value = value if status is None else np.where(is_defined(ranks_of(status)), value, np.nan)
    shifts = {key[:-3]: own - value for key, own in tables.items() if key.endswith("_up")}
    modes = [own for key, own in shifts.items() if MODE.fullmatch(key)]
    down, up = value - tables["stat_down"], shifts["stat"]
    name = "pass" if correction.stored["output"]["name"] == "efficiency" else SCALE_FACTOR
    found = Estimate.independent(name, axes, value, ((up + down) / 2) ** 2)
    z = z_score(found.confidence)
    found = replace(found, low=value - z * down, high=value + z * up, was_varied=True)
    if modes and np.isfinite(value).sum() <= MAX_MODES:  # more would be random ones
        factors = np.nan_to_num(np.stack(modes, axis=-1))
        found = replace(found, own_variance=0 * value, factors=factors, coupling=np.eye(len(modes)))
    # One end of a source can have been clipped.
    ends = {
        k: (own, value - tables[f"{k}_down"])
        for k, own in shifts.items()
        if not RESERVED.fullmatch(k)
    }
    sources = {key: np.where(abs(a) > abs(b), a, b) for key, (a, b) in ends.items()}
    parts = [f"{correction.name}_{part}" for part in PARTS]
    parts = parts if {*parts} <= {*correction.names} else []
    return replace(
        found,
        status=found.status if status is None else status,
        shifts={key: Shift(key, own, 0 * own, own) for key, own in sources.items()},
        parts=tuple(estimate_in(Correction(correction.whole, part)) for part in parts),
    )


def _statuses(correction: Correction) -> Array | None:
    stem, _, part = correction.name.rpartition("_")
    for name, key in ((correction.name, "nominal"), (stem, part)):
        if f"{name}_status" in correction.names:
            own = Correction(correction.whole, f"{name}_status")
            legend = dict(re.findall(r"(\d+) = (\w+)", own.stored["description"]))
            if (codes := _tables(own).get(key)) is not None:
                return np.vectorize(lambda code: legend[f"{code:.0f}"], otypes=[object])(codes)  # noqa: B023, used at once
    return None


def _tables(correction: Correction) -> dict[str, Array]:
    def numbers(node: Any) -> Any:
        if not isinstance(node, dict) or node["nodetype"] == "formula":
            return np.nan if isinstance(node, dict) else node
        return [*map(numbers, _inner(node))]

    content = correction.stored["data"]["content"]
    shape = [*map(len, _axes(content[0]["value"]))]
    return {
        item["key"]: np.reshape(numbers(item["value"]), shape).astype(float) for item in content
    }


def _inner(node: Any) -> list[Any]:
    return [own["value"] if node["nodetype"] == "category" else own for own in node["content"]]


def _axes(node: Any) -> tuple[Axis, ...]:
    if not isinstance(node, dict) or node["nodetype"] == "formula":
        return ()
    keys = [own["key"] for own in node["content"]] if node["nodetype"] == "category" else None
    bins = {"categories": keys} if keys else {"edges": node["edges"]}
    return to_axis({"name": node["input"]} | bins), *_axes(_inner(node)[0])
