"""The data of an `Estimate`, and how its fluctuations follow from those of the measured ones."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import tables
from ..stats import Array, z_score
from .shifts import Shift, by_source

Sparse: TypeAlias = Any  # SciPy's, which is slow to import
MAX_MODES = 100


class Origin(NamedTuple):
    """What two estimates must have in common, if they are to be compared."""

    passed: Mapping[str, float] = {}
    lines: Mapping[str, list[str]] = {}  # that each pattern matched
    description: Sequence[str] = ()  # its lines and conditions, for figures
    levels: Sequence[str] = ()  # of the lines that were measured
    is_sample: bool = False  # the noise of a sample that a map was averaged over


class Link(NamedTuple):
    """The flattened bins `ours` change by `slope` times the `parent`'s bins `theirs`."""

    parent: Uncertain
    ours: Array
    theirs: Array
    slope: Array

    @classmethod
    def dense(cls, parent: Uncertain, matrix: Array) -> Link:
        where = np.nonzero(matrix := np.reshape(matrix, (-1, parent.value.size)))
        return cls(parent, where[0], where[1], matrix[where])

    def matrix(self, size: int) -> Sparse:
        from scipy.sparse import csr_array

        slope = np.nan_to_num(self.slope, posinf=0, neginf=0)
        return csr_array((slope, (self.ours, self.theirs)), (size, self.parent.value.size))


Terms = dict[object, tuple["Uncertain", Sparse]]


@dataclass(frozen=True, repr=False, eq=False)
class Uncertain(tables.Binned):
    """Without `links` it was measured, and is independent of all others that were."""

    unclipped: Array
    own_variance: Array
    factors: Array
    coupling: Array
    details: dict[str, Array] = field(default_factory=dict, kw_only=True)
    origin: Origin = field(default=Origin(), kw_only=True)
    links: tuple[Link, ...] = field(default=(), kw_only=True)
    shifts: Mapping[str, Shift] = field(default_factory=dict, kw_only=True)  # by variation
    was_varied: bool = field(default=False, kw_only=True)  # or else the shifts came through links

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @property
    def error(self) -> Array:
        """Half the width of the interval, scaled to one standard deviation."""
        return (self.high - self.low) / (2 * z_score(self.confidence))

    @property
    def description(self) -> Sequence[str]:
        return self.origin.description

    @property
    def passed(self) -> Mapping[str, float]:
        return self.origin.passed

    @property
    def sources(self) -> dict[str, Array]:
        """The shift due to each source of a study's systematics."""
        return by_source(self.shifts)

    @property
    def systematic(self) -> Array:
        return np.sqrt(sum((own**2 for own in self.sources.values()), 0 * self.value))

    @property
    def sample_error(self) -> Array:
        """Due to the size of the samples that maps were averaged over. No interval has it."""
        each = terms_of(self.links, self.value.size).values()
        parts = (by.power(2) @ own.noise for own, by in each if own.origin.is_sample)
        return np.sqrt(sum(parts, np.zeros(self.value.size))).reshape(self.shape)

    def other_errors(self) -> dict[str, Array]:
        found = {"syst": self.systematic} if self.shifts else {}
        return found | ({"sample": own} if self.links and (own := self.sample_error).any() else {})

    @property
    def unbiased(self) -> Array:
        """For sums over bins, in which the small bias of each ratio would add up."""
        return self.unclipped - np.nan_to_num(self.details.get("bias", 0), posinf=0, neginf=0)

    @property
    def unknown(self) -> Array:
        """How much of the interval's lower and upper half is due to candidates without a value."""
        return np.moveaxis(self.details.get("unknown", np.zeros((*self.shape, 2))), -1, 0)

    @cached_property
    def flat_factors(self) -> Array:
        factors = self.factors.reshape(self.value.size, -1) * np.isfinite(self.value.reshape(-1, 1))
        return np.nan_to_num(factors)

    @cached_property
    def shared_variance(self) -> Array:
        return ((self.flat_factors @ self.coupling) * self.flat_factors).sum(axis=-1)

    @cached_property
    def noise(self) -> Array:
        """Each bin's own variance. At 0 or 1 the propagated one vanishes, but the interval not."""
        error = self.error - self.unknown.sum(axis=0) / (2 * z_score(self.confidence))
        by_interval = error.ravel() ** 2 - self.shared_variance
        return np.nan_to_num(np.maximum(self.own_variance.ravel(), by_interval))

    @cached_property
    def key(self) -> bytes:
        """The same for a result and for each copy from its file."""
        numbers = np.nan_to_num([self.unclipped, self.own_variance, self.low]) + 0.0
        return hashlib.sha256(self.name.encode() + numbers.tobytes()).digest()

    def covariance(self) -> Array:
        """Between all bins, in flattened order, from linear propagation."""
        factors = self.factors.reshape(self.value.size, -1)
        return np.diag(self.own_variance.ravel()) + factors @ self.coupling @ factors.T

    def deviations(self, n: int, seed: int) -> Array:
        """Random ones, n x flattened bins. Estimates share them as far as they share a parent."""
        if not self.links:
            rng = np.random.default_rng([seed, *self.key[:8]])
            return self._correlated(rng.normal(size=(n, self.value.size)))
        each = measured(terms_of(self.links, self.value.size))
        return sum(((by @ own.deviations(n, seed).T).T for own, by in each), np.zeros((n, 1)))

    def modes(self) -> Array:
        """Independent changes of one standard deviation, modes x flattened bins.

        There is one for each defined bin, which moves others only as far as they are correlated.
        For a large map they are random ones, whose sum in quadrature is right to 7%.
        """
        defined = np.flatnonzero(np.isfinite(self.value))
        if len(defined) > MAX_MODES:
            return self.deviations(MAX_MODES, 0) / np.sqrt(MAX_MODES)
        return self._correlated(1.0 * (defined[:, None] == np.arange(self.value.size)))

    def _correlated(self, pulls: Array) -> Array:
        """Times a square root of the covariance, whose part of low rank may be indefinite."""
        floor = 1e-12 * np.abs(self.shared_variance) + 1e-300
        scale = np.sqrt(np.maximum(self.noise, floor))
        basis, triangle = np.linalg.qr(self.flat_factors / scale[:, None])
        strengths, turn = np.linalg.eigh(triangle @ self.coupling @ triangle.T)
        stretch, basis = np.sqrt((1 + strengths).clip(0)) - 1, basis @ turn
        return (pulls + (pulls @ basis) * stretch @ basis.T) * scale


def terms_of(
    links: Iterable[Link], size: int, ends: Callable[[Uncertain], object] = lambda own: None
) -> Terms:
    """How bins follow their furthest ancestors, or the first ones that `ends` has a key for."""
    terms: Terms = {}
    for link in links:
        parent, matrix = link.parent, link.matrix(size)
        found: Terms = {ends(parent) or parent.key: (parent, matrix)}
        if parent.links and not ends(parent):
            further = terms_of(parent.links, parent.value.size, ends).items()
            found = {key: (own, matrix @ by) for key, (own, by) in further}
        for key, (own, by) in found.items():
            terms[key] = own, by + terms[key][1] if key in terms else by
    return terms


def measured(terms: Terms) -> list[tuple[Uncertain, Sparse]]:
    return [(own, by) for own, by in terms.values() if not own.origin.is_sample]
