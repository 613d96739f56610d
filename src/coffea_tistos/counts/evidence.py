"""Sums over a bounded part of a sample, from which the assumptions of TISTOS can be tested."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..settings import Flags
from ..stats import Array, inner, z_score
from ..stats.levels import level_finder
from .columns import Columns

Evidence = dict[str, list[float]]  # by "test:subject"; the lists add
MAX_CANDIDATES = 100_000
_SHARES = np.linspace(0, 1, 21)
_SCORES = np.array([np.sign(x) * z_score(abs(x)) for x in _SHARES[1:] + _SHARES[:-1] - 1])


class Part(NamedTuple):
    """Some `rows` of a chunk, with their bins and their weights for the signal."""

    rows: Array
    bins: Array
    weights: Array

    def where(self, holds: Array) -> Array:
        return np.flatnonzero(holds.take(self.rows))

    def take(self, positions: Array) -> "Part":
        return Part(*(own.take(positions) for own in self))


class Slopes(NamedTuple):
    """Sums within the bins, for the regression of a flag on some variables."""

    score: Array
    spread: Array
    information: Array  # for the slopes of the flag's logit
    noise: Array  # the covariance of the score
    size: Array
    flagged: Array

    def flat(self) -> list[float]:
        return np.concatenate([np.ravel(part) for part in self]).tolist()

    @classmethod
    def from_flat(cls, sums: list[float], n: int) -> "Slopes":
        score, matrices, (size, flagged) = np.split(sums, [n, -2])
        spread, information, noise = matrices.reshape(3, n, n)
        return cls(score, spread, information, noise, size, flagged)


def _slopes(part: Part, flag: Array, variables: Array) -> Slopes:
    totals = np.bincount(part.bins, part.weights)
    weights, flag = part.weights * (totals > 0).take(part.bins), flag.take(part.rows)

    def mean(values: Array) -> Array:
        means = np.bincount(part.bins, weights * values) / np.where(totals > 0, totals, 1)
        return means.clip(values.min(initial=0), values.max(initial=0)).take(part.bins)

    chance, centred = mean(flag), np.empty_like(variables)
    for own, row in zip(variables, centred, strict=True):
        np.subtract(own, mean(own), out=row)
    pulls = weights * (flag - chance)
    each = weights, weights * chance * (1 - chance), pulls**2
    spread, information, noise = (inner(centred * own, centred) for own in each)
    return Slopes(
        inner(centred, pulls), spread, information, noise, weights.sum(), inner(weights, flag)
    )


def _scores(columns: Columns, names: list[str], rows: Array) -> Iterator[tuple[str, Array]]:
    """Those that hold a number for each candidate, as normal scores."""
    for name in names:
        try:
            values = columns.numbers(name).take(rows)
        except InputError:
            continue
        edges = np.quantile(np.nan_to_num(values[:: len(rows) // 2000 + 1]), _SHARES[1:-1])
        distinct, first = np.unique(edges, return_index=True)
        table = [own.mean() for own in np.split(_SCORES, first + 1)]
        yield name, np.append(table, 0).take(level_finder(distinct)(values))


def gather(columns: Columns, flags: Flags, part: Part) -> Evidence:
    """`part` has candidates that are TIS or TOS."""
    hints, truth = flags.hints, columns.fired
    tis, tos = (truth(flags.conditions[role]) for role in ("tis", "tos"))
    at_tis, at_tos = part.where(tis), part.where(tos)
    tagged, fired, evidence = part.take(at_tis), part.take(at_tos), Evidence()

    def share(key: str, holds: Array) -> None:
        evidence[key] = [len(holds), int(np.count_nonzero(holds))]

    def flagged(own: Part, conditions: list[str]) -> Array:
        return np.array([truth(condition).take(own.rows) for condition in conditions], float)

    for level, passed in hints.levels.items():
        share(f"passed:{level}", truth(passed).take(part.rows))
    if not (len(tagged.rows) and len(fired.rows)):
        return evidence
    if scores := dict(_scores(columns, hints.variables, part.rows)):
        table = np.array([*scores.values()])
        for role, own, flag, at in (("tis", fired, tis, at_tos), ("tos", tagged, tos, at_tis)):
            found = _slopes(own, flag, table.take(at, axis=1))
            evidence[f"{role} slopes:{' '.join(scores)}"] = found.flat()
    for line, by_line in hints.tags.items():
        evidence[f"tag:{line}"] = _slopes(tagged, tos, flagged(tagged, [by_line])).flat()
    for lines, elsewhere in hints.other_tos.items():
        share(f"other tos:{lines}", truth(elsewhere)[tagged.rows[tagged.where(~tos)]])
    for level, (by_signal, by_rest) in flags.upstream.items():
        found = _slopes(fired, truth(by_rest), flagged(fired, [by_signal]))
        evidence[f"upstream:{level}"] = found.flat()
    return evidence
