"""What the evidence of a sample says about the assumptions of TISTOS."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..counts.evidence import Evidence, Slopes

LIKELY, CERTAIN = 3.0, 5.0  # standard deviations
MIN_SEEN = 20
TAGS_DIFFER = 0.08  # relative to the efficiency


class Correlation(NamedTuple):
    """The covariance of the two logits within a bin, and the variables that cause it."""

    size: float = 0.0
    variables: tuple[str, ...] = ()


def _of_kind(evidence: Evidence, test: str) -> Iterator[tuple[str, list[float]]]:
    keys = (key.partition(":") for key in sorted(evidence))
    return ((subject, evidence[f"{test}:{subject}"]) for kind, _, subject in keys if kind == test)


def correlation(evidence: Evidence, clustering: float) -> Correlation:
    """From one step of a logistic regression of each flag on the usual variables."""
    tested = dict(_of_kind(evidence, "tos slopes"))
    if not tested:
        return Correlation()
    names = (key := max(tested, key=lambda key: tested[key][-2])).split()
    each = [
        Slopes.from_flat(evidence[f"{role} slopes:{key}"], len(names)) for role in ("tis", "tos")
    ]
    if not (np.isfinite([own.flat() for own in each]).all() and each[1].size > 0):
        return Correlation()
    inverses = [np.linalg.pinv(own.information, 1e-4, hermitian=True) for own in each]
    tis, tos = (inverse @ own.score for inverse, own in zip(inverses, each, strict=True))
    of_tis, of_tos = (i @ own.noise @ i for i, own in zip(inverses, each, strict=True))
    spread = each[1].spread / each[1].size
    parts = (tis * (spread @ tos) + tos * (spread @ tis)) / 2
    variance = tos @ spread @ of_tis @ spread @ tos + tis @ spread @ of_tos @ spread @ tis
    variance += np.trace(spread @ of_tis @ spread @ of_tos)
    if (size := parts.sum()) ** 2 <= LIKELY**2 * clustering * abs(variance):
        return Correlation()
    ranked = np.argsort(-parts * size)
    large = (names[i] for i in ranked if parts[i] * size >= 0.15 * (parts * size).max())
    return Correlation(float(size), tuple(large))


def _differences(
    evidence: Evidence, test: str, clustering: float = 1
) -> Iterator[tuple[str, float]]:
    """How much a flag changes another's chance, relative to its mean, where that is certain."""
    for subject, sums in _of_kind(evidence, test):
        own = Slopes.from_flat(sums, 1)
        score, spread, noise = (part.item() for part in (own.score, own.spread, own.noise))
        if min(spread, own.flagged) > 0 and score**2 > CERTAIN**2 * clustering * noise:
            yield subject, float(score / spread * own.size / own.flagged)


def odd_tags(evidence: Evidence, clustering: float) -> dict[str, float]:
    """The TIS lines whose candidates have another TOS efficiency than the others'."""
    return {
        line: own
        for line, own in _differences(evidence, "tag", clustering)
        if abs(own) > TAGS_DIFFER
    }


def preselections(evidence: Evidence) -> list[str]:
    """The lines on which every TIS candidate is TOS, if it is not on the measured ones."""
    return [lines for lines, (n, tos) in _of_kind(evidence, "other tos") if n == tos >= MIN_SEEN]


def filtered_levels(evidence: Evidence) -> list[str]:
    """The earlier levels at which TOS makes TIS rarer, as it does after a filter on either."""
    return [level for level, own in _differences(evidence, "upstream") if own < -0.1]


def passed_levels(evidence: Evidence) -> dict[str, float]:
    """The share of the candidates that passed each other level."""
    return {level: k / n for level, (n, k) in _of_kind(evidence, "passed") if n >= MIN_SEEN}
