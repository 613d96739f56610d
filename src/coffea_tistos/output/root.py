"""ROOT files: a result as histograms under TriggerCalib's names, and friend trees."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import hist
import numpy as np
import uproot

from ..errors import InputError
from ..files import PathLike, atomic, check_format, check_writable, plain
from ..inputs.filesets import paths_of
from ..inputs.trees import open_root
from ..settings import AsDict, Axis, Dataset, is_category, to_axis
from ..stats import Array

WHOLE_RESULT = "result_json"
FAR = 1e30  # ROOT's axes cannot be infinite
FRIEND_TREE = "friend"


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
    whole: list[Axis] = [hist.axis.Variable(axis.edges[[0, -1]], name=axis.name) for axis in axes]
    fitted = "model" in stored["record"]["settings"]["background"]

    def key(folder: str, stem: str, own: Sequence[Axis], component: str) -> str:
        parts = [stem, *(axis.name for axis in own), *(["N", component] if fitted else [])]
        return f"{folder}/" + re.sub(r"[/;:\s]", "_", "_".join(parts))

    def views(bins: AsDict, projections: AsDict) -> list[tuple[list[Axis], AsDict]]:
        return [([axis], projections[axis.name]) for axis in axes] + [(axes, bins)]

    for name, counts in stored["counts"].items():
        for own, part in views(counts, counts["projections"]):
            histogram = _histogram(own, part["value"], part["variance"])
            yield key("counts", f"{name}_count", own, stored["signal"]), histogram
    components = {stored["signal"]: stored["efficiencies"]} | stored["other_components"]
    for component, efficiencies in components.items():
        for kind, efficiency in efficiencies.items():
            parts = [(kind, *view) for view in views(efficiency["bins"], efficiency["projections"])]
            for stem, own, part in (*parts, (f"{kind}_total", whole, efficiency["total"])):
                name = key("efficiencies", f"{stem}_efficiency", own, component)
                yield name, _histogram(own, part["value"], ((part["high"] - part["low"]) / 2) ** 2)
                for bound in ("low", "high"):
                    yield f"{name}_{bound}", _histogram(own, part[bound], 0 * part[bound])


def _histogram(axes: Sequence[Axis], values: Array, variances: Array) -> object:
    finite = [
        hist.axis.StrCategory(list(map(str, axis)), name=axis.name, label=axis.label)
        if is_category(axis)
        else hist.axis.Variable(axis.edges.clip(-FAR, FAR), name=axis.name, label=axis.label)
        for axis in axes
    ]
    histogram = hist.Hist(*finite or [hist.axis.Variable([0, 1])], storage=hist.storage.Weight())
    view = histogram.view()
    view.value, view.variance = (np.reshape(part, view.shape) for part in (values, variances))
    return histogram


def write_friend(path: PathLike, chunks: Iterable[Mapping[str, Array]], beside: object) -> None:
    """One TTree for all the files of `beside`, in their order."""
    if isinstance(beside, Dataset):
        if any(source.steps for source in beside.files):
            raise InputError("a friend tree needs every entry, but the files have `steps`")
        check_writable(path, paths_of(beside))
    with atomic(path) as scratch, uproot.recreate(scratch) as file:
        tree = None
        for chunk in chunks:
            if tree is None:
                tree = file.mktree(FRIEND_TREE, {name: own.dtype for name, own in chunk.items()})
            tree.extend(chunk)
        if tree is None:
            raise InputError("the sample has no entries")
