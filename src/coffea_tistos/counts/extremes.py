"""The lowest and highest masses of a sample, which show where it was cut."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..settings import Span
from ..stats import Array

KEPT = 128  # at each end
# Where on average they lie, from the outermost to the innermost: 0.5 at a cut, 0.8 in a tail.
MAX_CENTRE_AT_A_CUT = 0.59
MIN_MISSING = 20


def ends_of(masses: Sequence[float] | Array) -> list[float]:
    ordered = np.sort(masses).astype(float)
    return np.delete(ordered, slice(KEPT, -KEPT)).tolist()


def extremes_of(masses: Array, kept: Array) -> list[float]:
    # Those of a small part are bounds, so that few need sorting.
    stride = max(int(np.count_nonzero(kept)) // 20_000, 1)
    if len(some := ends_of(masses[::stride][kept[::stride]])) == 2 * KEPT:
        kept = kept & ((masses <= some[KEPT - 1]) | (masses >= some[KEPT]))
    return ends_of(masses[np.flatnonzero(kept)])


def cut_away(extremes: Sequence[float], span: Span) -> Iterator[Span]:
    """The ends of `span` that lie beyond a sharp edge of the sample."""
    for sign, end in zip((1, -1), span, strict=True) if len(extremes) == 2 * KEPT else ():
        inwards = sign * np.array(extremes[::sign][:KEPT])
        gap, depth = inwards[0] - sign * end, inwards - inwards[0]
        is_sharp = depth.mean() <= MAX_CENTRE_AT_A_CUT * depth[-1]
        rounding = max(2 * np.diff(depth).max(), (0.005 if depth[-1] else 0.02) * np.ptp(span))
        if is_sharp and gap > max(rounding, MIN_MISSING * depth[-1] / KEPT):
            edge = float(sign * inwards[0])
            yield min(end, edge), max(end, edge)
