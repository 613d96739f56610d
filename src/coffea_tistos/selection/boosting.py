"""Training one set of inputs on every fold."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from ..errors import InputError
from ..processor.execution import Threads
from ..stats import Array, hash_rows
from . import metrics
from .classifier import FoldModels, FoldRule, Transform, apply_transforms, as_inputs, fit_transforms
from .parameters import Parameters, check_parameters, default_parameters, for_inputs
from .rows import CLASSES, Classes, Rows

NegativeWeights = Literal["ignore", "absolute"]
STOPPING_SHARE = 10  # one event in this many of the training folds decides when to stop
MIN_TO_STOP = 5
BLOCK = 100_000  # rows that are copied at a time; the first ones are also a fair sample
STAGES = np.linspace(0, 1, 9)[1:]  # shares of a model's trees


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
        def each(compute: Callable[[Rows], Array]) -> Array:
            return np.concatenate([compute(own) for own in (signal, background)])

        is_signal = np.arange(len(signal) + len(background)) < len(signal)
        hashes = each(lambda own: rule.hashes(own.values[key] for key in rule.keys))
        folds = each(lambda own: rule.assign(own.values[key] for key in rule.keys)).astype(np.uint8)
        mixed = hash_rows([each(lambda own: hash_rows(own.values.values())), is_signal])
        order = np.argsort(mixed, kind="stable")
        decides_stop = (hashes >> np.uint64(32)) % np.uint64(STOPPING_SHARE) == 0
        for name, label in CLASSES.items():
            sums = np.bincount(
                folds, each(lambda own: own.weights) * (is_signal == label), rule.folds
            )
            if (sums <= 0).any():
                raise InputError(
                    f"fold {np.argmax(sums <= 0)} of {rule.folds} has no {name}; use fewer folds, "
                    "more candidates, or an event id that varies"
                )
        table = Rows.join([signal, background], order)
        return cls(table, is_signal[order], rule, folds[order], decides_stop[order])

    def inputs(self, variables: Sequence[str], rows: Array) -> Array:
        return as_inputs([self.table.values[name][rows] for name in variables])

    def classes(self) -> Classes:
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
    seen_scores: Array  # the first model's for some candidates that it was trained on; else NaN
    performance: metrics.Performance
    overtraining: dict[str, float]  # by class, the p-value that seen and unseen ones score alike
    learning: Array  # the out-of-fold AUC with each share of the trees in `STAGES`
    importance: dict[str, float]  # each input's share of the gain; NaN after a linear transform

    @property
    def auc_lost(self) -> float:
        """How much better fewer trees would have done: the overtraining that matters."""
        return float(self.learning.max() - self.learning[-1])

    def summary(self) -> dict[str, Any]:
        own = {"overtraining_p_values": self.overtraining, "importance": self.importance}
        own_inputs = {"variables": list(self.models.variables), "auc_lost": self.auc_lost}
        return self.performance.summary() | own_inputs | own


class _Fold(NamedTuple):
    transforms: list[dict[str, Any]]
    booster: dict[str, Any]
    gains: dict[str, Any]
    scores: Array  # of its own fold
    seen: Array  # some rows that it was trained on
    seen_scores: Array
    learning: list[float]


class Boosting(NamedTuple):
    transforms: Sequence[Transform]
    negative_weights: NegativeWeights
    parameters: Parameters
    threads: int | None


def train(data: Labelled, cut: str, how: Boosting, variables: Sequence[str]) -> Trained:
    weights, n_folds = data.table.weights, data.rule.folds
    positive = np.abs(weights) if how.negative_weights == "absolute" else weights.clip(0)
    # Folds run side by side. XGBoost's own threads wait for each other by spinning, which takes
    # tens of times longer as soon as the machine has other work.
    cores, is_small = Threads(how.threads).threads, len(weights) < 5 * BLOCK
    executor = Threads(n_folds if is_small and n_folds <= 3 * cores and cores > 1 else cores)
    settings = default_parameters(len(weights)) | for_inputs(how.parameters, variables)
    check_parameters(settings := settings | {"nthread": cores // n_folds or 1}, len(variables))
    work = partial(_train_fold, data, variables, positive, how._replace(parameters=settings))
    folds = list(executor.map(work, range(n_folds)))
    scores, seen = np.full((2, len(weights)), np.nan, np.float32)
    for i, fold in enumerate(folds):
        scores[data.folds == i] = fold.scores
    seen[folds[0].seen] = folds[0].seen_scores

    def overtraining(label: bool) -> float:
        p_values = []
        for i, fold in enumerate(folds):
            ours, unseen = (
                data.is_signal[fold.seen] == label,
                (data.folds == i) & (data.is_signal == label),
            )
            both = (
                (fold.seen_scores[ours], positive[fold.seen[ours]]),
                (scores[unseen], positive[unseen]),
            )
            p_values.append(metrics.largest_gap(*both).p_value)
        return min(1.0, n_folds * min(p_values))

    gain = np.array(
        [sum(own.gains.get(f"f{i}", 0) for own in folds) for i in range(len(variables))]
    )
    mixed = set(how.transforms) - {"gaussian"} or not gain.any()
    shares = np.full(len(gain), np.nan) if mixed else gain / gain.sum()
    parts = [own.transforms for own in folds], [own.booster for own in folds]
    return Trained(
        FoldModels(cut, list(variables), data.rule, *parts),
        scores,
        seen,
        metrics.Performance.of(scores, data.is_signal, weights, data.folds),
        {name: overtraining(label) for name, label in CLASSES.items()},
        np.mean([own.learning for own in folds], axis=0),
        dict(zip(variables, shares.tolist(), strict=True)),
    )


def _train_fold(
    data: Labelled, variables: Sequence[str], weights: Array, how: Boosting, fold: int
) -> _Fold:
    import xgboost

    parameters = dict(how.parameters)
    trees, patience = parameters.pop("trees"), max(round(1.5 / parameters["learning_rate"]), 5)
    patience = parameters.pop("early_stopping_rounds", patience)
    usable = (data.folds != fold) & (weights > 0)
    stops = usable & data.decides_stop
    if np.bincount((2 * stops + data.is_signal)[usable], minlength=4).min() < MIN_TO_STOP:
        stops = np.zeros_like(stops)
    seen, balanced = usable & ~stops, _balanced(weights * usable, data.is_signal)
    some = np.flatnonzero(usable)[: 2 * BLOCK].copy()
    fitted = fit_transforms(how.transforms, data.inputs(variables, some), balanced[some])

    def blocks(chosen: Array) -> Iterator[dict[str, Array]]:
        for start in range(0, len(chosen), BLOCK):
            if len(rows := start + np.flatnonzero(chosen[start : start + BLOCK])):
                inputs = apply_transforms(fitted, data.inputs(variables, rows))
                yield {"data": inputs, "label": data.is_signal[rows], "weight": balanced[rows]}

    training = _matrix(partial(blocks, seen), parameters)
    stopping: dict[str, Any] = {}
    if stops.any():
        stopping["evals"] = [(_matrix(partial(blocks, stops), parameters, training), "stop")]
        stopping["early_stopping_rounds"] = patience
    booster = xgboost.train(parameters, training, trees, verbose_eval=False, **stopping)
    booster = booster[: booster.best_iteration + 1] if stops.any() else booster.reset()
    del training, stopping
    scores = np.concatenate(
        [booster.inplace_predict(own["data"]) for own in blocks(data.folds == fold)]
    )
    shown, judged = (np.flatnonzero(own)[: BLOCK // 2].copy() for own in (seen, data.folds == fold))
    inputs = [apply_transforms(fitted, data.inputs(variables, own)) for own in (shown, judged)]
    learning = _learning(booster, inputs[1], data.is_signal[judged], data.table.weights[judged])
    stored, gains = (
        json.loads(booster.save_raw("json")),
        booster.get_score(importance_type="total_gain"),
    )
    return _Fold(fitted, stored, gains, scores, shown, booster.inplace_predict(inputs[0]), learning)


def _learning(booster: Any, inputs: Array, is_signal: Array, weights: Array) -> list[float]:
    ends = np.ceil(STAGES * booster.num_boosted_rounds()).astype(int).tolist()
    margins, found, start = np.zeros(len(inputs)), {}, 0
    for end in dict.fromkeys(ends):
        margins += booster.inplace_predict(
            inputs, iteration_range=(start, end), predict_type="margin"
        )
        found[start := end] = metrics.Roc.of(margins, is_signal, weights).auc
    return [found[end] for end in ends]


def _matrix(
    blocks: Callable[[], Iterator[dict[str, Array]]], parameters: Parameters, like: Any = None
) -> Any:
    """Binned block by block, so that no copy of all the inputs is made."""
    import xgboost

    if parameters.get("tree_method") in ("exact", "approx"):  # which need the values themselves
        parts = [*blocks()]
        whole: Any = {key: np.concatenate([own[key] for own in parts]) for key in parts[0]}
        return xgboost.DMatrix(**whole, nthread=parameters["nthread"])

    class Blocks(xgboost.DataIter):
        left = blocks()

        def reset(self) -> None:
            self.left = blocks()

        def next(self, input_data: Callable[..., None]) -> bool:
            if block := next(self.left, None):
                input_data(**block)
            return bool(block)

    shared = {name: parameters[name] for name in ("max_bin", "nthread")}
    if like is None:  # finding the bins' edges is slow, and one block is enough for it
        like = xgboost.QuantileDMatrix(**next(blocks()), **shared)
    return xgboost.QuantileDMatrix(Blocks(), ref=like, **shared)


def _balanced(weights: Array, is_signal: Array) -> Array:
    """Both classes weigh the same, and a candidate weighs 1 on average."""
    factors = np.count_nonzero(weights) / (2 * np.bincount(is_signal, weights))
    return (weights * np.where(is_signal, *factors[::-1])).astype(np.float32)
