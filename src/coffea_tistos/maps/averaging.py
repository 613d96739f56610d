"""The sums over a sample from which its average weight follows, with all its errors."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from ..counts import CutFlow, Loss
from ..efficiency.estimate import Estimate
from ..efficiency.propagation import linear
from ..efficiency.uncertain import Link, Origin
from ..errors import InputError
from ..stats import Array, inner
from ..tables import SCALE_FACTOR
from . import errors
from .kinds import BinnedMap
from .weighed import Weighed
from .weighting import Weighting

OUTSIDE, UNDEFINED = "lie outside the map", "lie in undefined bins"
FAILED, UNWEIGHABLE = "fail the cuts", "have a NaN or infinite weight"


@dataclass(frozen=True)
class Sums:
    weighting: Weighting
    moments: Array  # of w and of w^2, times the powers 0 to 2 of the values that are known
    bounds: Array  # of w, and of its least and greatest products with all the values
    slopes: list[Array]  # of the sum, by the numbers of each map
    shifts: Array  # of the sum, by each variation
    tally: Counter[str]

    @classmethod
    def of(
        cls, weighting: Weighting, varied: errors.Changes, weighed: Weighed, w: Array, kept: Array
    ) -> "Sums":
        """`varied` are the weighting's `errors.variations`."""
        known = kept & np.isfinite(weighed.value)
        w, value = np.where(kept, w, 0), np.where(known, weighed.value, 0)
        ends = [w * value] * 2
        if (known != kept).any():
            least, most = (w * own for own in weighed.bounds())
            ends = [np.minimum(least, most), np.maximum(least, most)]
        bounds, w = np.array([own.sum() for own in (w, *ends)]), w * known
        moments = np.array(
            [[own.sum(), inner(own, value), inner(own * value, value)] for own in (w, w**2)]
        )
        slopes = {id(own): np.zeros(own.estimate.value.size) for own in weighting.maps}
        for own, index, slope in weighed.slopes:
            slopes[id(own)] += np.bincount(index.ravel(), (w * slope).ravel(), len(slopes[id(own)]))
        shifts = inner(np.nan_to_num(errors.moved(weighed, varied, float) - value), w)
        outside = kept & np.any([leaf.points.bin < 0 for leaf in weighed.leaves], axis=0)
        rows = {
            FAILED: ~kept,
            OUTSIDE: outside,
            UNDEFINED: kept & ~known & ~outside,
            UNWEIGHABLE: False,
            "averaged": known,
        }
        counted = Counter({what: int(np.count_nonzero(own)) for what, own in rows.items()})
        return cls(weighting, moments, bounds, [*slopes.values()], shifts, counted)

    def explained(self, flow: CutFlow) -> "Sums":
        """With the cause of those that were not kept."""
        lost, tally = sum(flow.lost_to(Loss.UNDEFINED).values()), self.tally.copy()
        tally.update({FAILED: -lost, UNWEIGHABLE: lost})
        return replace(self, tally=tally)

    def __add__(self, other: "Sums") -> "Sums":
        ours, theirs = ([own.estimate.key for own in s.weighting.maps] for s in (self, other))
        if ours != theirs:
            raise InputError("only applications of the same maps can be added")
        tally = self.tally.copy()
        tally.update(other.tally)
        slopes = [*map(np.add, self.slopes, other.slopes)]
        sums = self.moments + other.moments, self.bounds + other.bounds, slopes
        return Sums(self.weighting, *sums, self.shifts + other.shifts, tally)

    def check(self) -> None:
        if not min(self.moments[0, 0], self.bounds[0]) > 0:
            raise InputError(f"no candidate has an efficiency: {dict(+self.tally)}")

    @property
    def spectrum(self) -> Array:
        first, *others = self.weighting.maps
        if others or not isinstance(first, BinnedMap):
            raise InputError("only a single map in bins has a spectrum")
        return self.slopes[0][: first.nominal.value.size].reshape(first.nominal.shape)

    @property
    def candidates(self) -> dict[str, int]:
        return dict(self.tally)

    @property
    def average(self) -> Estimate:
        self.check()
        (total, first, _), squares = self.moments
        mean, estimates = first / total, [own.estimate for own in self.weighting.maps]
        both = [*zip(estimates, self.slopes, strict=True)]
        links = [Link.dense(own, slope / total) for own, slope in both]
        bias = sum(slope @ np.nan_to_num(own.value - own.unbiased).ravel() for own, slope in both)
        variance = max(squares @ [mean**2, -2 * mean, 1], 0) / total**2
        sample = Estimate.independent("sample", (), mean, variance)
        links.append(Link.dense(replace(sample, origin=Origin(is_sample=True)), np.ones(1)))
        names = {own.name if own.is_efficiency else "pass" for own in estimates}
        name = (
            SCALE_FACTOR
            if not self.weighting.is_efficiency
            else "pass"
            if len(names) > 1
            else min(names)
        )
        is_whole = not self.tally[OUTSIDE] + self.tally[UNDEFINED]
        bounds = () if is_whole else self.bounds[1:] / self.bounds[0] - bias / total
        exact = dict(zip(errors.variations(self.weighting)[0], self.shifts / total, strict=True))
        like = Estimate.independent(name, (), 0, 0, estimates[0].confidence)
        like = replace(like, origin=estimates[0].origin)
        return Estimate(**linear(like, mean - bias / total, links, [*bounds], exact.__getitem__))
