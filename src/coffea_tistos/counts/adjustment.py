"""`Adjustment`: each candidate's chances of TIS and of TOS, from models that did not see it."""

import hashlib
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..files import PathLike, plain, read_json, write_json
from ..stats import Array, hash_rows, quick_hash
from ..stats.levels import level_finder
from ..stats.logistic import expit

KIND, FORMAT = "an adjustment", 1
_BLOCK = 2**15
_STRIP = 512  # rows in one matrix product: too few for BLAS to start threads beside ours


def as_numbers(values: Array) -> Array:
    if values.dtype.kind not in "US":
        return values
    names, index = np.unique(values, return_inverse=True)
    return np.array([zlib.crc32(str(name).encode()) for name in names], float)[index]


class Inputs(NamedTuple):
    """Of each candidate: the models' `variables`, any `mass`, and any parts of its `event`'s id."""

    variables: dict[str, Array]
    mass: list[Array]
    event: list[Array]

    def take(self, rows: Array) -> "Inputs":
        variables = {name: as_numbers(own[rows]) for name, own in self.variables.items()}
        return Inputs(variables, *([own[rows] for own in part] for part in (self.mass, self.event)))

    def families(self) -> Array:
        """A number that the clones of a candidate share, and that gives their fold."""
        return quick_hash(self.event or [*self.variables.values()]).astype(np.uint16)

    def keys(self) -> Array:
        """Those with the lowest are learned from."""
        return hash_rows([quick_hash([*self.variables.values(), *self.mass, *self.event])])


class Marks(NamedTuple):
    """For each candidate: TIS over its chance, TOS over its chance, and if either is near 0."""

    tis: Array
    tos: Array
    blind: Array
    chance_of_tos: Array

    @property
    def selected(self) -> Array:
        """Its share of N_sel (Das, Kennedy and Jewell, arXiv:2104.14091)."""
        return self.tis + self.tos - self.tis * self.tos


@dataclass(frozen=True, eq=False)
class Adjustment:
    """What `Measurement.learn` finds for `adjust_for`. Its file holds no pickle.

    >>> measurement.learn("data.root").save_adjustment("adjustment.json")
    """

    variables: list[str]
    edges: list[Array]  # between each variable's levels
    # Each logit is a sum of `effects` (folds x TIS and TOS x levels), one for each variable, and a
    # quadratic form (folds x TIS and TOS x trends x trends) in their `trends` (trends x levels).
    effects: list[Array]
    trends: list[Array]
    couplings: Array
    floors: Array  # of the two chances
    summary: dict[str, Any]  # what a result shows of it

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self._stored()).encode()).hexdigest()[:16]

    def _stored(self) -> dict[str, Any]:
        return plain({name: getattr(self, name) for name in self.__dataclass_fields__})

    def save(self, path: PathLike) -> None:
        write_json(path, {"kind": KIND, "format": FORMAT} | self._stored())

    @classmethod
    def load(cls, path: PathLike) -> "Adjustment":
        stored = read_json(path, KIND, FORMAT)
        edges = [np.array(own, float) for own in stored["edges"]]
        effects, trends = ([np.array(x, "f4") for x in stored[k]] for k in ("effects", "trends"))
        couplings, floors = (np.array(stored[key], "f4") for key in ("couplings", "floors"))
        tables = edges, effects, trends, couplings, floors
        return cls(stored["variables"], *tables, stored["summary"])

    def chances(self, columns: Sequence[Array], families: Array) -> Array:
        """TIS and TOS x candidates."""
        found, folds = np.empty((2, len(families)), np.float32), families % len(self.couplings)
        finders = list(map(level_finder, self.edges))
        for fold, coupling in enumerate(self.couplings):
            members = np.flatnonzero(folds == fold)
            for block in np.split(members, range(_BLOCK, len(members), _BLOCK)):
                rows = np.resize(block, -(-len(block) // _STRIP) * _STRIP)
                levels = [find(own[rows]) for find, own in zip(finders, columns, strict=True)]
                trends = np.vstack([t.take(i, 1) for t, i in zip(self.trends, levels, strict=True)])
                strips = trends.reshape(len(trends), -1, _STRIP).swapaxes(0, 1)
                logits = np.einsum("mstn,stn->msn", coupling[:, None] @ strips, strips).reshape(
                    2, -1
                )
                for effect, level in zip(self.effects, levels, strict=True):
                    logits += effect[fold].take(level, axis=1)
                found[0, rows], found[1, rows] = expit(logits)
        return found

    def marks(self, inputs: Inputs, tis: Array, tos: Array) -> Marks:
        rows, found = np.flatnonzero(tis | tos), np.zeros((4, len(tis)))
        inputs = inputs._replace(mass=[]).take(rows)
        chances = self.chances([*inputs.variables.values()], inputs.families())
        floors = self.floors[:, None]
        inverse = 1 / np.maximum(chances, floors)
        own = inverse[0] * tis[rows], inverse[1] * tos[rows], np.logical_or(*chances < floors)
        for whole, part in zip(found, (*own, chances[1]), strict=True):
            whole[rows] = part
        return Marks(*found)
