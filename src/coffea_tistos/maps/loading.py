"""From whatever holds a map, in memory or in a file, to one of the `kinds`."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import hist
import numpy as np

from ..efficiency.estimate import Estimate
from ..errors import InputError, unknown
from ..files import note_input
from ..inputs.root_trees import open_root
from ..paths import absolute, split_tree, suffix_of
from ..result import Result
from ..settings import AsDict, describe_axis, to_axis
from ..settings.lookups import Correction, is_correction
from ..tables import SCALE_FACTOR
from .exports import SIGNATURE
from .imports import estimate_in, is_ours
from .kinds import BinnedMap, CorrectionMap, CurveMap, Map
from .scale_factors import Quotient
from .systematics import Systematics
from .turn_on import TurnOn

_NOMINAL = ("nominal", "central", "sf", "nom")
_WHOLE = ("total", "", "sf", "syst")  # keys that hold the sum of the others


class Loaded(NamedTuple):
    """A scale factor can have the efficiencies of data and simulation as its `parts`."""

    whole: Map | None
    parts: tuple[Map, ...] = ()


@dataclass(frozen=True)
class Loader:
    clamp: bool = False
    interpolate: bool = False
    inputs: AsDict = field(default_factory=dict)

    def __call__(self, given: Any) -> Loaded:
        if isinstance(given, Mapping) and "bins" in given:  # as a study gives it
            given = given["bins"]
        if isinstance(given, str | os.PathLike):
            given = read_map(os.fspath(given))
        if isinstance(given, Correction) or is_correction(given):
            given = given if isinstance(given, Correction) else Correction.of(given)
            if not is_ours(given):
                return Loaded(self._foreign(given))
            given = estimate_in(given)
        given = given.nominal if isinstance(given, Systematics) else given
        if isinstance(given, Quotient):
            return Loaded(None, tuple(own for part in given if (own := self(part).whole)))
        if isinstance(given, TurnOn):
            return Loaded(CurveMap(given, self.clamp))
        estimate = given if isinstance(given, Estimate) else from_histogram(given)
        if not estimate.axes:
            raise InputError("a map needs bins, but this is a single number")
        each = (BinnedMap(own, self.clamp, self.interpolate) for own in (estimate, *estimate.parts))
        return Loaded(next(each), tuple(each))

    def _foreign(self, correction: Correction) -> Map:
        if self.interpolate:
            raise InputError(f"the correction {correction.name} cannot be interpolated")
        fixed, sources = {n: own for n, own in self.inputs.items() if n in correction.inputs}, {}
        prefix = (
            "" if str(correction.stored.get("description")).endswith(SIGNATURE) else correction.name
        )
        for name in (name for name, kind in correction.inputs.items() if kind == "string"):
            keys = set(_keys_of(correction.stored["data"], name))
            if name not in fixed and not (usual := [key for key in _NOMINAL if key in keys]):
                choices = f"{', '.join(sorted(keys)):.200}"
                raise InputError(f"{correction.name} needs `inputs` for {name}, one of {choices}")
            fixed[name] = str(fixed[name]) if name in fixed else usual[0]
            for stem, (up, down) in _variations(keys, fixed[name]).items():
                sources[f"{prefix} {stem}".strip()] = {name: up}, {name: down}
        is_ratio = re.search("SF|(?i:(?<![a-z])sf|scale|weight)", correction.name)
        named = [] if is_ratio else [correction.name, correction.stored["output"].get("name")]
        is_efficiency = "eff" in str([*named, *fixed.values()]).lower()
        return CorrectionMap(correction, fixed, sources, is_efficiency)


def _keys_of(node: Any, name: str) -> Iterator[str]:
    if isinstance(node, dict) and node.get("nodetype") == "category" and node["input"] == name:
        yield from (item["key"] for item in node["content"])
    for part in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _keys_of(part, name) if isinstance(part, dict | list) else ()


def _variations(keys: set[str], nominal: str) -> dict[str, tuple[str, str]]:
    """Keys that differ in "up" and "down". A total stands for all the others."""
    found: dict[str, tuple[str, str]] = {}
    for key in sorted(keys):
        if match := re.fullmatch(r"(.*?)_?(?:up|Up)|(?:up|Up)_(.*)", key):
            down = re.sub("up$|^up", "down", re.sub("Up$|^Up", "Down", key))
            found |= {match[1] or match[2] or "": (key, down)} if down in keys else {}
    if nominal not in _NOMINAL:
        return {"": found[nominal]} if nominal in found else {}
    whole = next((stem for stem in _WHOLE if stem in found), None)
    if whole is None:
        return found
    return {"": found[whole]} | (
        {"stat": found["stat"]} if whole == "syst" and "stat" in found else {}
    )


def read_map(spec: str, kind: str | None = None) -> object:
    """A result's efficiency, `file.root:histogram`, or `file.json:correction`."""
    path, name = split_tree(spec)
    if suffix_of(path) == ".root" and name:
        with open_root(note_input(absolute(path))) as file:
            if name not in file:
                raise unknown("histogram", name, file.keys(cycle=False), path)
            if not hasattr(found := file[name], "to_hist"):
                raise InputError(f"{spec} is a {found.classname}, and no TH1, TH2 or TH3")
            return found.to_hist()
    try:
        result = Result.load(path)
    except InputError:
        if suffix_of(path) == ".root" or not os.path.exists(path):  # noqa: PTH110, which raises
            raise
        return Correction.of(spec)
    return result[name or kind or next(iter(result))]


def from_histogram(given: Any) -> Estimate:
    """Its bins are independent. Negative ones, and those of 0 ± 0, were never filled."""
    given = given.to_hist() if hasattr(given, "to_hist") else given
    if not hasattr(given, "axes") or not hasattr(given, "storage_type"):
        kinds = "an efficiency, a scale factor, a turn-on, a histogram, a correction or a path"
        raise InputError(f"expected {kinds} as the map, but got {given!r:.60}")
    given = hist.Hist(given)
    named = (
        describe_axis(own) | {"name": own.name or f"axis{i}"} for i, own in enumerate(given.axes)
    )
    value, has_errors = given.values(), given.storage_type is hist.storage.Weight
    variance = np.asarray(given.variances()) if has_errors else 0 * value
    value = np.where((value < 0) | ((value == 0) & (variance == 0) & has_errors), np.nan, value)
    found = Estimate.independent(SCALE_FACTOR, tuple(map(to_axis, named)), value, variance)
    return found if (value > 1).any() else replace(found, name="pass")
