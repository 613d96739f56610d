"""Choosing inputs: correlations, separation power, pruning, and one-at-a-time scans."""

from collections.abc import Callable, Sequence

import numpy as np

from ..settings.base import Several, listed
from ..settings.pairs import CandidatesLike, to_candidates
from ..stats import Array
from ..stats.separation import Sample, separation_power
from .classifier import as_inputs, weighted_moments
from .rows import Rows
from .samples import Loader, Names, SampleLike, TrainingSample

MAX_ROWS = 200_000  # which give a correlation to 0.002


def rank_variables(
    signal: Several[SampleLike],
    background: Several[SampleLike],
    variables: str | Sequence[str],
    *,
    fraction: float = 0.5,
    candidates: CandidatesLike = None,
) -> dict[str, float]:
    """The separation power of each expression, best first. Samples are as in `Training`.

    >>> rank_variables("simulation.root", {"files": "data.root", "cuts": "B_M > 5350"}, "B_PT")
    """
    names, classes = listed(variables), {"signal": signal, "background": background}
    samples = {role: [*map(TrainingSample.parse, listed(own))] for role, own in classes.items()}
    rows = (
        Loader(exact=names, candidates=to_candidates(candidates))(own, role)
        for role, own in samples.items()
    )
    return separations(*rows, variables=names, fraction=fraction)


def separations(*classes: Rows, variables: Names, fraction: float = 0.5) -> dict[str, float]:
    powers = {}
    for name in variables:
        first, second = (Sample(table.values[name], table.weights) for table in classes)
        powers[name] = separation_power(first, second, fraction)
    return dict(sorted(powers.items(), key=lambda item: -item[1]))


def correlations(table: Rows, variables: Sequence[str]) -> Array:
    table = table[np.arange(len(table)) < MAX_ROWS]
    inputs = as_inputs([table.values[name] for name in variables]).astype(float)
    covariance = weighted_moments(inputs, table.weights)[1]
    with np.errstate(all="ignore"):
        scale = np.sqrt(np.diag(covariance))
        return covariance / np.outer(scale, scale)


def strongest_correlations(*classes: Rows, variables: Sequence[str]) -> Array:
    """The larger size of the two classes' coefficients, with zeros on the diagonal."""
    sizes = np.nan_to_num([np.abs(correlations(table, variables)) for table in classes], posinf=0)
    return sizes.max(axis=0) * (1 - np.eye(len(variables)))


def prune(*classes: Rows, variables: Sequence[str], limit: float) -> tuple[str, ...]:
    """Going from the best separating input down, drop each that is too like one already kept."""
    ranked = list(separations(*classes, variables=variables))
    strength = strongest_correlations(*classes, variables=ranked)
    kept: list[int] = []
    for i in range(len(ranked)):
        if (strength[i, kept] <= limit).all():
            kept.append(i)
    return tuple(name for name in variables if ranked.index(name) in kept)


def remove_each(auc_of: Callable[[list[str]], float], variables: Sequence[str]) -> dict[str, float]:
    """The AUC without each input."""
    others = {name: [other for other in variables if other != name] for name in variables}
    return {name: auc_of(rest) if rest else 0.5 for name, rest in others.items()}


def add_best(auc_of: Callable[[list[str]], float], variables: Sequence[str]) -> dict[str, float]:
    """Inputs in the order in which each helps most, with the AUC once it has been added."""
    chosen: dict[str, float] = {}
    while left := [name for name in variables if name not in chosen]:
        aucs = {name: auc_of([*chosen, name]) for name in left}
        best = max(aucs, key=aucs.__getitem__)
        chosen[best] = aucs[best]
    return chosen
