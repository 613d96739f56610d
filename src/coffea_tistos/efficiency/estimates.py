"""`Estimate` and `Efficiency`: values on axes, each with an interval and a status."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import hist
import numpy as np

from coffea_tistos import plots
from coffea_tistos.config.axes import bin_labels, is_category
from coffea_tistos.errors import InputError, unknown
from coffea_tistos.stats import Array
from coffea_tistos.stats.intervals import z_score
from coffea_tistos.stats.status import Status
from coffea_tistos.tables import html_table, text_table

if TYPE_CHECKING:
    import pandas as pd

TITLES = {"tos": "TOS", "tis": "TIS", "trig": "Trig", "pass": "Pass"}
SCALE_FACTOR = "scale factor"
_NUMBERS = ("value", "low", "high", "unclipped", "own_variance", "factors", "coupling")


@dataclass(frozen=True, repr=False, eq=False)
class Estimate:
    """Efficiencies in the bins of `axes`; a total has no axes.

    Attributes
    ----------
    value, low, high
        The efficiency and the bounds of its interval. NaN where it is undefined.
    status
        "ok", or the reason why not.
    unclipped
        The value before it was limited to [0, 1]. Use this one in sums.
    details
        For a projection or total: `block`, the block that each bin was pooled into, and
        `extrapolated`, the share of N_sel that lies below the trigger's threshold.
    """

    name: str
    axes: tuple[Any, ...]
    confidence: float
    value: Array
    low: Array
    high: Array
    status: Array
    unclipped: Array
    own_variance: Array
    factors: Array
    coupling: Array
    details: dict[str, Array] = field(default_factory=dict, kw_only=True)

    @property
    def error(self) -> Array:
        """Half the width of the interval, scaled to one standard deviation."""
        return (self.high - self.low) / (2 * z_score(self.confidence))

    def covariance(self) -> Array:
        """Between all bins, in flattened order, from linear propagation."""
        factors = self.factors.reshape(self.value.size, -1)
        return np.diag(self.own_variance.ravel()) + factors @ self.coupling @ factors.T

    def average(self, spectrum: Any) -> "Estimate":
        """The mean over a reference spectrum: a histogram or an array with the same bins."""
        weights = np.asarray(spectrum.values() if hasattr(spectrum, "axes") else spectrum, float)
        if weights.shape != self.value.shape or not weights.sum() > 0:
            raise InputError(f"the spectrum needs the shape {self.value.shape} and a positive sum")
        used = weights != 0
        weights, factors = weights[used] / weights.sum(), self.factors[used]
        shared = ((factors @ self.coupling) * factors).sum(axis=-1)
        # At 0 or 1 the propagated variance vanishes, but the interval does not.
        own = weights**2 @ np.maximum(self.own_variance[used], self.error[used] ** 2 - shared)
        mean, factors = weights @ self.unclipped[used], weights @ factors
        half_width = z_score(self.confidence) * np.sqrt(own + factors @ self.coupling @ factors)
        ceiling = np.inf if self.name == SCALE_FACTOR else 1
        value = np.clip(mean, 0, ceiling)
        reasons = {*map(Status, self.status[used])} - {Status.CLIPPED, Status.UNCONSTRAINED}
        reasons.add(Status.CLIPPED if abs(value - mean) > 1e-12 else Status.OK)
        status = max(reasons, key=lambda reason: reason.rank)
        numbers = value, *np.clip([value - half_width, value + half_width], 0, ceiling)
        parts = *numbers, np.array(status.value, object), mean, own, factors, self.coupling
        return Estimate(self.name, (), self.confidence, *map(np.asarray, parts))

    def to_hist(self) -> Any:
        """The values, with the square of `error` as their variances."""
        histogram = hist.Hist(*self.axes, storage=hist.storage.Weight(), label=self.label)
        histogram[...] = np.stack([self.value, self.error**2], axis=-1)
        return histogram

    def to_dataframe(self) -> "pd.DataFrame":
        """One row for each bin."""
        import pandas as pd

        numbers = {name: getattr(self, name).ravel() for name in ("value", "low", "high", "status")}
        return pd.DataFrame(bin_columns(self.axes) | numbers)

    @property
    def label(self) -> str:
        special = {"pass": "Efficiency", SCALE_FACTOR: "Data / simulation"}
        return special.get(self.name) or f"{TITLES[self.name]} efficiency"

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Points with intervals for one axis, a map for two. Returns the matplotlib axes."""
        if len(self.axes) not in (1, 2):
            raise InputError(f"cannot plot {len(self.axes)} axes; project onto one")
        ax = ax or plots.new_figure().subplots()
        draw = plots.draw_points if len(self.axes) == 1 else plots.draw_map
        flagged = self.status != Status.OK
        draw(ax, self.axes, self.value, self.low, self.high, self.label, flagged=flagged, **options)
        return ax

    def cell(self, index: tuple[int, ...] = ()) -> str:
        """One number with its interval, to two digits of the error."""
        value, low, high = (float(part[index]) for part in (self.value, self.low, self.high))
        if np.isnan(value):
            return str(self.status[index])
        digits = int(np.clip(1 - np.floor(np.log10(max(high - low, 1e-9) / 2)), 2, 7))
        text = f"{value:.{digits}f} +{high - value:.{digits}f} -{value - low:.{digits}f}"
        return text if self.status[index] == Status.OK else f"{text} ({self.status[index]})"

    def rows(self) -> Iterator[list[str]]:
        labels = [bin_labels(axis) for axis in self.axes]
        for index in np.ndindex(self.value.shape):
            yield [*(own[i] for own, i in zip(labels, index, strict=True)), self.cell(index)]

    def __repr__(self) -> str:
        if not self.axes:
            return f"{self.label}: {self.cell()}"
        return text_table([*(axis.name for axis in self.axes), self.label], self.rows())

    def _repr_html_(self) -> str:
        return html_table([*(axis.name for axis in self.axes), self.label], self.rows())

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*_NUMBERS, "status")} | self.details

    @classmethod
    def from_dict(
        cls, stored: Mapping[str, Any], name: str, axes: tuple[Any, ...], confidence: float
    ) -> Self:
        numbers: dict[str, Any] = {key: np.array(stored[key], float) for key in _NUMBERS}
        rank = len(numbers["coupling"])
        numbers["coupling"] = numbers["coupling"].reshape(rank, rank)
        details = {
            key: np.array(stored[key], float) for key in stored.keys() - {*_NUMBERS, "status"}
        }
        status = np.array(stored["status"], object)
        return cls(name, axes, confidence, status=status, details=details, **numbers)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Efficiency(Estimate):
    """An `Estimate` in every bin, with its projections and totals.

    Attributes
    ----------
    total
        sum(N_category) / sum(N_sel) over the bins.
    measurable_total
        The same without the bins that lie below the trigger's threshold.
    ratio_of_sums
        The efficiency of the summed counts, which ignores the binning. It is biased where TIS and
        TOS are correlated, and serves for comparison only.
    """

    projections: dict[str, Estimate]
    total: Estimate
    measurable_total: Estimate
    ratio_of_sums: Estimate

    def project(self, name: str) -> Estimate:
        if name not in self.projections:
            raise unknown("axis", name, self.projections)
        return self.projections[name]

    def views(self) -> dict[str, Estimate]:
        """The "total", the "bins", and for several axes each "projection <axis>"."""
        projections = self.projections if len(self.axes) > 1 else {}
        named = {f"projection {name}": part for name, part in projections.items()}
        return {"total": self.total} | ({"bins": self} if self.axes else {}) | named

    def to_dict(self) -> dict[str, Any]:
        return {
            "bins": super().to_dict(),
            "projections": {name: part.to_dict() for name, part in self.projections.items()},
        } | {name: getattr(self, name).to_dict() for name in _TOTALS}

    @classmethod
    def from_dict(
        cls, stored: Mapping[str, Any], name: str, axes: tuple[Any, ...], confidence: float
    ) -> Self:
        def read(part: Mapping[str, Any], *own: Any) -> Any:
            return Estimate.from_dict(part, name, own, confidence)

        return cls(
            **vars(read(stored["bins"], *axes)),
            projections={axis.name: read(stored["projections"][axis.name], axis) for axis in axes},
            **{key: read(stored[key]) for key in _TOTALS},
        )


_TOTALS = ("total", "measurable_total", "ratio_of_sums")


def bin_columns(axes: tuple[Any, ...]) -> dict[str, Array]:
    """The edges or categories of all bins, flattened, as the columns of a table."""
    columns = {}
    for axis, position in zip(axes, np.indices(tuple(map(len, axes))), strict=True):
        index = position.ravel()
        if is_category(axis):
            columns[axis.name] = np.array(list(axis))[index]
        else:
            columns[f"{axis.name}_low"] = axis.edges[index]
            columns[f"{axis.name}_high"] = axis.edges[index + 1]
    return columns
