"""Training one set of inputs on every fold."""

import json
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from ..errors import InputError, unknown
from ..processor.execution import Threads
from ..stats import Array, hash_rows
from . import metrics
from .classifier import FoldModels, FoldRule, Transform, apply_transforms, as_inputs, fit_transforms
from .samples import CLASSES, Rows

NegativeWeights = Literal["ignore", "absolute"]
STOPPING_SHARE = 10  # one event in this many of the training folds decides when to stop
MIN_TO_STOP = 5


@dataclass(frozen=True)
class Labelled:
    """The candidates of one category, in an order that does not depend on that of the files."""

    table: Rows
    is_signal: Array
    rule: FoldRule
    folds: Array
    decides_stop: Array

    @classmethod
    def of(cls, signal: Rows, background: Rows, rule: FoldRule) -> "Labelled":
        table = Rows.join([signal, background])
        is_signal = np.arange(len(table)) < len(signal)
        keys = [table.values[key] for key in rule.keys]
        hashes, folds = rule.hashes(keys), rule.assign(keys)
        order = np.argsort(hashes ^ hash_rows([*table.values.values(), is_signal]), kind="stable")
        decides_stop = (hashes >> np.uint64(32)) % np.uint64(STOPPING_SHARE) == 0
        for name, label in CLASSES.items():
            sums = np.bincount(folds, table.weights * (is_signal == label), rule.folds)
            if (sums <= 0).any():
                raise InputError(
                    f"fold {np.argmax(sums <= 0)} of {rule.folds} has no {name}; use fewer folds, "
                    "more candidates, or an event id that varies"
                )
        return cls(table[order], is_signal[order], rule, folds[order], decides_stop[order])

    def inputs(self, variables: Sequence[str]) -> Array:
        return as_inputs([self.table.values[name] for name in variables])

    def classes(self) -> dict[str, Rows]:
        return {role: self.table[self.is_signal == label] for role, label in CLASSES.items()}


def check_inputs(table: Rows, variables: Sequence[str]) -> None:
    for name in variables:
        column = as_inputs([table.values[name]])
        if np.isnan(column).all():
            raise InputError(f"the input {name} is missing (NaN) for every candidate")
        if (column == column[0]).all():
            raise InputError(f"the input {name} is constant, so it cannot separate anything")


@dataclass(frozen=True, repr=False)
class Trained:
    models: FoldModels
    scores: Array  # out of fold, in the order of `Labelled`
    seen_scores: Array  # the first model's for the candidates that it was trained on; else NaN
    performance: metrics.Performance
    overtraining: dict[str, float]  # by class, the p-value that seen and unseen ones score alike
    importance: dict[str, float]  # each input's share of the gain; NaN after a linear transform

    def summary(self) -> dict[str, Any]:
        own = {"overtraining_p_values": self.overtraining, "importance": self.importance}
        return self.performance.summary() | {"variables": list(self.models.variables)} | own


def default_parameters(candidates: int) -> dict[str, Any]:
    """Small samples gain from many small steps. Large ones reach the same in few large ones."""
    rate = float(np.clip(candidates / 600_000, 0.04, 0.25))
    pace = {"learning_rate": rate, "trees": round(25 / rate), "subsample": 0.8 if rate < 0.2 else 1}
    trees = {"max_depth": 6, "min_child_weight": 2, "max_bin": 128}
    return {"objective": "binary:logistic", "base_score": 0.5} | pace | trees


class _Fold(NamedTuple):
    transforms: list[dict[str, Any]]
    booster: Any
    scores: Array
    seen: Array


class Boosting(NamedTuple):
    transforms: Sequence[Transform]
    negative_weights: NegativeWeights
    parameters: Mapping[str, Any]
    threads: int | None


def train(data: Labelled, cut: str, how: Boosting, variables: Sequence[str]) -> Trained:
    transforms, negative_weights, parameters, threads = how
    inputs, weights = data.inputs(variables), data.table.weights
    positive = np.abs(weights) if negative_weights == "absolute" else weights.clip(0)
    # Folds run side by side. XGBoost's own threads wait for each other by spinning, which takes
    # tens of times longer as soon as the machine has other work.
    cores, n_folds = Threads(threads).threads, data.rule.folds
    executor = Threads(n_folds if n_folds <= 3 * cores and cores > 1 else cores)
    settings = {**default_parameters(len(inputs)), **parameters, "nthread": cores // n_folds or 1}
    _check_parameters(settings)
    work = partial(_train_fold, data, inputs, positive, how._replace(parameters=settings))
    folds = list(executor.map(work, range(n_folds)))

    def overtraining(label: bool) -> float:
        p_values = []
        for i, fold in enumerate(folds):
            parts = (part & (data.is_signal == label) for part in (fold.seen, data.folds == i))
            seen, unseen = ((fold.scores[rows], positive[rows]) for rows in parts)
            p_values.append(metrics.kolmogorov_smirnov(seen, unseen))
        return min(1.0, n_folds * min(p_values))

    gains = [fold.booster.get_score(importance_type="total_gain") for fold in folds]
    gain = np.array([sum(own.get(f"f{i}", 0) for own in gains) for i in range(len(variables))])
    mixed = set(transforms) - {"gaussian"} or not gain.any()
    shares = np.full(len(gain), np.nan) if mixed else gain / gain.sum()
    scores = np.array([fold.scores for fold in folds])[data.folds, np.arange(len(inputs))]
    boosters = [json.loads(fold.booster.save_raw("json")) for fold in folds]
    models = FoldModels(cut, list(variables), data.rule, [f.transforms for f in folds], boosters)
    seen = np.where(folds[0].seen, folds[0].scores, np.nan)
    judged = metrics.Performance.of(scores, data.is_signal, weights, data.folds)
    p_values = {name: overtraining(label) for name, label in CLASSES.items()}
    importance = dict(zip(variables, shares.tolist(), strict=True))
    return Trained(models, scores, seen, judged, p_values, importance)


def _train_fold(data: Labelled, inputs: Array, weights: Array, how: Boosting, fold: int) -> _Fold:
    import xgboost

    parameters = dict(how.parameters)
    trees = parameters.pop("trees")
    usable = (data.folds != fold) & (weights > 0)
    stops = usable & data.decides_stop
    if np.bincount((2 * stops + data.is_signal)[usable], minlength=4).min() < MIN_TO_STOP:
        stops = np.zeros_like(stops)
    seen, balanced = usable & ~stops, _balanced(weights * usable, data.is_signal)
    fitted = fit_transforms(how.transforms, inputs[usable], balanced[usable])
    inputs = apply_transforms(fitted, inputs)

    def matrix(rows: Array, like: Any = None) -> Any:
        shared = {name: parameters[name] for name in ("max_bin", "nthread")}
        labelled = inputs[rows], data.is_signal[rows]
        return xgboost.QuantileDMatrix(*labelled, weight=balanced[rows], ref=like, **shared)

    training = matrix(seen)
    stopping: dict[str, Any] = {}
    if stops.any():
        stopping["evals"] = [(matrix(stops, training), "stop")]
        stopping["early_stopping_rounds"] = max(round(1.5 / parameters["learning_rate"]), 5)
    booster = xgboost.train(parameters, training, trees, verbose_eval=False, **stopping)
    if stops.any():
        booster = booster[: booster.best_iteration + 1]
    return _Fold(fitted, booster, booster.inplace_predict(inputs), seen)


def _balanced(weights: Array, is_signal: Array) -> Array:
    """Both classes weigh the same, and a candidate weighs 1 on average."""
    sums = np.bincount(is_signal, weights)
    return weights * np.count_nonzero(weights) / (2 * sums[is_signal.astype(int)])


def _check_parameters(settings: Mapping[str, Any]) -> None:
    """XGBoost only warns about a parameter that it does not know."""
    import xgboost

    known = {*xgboost.XGBClassifier().get_xgb_params(), *default_parameters(1), "nthread"}
    for name in settings.keys() - known:
        raise unknown("XGBoost parameter", name, known)
    try:
        if not min(settings["learning_rate"], operator.index(settings["trees"])) > 0:
            raise ValueError("the learning rate and the number of trees must be positive")
        parameters = {name: value for name, value in settings.items() if name != "trees"}
        xgboost.train(parameters, xgboost.DMatrix(np.eye(2), [0, 1]), 1)
    except (ValueError, TypeError) as error:
        raise InputError(f"XGBoost refuses its settings: {str(error).splitlines()[0]}") from None
