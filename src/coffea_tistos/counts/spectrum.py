"""A fine histogram of some of a sample's masses, which shows where it was cut or vetoed."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..settings import Axis, Span
from ..stats import Array

STEPS = 1000
ENOUGH = 20_000  # candidates of each chunk
BESIDE = 128  # candidates next to a gap, which tell whether its edge is sharp
# Where on average they lie, from the nearest to the farthest: 0.5 at a cut, 0.8 in a tail.
CENTRES_AT_A_CUT = 0.35, 0.59
MIN_MISSING = 40  # enough also where candidates come in twos


def spectrum_of(masses: Array, kept: Array, axis: Axis) -> list[int]:
    stride = max(int(np.count_nonzero(kept)) // ENOUGH, 1)
    some = masses[::stride][kept[::stride]].astype(float)
    return np.histogram(some, STEPS, (axis.edges[0], axis.edges[-1]))[0].tolist()


def gaps_in(
    spectrum: Sequence[int], axis: Axis, windows: Sequence[Span], clustering: float = 1
) -> Iterator[Span]:
    """The parts of these windows that are empty beside a sharp edge of the sample."""
    counts, edges = np.array(spectrum), np.linspace(axis.edges[0], axis.edges[-1], STEPS + 1)
    if len(filled := np.flatnonzero(counts)) < 2:
        return
    shortest = 4 * int(np.median(np.diff(filled)))  # rounded masses leave shorter ones
    starts, stops = np.append(0, filled + 1), np.append(filled, STEPS)
    for start, stop in np.transpose([starts, stops])[stops - starts > shortest]:
        # The step that holds the edge is only partly filled.
        sides = counts[:start][::-1][1:], counts[stop + 1 :]
        levels = (_level_at_a_cut(own, shortest + 1) for own in sides if own.sum() > 3 * BESIDE)
        density = min(levels, default=0) / (edges[1] - edges[0]) / clustering
        for low, high in np.clip(windows, edges[start], edges[stop]).tolist():
            if density * (high - low) > MIN_MISSING and high - low > edges[shortest] - edges[0]:
                yield low, high


def _level_at_a_cut(side: Array, least: int) -> float:
    """The candidates in each step, or 0 if they fade away as in a tail."""
    depth = max(int(np.searchsorted(side.cumsum(), BESIDE)) + 1, least)
    if 3 * side[:depth].sum() >= side.sum():
        return 0
    centre = (np.arange(depth) + 0.5) @ side[:depth] / side[:depth].sum() / depth
    level = min(side[:depth].mean(), side[: depth // 4].mean())
    return float(level) * (CENTRES_AT_A_CUT[0] < centre < CENTRES_AT_A_CUT[1])
