"""Maps in correctionlib's format."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from ..efficiency.estimate import Estimate
from ..efficiency.shifts import filled
from ..errors import InputError
from ..files import PathLike, write_text
from ..settings.axes import Axis
from ..stats import Array, Status, ranks_of, z_score
from ..tables import SCALE_FACTOR
from .nodes import UNDEFINED, OutOfRange, compact, input_of, leaf_of, nested
from .scale_factors import Quotient
from .systematics import Systematics
from .turn_on import TurnOn

if TYPE_CHECKING:
    from correctionlib.schemav2 import Correction

EmptyBins = Literal["unity", "error"]
Tables = dict[str, Array]
MODE = re.compile(r"stat_\d+")
RESERVED = re.compile(r"stat(_\d+)?|syst|total|unknown")
PARTS = ("data", "simulation")
MAX_BINS_WITH_MODES = 2000
SIGNATURE = "Written by coffea-tistos."
_VARIATIONS = (
    "The shifts that stat_0, stat_1, ... cause add in quadrature to the statistical error of any "
    "result. stat, syst and total move all bins together, by each bin's own error."
)


def to_correction(
    name: str,
    scale_factor: Estimate | Systematics | TurnOn | Quotient,
    *,
    empty_bins: EmptyBins = "unity",
    out_of_range: OutOfRange = "clamp",
    modes: bool = True,
) -> "Correction":
    """A `correctionlib.schemav2.Correction` whose inputs are the variation, then the axes.

    >>> to_correction("hlt1", scale_factor(data.tos, simulation.tos)).to_evaluator()

    It takes an efficiency, a scale factor, or turn-ons, which become formulas. Beside "nominal"
    there are "<source>_up" and "_down" for each source, and for the independent statistical changes
    stat_0, stat_1, ..., which a map in bins has only with `modes`. It also has the coherent stat,
    syst and total. "unity" makes an
    undefined scale factor 1 ± 1, and leaves an efficiency NaN. Where only a source is undefined, it
    takes its largest shift in any bin. "clamp" uses the nearest bin. "error" refuses either.
    """
    given = scale_factor.nominal if isinstance(scale_factor, Systematics) else scale_factor
    if isinstance(given, Estimate):
        return _binned(name, given, empty_bins, out_of_range, modes)
    curves = [
        own
        for own in (given if isinstance(given, Quotient) else [given])
        if isinstance(own, TurnOn)
    ]
    if len(curves) != 1 + isinstance(given, Quotient):
        raise InputError(f"cannot export {given!r:.60}")
    return _formula(name, curves, empty_bins, out_of_range)


def check_values(name: str, estimate: Estimate, empty_bins: EmptyBins) -> Array:
    """Returns the undefined bins."""
    check_exportable(estimate.axes)
    what = f"the {'scale factor' if estimate.name == SCALE_FACTOR else 'efficiency'} {name}"
    if (empty := np.isnan(estimate.value)).all() or (empty.any() and empty_bins == "error"):
        raise InputError(f"{what} is undefined in {empty.sum()} of {empty.size} bins")
    for source, shift in estimate.sources.items():
        if RESERVED.fullmatch(source) or np.isnan(shift).all():
            problem = (
                "needs another name" if RESERVED.fullmatch(source) else "is undefined in every bin"
            )
            raise InputError(f"the source {source} of {what} {problem}")
    return empty


def _both_ways(value: Array, shifts: Mapping[str, Array]) -> Tables:
    ways = ("up", 1), ("down", -1)
    return {f"{key}_{way}": value + sign * own for key, own in shifts.items() for way, sign in ways}


def _binned(
    name: str, estimate: Estimate, empty_bins: EmptyBins, flow: OutOfRange, has_modes: bool
) -> "Correction":
    empty, is_efficiency = check_values(name, estimate, empty_bins), estimate.is_efficiency
    value = np.where(empty, np.nan if is_efficiency else 1, estimate.value)
    shifts = {source: filled(own) * ~empty for source, own in estimate.sources.items()}
    systematic = np.sqrt(sum((shift**2 for shift in shifts.values()), 0 * value))
    tables = {"nominal": value} | _both_ways(value, shifts | {"syst": systematic})
    for way, sign, end in (("up", 1, estimate.high), ("down", -1, estimate.low)):
        # One standard deviation, whatever the intervals' confidence level.
        half = np.where(empty, 1, abs(end - value) / z_score(estimate.confidence))
        tables[f"stat_{way}"] = value + sign * half
        tables[f"total_{way}"] = value + sign * np.hypot(half, systematic)
    tables = {key: own.clip(0, 1 if is_efficiency else None) for key, own in tables.items()}
    described = [
        f"{estimate.label}." if is_efficiency else "Data over simulation.",
        f"{empty.sum()} undefined bins hold {'NaN' if is_efficiency else '1 +- 1'}.",
        f"Out of range: {flow}.",
        f"Flagged: {', '.join(sorted({*estimate.status.ravel()} - {Status.OK})) or 'nothing'}.",
    ]
    nodes = {key: nested(estimate.axes, own, flow, leaf_of) for key, own in tables.items()}
    if has_modes and value.size <= MAX_BINS_WITH_MODES:
        modes = [own.reshape(value.shape) * ~empty for own in estimate.modes()]
        modes += [1.0 * empty] if empty.any() and not is_efficiency else []
        varied = _both_ways(value, {f"stat_{i}": own for i, own in enumerate(modes)})
        nodes |= {key: compact(estimate.axes, own.round(8), flow) for key, own in varied.items()}
        described.append(_VARIATIONS)
    return _correction(
        name, described, estimate.axes, nodes, "efficiency" if is_efficiency else "weight"
    )


def _formula(
    name: str, curves: list[TurnOn], empty_bins: EmptyBins, flow: OutOfRange
) -> "Correction":
    estimates, texts, first = [own.estimate for own in curves], [], 0
    for own in curves:
        check_values(name, own.estimate, empty_bins)
        positions = {key: f"[{first + i}]" for i, key in enumerate(own.curve.parameters)}
        words = re.split("([a-z]+)", own.curve.formula)
        texts.append("".join(positions.get(word, word) for word in words))
        first += len(positions)
    # Far below both thresholds, the ratio would be 0 / 0.
    text = texts[0] if len(texts) == 1 else " / ".join(f"({own} + 1e-12)" for own in texts)

    def joined(shifts: Mapping[int, Array]) -> Array:
        parts = (shifts.get(i, np.zeros(own.shape)) for i, own in enumerate(estimates))
        return np.concatenate(
            [p.reshape(e.shape) for p, e in zip(parts, estimates, strict=True)], -1
        )

    def leaf(values: Array) -> object:
        if np.isnan(values).any():
            return UNDEFINED if len(curves) == 1 else 1.0
        return {"nodetype": "formularef", "index": 0, "parameters": values.tolist()}

    value, sources = (
        joined(dict(enumerate(own.value for own in estimates))),
        [own.sources for own in estimates],
    )
    shifts = {
        source: joined({i: filled(own[source]) for i, own in enumerate(sources) if source in own})
        for each in sources
        for source in each
    }
    modes = (joined({i: mode}) for i, own in enumerate(estimates) for mode in own.modes())
    tables = {"nominal": value} | _both_ways(
        value, shifts | {f"stat_{i}": m for i, m in enumerate(modes)}
    )
    nodes = {key: nested(curves[0].other_axes, own, flow, leaf) for key, own in tables.items()}
    described = [
        "A fitted efficiency." if len(curves) == 1 else "Data over simulation, both fitted."
    ]
    described.append(_VARIATIONS.partition(" stat, ")[0])
    formula = UNDEFINED | {"expression": text, "variables": [curves[0].axis.name]}
    output, axes = "efficiency" if len(curves) == 1 else "weight", curves[0].efficiency.axes
    return _correction(name, described, axes, nodes, output, generic_formulas=[formula])


def status_correction(name: str, samples: Mapping[str, Estimate], flow: OutOfRange) -> "Correction":
    """Each bin's status as a number, which the description explains."""
    axes = next(iter(samples.values())).axes
    nodes = {key: nested(axes, ranks_of(own.status), flow, float) for key, own in samples.items()}
    legend = ", ".join(f"{own.rank} = {own}" for own in Status)
    return _correction(f"{name}_status", [f"Statuses: {legend}."], axes, nodes, "status")


def _correction(
    name: str,
    described: list[str],
    axes: Sequence[Axis],
    nodes: Mapping[str, object],
    output: str,
    **more: object,
) -> "Correction":
    from correctionlib import schemav2

    content = [{"key": key, "value": node} for key, node in nodes.items()]
    stored = {
        "name": name,
        "description": " ".join([*described, SIGNATURE]),
        "version": 1,
        "inputs": [{"name": "variation", "type": "string"}, *map(input_of, axes)],
        "output": {"name": output, "type": "real"},
        "data": {"nodetype": "category", "input": "variation", "content": content},
    }
    return schemav2.Correction.model_validate(stored | more)


def check_exportable(axes: Sequence[Axis]) -> None:
    if any(axis.name == "variation" for axis in axes):
        raise InputError("a correction's first input is `variation`; name that axis (variation)")


def write_corrections(path: PathLike, corrections: Sequence["Correction"]) -> None:
    from correctionlib import schemav2

    whole = schemav2.CorrectionSet(schema_version=2, corrections=list(corrections))
    write_text(path, whole.model_dump_json(exclude_unset=True))
