"""What became of a fit."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from .. import plots, tables
from ..errors import AbsentError
from ..stats import Array
from ..stats.curves import Curves

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class FitResult(tables.Tabular):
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
    curves: Curves | None = field(default=None, compare=False)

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

    @property
    def title(self) -> str:
        outcome = f"chi2/ndf = {self.chi2:.0f}/{self.ndf}" if self.converged else "FAILED"
        return f"{self.label}:  {outcome}"

    def plot(self) -> "Figure":
        """Each cell's data, model and pulls."""
        return plots.FitFigure(self._curves(), plots.new_figure).show(self._curves(), self.title)

    def table(self) -> tables.Table:
        return tables.of_fit(self)

    def _curves(self) -> Curves:
        if self.curves is None:
            raise AbsentError("a saved result holds no curves; estimate again from the counts")
        return self.curves


class Fits(tables.Tabular, list[FitResult]):
    """A list that prints with a row for each fit."""

    def table(self) -> tables.Table:
        return tables.of_fits(self)
