"""XGBoost's parameters: our defaults, its other names for them, and constraints by input."""

import ast
import json
import operator
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..errors import InputError, unknown

Parameters = Mapping[str, Any]
ALIASES = {
    "eta": "learning_rate", "seed": "random_state", "lambda": "reg_lambda", "alpha": "reg_alpha",
    "min_split_loss": "gamma", "n_estimators": "trees", "num_boost_round": "trees",
}  # fmt: skip
# Both classes weigh the same already, and the others change no model.
IGNORED = ("scale_pos_weight", "use_label_encoder", "silent", "verbose")
_OTHERS = "nthread early_stopping_rounds rate_drop skip_drop one_drop sample_type normalize_type"
MONOTONE, INTERACTIONS = "monotone_constraints", "interaction_constraints"


def default_parameters(candidates: int) -> dict[str, Any]:
    """Small samples gain from many small steps. Large ones reach the same in few large ones."""
    rate = float(np.clip(candidates / 600_000, 0.04, 0.25))
    pace = {"learning_rate": rate, "trees": round(25 / rate), "subsample": 0.8 if rate < 0.2 else 1}
    depth = int(np.clip(np.rint(np.log2(candidates / 250)), 3, 6))
    trees = {"max_depth": depth, "min_child_weight": 2, "max_bin": 128}
    return {"objective": "binary:logistic", "base_score": 0.5} | pace | trees


def by_names(given: Parameters, variables: Sequence[str]) -> dict[str, Any]:
    """With one name for each parameter, and the inputs' names in place of their positions."""
    found = {ALIASES.get(name, name): value for name, value in given.items()}
    if len(found) < len(given):
        raise InputError(f"two of XGBoost's parameters {', '.join(given)} are the same one")
    found = {name: _number(value) for name, value in found.items() if name not in IGNORED}
    for key in found.keys() & {MONOTONE, INTERACTIONS}:
        try:
            own = ast.literal_eval(found[key]) if isinstance(found[key], str) else found[key]
            if key == INTERACTIONS:
                found[key] = [
                    [variables[x] if isinstance(x, int) else x for x in group] for group in own
                ]
            elif not isinstance(own, Mapping):
                found[key] = dict(zip(variables, np.ravel(own).tolist(), strict=True))
        except (ValueError, TypeError, SyntaxError, IndexError):
            raise InputError(f"{key} does not suit the inputs {', '.join(variables)}") from None
    return found


def _number(value: object) -> object:
    with suppress(ValueError):
        return json.loads(value) if isinstance(value, str) else value
    return value


def constrained(parameters: Parameters) -> set[str]:
    groups = parameters.get(INTERACTIONS, ())
    return {*parameters.get(MONOTONE, ()), *(name for group in groups for name in group)}


def for_inputs(parameters: Parameters, variables: Sequence[str]) -> dict[str, Any]:
    """The reverse of `by_names`, for any set of inputs."""
    found = dict(parameters)
    if MONOTONE in found:
        found[MONOTONE] = tuple(found[MONOTONE].get(name, 0) for name in variables)
    if INTERACTIONS in found:
        groups = (
            [variables.index(x) for x in own if x in variables] for own in found[INTERACTIONS]
        )
        found[INTERACTIONS] = str([own for own in groups if own])
    return found


def check_parameters(settings: Parameters, n_inputs: int) -> None:
    """XGBoost only warns about a parameter that it does not know."""
    import xgboost

    known = {*xgboost.XGBClassifier().get_xgb_params(), *default_parameters(1), *_OTHERS.split()}
    for name in settings.keys() - known:
        raise unknown("XGBoost parameter", name, [*known, *ALIASES], "a training")
    try:
        if not min(settings["learning_rate"], operator.index(settings["trees"])) > 0:
            raise ValueError("the learning rate and the number of trees must be positive")
        parameters = {
            name: value
            for name, value in settings.items()
            if name not in ("trees", "early_stopping_rounds")
        }
        trial = xgboost.DMatrix(np.eye(2, n_inputs), [0, 1])
        xgboost.train(parameters, trial, 1)[:1].inplace_predict(np.eye(2, n_inputs))
    except (ValueError, TypeError) as error:
        raise InputError(f"XGBoost refuses its settings: {str(error).splitlines()[0]}") from None
