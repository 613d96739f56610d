"""`Estimate` and `Efficiency`: values on axes, each with an interval and a status."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import hist
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import plots, tables
from ..errors import InputError
from ..settings.axes import Axis, position_of
from ..stats import Array, Status, z_score
from .slicing import Pick, groups_of, picks_of

PER_BIN = ("value", "low", "high", "unclipped", "own_variance", "factors", "status")


class Origin(NamedTuple):
    """What two estimates must have in common, if they are to be compared."""

    passed: Mapping[str, float] = {}
    lines: Mapping[str, list[str]] = {}  # that each pattern matched


@dataclass(frozen=True, repr=False, eq=False)
class Estimate(tables.Binned):
    """Efficiencies in the bins of `axes`; a total has none. It slices like a `hist`.

    >>> estimate[5000j:, 0].value, estimate[{"B_ETA": 3.2j}].plot()

    `value` and its bounds `low` and `high` are NaN where undefined; `status` says why. For sums use
    `unclipped`, which can leave [0, 1]. The `details` of a projection or total are the `block` that
    each bin was pooled into, and the share of N_sel that is `extrapolated` below the threshold.
    `passed` has the share of the candidates that passed each other trigger level.
    """

    unclipped: Array
    own_variance: Array
    factors: Array
    coupling: Array
    details: dict[str, Array] = field(default_factory=dict, kw_only=True)
    origin: Origin = field(default=Origin(), kw_only=True)

    @property
    def passed(self) -> Mapping[str, float]:
        return self.origin.passed

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @property
    def error(self) -> Array:
        """Half the width of the interval, scaled to one standard deviation."""
        return (self.high - self.low) / (2 * z_score(self.confidence))

    def covariance(self) -> Array:
        """Between all bins, in flattened order, from linear propagation."""
        factors = self.factors.reshape(self.value.size, -1)
        return np.diag(self.own_variance.ravel()) + factors @ self.coupling @ factors.T

    def average(self, spectrum: hist.Hist[Any] | ArrayLike) -> Estimate:
        """The mean over a reference spectrum: a histogram or an array with the same bins."""
        weights = np.asarray(spectrum.values() if hasattr(spectrum, "axes") else spectrum, float)  # type: ignore[union-attr]
        if weights.shape != self.shape or not weights.sum() > 0:
            raise InputError(f"the spectrum needs the shape {self.shape} and a positive sum")
        used = weights != 0
        weights, factors = weights[used] / weights.sum(), self.factors[used]
        shared = ((factors @ self.coupling) * factors).sum(axis=-1)
        # At 0 or 1 the propagated variance vanishes, but the interval does not.
        own = weights**2 @ np.maximum(self.own_variance[used], self.error[used] ** 2 - shared)
        mean, factors = weights @ self.unclipped[used], weights @ factors
        half_width = z_score(self.confidence) * np.sqrt(own + factors @ self.coupling @ factors)
        ceiling = np.inf if self.name == tables.SCALE_FACTOR else 1
        value = np.clip(mean, 0, ceiling)
        reasons = {*map(Status, self.status[used])} - {Status.CLIPPED, Status.UNCONSTRAINED}
        reasons.add(Status.CLIPPED if abs(value - mean) > 1e-12 else Status.OK)
        status = max(reasons, key=lambda reason: reason.rank)
        numbers = value, *np.clip([value - half_width, value + half_width], 0, ceiling)
        parts = *numbers, np.array(status.value, object), mean, own, factors, self.coupling
        return Estimate(self.name, (), self.confidence, *map(np.asarray, parts), origin=self.origin)

    def __getitem__(self, index: object) -> Estimate:
        picks = picks_of(self.axes, index)
        merges = any((pick.sizes > 1).any() for pick in picks)
        return self._merged(picks) if merges else self._picked(picks)

    def _merged(self, picks: list[Pick]) -> Estimate:
        raise InputError("only a whole efficiency can merge bins; do that first, or use `average`")

    def _picked(self, picks: Sequence[Pick]) -> Estimate:
        rows = np.arange(self.value.size).reshape(self.shape)[np.ix_(*(p.starts for p in picks))]
        axes = tuple(pick.axis for pick in picks if pick.axis is not None)
        return self._taken(axes, rows.reshape([len(axis) for axis in axes]))

    def _taken(self, axes: tuple[Axis, ...], rows: Array) -> Estimate:
        def taken(part: Array) -> Array:
            return part.reshape(self.value.size, *part.shape[len(self.axes) :])[rows, ...]

        parts = {name: taken(getattr(self, name)) for name in PER_BIN}
        details = {k: part if k == "block" else taken(part) for k, part in self.details.items()}
        parts["coupling"] = self.coupling
        return Estimate(
            self.name, axes, self.confidence, **parts, details=details, origin=self.origin
        )

    def __len__(self) -> int:
        return len(self.value)

    def __bool__(self) -> bool:
        return True

    def __float__(self) -> float:
        return float(self.value)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.value, dtype, copy=copy)

    def to_dataframe(self) -> tables.Frame:
        """One row for each bin."""
        return tables.dataframe(self)

    def to_hist(self) -> hist.Hist[hist.storage.Weight]:
        """The values, with the square of `error` as their variances."""
        histogram = hist.Hist(*self.axes, storage=hist.storage.Weight(), label=self.label)
        histogram[...] = np.stack([self.value, self.error**2], axis=-1)
        return histogram

    def plot(self, ax: plots.Axes | None = None, **options: Any) -> plots.Axes:
        """Points with intervals for one axis, a map for two. `options` go to matplotlib."""
        return plots.draw_bins(ax, self, **options)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Efficiency(Estimate):
    """An `Estimate` in every bin, with its projections and totals. Its slices can merge bins.

    >>> tos.total, tos.project("B_PT", "B_ETA"), tos[5000j::sum, sum]

    `total` is sum(N_category) / sum(N_sel); `measurable_total` omits bins below the threshold.
    `ratio_of_sums` ignores the binning, so it is biased where TIS and TOS are correlated.
    """

    projections: dict[str, Estimate]
    planes: dict[tuple[str, ...], Estimate]  # the projections onto two of three or more axes
    total: Estimate
    measurable_total: Estimate
    ratio_of_sums: Estimate
    # Estimates any groups of bins from the yields, which are not saved.
    _grouped: Callable[[tuple[Axis, ...], Array], Estimate] | None = None

    def project(self, *names: str) -> Estimate:
        """The efficiency in the bins of these axes, in this order."""
        order = [position_of(self.axes, name) for name in names]
        if len(set(order)) < len(order):
            raise InputError(f"cannot project onto {', '.join(names)}: an axis repeats")
        found = self[{i: sum for i in range(len(self.axes)) if i not in order}]
        rows, rank = np.arange(found.value.size).reshape(found.shape), np.argsort(order).argsort()
        return found._taken(tuple(self.axes[i] for i in order), rows.transpose(rank))

    def _merged(self, picks: list[Pick]) -> Estimate:
        both = zip(self.axes, picks, strict=True)
        rest = {a.name: p for a, p in both if p.axis is not None or p.sizes[0] < len(a)}
        known = self.planes | {(): self.total} | {(n,): e for n, e in self.projections.items()}
        if tuple(rest) in known and all((pick.sizes == 1).all() for pick in rest.values()):
            return known[tuple(rest)]._picked([*rest.values()])
        if self._grouped is None:
            raise InputError("a saved result cannot merge these bins; estimate again from counts")
        axes = tuple(pick.axis for pick in picks if pick.axis is not None)
        return self._grouped(axes, groups_of(self.axes, picks))

    def views(self) -> dict[str, Estimate]:
        """The "total", the "bins", and for several axes each "projection <axis>"."""
        projections = self.projections if len(self.axes) > 1 else {}
        named = {f"projection {name}": part for name, part in projections.items()}
        return {"total": self.total} | ({"bins": self} if self.axes else {}) | named
