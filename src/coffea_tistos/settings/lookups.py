"""Functions that expressions can call: correctionlib's corrections, and pile-up weights."""

from __future__ import annotations

import gzip
import hashlib
import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import WithJsonSchema, model_validator

from ..errors import InputError, unknown
from ..files import note_input
from ..paths import split_tree
from ..stats import Array, normalised, rebinned
from .base import REQUIRED, AsDict, Settings, Takes, anchored
from .shapes import Template

_Histogram = Takes[Any, Annotated[Template, WithJsonSchema({"type": ["string", "object"]})]]
_TYPES = {"real": float, "int": np.int64}


class Lookup:
    """It stands in a `define`, under the name that expressions call it by."""

    @property
    def fingerprint(self) -> str:
        raise NotImplementedError

    @property
    def expressions(self) -> tuple[str, ...]:
        return ()

    def compute(self, columns: object) -> Array:
        raise InputError("a correction or a PileUp needs its inputs, as in name(Pileup_nTrueInt)")

    def at(self, *inputs: Any) -> Array:
        raise NotImplementedError


class Correction(Lookup):
    """One of a `whole` set of correctionlib's."""

    def __init__(self, whole: AsDict, name: str) -> None:
        self.whole, self.name = whole, name
        self.stored = self.sibling(name)

    @cached_property
    def fingerprint(self) -> str:
        return f"{self.name} #{_digest(self.stored)}"

    @classmethod
    def of(cls, given: Any) -> Self:
        """From "file.json:name", or from either of correctionlib's two classes."""
        if hasattr(given, "model_dump_json"):
            given = given.to_evaluator()
        if not isinstance(given, str | Path):
            return cls(json.loads(given._context._data), given.name)
        path, name = split_tree(anchored(given))
        try:
            with (gzip.open if path.endswith(".gz") else open)(note_input(path), "rb") as file:
                whole = json.load(file)
            names = [own["name"] for own in whole["corrections"]]
        except (OSError, EOFError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"cannot read corrections from {path}: {error!r:.100}") from None
        if name is None and len(names) != 1:
            raise InputError(f"name one of {', '.join(names):.300}, as in {path}:NAME")
        return cls(whole, name or names[0])

    @property
    def names(self) -> list[str]:
        return [own["name"] for own in self.whole["corrections"]]

    def sibling(self, name: str) -> AsDict:
        if name not in self.names:
            raise unknown("correction", name, self.names)
        return self.whole["corrections"][self.names.index(name)]

    @property
    def inputs(self) -> dict[str, str]:
        """The type of each."""
        return {own["name"]: own["type"] for own in self.stored["inputs"]}

    @cached_property
    def _evaluator(self) -> Any:
        from correctionlib import CorrectionSet

        alone = json.dumps({"schema_version": 2, "corrections": [self.stored]})
        return CorrectionSet.from_string(alone)[self.name]

    def at(self, *inputs: Any) -> Array:
        """NaN where an input is."""
        if len(inputs) != len(self.inputs):
            raise InputError(
                f"{self.name} takes {', '.join(self.inputs)}; got {len(inputs)} inputs"
            )
        given = [*zip(map(np.asarray, inputs), self.inputs.values(), strict=True)]
        numbers = np.broadcast_arrays(0.0, *(x for x, kind in given if x.dtype.kind != "U"))
        known = np.all([x == x for x in numbers], axis=0)
        found = np.full(known.shape, np.nan)
        try:
            values = [
                np.broadcast_to(x, known.shape)[known].astype(_TYPES[kind])
                if kind in _TYPES
                else x.item()
                for x, kind in given
            ]
            found[known] = self._evaluator.evaluate(*values) if known.any() else 0
        except (RuntimeError, IndexError, ValueError) as error:
            raise InputError(f"cannot evaluate {self.name}: {error}") from None
        return found


class PileUp(Settings, Lookup):
    """The weight that gives the simulation the pile-up of the data, from two histograms.

    >>> define = {"pileup": PileUp(data="data.root:pileup", simulation="mc.root:pileup")}

    Then `pileup(Pileup_nTrueInt)` is a weight. Each histogram is a `hist`, or `file.root:name`.
    """

    data: _Histogram = REQUIRED
    simulation: _Histogram = REQUIRED

    @model_validator(mode="after")
    def _comparable(self) -> Self:
        if len(self._edges) < min(len(self.data.edges), len(self.simulation.edges)) / 2:
            raise InputError("the two pile-up histograms have different edges")
        return self

    @cached_property
    def _edges(self) -> Array:
        """Those that both have, and all that lie beyond either."""
        ours, theirs = (np.round(own.edges, 6) for own in (self.data, self.simulation))
        every = np.union1d(ours, theirs)
        is_beyond = (every < max(ours[0], theirs[0])) | (every > min(ours[-1], theirs[-1]))
        return every[is_beyond | (np.isin(every, ours) & np.isin(every, theirs))]

    @cached_property
    def fingerprint(self) -> str:
        return f"pile-up #{_digest([(h.edges, h.values) for h in (self.data, self.simulation)])}"

    @np.errstate(all="ignore")
    def at(self, *inputs: Any) -> Array:
        """NaN where the simulation's histogram is empty."""
        if len(inputs) != 1:
            raise InputError(f"a pile-up weight takes 1 input, not {len(inputs)}")
        wanted, own = (
            normalised(rebinned(np.array(own.values), np.array(own.edges), self._edges))
            for own in (self.data, self.simulation)
        )
        weights = np.pad(np.where(own > 1e-14, wanted / own, np.nan), 1, constant_values=np.nan)
        return weights[np.searchsorted(self._edges, inputs[0], side="right")]


def to_lookup(given: object) -> Lookup | None:
    if isinstance(given, Mapping):
        return (
            Correction.of(given["correction"])
            if [*given] == ["correction"]
            else PileUp.parse(given)
        )
    return Correction.of(given) if is_correction(given) else None


def is_correction(given: object) -> bool:
    return (
        type(given).__module__.startswith("correctionlib") and type(given).__name__ == "Correction"
    )


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]
