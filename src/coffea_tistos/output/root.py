"""A result as ROOT histograms, under the folders and names that TriggerCalib uses."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import hist
import numpy as np
import uproot

from ..errors import InputError
from ..files import PathLike, atomic, check_format, plain
from ..inputs.trees import open_root
from ..settings import AsDict, Axis, is_category, to_axis
from ..stats import Array

WHOLE_RESULT = "result_json"
OPEN_END = 1e30  # ROOT's axes cannot be infinite


def write_root(path: PathLike, stored: AsDict) -> None:
    """The file also holds the whole stored result, so that it loads again."""
    with atomic(path) as scratch, uproot.recreate(scratch) as file:
        file.update(dict(_histograms(stored)))
        file[WHOLE_RESULT] = json.dumps(plain(stored))


def read_root(path: PathLike, kind: str, version: int) -> dict[str, Any]:
    with open_root(str(path)) as file:
        if WHOLE_RESULT not in file:
            raise InputError(f"{path} does not hold {kind}")
        return check_format(json.loads(str(file[WHOLE_RESULT])), kind, version, path)


def _histograms(stored: AsDict) -> Iterator[tuple[str, object]]:
    axes = [to_axis(axis) for axis in stored["axes"]]
    fitted = "model" in stored["record"]["settings"]["background"]

    def key(folder: str, stem: str, own: Sequence[Axis], component: str) -> str:
        parts = [stem, *(axis.name for axis in own), *(["N", component] if fitted else [])]
        return f"{folder}/" + re.sub(r"[/;:\s]", "_", "_".join(parts))

    def views(whole: AsDict, projections: AsDict) -> list[tuple[list[Axis], AsDict]]:
        return [([axis], projections[axis.name]) for axis in axes] + [(axes, whole)]

    for name, counts in stored["counts"].items():
        for own, part in views(counts, counts["projections"]):
            histogram = _histogram(own, part["value"], part["variance"])
            yield key("counts", f"{name}_count", own, stored["signal"]), histogram
    components = {stored["signal"]: stored["efficiencies"]} | stored["other_components"]
    for component, efficiencies in components.items():
        for kind, efficiency in efficiencies.items():
            parts = [
                (key("efficiencies", f"{kind}_efficiency", own, component), own, part)
                for own, part in views(efficiency["bins"], efficiency["projections"])
            ]
            whole: list[Axis] = [
                hist.axis.Variable(axis.edges[[0, -1]], name=axis.name) for axis in axes
            ]
            total = key("efficiencies", f"{kind}_total_efficiency", axes, component)
            for name, own, part in (*parts, (total, whole, efficiency["total"])):
                yield name, _histogram(own, part["value"], ((part["high"] - part["low"]) / 2) ** 2)
                for bound in ("low", "high"):
                    yield f"{name}_{bound}", _histogram(own, part[bound], 0 * part[bound])


def _histogram(axes: Sequence[Axis], values: Array, variances: Array) -> object:
    finite = [
        hist.axis.StrCategory(list(map(str, axis)), name=axis.name, label=axis.label)
        if is_category(axis)
        else hist.axis.Variable(
            axis.edges.clip(-OPEN_END, OPEN_END), name=axis.name, label=axis.label
        )
        for axis in axes
    ]
    histogram = hist.Hist(*finite or [hist.axis.Variable([0, 1])], storage=hist.storage.Weight())
    view = histogram.view()
    view.value, view.variance = (np.reshape(part, view.shape) for part in (values, variances))
    return histogram
