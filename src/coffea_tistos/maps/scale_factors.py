"""Scale factors and their systematic uncertainties, also in correctionlib's format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from ..counts import absent_line
from ..efficiency.estimate import Estimate
from ..efficiency.sample import ALL_PASSED
from ..errors import InputError
from ..files import PathLike, write_text
from ..settings.axes import Axis, describe_axis, is_category, same_bins
from ..stats import Array, Status, diagonal_blocks, is_defined, names_of, raise_to, ranks_of
from ..tables import SCALE_FACTOR

if TYPE_CHECKING:
    from correctionlib.schemav2 import Correction

EmptyBins = Literal["unity", "error"]
OutOfRange = Literal["clamp", "error"]
RESERVED = ("stat", "syst", "total")
Sources = Mapping[str, str] | None
RULE = (
    "A variation's shift is its value minus the nominal one. A source takes the largest shift of "
    "its variations in each bin, up and down alike. Sources add in quadrature."
)


@dataclass(frozen=True)
class Systematics:
    """Shifts for each variation and for each source; NaN where a variation is undefined.

    >>> Systematics.of(nominal.tos, {"method": varied.tos}).combined
    """

    nominal: Estimate
    variations: dict[str, Array]
    sources: dict[str, Array]

    @classmethod
    def of(cls, nominal: Estimate, varied: Mapping[str, Estimate], sources: Sources = None) -> Self:
        """`sources` groups variations; by default each is its own source.

        A variation with other bins says nothing about these, and is left to the totals.
        """
        alike = {name: own for name, own in varied.items() if same_bins(own.axes, nominal.axes)}
        shifts = {name: own.value - nominal.value for name, own in alike.items()}
        grouped: dict[str, list[Array]] = {}
        for name, shift in shifts.items():
            grouped.setdefault((sources or {}).get(name, name), []).append(shift)
        largest = {
            source: np.take_along_axis(np.array(own), np.abs(own).argmax(axis=0)[None], 0)[0]
            for source, own in grouped.items()
        }
        return cls(nominal, shifts, largest)

    @property
    def combined(self) -> Array:
        return np.sqrt(sum((shift**2 for shift in self.sources.values()), 0 * self.nominal.value))


def unequal_levels(*both: Estimate) -> list[str]:
    """The trigger levels that filtered one sample, but not the other as far as its file shows."""
    levels = {level for own in both for level in own.passed}
    shares = {level: sorted(own.passed.get(level, 0) for own in both) for level in sorted(levels)}
    return [x for x, (low, high) in shares.items() if high >= ALL_PASSED and low < high - 0.05]


@np.errstate(all="ignore")
def scale_factor(data: Estimate, simulation: Estimate) -> Estimate:
    """Data over simulation. Each bound adds the two intervals' relevant halves in quadrature.

    >>> scale_factor(data.tos, simulation.tos).plot()
    """
    if not same_bins(data.axes, simulation.axes) or data.confidence != simulation.confidence:
        raise InputError("data and simulation need the same bins and confidence level")
    above, below = data.origin.lines, simulation.origin.lines
    for pattern in sorted(above.keys() & below.keys()):
        for line in sorted({*above[pattern]} ^ {*below[pattern]}):
            has, lacks = ("data", "the simulation")[:: 1 if line in above[pattern] else -1]
            raise absent_line(line, lacks, has)
    status = np.maximum(ranks_of(data.status), ranks_of(simulation.status))
    status = raise_to(status, Status.NO_SIGNAL, simulation.value == 0)
    status = raise_to(status, Status.UNEQUAL_CONDITIONS, bool(unequal_levels(data, simulation)))
    inverse = np.where(is_defined(status), 1 / simulation.value, np.nan)
    value = data.value * inverse
    down = inverse * np.hypot(data.value - data.low, value * (simulation.high - simulation.value))
    up = inverse * np.hypot(data.high - data.value, value * (simulation.value - simulation.low))
    factors = [data.factors, -value[..., None] * simulation.factors]
    coupling = diagonal_blocks(data.coupling, simulation.coupling)
    own = (data.own_variance + value**2 * simulation.own_variance) * inverse**2
    shown = value, np.maximum(value - down, 0), value + up, names_of(np.asarray(status))
    parts = *shown, value, own, np.concatenate(factors, axis=-1) * inverse[..., None], coupling
    return Estimate(SCALE_FACTOR, data.axes, data.confidence, *map(np.asarray, parts))


def to_correction(
    name: str,
    scale_factor: Estimate | Systematics,
    *,
    empty_bins: EmptyBins = "unity",
    out_of_range: OutOfRange = "clamp",
) -> "Correction":
    """A `correctionlib.schemav2.Correction` whose inputs are the variation, then the axes.

    >>> to_correction("hlt1", scale_factor(data.tos, simulation.tos)).to_evaluator()

    Beside "nominal" there are "<source>_up" and "_down" for stat, each source, syst and total.
    "unity" makes an undefined bin 1 ± 1; where only a source is undefined, it takes its largest
    shift in any bin. "clamp" uses the nearest bin. "error" refuses either.
    """
    from correctionlib import schemav2

    if isinstance(scale_factor, Estimate):
        scale_factor = Systematics.of(scale_factor, {})
    nominal = scale_factor.nominal
    check_exportable(nominal.axes)
    empty = np.isnan(nominal.value)
    if empty.all() or (empty.any() and empty_bins == "error"):
        where = f"{empty.sum()} of {empty.size} bins"
        raise InputError(f"the scale factor {name} is undefined in {where}")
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
    up, down = (np.where(empty, 1, abs(end - value) * scale) for end in (nominal.high, nominal.low))
    both_ways = {source: (own, own) for source, own in (shifts | {"syst": systematic}).items()}
    both_ways |= {"stat": (up, down), "total": tuple(np.hypot([up, down], systematic))}
    tables = {"nominal": value}
    for source, (higher, lower) in both_ways.items():
        tables |= {f"{source}_up": value + higher, f"{source}_down": value - lower}

    flagged = sorted(set(nominal.status.ravel()) - {Status.OK})
    nodes = {key: _nested(nominal.axes, own.clip(0), out_of_range) for key, own in tables.items()}
    content = [{"key": key, "value": node} for key, node in nodes.items()]
    stored = {
        "name": name,
        "description": f"Data over simulation. {empty.sum()} undefined bins hold 1 +- 1. "
        f"Out of range: {out_of_range}. Flagged: {', '.join(flagged) or 'nothing'}.",
        "version": 1,
        "inputs": [{"name": "variation", "type": "string"}, *map(_input, nominal.axes)],
        "output": {"name": "weight", "type": "real"},
        "data": {"nodetype": "category", "input": "variation", "content": content},
    }
    return schemav2.Correction.model_validate(stored)


def check_exportable(axes: Sequence[Axis]) -> None:
    if any(axis.name == "variation" for axis in axes):
        raise InputError("a correction's first input is `variation`; name that axis (variation)")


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
