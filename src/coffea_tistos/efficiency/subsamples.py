"""The statistical error of the difference between two estimates from the same events.

The events are split at random into subsamples. Each gives its own deviation of an estimate, through
the method's weights for the mass bins. What two estimates share cancels in the difference of these.
"""

from dataclasses import replace

import numpy as np

from ..background.parts import Signal
from ..background.refinements import through
from ..background.yields import Yields, flatten
from ..counts.cells import BY_SUBSAMPLE, VARIANCES
from ..stats import Array
from .estimate import Efficiency
from .uncertain import Uncertain


def split_yields(signal: Signal) -> Yields:
    """At fixed shapes. Their `factors` are the subsamples' deviations, and add no variance."""
    counts, found = signal.counts, next(iter(signal.found.yields.values()))
    weights = np.broadcast_to(signal.found.weights, flatten(counts)[0].shape)
    parts = through(weights, counts, BY_SUBSAMPLE)
    n, variance = parts.shape[-1], through(weights, counts, VARIANCES)[..., 0]
    plain = Yields.independent(counts, found.value, variance)
    deviations = (parts - parts.mean(axis=-1, keepdims=True)) * np.sqrt(n / (n - 1))
    return replace(plain, factors=deviations, coupling=np.zeros((n, n)), status=found.status)


def record_deviations(efficiency: Efficiency, split: Efficiency, n: int) -> None:
    """`unsplit` is the rest of the variance, such as that from the fitted shapes."""
    others = split.views()
    for name, view in efficiency.views().items():
        whole = view.own_variance + view.shared_variance.reshape(view.shape)
        view.details["deviations"] = _folded(others[name].factors, n).round(8)
        view.details["unsplit"] = np.asarray(np.maximum(whole - others[name].own_variance, 0))


def _folded(deviations: Array, n: int) -> Array:
    return deviations.reshape(*deviations.shape[:-1], -1, n).sum(axis=-2)


def variance_of_difference(first: Uncertain, second: Uncertain) -> Array:
    """Without subsamples, and for their rest, one is taken to be a part of the other (Barlow)."""
    if not all("deviations" in own.details for own in (first, second)):
        return np.asarray(abs(first.error**2 - second.error**2))
    ours, theirs = first.details, second.details
    n = min(own["deviations"].shape[-1] for own in (ours, theirs))
    difference = _folded(ours["deviations"], n) - _folded(theirs["deviations"], n)
    # With this factor, a shift over its estimated error has the variance 1.
    split = (difference**2).sum(axis=-1) * (n - 1) / (n - 3)
    return np.asarray(split + abs(ours["unsplit"] - theirs["unsplit"]))
