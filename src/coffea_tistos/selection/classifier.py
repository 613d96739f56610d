"""`Classifier`: trained BDTs with their fold rule and their inputs' transforms, as a column."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import PlainValidator

from ..counts import Column, Columns, Selector
from ..errors import InputError
from ..files import PathLike, protecting, read_json, write_text
from ..inputs.chunks import as_source
from ..output.root import write_friend
from ..paths import absolute
from ..processor.scanning import each_chunk, for_candidates
from ..settings import Events, Files
from ..settings.base import Takes, anchored
from ..settings.pairs import CandidatesLike, Pairs, Particles, stored_form, to_candidates
from ..settings.quantity import DefineLike, to_definitions
from ..stats import Array, hash_rows, in_strips

Transform = Literal["decorrelate", "pca", "gaussian"]
Fitted = dict[str, Any]
KNOTS = 256
FORMAT = 1


def fit_transforms(kinds: Sequence[Transform], inputs: Array, weights: Array) -> list[Fitted]:
    """Each is fitted to the output of the one before."""
    fitted = []
    for kind in kinds:
        step = _gaussian(inputs, weights) if kind == "gaussian" else _linear(kind, inputs, weights)
        fitted.append({"kind": kind, **step})
        inputs = apply_transforms(fitted[-1:], inputs)
    return fitted


def apply_transforms(fitted: Sequence[Fitted], inputs: Array) -> Array:
    for step in fitted:
        if step["kind"] == "gaussian":
            columns = zip(inputs.T, step["knots"], step["scores"], strict=True)
            inputs = np.column_stack([np.interp(*column) for column in columns])
        else:
            # A missing input counts as its mean, or it would take all the others with it.
            inputs = in_strips(np.nan_to_num(inputs - step["mean"]), np.array(step["matrix"]))
    return inputs


def weighted_moments(inputs: Array, weights: Array) -> tuple[Array, Array]:
    """The mean and the covariance, where a missing value counts as the mean."""
    mean = weights @ np.nan_to_num(inputs) / np.maximum(weights @ np.isfinite(inputs), 1e-300)
    centred = np.nan_to_num(inputs - mean)
    return mean, (centred.T * weights) @ centred / weights.sum()


def _linear(kind: Transform, inputs: Array, weights: Array) -> Fitted:
    """Principal components of the standardised inputs; to decorrelate, whitened and turned back."""
    mean, covariance = weighted_moments(inputs, weights)
    scale = np.sqrt(np.diag(covariance)).clip(1e-30)
    variances, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    matrix = vectors[:, ::-1]
    if kind == "decorrelate":
        matrix = vectors / np.sqrt(variances.clip(1e-9)) @ vectors.T
    return {"mean": mean.tolist(), "matrix": (matrix / scale[:, None]).tolist()}


def _gaussian(inputs: Array, weights: Array) -> Fitted:
    from scipy.special import ndtri

    levels = (np.arange(KNOTS) + 0.5) / KNOTS
    knots, scores = [], []
    for column in inputs.T:
        quantiles = np.nanquantile(column, levels, weights=weights, method="inverted_cdf")
        distinct, which = np.unique(np.nan_to_num(quantiles), return_inverse=True)
        knots.append(distinct.tolist())
        scores.append(ndtri(np.bincount(which, levels) / np.bincount(which)).tolist())
    return {"knots": knots, "scores": scores}


def as_inputs(columns: Sequence[Array]) -> Array:
    """Single precision, as XGBoost sees them, with NaN for whatever is not finite."""
    with np.errstate(over="ignore"):
        inputs = np.stack(columns, axis=1, dtype=np.float32)
    inputs[np.isinf(inputs)] = np.nan
    return inputs


@dataclass(frozen=True)
class FoldRule:
    """A candidate's fold follows from its `keys`: the event id, or else the inputs.

    Two folds of one integer event number are even and odd. Otherwise the keys are hashed.
    """

    folds: int
    keys: Sequence[str]
    by_event: bool

    def hashes(self, keys: Iterable[Array]) -> Array:
        return hash_rows(own if self.by_event else as_inputs([own])[:, 0] for own in keys)

    def assign(self, keys: Iterable[Array]) -> Array:
        if self.by_event and self.folds == 2 and len(self.keys) == 1:
            return (np.nan_to_num(next(iter(keys))) % 2).astype(int)
        return (self.hashes(keys) % np.uint64(self.folds)).astype(int)


@dataclass(frozen=True, repr=False)
class FoldModels:
    """The models of one category. Model i has not seen fold i."""

    cut: str
    variables: Sequence[str]
    rule: FoldRule
    transforms: list[list[dict[str, Any]]]
    boosters: list[dict[str, Any]]

    @cached_property
    def _loaded(self) -> list[Any]:
        import xgboost

        # XGBoost 3.0 would take the list that later ones write for 0.5.
        texts = (
            re.sub(r'("base_score": ")\[([^],]+)\]', r"\1\2", json.dumps(own))
            for own in self.boosters
        )
        models = [bytearray(text, "utf-8") for text in texts]
        # Chunks already run in parallel.
        return [xgboost.Booster({"nthread": 1}, model_file=model) for model in models]

    def score(self, inputs: Array, folds: Array) -> Array:
        scores = np.empty(len(inputs), np.float32)
        for fold, (transforms, model) in enumerate(zip(self.transforms, self._loaded, strict=True)):
            if len(rows := np.flatnonzero(folds == fold)):
                own = apply_transforms(transforms, inputs.take(rows, axis=0))
                scores[rows] = model.inplace_predict(own)
        return scores

    def __getstate__(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(self)}


@dataclass(frozen=True, repr=False)
class Classifier:
    """Scores from 0 to 1, each by the model of the candidate's category that has not seen it.

    >>> Measurement(trigger=PassFail("bdt > 0.5"), define={"bdt": Classifier.load("model.json")})

    Put it in a measurement's `define`, and its name works in any expression. A candidate belongs to
    the first category whose cut it passes; without one its score is NaN.
    """

    categories: dict[str, FoldModels]
    path: str = field(default="", compare=False)  # that it was loaded from
    candidates: str | Pairs | Particles | None = None  # that it was trained on

    @property
    def expressions(self) -> tuple[str, ...]:
        parts = (x for m in self.categories.values() for x in (m.cut, *m.variables, *m.rule.keys))
        return tuple(dict.fromkeys(parts))

    @cached_property
    def fingerprint(self) -> str:
        return f"classifier #{hashlib.sha256(self._to_json().encode()).hexdigest()[:12]}"

    def __repr__(self) -> str:
        return f"<{self.fingerprint} of {', '.join(self.categories)}>"

    def compute(self, columns: Columns) -> Array:
        scores, left = np.full(columns.size, np.nan, np.float32), np.ones(columns.size, bool)
        for models in self.categories.values():
            is_own = left & columns.truth(models.cut)
            left, rows = left & ~is_own, np.s_[:] if is_own.all() else np.flatnonzero(is_own)
            inputs = as_inputs([columns.numbers(name)[rows] for name in models.variables])
            folds = models.rule.assign([columns.numbers(key)[rows] for key in models.rule.keys])
            scores[rows] = models.score(inputs, folds)
        return scores

    def score(
        self,
        source: Files | Events,
        *,
        tree: str | None = None,
        candidates: CandidatesLike = None,
        define: DefineLike | None = None,
    ) -> Column:
        """For every entry of files or of events. For `candidates`, a list for each event.

        >>> events["Photon", "bdt"] = classifier.score(events)

        Those are by default the training's. dask-awkward gives an array that is yet to be computed.
        """
        source = as_source(source, tree)
        return for_candidates(self._shaped, source, self._selector(source, candidates, define))

    def _shaped(self, columns: Columns) -> Column:
        return columns.shaped(self.compute(columns))

    def _selector(
        self, source: Events, candidates: CandidatesLike, define: DefineLike | None
    ) -> Selector:
        is_collection = hasattr(source, "layout") and source.ndim > 1
        own = to_candidates(candidates) or (None if is_collection else self.candidates)
        return Selector(reads=(self,), candidates=own, define=to_definitions(define))

    def write_friend(
        self,
        path: PathLike,
        source: Files | Events,
        *,
        tree: str | None = None,
        name: str = "bdt",
        candidates: CandidatesLike = None,
        define: DefineLike | None = None,
    ) -> None:
        """Write the scores as the branch `name` of the tree "friend"."""
        source = as_source(source, tree)
        chunks = each_chunk(self._shaped, source, self._selector(source, candidates, define))
        with protecting(self.path):
            write_friend(path, ({name: own} for own in chunks), source)

    def _to_json(self) -> str:
        parts = self.categories.items()
        stored = {name: own.__getstate__() | {"rule": asdict(own.rule)} for name, own in parts}
        more = {"candidates": stored_form(self.candidates)} if self.candidates else {}
        return json.dumps({"format": FORMAT, "kind": "a classifier", "categories": stored} | more)

    def save(self, path: PathLike) -> None:
        write_text(path, self._to_json())

    @classmethod
    def load(cls, path: PathLike) -> "Classifier":
        stored = read_json(path, "a classifier", FORMAT)
        try:
            parts = stored["categories"].items()
            models = {n: FoldModels(**m | {"rule": FoldRule(**m["rule"])}) for n, m in parts}
            return cls(models, absolute(os.fspath(path)), to_candidates(stored.get("candidates")))
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"the classifier in {path} is damaged: {error}") from None


def _to_classifier(value: object) -> Classifier:
    if not isinstance(value, Classifier | str | os.PathLike):
        raise InputError(f"expected the path of a model, but got {value!r:.60}")
    return value if isinstance(value, Classifier) else Classifier.load(anchored(value))


_Checked = Annotated[Any, PlainValidator(_to_classifier, json_schema_input_type=str)]
Classifiers = Takes[Mapping[str, Classifier | PathLike], dict[str, _Checked]]
