"""The terms of an adjustment's models: smooth functions of each variable's rank, and products."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..stats import Array, z_score
from ..stats.levels import level_finder

LEVELS, FEW_LEVELS, DEGREE = 64, 12, 6
ENOUGH = 50_000  # rows, to find the levels
MAX_TRENDS = 16  # beyond it, products are only of the variables' first trends
SCALES = {"intercept": 10.0, "trend": 0.5, "curve": 0.05, "product": 0.05}  # of the coefficients


class Variable(NamedTuple):
    """`terms` are functions of the level. The first is its normal score, the next a parabola."""

    edges: Array
    level: Array  # of each row
    terms: Array

    @classmethod
    def of(cls, values: Array, sizes: Array) -> "Variable":
        distinct = np.unique(finite := values[np.isfinite(values)][:ENOUGH])
        if len(distinct) > LEVELS:  # finer in the tails, where ranks say least
            shares = (1 - np.cos(np.linspace(0, np.pi, LEVELS + 1)[1:-1])) / 2
            edges = np.unique(np.quantile(finite, shares, method="higher"))
        else:
            edges = (distinct[1:] + distinct[:-1]) / 2
        level = level_finder(edges)(values)
        counts = np.bincount(level, sizes, len(edges) + 2)[:-1] + 1e-3
        ranks = np.append(2 * (counts.cumsum() - counts / 2) / counts.sum() - 1, 0)
        score = [np.sign(rank) * z_score(min(abs(rank), 0.999)) for rank in ranks]
        norms = np.sqrt(2 * np.arange(DEGREE + 1) + 1)
        _, line, parabola, *waves = (np.polynomial.legendre.legvander(ranks, DEGREE) * norms).T
        each = np.eye(len(ranks))
        rest = 3 * each if len(distinct) <= FEW_LEVELS else [line, *waves, 10 * each[-1]]
        return cls(edges, level, np.array([score, parabola, *rest], np.float32))


class Design:
    """The terms are 1, each variable's own, and the products of two trends."""

    def __init__(self, inputs: Array, sizes: Array) -> None:
        self.variables = variables = [Variable.of(values, sizes) for values in inputs]
        n_trends = 2 if 2 * len(variables) <= MAX_TRENDS else 1
        self.trends = [own.terms[:n_trends] for own in variables]
        owner = np.arange(len(variables)).repeat(n_trends)
        # A flag has no parabola, and a constant no trend at all.
        varying = (i for i, own in enumerate(owner) if len(variables[own].edges) > i % n_trends)
        pairs = [(i, j) for i, j in combinations(varying, 2) if owner[i] != owner[j]]
        self._left, self._right = np.array(pairs, int).reshape(-1, 2).T

        # Terms of one kind, in the same variables, share a prior.
        kinds: list[tuple[str, tuple[int, ...]]] = [("intercept", ())]
        for i, own in enumerate(variables):
            kinds += [("trend", (i,))] + [("curve", (i,))] * (len(own.terms) - 1)
        kinds += [("product", (owner[i], owner[j])) for i, j in pairs]
        distinct = list(dict.fromkeys(kinds))
        self.groups = np.array([*map(distinct.index, kinds)])
        self.scales = np.array([SCALES[kind] for kind, _ in distinct])
        self.shares = np.zeros((len(kinds), len(variables)))  # of each variable in each term
        for row, (_, own_variables) in zip(self.shares[1:], kinds[1:], strict=True):
            row[list(own_variables)] = 1 / len(own_variables)

    def matrix(self, rows: Array) -> Array:
        """These rows x the terms."""
        found = np.ones((len(self.groups), len(rows)), np.float32)
        trends, start = [], 1
        for own, own_trends in zip(self.variables, self.trends, strict=True):
            terms = found[start : (start := start + len(own.terms))]
            own.terms.take(own.level[rows], axis=1, out=terms, mode="clip")
            trends += list(terms[: len(own_trends)])
        for product, i, j in zip(found[start:], self._left, self._right, strict=True):
            np.multiply(trends[i], trends[j], out=product)
        return found.T

    def as_tables(self, coefficients: Array) -> tuple[list[Array], Array]:
        """An adjustment's `effects` and `couplings`."""
        ends = np.cumsum([1, *(len(own.terms) for own in self.variables)])
        intercept, *parts, products = np.split(coefficients.astype(np.float32), ends, axis=-1)
        both = zip(parts, self.variables, strict=True)
        effects = [part @ own.terms + intercept / len(parts) for part, own in both]
        couplings = np.zeros((*products.shape[:-1], *[sum(map(len, self.trends))] * 2), np.float32)
        couplings[..., self._left, self._right] = products
        return effects, couplings
