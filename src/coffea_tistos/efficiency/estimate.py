"""`Estimate` and `Efficiency`: values on axes, each with an interval and a status."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import hist
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import plots, tables
from ..errors import InputError
from ..settings.axes import Axis, contents_on, position_of
from ..settings.base import Several, listed
from ..settings.look import Label
from ..stats import CONFIDENCE, Array, Status, names_of, z_score
from .propagation import Operation, binary, linear
from .shifts import Shift
from .slicing import Pick, groups_of, picks_of
from .uncertain import Link, Uncertain

PER_BIN = ("value", "low", "high", "unclipped", "own_variance", "factors", "status")


@dataclass(frozen=True, repr=False, eq=False)
class Estimate(Uncertain):
    """Efficiencies in the bins of `axes`; a total has none. It slices like a `hist`.

    >>> estimate[5000j:, 0].value, estimate[{"B_ETA": 3.2j}].plot(), rare.average / control.average

    `value` and its bounds `low` and `high` are NaN where undefined; `status` says why. For sums use
    `unclipped`, which can leave [0, 1]. The `details` of a projection or total are the `block` that
    each bin was pooled into, and the share of N_sel that is `extrapolated` below the threshold.
    `passed` has the share of the candidates that passed each other trigger level. Ratios, products,
    sums and differences know which maps their terms came from.
    """

    parts: tuple[Estimate, ...] = field(default=(), kw_only=True)  # a scale factor's two
    rebinned: Mapping[str, Estimate] = field(default_factory=dict, kw_only=True)  # by variation

    @classmethod
    def independent(
        cls,
        name: str,
        axes: tuple[Axis, ...],
        value: ArrayLike,
        variance: ArrayLike,
        confidence: float = CONFIDENCE,
    ) -> Estimate:
        """From numbers that were measured elsewhere."""
        value, variance = np.asarray(value, float), np.asarray(variance, float)
        half = z_score(confidence) * np.sqrt(variance)
        status = names_of(np.where(np.isfinite(value), 0, Status.EMPTY.rank))
        parts = value, value - half, value + half, status, value, variance
        alone = np.zeros((*value.shape, 0)), np.zeros((0, 0))
        return cls(name, axes, confidence, *map(np.asarray, (*parts, *alone)))

    def average(self, spectrum: hist.Hist[Any] | ArrayLike) -> Estimate:
        """The mean over a reference spectrum: a histogram or an array with the same bins."""
        weights = contents_on(self.axes, spectrum)
        if weights.shape != self.shape or not weights.sum() > 0:
            raise InputError(f"the spectrum needs the shape {self.shape} and a positive sum")
        weights = weights / weights.sum()
        mean = weights[weights != 0] @ self.unbiased[weights != 0]
        return Estimate(**linear(self, mean, [Link.dense(self, weights)]))

    def replicas(self, n: int, *, seed: int = 0) -> Array:
        """n copies of the bins, drawn from their covariance. They can leave [0, 1]."""
        return self.unclipped + self.deviations(n, seed).reshape(n, *self.shape)

    def _with(
        self, name: str, operation: Operation, other: Estimate | float, order: int
    ) -> Estimate:
        if not isinstance(other, Estimate):
            other = Estimate.independent("number", (), float(other), 0, self.confidence)
        return Estimate(**binary(name, operation, *(self, other)[::order]))

    def __truediv__(self, other: Estimate | float) -> Estimate:
        return self._with("ratio", operator.truediv, other, 1)

    def __rtruediv__(self, other: float) -> Estimate:
        return self._with("ratio", operator.truediv, other, -1)

    def __mul__(self, other: Estimate | float) -> Estimate:
        return self._with("product", operator.mul, other, 1)

    def __add__(self, other: Estimate | float) -> Estimate:
        return self._with("sum", operator.add, other, 1)

    def __sub__(self, other: Estimate | float) -> Estimate:
        return self._with("difference", operator.sub, other, 1)

    def __rsub__(self, other: float) -> Estimate:
        return self._with("difference", operator.sub, other, -1)

    __rmul__, __radd__ = __mul__, __add__

    def __getitem__(self, index: object) -> Estimate:
        picks = picks_of(self.axes, index)
        merges = any((pick.sizes > 1).any() for pick in picks)
        return self._merged(picks) if merges else self._picked(picks)

    def _merged(self, picks: list[Pick]) -> Estimate:
        raise InputError("only a whole efficiency can merge bins; do that first, or use `average`")

    def _picked(self, picks: Sequence[Pick]) -> Estimate:
        rows = np.arange(self.value.size).reshape(self.shape)[np.ix_(*(p.starts for p in picks))]
        axes = tuple(pick.axis for pick in picks if pick.axis is not None)
        return self.taken(axes, rows.reshape([len(axis) for axis in axes]))

    def taken(self, axes: tuple[Axis, ...], rows: Array) -> Estimate:
        """The bins at these flattened positions."""

        def taken(part: Array) -> Array:
            return part.reshape(self.value.size, *part.shape[len(self.axes) :])[rows, ...]

        parts: dict[str, Any] = {name: taken(getattr(self, name)) for name in PER_BIN}
        details = {k: part if k == "block" else taken(part) for k, part in self.details.items()}
        parts["coupling"] = self.coupling
        shifts = {n: Shift(own.source, *map(taken, own[1:])) for n, own in self.shifts.items()}
        link = Link(self, np.arange(rows.size), rows.ravel(), np.ones(rows.size))
        return Estimate(
            self.name,
            axes,
            self.confidence,
            **parts,
            details=details,
            origin=self.origin,
            links=(link,),
            shifts=shifts,
            parts=tuple(own.taken(axes, rows) for own in self.parts),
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

    def to_latex(self) -> str:
        """A `tabular` under the axes' labels, rounded as the PDG does."""
        return tables.note_table({self.label: self}).latex()

    @property
    def compared(self) -> tuple[Estimate, ...]:
        return self.parts

    def plot(
        self,
        ax: plots.Axes | None = None,
        *,
        by: str | None = None,
        ratio: bool = False,
        logx: bool = False,
        logy: bool = False,
        experiment: Label | str | None = None,
        description: Several[str] = None,
        **options: Any,
    ) -> plots.Axes:
        """Points with intervals for one axis. For two, a map, or a curve for each bin of `by`.

        With `ratio`, a scale factor shows data and simulation above itself. Boxes are systematic.
        `description` replaces the text on its lines and conditions. `options` go to matplotlib.
        """
        frame = plots.Frame(
            experiment, None if description is None else listed(description), logx, logy
        )
        return plots.draw(ax, self, frame, by, ratio, **options)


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
        return found.taken(tuple(self.axes[i] for i in order), rows.transpose(rank))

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
