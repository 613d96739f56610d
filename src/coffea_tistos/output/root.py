"""ROOT files: a result as histograms under TriggerCalib's names, and friend trees."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import hist
import numpy as np
import uproot

from ..errors import InputError, UnreadableFileError
from ..files import PathLike, atomic, check_format, check_writable, note_input, plain, protecting
from ..inputs.filesets import sources_of
from ..inputs.root_trees import open_root, trees_in
from ..settings import AsDict, Axis, Dataset, is_category, to_axis
from ..stats import Array
from .graphs import graph

WHOLE_RESULT = "result_json"
FAR = 1e30  # ROOT's axes cannot be infinite
FRIEND_TREE = "friend"
_QUALITY = "converged", "chi2", "ndf", "p_value"


def check_replaceable(path: PathLike) -> None:
    """A slip of the keyboard must not cost an ntuple."""
    if Path(path).is_file():
        with suppress(UnreadableFileError), open_root(str(path)) as file:
            if WHOLE_RESULT not in file and set(trees_in(file)) - {FRIEND_TREE}:
                raise InputError(f"cannot write {path}: it holds trees of data; remove it first")


def write_root(path: PathLike, stored: AsDict) -> None:
    """The file also holds the whole stored result, so that it loads again."""
    with atomic(path) as scratch, uproot.recreate(scratch) as file:
        file.update(dict(_histograms(stored)))
        for name, part in {"all": stored, **stored["datasets"]}.items():
            if part["fits"]:
                _write_tree(file, f"fit_results/{_safe(name)}", [_fit_rows(part)])
        file[WHOLE_RESULT] = json.dumps(plain(stored))


def read_root(path: PathLike, kind: str, version: int) -> dict[str, Any]:
    with open_root(note_input(path)) as file:
        if WHOLE_RESULT not in file:
            raise InputError(f"{path} does not hold {kind}")
        return check_format(json.loads(str(file[WHOLE_RESULT])), kind, version, path)


def _histograms(stored: AsDict) -> Iterator[tuple[str, object]]:
    axes = [to_axis(axis) for axis in stored["axes"]]
    whole: list[Axis] = [hist.axis.Variable(axis.edges[[0, -1]], name=axis.name) for axis in axes]
    fitted = "model" in stored["record"]["settings"]["background"]

    def key(folder: str, stem: str, own: Sequence[Axis], component: str) -> str:
        parts = [stem, *(axis.name for axis in own), *(["N", component] if fitted else [])]
        return f"{folder}/{_safe('_'.join(parts))}"

    def views(bins: AsDict, projections: AsDict) -> list[tuple[list[Axis], AsDict]]:
        return [([axis], projections[axis.name]) for axis in axes] + [(axes, bins)]

    all_counts = {stored["signal"]: stored["counts"]} | stored.get("other_counts", {})
    for component, categories in all_counts.items():
        for name, counts in categories.items():
            for own, part in views(counts, counts["projections"]):
                histogram = _histogram(own, part["value"], part["variance"])
                yield key("counts", f"{name}_count", own, component), histogram
    components = {stored["signal"]: stored["efficiencies"]} | stored["other_components"]
    for component, efficiencies in components.items():
        for kind, efficiency in efficiencies.items():
            parts = [(kind, *view) for view in views(efficiency["bins"], efficiency["projections"])]
            for stem, own, part in (*parts, (f"{kind}_total", whole, efficiency["total"])):
                name = key("efficiencies", f"{stem}_efficiency", own, component)
                yield name, _histogram(own, part["value"], ((part["high"] - part["low"]) / 2) ** 2)
                for bound in ("low", "high"):
                    yield f"{name}_{bound}", _histogram(own, part[bound], 0 * part[bound])
                if len(own) == 1:
                    numbers = (np.ravel(part[which]) for which in ("value", "low", "high"))
                    drawn = graph(own[0].label, own[0].edges.clip(-FAR, FAR), *numbers)
                    yield key("graphs", f"{stem}_efficiency", own, component), drawn


def _safe(name: str) -> str:
    return re.sub(r"[/;:\s]", "_", name)


def _fit_rows(stored: AsDict) -> dict[str, Array]:
    """Bins count from 1, as in ROOT. The fit of the whole sample has 0."""
    fits, n_axes = stored["fits"], len(stored["axes"])
    bins = np.array([fit["bin"] or [-1] * n_axes for fit in fits], np.int32) + 1
    rows = {f"bin_{name}": own for name, own in zip("xyz", bins.T, strict=False)}
    rows |= {key: np.array([fit[key] for fit in fits]) for key in _QUALITY}
    for name in dict.fromkeys(name for fit in fits for name in fit["parameters"]):
        values, errors = np.array([fit["parameters"].get(name, [np.nan] * 2) for fit in fits]).T
        branch = re.sub(r"\W+", "_", name).strip("_")
        rows |= {f"{branch}_value": values, f"{branch}_error": errors}
    return rows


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
    with protecting():
        if isinstance(beside, Dataset) and any(own.steps for own in sources_of(beside)[0]):
            raise InputError("a friend tree needs every entry, but the files have `steps`")
        check_writable(path)
        check_replaceable(path)
        with atomic(path) as scratch, uproot.recreate(scratch, compression=uproot.LZ4(1)) as file:
            _write_tree(file, FRIEND_TREE, chunks)


def _type_of(column: Any) -> object:
    is_array = isinstance(column, np.ndarray)
    return np.dtype((column.dtype, column.shape[1:])) if is_array else column.type.content


def _write_tree(file: Any, name: str, chunks: Iterable[Mapping[str, Array]]) -> None:
    tree = None
    for chunk in chunks:
        if tree is None:
            tree = file.mktree(name, {branch: _type_of(own) for branch, own in chunk.items()})
        tree.extend(chunk)
    if tree is None:
        raise InputError("the sample has no entries")
