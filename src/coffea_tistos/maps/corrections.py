"""Scale factors in correctionlib's format."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from ..efficiency.estimate import Estimate
from ..errors import InputError
from ..files import PathLike, write_text
from ..settings.axes import Axis, describe_axis, is_category
from ..stats import Array
from ..stats.status import Status
from .systematics import Systematics

if TYPE_CHECKING:
    from correctionlib.schemav2 import Correction

EmptyBins = Literal["unity", "error"]
OutOfRange = Literal["clamp", "error"]
RESERVED = ("stat", "syst", "total")


def to_correction(
    name: str,
    scale_factor: Estimate | Systematics,
    *,
    empty_bins: EmptyBins = "unity",
    out_of_range: OutOfRange = "clamp",
) -> "Correction":
    """A `correctionlib.schemav2.Correction` whose inputs are the variation, then the axes.

    >>> to_correction("hlt1", scale_factor(data.tos, simulation.tos)).to_evaluator()

    The variations are "nominal", and "<source>_up" and "<source>_down" for stat, for each source,
    for syst (all sources) and for total (stat and syst).

    Parameters
    ----------
    empty_bins
        "unity" gives an undefined bin 1, with a statistical uncertainty of 1. "error" refuses.
        Where only a source is undefined, it takes its largest shift in any bin.
    out_of_range
        "clamp" uses the nearest bin. "error" makes the evaluation raise.
    """
    from correctionlib import schemav2

    if isinstance(scale_factor, Estimate):
        scale_factor = Systematics.of(scale_factor, {})
    nominal = scale_factor.nominal
    empty = np.isnan(nominal.value)
    if empty.all() or (empty.any() and empty_bins == "error"):
        raise InputError(
            f"the scale factor {name} is undefined in {empty.sum()} of {empty.size} bins"
        )
    value = np.where(empty, 1, nominal.value)
    shifts = {}
    for source, shift in scale_factor.sources.items():
        if source in RESERVED or np.isnan(shift).all():
            problem = "needs another name" if source in RESERVED else "is undefined in every bin"
            raise InputError(f"the source {source} of the scale factor {name} {problem}")
        shifts[source] = np.where(empty, 0, np.nan_to_num(shift, nan=np.nanmax(np.abs(shift))))
    systematic = np.sqrt(sum((shift**2 for shift in shifts.values()), 0 * value))
    # Up and down are one standard deviation, whatever the intervals' confidence level.
    scale = nominal.error / ((nominal.high - nominal.low) / 2)
    up, down = (
        np.where(empty, 1, abs(bound - value) * scale) for bound in (nominal.high, nominal.low)
    )
    both_ways = {source: (own, own) for source, own in (shifts | {"syst": systematic}).items()}
    both_ways |= {
        "stat": (up, down),
        "total": (np.hypot(up, systematic), np.hypot(down, systematic)),
    }
    tables = {"nominal": value}
    for source, (higher, lower) in both_ways.items():
        tables |= {f"{source}_up": value + higher, f"{source}_down": value - lower}

    flagged = sorted(set(nominal.status.ravel()) - {Status.OK})
    content = [
        {"key": key, "value": _nested(nominal.axes, np.maximum(table, 0), out_of_range)}
        for key, table in tables.items()
    ]
    return schemav2.Correction.model_validate(
        {
            "name": name,
            "description": f"Data over simulation. {empty.sum()} undefined bins hold 1 +- 1. "
            f"Out of range: {out_of_range}. Flagged: {', '.join(flagged) or 'nothing'}.",
            "version": 1,
            "inputs": [{"name": "variation", "type": "string"}, *map(_input, nominal.axes)],
            "output": {"name": "weight", "type": "real"},
            "data": {"nodetype": "category", "input": "variation", "content": content},
        }
    )


def _input(axis: Axis) -> dict[str, str]:
    kind = "real" if not is_category(axis) else "string" if isinstance(axis[0], str) else "int"
    return {"name": axis.name, "type": kind, "description": axis.label}


def _nested(axes: Sequence[Axis], table: Array, flow: OutOfRange) -> object:
    if not axes:
        return float(table)
    axis, inner = axes[0], [_nested(axes[1:], row, flow) for row in table]
    if is_category(axis):
        content = [{"key": key, "value": node} for key, node in zip(axis, inner, strict=True)]
        return {"nodetype": "category", "input": axis.name, "content": content}
    bins = {"input": axis.name, "edges": describe_axis(axis)["edges"], "flow": flow}
    return {"nodetype": "binning", "content": inner} | bins


def write_corrections(path: PathLike, corrections: Sequence["Correction"]) -> None:
    from correctionlib import schemav2

    whole = schemav2.CorrectionSet(schema_version=2, corrections=list(corrections))
    write_text(path, whole.model_dump_json(exclude_unset=True))
