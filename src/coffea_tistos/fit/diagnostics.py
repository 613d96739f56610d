"""What became of each fit: convergence, goodness, parameters at limits, pulls and a plot."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from coffea_tistos import plots
from coffea_tistos.errors import InputError
from coffea_tistos.fit.stages import Stage
from coffea_tistos.stats import Array
from coffea_tistos.stats.separation import yield_variance_bound

MIN_EXPECTED = 10  # candidates in a group of mass bins, for the chi-squared


@dataclass(frozen=True)
class Curves:
    """Data (cells x mass bins) and expectation (cells x components x mass bins)."""

    axis_label: str
    edges: Array
    cells: Sequence[str]
    components: Sequence[str]
    observed: Array
    variances: Array
    expected: Array
    units: Array

    @property
    def pulls(self) -> Array:
        """Signed Poisson deviances, which stay meaningful where the counts are small."""
        observed = np.clip(self.observed / self.units[:, None], 1e-9, None)
        expected = np.clip(self.expected.sum(axis=1) / self.units[:, None], 1e-3, None)
        deviance = 2 * (expected - observed + observed * np.log(observed / expected))
        return np.sign(observed - expected) * np.sqrt(deviance.clip(0))


@dataclass(frozen=True)
class FitResult:
    """
    Attributes
    ----------
    label, bin
        Where the fit is; `bin` is None for the whole sample.
    chi2, ndf, p_value
        Pearson's test on mass bins that are grouped until they expect about ten candidates.
    misfit
        The relative deviation of the data from the model that chance does not explain.
    parameters
        The value and error of each shape parameter.
    error_over_bound
        The signal yield's error over the least that known shapes would allow (Punzi).
    """

    label: str
    bin: tuple[int, ...] | None
    converged: bool
    minimiser: str
    chi2: float
    ndf: int
    p_value: float
    misfit: float
    parameters: dict[str, tuple[float, float]]
    at_limit: list[str]
    error_over_bound: float
    curves: Curves | None = field(default=None, repr=False)

    @property
    def problems(self) -> list[str]:
        checks = {
            "did not converge": not self.converged,
            f"chi2/ndf = {self.chi2:.0f}/{self.ndf}": self.p_value < 1e-4,
            f"at a limit: {', '.join(self.at_limit)}": self.at_limit,
            "error below the minimum variance bound": self.error_over_bound < 0.8 and self.ndf > 20,
        }
        return [problem for problem, found in checks.items() if found]

    @property
    def is_poor(self) -> bool:
        return self.p_value < 1e-6 and self.misfit > 0.1

    @property
    def pulls(self) -> Array:
        return self._curves().pulls

    def plot(self, make_figure: Callable[..., Any] = plots.new_figure) -> Any:
        """Each cell's data, model and pulls. Returns the matplotlib figure."""
        curves = self._curves()
        return plots.FitFigure(curves, make_figure).show(curves, self.title)

    @property
    def title(self) -> str:
        outcome = f"chi2/ndf = {self.chi2:.0f}/{self.ndf}" if self.converged else "FAILED"
        return f"{self.label}:  {outcome}"

    def _curves(self) -> Curves:
        if self.curves is None:
            raise InputError("a saved result holds no curves; estimate again from the counts")
        return self.curves

    def to_dict(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "curves"}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "FitResult":
        own: dict[str, Any] = {
            key: np.nan if value is None else value for key, value in stored.items()
        }
        own["bin"] = None if stored["bin"] is None else tuple(stored["bin"])
        own["parameters"] = {name: tuple(pair) for name, pair in stored["parameters"].items()}
        return cls(**own)


def diagnose(
    stage: Stage,
    expected: Array,
    covariance: Array,
    units: Array,
    axis_label: str,
    places: Sequence[tuple[str, tuple[int, ...] | None]],
) -> list[FitResult]:
    from scipy.special import chdtrc

    likelihood, layout, minima = stage.likelihood, stage.likelihood.layout, stage.minima
    total = expected.sum(axis=2, dtype=float)
    chi2, groups, candidates = _pearson(stage.observed, stage.variances, total)
    # A parameter that its tie holds in place takes no degree of freedom.
    variances = np.diagonal(minima.inverse, axis1=1, axis2=2)[:, layout.n_yields :]
    used = np.where(variances > 0, 1 - variances * likelihood.precision, 0).sum(axis=1)
    used += np.minimum(groups, len(layout.components)).sum(axis=1)
    ndf = np.maximum(np.rint(groups.sum(axis=1) - used), 0).astype(int)
    p_value = np.where(ndf > 0, chdtrc(np.maximum(ndf, 1), chi2), np.nan)
    misfit = np.sqrt(np.maximum(chi2 - ndf, 0) / np.maximum(candidates, 1))

    signal = layout.components.index(layout.model.signal)
    rows = np.arange(signal, layout.n_yields, len(layout.components))
    with np.errstate(all="ignore"):
        shares = np.nan_to_num(expected / layout.yields(minima.vectors)[..., None])
        bound = yield_variance_bound(shares, np.maximum(total, likelihood.floor))[..., signal]
        weighted = bound * _dispersion(stage.observed, stage.variances)
        ratio = np.sqrt(covariance[:, rows, rows].sum(axis=1) / weighted.sum(axis=1))
    errors = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2)[:, layout.n_yields :].clip(0))
    at_limit = (likelihood.low < likelihood.high) & (
        (stage.shapes <= likelihood.low + 100 * layout.step)
        | (stage.shapes >= likelihood.high - 100 * layout.step)
    )
    scale = units[:, None]
    observed, noise = stage.observed * scale, stage.variances * scale**2
    expected = expected * scale[:, None].astype(np.float32)
    common = axis_label, layout.model.edges, layout.cells, layout.components
    return [
        FitResult(
            label,
            place,
            bool(minima.converged[i]),
            "zfit" if minima.by_zfit[i] else "scoring",
            float(chi2[i]),
            int(ndf[i]),
            float(p_value[i]),
            float(misfit[i]),
            dict(
                zip(
                    layout.names,
                    zip(stage.shapes[i].tolist(), errors[i].tolist(), strict=True),
                    strict=True,
                )
            ),
            [layout.names[j] for j in np.flatnonzero(at_limit[i])],
            float(ratio[i]),
            Curves(*common, observed[i], noise[i], expected[i], units),
        )
        for i, (label, place) in enumerate(places)
    ]


def _dispersion(observed: Array, variances: Array) -> Array:
    """Variance over count for each histogram; weights make it differ from 1."""
    total = np.abs(observed.sum(axis=-1))
    return np.divide(variances.sum(axis=-1), total, out=np.ones_like(total), where=total > 0)


def _pearson(observed: Array, variances: Array, expected: Array) -> tuple[Array, Array, Array]:
    """For each fit: chi-squared, the number of groups in each cell, and the candidates."""
    unit = _dispersion(observed, variances)[..., None]
    observed, expected = observed / unit, expected / unit
    size = np.minimum(expected.clip(0), MIN_EXPECTED)
    group = np.minimum((size.cumsum(axis=-1) - size / 2) // MIN_EXPECTED, size.shape[-1] - 1)
    offsets = np.arange(0, size.size, size.shape[-1]).reshape(*size.shape[:-1], 1)
    seen, wanted = (
        np.bincount((group.astype(int) + offsets).ravel(), x.ravel(), size.size).reshape(size.shape)
        for x in (observed, expected)
    )
    usable = np.maximum(wanted, seen) >= MIN_EXPECTED / 4
    chi2 = np.where(usable, (seen - wanted) ** 2 / np.maximum(wanted, MIN_EXPECTED / 4), 0)
    return chi2.sum(axis=(1, 2)), usable.sum(axis=2), observed.sum(axis=(1, 2))
