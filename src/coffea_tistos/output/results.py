"""The stored format of a result: JSON, alone or inside a ROOT file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ..background.yields import SWeights
from ..efficiency.estimate import PER_BIN, Efficiency, Estimate
from ..efficiency.record import Record
from ..errors import InputError
from ..files import PathLike, check_writable, protecting, read_json, write_json
from ..fit.results import FitResult, Fits
from ..settings import AsDict, Axis, describe_axis, to_axis
from .printing import Findings
from .root import check_replaceable, read_root, write_root

FORMAT, KIND = 1, "a result"
_ARRAYS = (*PER_BIN, "coupling")
_TOTALS = ("total", "measurable_total", "ratio_of_sums")
Loaded = TypeVar("Loaded", bound=Findings)


def check_destination(path: PathLike, axes: Sequence[Axis]) -> None:
    if Path(path).suffix not in (".json", ".root"):
        raise InputError(f"cannot write {path}: a result is .json or .root")
    if Path(path).suffix == ".root" and len(axes) > 3:
        raise InputError(f"cannot write {path}: ROOT histograms have at most 3 axes; use .json")
    check_writable(path)
    check_replaceable(path)


def save(path: PathLike, result: Findings) -> None:
    with protecting(*result.record.paths):
        check_destination(path, result.axes)
        (write_json if Path(path).suffix == ".json" else write_root)(path, to_dict(result))


def load(path: PathLike, make: type[Loaded]) -> Loaded:
    read = read_root if Path(path).suffix == ".root" else read_json
    return from_dict(read(path, KIND, FORMAT), make)


def to_dict(result: Findings) -> dict[str, Any]:
    components = {n: {k: _stored(own[k]) for k in own} for n, own in result.components.items()}
    signal = next(iter(components))
    others = {"other_counts": result.other_counts} if result.other_counts else {}
    adjusted = (
        {"plain": to_dict(plain), "adjustment": result.adjustment}
        if (plain := result.unadjusted)
        else {}
    )
    return (
        {
            "format": FORMAT,
            "kind": KIND,
            "axes": [describe_axis(axis) for axis in result.axes],
            "signal": signal,
            "efficiencies": components.pop(signal),
            "counts": result.counts,
            "notes": result.notes,
            "other_components": components,
            "fits": [
                {k: v for k, v in vars(fit).items() if k not in ("curves", "efficiency")}
                for fit in result.fits
            ],
            "sweights": result.sweights and vars(result.sweights),
            "record": result.record.to_dict(),
            "datasets": {name: to_dict(part) for name, part in result.datasets.items()},
        }
        | others
        | adjusted
    )


def _stored(efficiency: Efficiency) -> dict[str, object]:
    def stored(part: Estimate) -> dict[str, object]:
        return {name: getattr(part, name) for name in _ARRAYS} | part.details

    planes = [{"axes": names, "bins": stored(part)} for names, part in efficiency.planes.items()]
    return {
        "bins": stored(efficiency),
        "projections": {name: stored(part) for name, part in efficiency.projections.items()},
        **{name: stored(getattr(efficiency, name)) for name in _TOTALS},
    } | ({"planes": planes} if planes else {})


def from_dict(stored: AsDict, make: type[Loaded]) -> Loaded:
    axes, record = tuple(map(to_axis, stored["axes"])), Record.from_dict(stored["record"])
    components = {stored["signal"]: stored["efficiencies"]} | stored["other_components"]
    table = stored["sweights"]
    return make(
        axes=axes,
        components={
            name: {kind: _efficiency(part, kind, axes, record) for kind, part in parts.items()}
            for name, parts in components.items()
        },
        counts=_arrays(stored["counts"]),
        other_counts=_arrays(stored.get("other_counts", {})),
        fits=Fits(map(_fit, stored["fits"])),
        notes=stored["notes"],
        record=record,
        datasets={name: from_dict(part, make) for name, part in stored["datasets"].items()},
        unadjusted=from_dict(stored["plain"], make) if "plain" in stored else None,
        adjustment=stored.get("adjustment", {}),
        sweights=table and SWeights(**table | _arrays({k: table[k] for k in ("edges", "table")})),
    )


def _efficiency(stored: AsDict, kind: str, axes: Sequence[Axis], record: Record) -> Efficiency:
    by_name = {axis.name: axis for axis in axes}

    def read(part: AsDict, *names: str) -> Any:
        arrays = _arrays({key: own for key, own in part.items() if key != "status"})
        arrays["status"] = np.array(part["status"], object)
        arrays["coupling"] = arrays["coupling"].reshape([len(arrays["coupling"])] * 2)
        numbers, own = {key: arrays.pop(key) for key in _ARRAYS}, tuple(by_name[n] for n in names)
        head = kind, own, record.inference.confidence
        return Estimate(*head, **numbers, details=arrays, origin=record.origin)

    return Efficiency(
        **vars(read(stored["bins"], *by_name)),
        projections={name: read(part, name) for name, part in stored["projections"].items()},
        planes={tuple(p["axes"]): read(p["bins"], *p["axes"]) for p in stored.get("planes", ())},
        **{key: read(stored[key]) for key in _TOTALS},
    )


def _fit(stored: AsDict) -> FitResult:
    own: dict[str, Any] = {key: np.nan if value is None else value for key, value in stored.items()}
    own["bin"] = None if stored["bin"] is None else tuple(stored["bin"])
    own["parameters"] = {k: tuple(_arrays(pair).tolist()) for k, pair in own["parameters"].items()}
    return FitResult(**own)


def _arrays(stored: object) -> Any:
    if isinstance(stored, dict):
        return {key: _arrays(part) for key, part in stored.items()}
    return np.array(stored, float)
