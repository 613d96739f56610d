"""Many dimensions as one: the score of a classifier that has not seen the candidate."""

import numpy as np

from .arrays import Array
from .hashes import hash_rows
from .logistic import fit_logistic

FOLDS = 5
MAX_LEARNED = 60_000
MAX_WITH_PRODUCTS = 20  # dimensions


def out_of_fold_scores(values: Array, labels: Array, weights: Array) -> Array:
    """Logits, by a quadratic logistic regression and boosted trees on top of it.

    Equal rows share a fold, or a model would tell them apart by having seen the other one.
    """
    import xgboost

    hashes = hash_rows(values.T)
    order = np.argsort(hashes)
    values, labels, weights = values[order], labels[order], weights[order]
    has_trees = -weights.clip(max=0).sum() < 0.01 * weights.sum()  # which take no negative weights
    folds, learned = hashes[order] % np.uint64(FOLDS), slice(MAX_LEARNED)
    stops = ((hashes[order] >> np.uint64(8)) % np.uint64(8) == 0)[learned]
    weights = weights * len(weights) / (2 * np.bincount(labels, weights).clip(1e-300)[1 * labels])
    usable = weights[learned, None] * (folds[learned, None] != np.arange(FOLDS))
    normal = _as_normal(values)
    design, groups = _quadratic(normal[learned])
    coefficients = fit_logistic(
        design, labels[learned], usable, groups, np.array([3, 0.3, 0.1, 0.1])
    )
    scores, margins = np.empty(len(values)), design @ coefficients
    settings = {"objective": "binary:logistic", "max_depth": 4, "eta": 0.2, "nthread": 1}
    settings |= {"min_child_weight": 5, "max_bin": 64, "verbosity": 0}
    for fold in range(FOLDS):
        rows = np.flatnonzero(folds == fold)
        blocks = np.split(rows, range(MAX_LEARNED, len(rows), MAX_LEARNED))
        start = np.concatenate(
            [_quadratic(normal[own])[0] @ coefficients[:, fold] for own in blocks]
        )
        scores[order[rows]] = start
        if not has_trees or not len(rows):
            continue
        training, stopping = (
            xgboost.DMatrix(
                normal[learned][rows],
                labels[learned][rows],
                weight=usable[rows, fold].clip(0),
                base_margin=margins[rows, fold],
            )
            for rows in (~stops, stops)
        )
        until = {"evals": [(stopping, "stop")], "early_stopping_rounds": 8} if stops.any() else {}
        trees = xgboost.train(settings, training, 200, verbose_eval=False, **until)
        trees = trees[: trees.best_iteration + 1] if until else trees
        found = xgboost.DMatrix(normal[rows], base_margin=start)
        scores[order[rows]] = trees.predict(found, output_margin=True)
    return scores


def _as_normal(values: Array) -> Array:
    """By their ranks, so that no tail or unit matters. NaN stays."""
    from scipy.special import ndtri
    from scipy.stats import rankdata

    ranks = rankdata(values, axis=0, nan_policy="omit")
    return ndtri(ranks / (np.isfinite(ranks).sum(axis=0) + 1)).astype(np.float32)


def _quadratic(normal: Array) -> tuple[Array, Array]:
    """The design, and the group of each column: constant, linear, square or product."""
    x, n = np.nan_to_num(normal), normal.shape[1]
    first, second = np.triu_indices(n if n <= MAX_WITH_PRODUCTS else 0, 1)
    parts = np.ones((len(x), 1), np.float32), x, x**2 - 1, x[:, first] * x[:, second]
    return np.hstack(parts), np.arange(4).repeat([own.shape[1] for own in parts])
