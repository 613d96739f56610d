"""Fitting a turn-on curve to an efficiency."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import hist
import numpy as np
from numpy.typing import ArrayLike

from .. import plots
from ..efficiency.estimate import Estimate
from ..efficiency.propagation import shifts_of, worst_status
from ..efficiency.shifts import filled
from ..efficiency.uncertain import Link
from ..errors import InputError, unknown
from ..settings.axes import Axis, is_category, position_of
from ..stats import Array, Status, names_of, z_score
from ..tables import Table, Tabular, every_bin, number
from .curve_fit import CurveFit, fit_curve, nodes_in
from .curves import CURVES, Curve
from .systematics import Systematics

POOR = 1e-3  # a p-value


@dataclass(frozen=True, repr=False)
class TurnOn(Tabular):
    """A curve in the `axis`, for each bin of the `efficiency`'s other axes.

    >>> curve.parameters["threshold"], curve(25.0), curve.band(25.0), curve.reaches(0.99)

    `parameters` have values and errors. `chi2` is the deviance. `estimate` holds the parameters
    along its last axis, with their covariance, status and systematics.
    """

    curve: Curve
    efficiency: Estimate
    axis: Axis
    estimate: Estimate
    chi2: Array
    ndf: Array

    @property
    def other_axes(self) -> tuple[Axis, ...]:
        return self.estimate.axes[:-1]

    @property
    def parameters(self) -> dict[str, tuple[Any, Any]]:
        value, error = (
            np.moveaxis(own, -1, 0) for own in (self.estimate.value, self.estimate.error)
        )
        return {name: (value[i], error[i]) for i, name in enumerate(self.curve.parameters)}

    @property
    def p_value(self) -> Array:
        from scipy.special import chdtrc

        return np.where(self.ndf > 0, chdtrc(self.ndf, self.chi2), np.nan)[()]

    @property
    def status(self) -> Array:
        return self.estimate.status[..., 0][()]

    @property
    def known_from(self) -> Array:
        """Below this x the curve means nothing, because its bins do not resolve the rise."""
        at = position_of(self.efficiency.axes, self.axis.name)
        lowest = self.axis.edges[np.isfinite(self.efficiency.value).argmax(axis=at)]
        loose = (self.estimate.error[..., 1:3] > self.estimate.value[..., 2:3]).any(axis=-1)
        return np.where(loose, lowest, -np.inf)

    def __call__(self, x: ArrayLike) -> Array:
        """With other axes, these come after those of `x`."""
        return self.curve(self._beside(x), self.estimate.value)

    def band(self, x: ArrayLike) -> tuple[Array, Array]:
        """The lower and upper bounds of the curve's statistical interval."""
        error = self._error(self.curve.slopes(self._beside(x), self.estimate.value))
        half = z_score(self.estimate.confidence) * error
        return (self(x) - half).clip(0, 1), (self(x) + half).clip(0, 1)

    def reaches(self, fraction: float = 0.99) -> tuple[Any, Any]:
        """Where it comes to this fraction of its plateau, and the error of that."""
        if not 0 < fraction < 1:
            raise InputError(f"the fraction of the plateau must lie in (0, 1), but got {fraction}")
        x, slopes = self.curve.reaches(fraction, self.estimate.value)
        return x[()], self._error(slopes)[()]

    def _beside(self, x: ArrayLike) -> Array:
        return np.asarray(x, float)[(..., *[None] * len(self.other_axes))]

    def _error(self, slopes: Array) -> Array:
        n = len(self.curve.parameters)
        factors = self.estimate.factors.reshape(*self.estimate.shape[:-1], n, -1)
        return np.linalg.norm(np.einsum("...p,...pf->...f", slopes, factors), axis=-1)

    def table(self) -> Table:
        rows, columns = [], self.parameters | {"99% of the plateau": self.reaches()}
        for i, labels in every_bin(self.other_axes):
            pairs = ((np.asarray(v)[i], np.asarray(e)[i]) for v, e in columns.values())
            cells = [f"{number(value, '.5g')} ± {number(error, '.2g')}" for value, error in pairs]
            quality = f"{number(self.chi2[i], '.1f')}/{self.ndf[i]}", self.estimate.status[i][0]
            rows.append([*labels, *cells, *quality])
        header = [*(axis.name for axis in self.other_axes), *columns, "chi2/ndf", "status"]
        return Table(header, rows, [f"{self.curve.name} in {self.axis.name}"])

    def plot(self, ax: "plots.Axes | None" = None, **options: Any) -> "plots.Axes":
        """The points, the curve and its band. `options` are those of `Estimate.plot`."""
        options["by"] = self.other_axes[0].name if self.other_axes else None
        ax, edges = self.efficiency.plot(ax, **options), plots.drawn_edges(self.axis)
        x = np.linspace(edges[0], edges[-1], 400)
        curves = np.array([self(x), *self.band(x)]).reshape(3, len(x), -1)
        for i, points in enumerate(ax.containers[-curves.shape[-1] :]):
            plots.draw_curve(ax, x, curves[..., i], points[0].get_color())
        return ax


def fit_turn_on(
    efficiency: Estimate | Systematics,
    curve: Literal["erf", "logistic", "crystal-ball"] = "erf",
    *,
    axis: str | None = None,
    floor: bool = False,
    spectrum: "hist.Hist[Any] | None" = None,
) -> TurnOn:
    """Fit plateau x F((x - threshold) / width), averaged over the spectrum within each bin.

    >>> fit_turn_on(result.passing, "erf").parameters["threshold"]

    x is the first axis, or the one named `axis`; each bin of the others gets its own curve. With a
    `floor`, the curve starts above zero. The spectrum is interpolated between the bins, unless a
    finer histogram of it is given.
    """
    efficiency = efficiency.nominal if isinstance(efficiency, Systematics) else efficiency
    if curve not in CURVES:
        raise unknown("curve", curve, CURVES)
    if not (isinstance(efficiency, Estimate) and efficiency.is_efficiency and efficiency.axes):
        raise InputError("a turn-on needs an efficiency in bins; fit data and simulation apart")
    along = efficiency.axes[at := position_of(efficiency.axes, axis) if axis else 0]
    if is_category(along):
        raise InputError(f"{along.name} has categories; name another `axis`")
    shape, others = Curve(curve, floor), efficiency.axes[:at] + efficiency.axes[at + 1 :]
    every = np.moveaxis(np.arange(efficiency.value.size).reshape(efficiency.shape), at, -1)
    rows, slices = every.reshape(-1, len(along)), every.shape[:-1]
    nodes = partial(nodes_in, along.edges, spectrum)
    fits = [fit_curve(shape, efficiency.taken((along,), own), nodes) for own in rows]
    if not others and fits[0].ndf < 0:
        raise InputError(f"{curve} has {len(shape.parameters)} parameters, and needs as many bins")
    names = hist.axis.StrCategory(shape.parameters, name="parameter", overflow=False)
    chi2, ndf = (np.reshape([getattr(fit, key) for fit in fits], slices) for key in ("chi2", "ndf"))
    estimate = _parameters(efficiency, (*others, names), fits, rows)

    def refitted(shift: Array, linear: Array) -> Array:
        """The parameters follow a large shift of the bins in no straight line."""
        if not (abs(linear) > 3 * estimate.error).any():
            return linear
        moved = {key: getattr(efficiency, key) + filled(shift) for key in ("value", "unclipped")}
        varied = replace(efficiency, **moved)
        values = [fit_curve(shape, varied.taken((along,), own), nodes).values for own in rows]
        found = np.reshape(values, estimate.shape) - estimate.value
        return np.where(np.isnan(found), linear, found)

    shifts = {
        name: own._replace(
            value=refitted(efficiency.shifts[name].value, own.value),
            kept=refitted(efficiency.shifts[name].kept, own.kept),
        )
        for name, own in estimate.shifts.items()
    }
    estimate = replace(estimate, shifts=shifts)
    return TurnOn(shape, efficiency, along, estimate, chi2[()], ndf[()])


def _status(fit: CurveFit, used: Link) -> Status:
    from scipy.special import chdtrc

    if np.isnan(fit.values).any():
        return Status.FIT_FAILED
    is_loose = (np.linalg.norm(fit.factors[1:3], axis=1) > fit.values[2]).any()
    is_poor = fit.ndf > 0 and chdtrc(fit.ndf, fit.chi2) < POOR
    own = Status.POOR_FIT if is_poor else Status.UNCONSTRAINED if is_loose else Status.OK
    return max(own, worst_status([used]), key=lambda status: status.rank)


def _parameters(
    of: Estimate, axes: tuple[Axis, ...], fits: list[CurveFit], rows: Array
) -> Estimate:
    from scipy.linalg import block_diag

    shape, ranks = tuple(map(len, axes)), []
    response = np.zeros((len(fits), shape[-1], of.value.size))
    for fit, own, slopes in zip(fits, rows, response, strict=True):
        slopes[:, own] = fit.response
        ranks.append(_status(fit, Link.dense(of, slopes)).rank)
    value = np.reshape([fit.values for fit in fits], shape)
    factors = block_diag(*(fit.factors for fit in fits)).reshape(*shape, -1)
    error = np.linalg.norm(factors, axis=-1)
    # The map has been judged against its noise already, bin by bin.
    shifts = {
        name: own._replace(kept=(response @ filled(of.shifts[name].kept).ravel()).reshape(shape))
        for name, own in shifts_of([Link.dense(of, response)], error).items()
    }
    half, status = z_score(of.confidence) * error, names_of(np.repeat(ranks, shape[-1]))
    parts = value, value - half, value + half, status.reshape(shape), value, 0 * value, factors
    found = Estimate("parameter", axes, of.confidence, *parts, np.eye(factors.shape[-1]))
    return replace(found, origin=of.origin, shifts=shifts, was_varied=True)
