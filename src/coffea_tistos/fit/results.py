"""What became of a fit."""

from dataclasses import dataclass, field
from typing import Any

from .. import plots, tables
from ..errors import AbsentError
from ..settings.look import Label
from ..stats import Array, Curves


@dataclass(frozen=True, repr=False)
class FitResult(tables.Tabular):
    """The fit of a `bin`, or without one of the whole sample. `parameters` have values and errors.

    `chi2` is Pearson's, on mass bins that are grouped until they expect about ten candidates.
    """

    label: str
    bin: tuple[int, ...] | None
    converged: bool
    minimiser: str
    chi2: float
    ndf: int
    p_value: float
    misfit: float  # the relative deviation from the model that chance does not explain
    parameters: dict[str, tuple[float, float]]
    at_limit: list[str]
    error_over_bound: float  # of the signal yield, over the least that known shapes allow (Punzi)
    curves: Curves | None = field(default=None, compare=False)
    efficiency: tables.Binned | None = field(default=None, compare=False)  # of which it gave a bin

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
    def drawn(self) -> Curves:
        if self.curves is None:
            raise AbsentError("a saved result holds no curves; estimate again from the counts")
        return self.curves

    @property
    def pulls(self) -> Array:
        return self.drawn.pulls

    @property
    def title(self) -> str:
        outcome = f"χ²/ndf = {self.chi2:.0f}/{self.ndf}" if self.converged else "FAILED"
        if self.efficiency is None:
            return f"{self.label}:  {outcome}"
        whole, index = self.efficiency, self.bin or ()
        name = whole.label + " from all bins" * (self.bin is None)
        return f"{self.label}:  {outcome},  {name} {tables.note_cell(whole, index)}"

    def plot(
        self,
        ax: "plots.Axes | None" = None,
        *,
        experiment: Label | str | None = None,
        **options: Any,
    ) -> "plots.Figure":
        """Each cell's data, model and pulls, in the place of `ax`. `options` go to matplotlib."""
        figure = plots.FitFigure(self.drawn, ax, shown=True, **options)
        return figure.show(self.drawn, self.title, self.heading(experiment))

    def heading(self, experiment: Label | str | None) -> str:
        """With its trigger's lines."""
        own = Label.parse(experiment or {})
        lines = self.efficiency.description[:1] if self.efficiency else ()
        return ", ".join([f"{own.name} {own.text}"] * bool(own.name) + [f"{x:.80}" for x in lines])

    def table(self) -> tables.Table:
        rows = [[name, f"{v:.6g}", f"{error:.2g}"] for name, (v, error) in self.parameters.items()]
        title = f"{self.title}, p = {tables.number(self.p_value, '.2g')}"
        return tables.Table(["parameter", "value", "error"], rows, [title], self.problems)


class Fits(tables.Tabular, list[FitResult]):
    """A list that prints with a row for each fit."""

    def table(self) -> tables.Table:
        names, rows = list(dict.fromkeys(name for fit in self for name in fit.parameters)), []
        for fit in self:
            found = {name: "{:.6g} ± {:.2g}".format(*own) for name, own in fit.parameters.items()}
            quality = f"{fit.chi2:.0f}/{fit.ndf}", tables.number(fit.p_value, ".2g")
            values = (found.get(name, "") for name in names)
            rows.append([fit.label, *quality, "; ".join(fit.problems), *values])
        return tables.Table(["fit", "chi2/ndf", "p", "problems", *names], rows)
