"""`Result`: the efficiencies of one measurement, with all that is needed to trust them."""

from collections.abc import Iterator, Mapping
from typing import Literal

from . import tables
from .efficiency.estimate import Efficiency
from .errors import AbsentError, unknown
from .files import PathLike
from .fit.results import FitResult
from .output import printing, results
from .report.measurements import Look, write_result_report
from .settings.base import Several, Style, listed
from .settings.look import Label


class Result(printing.Findings, tables.Tabular, Mapping[str, Efficiency]):
    """A mapping from "tos", "tis" and "trig", or from "pass", to the signal's `Efficiency`.

    >>> result.tos.total, result.tos.project("B_PT").plot(), result.save("result.json")

    `components` has those of every component, and `counts` the signal in each category. `fits` has
    the whole sample's fit, then each bin's. `notes` say what needs attention, and the `record` how
    the result came about. A sum has the result of each of its `datasets`. With `adjust_for`,
    `plain` is the result without, and `adjustment` describes the models.
    """

    def __getitem__(self, kind: str) -> Efficiency:
        if kind not in self.efficiencies:
            raise unknown("efficiency", str(kind), self, "this result")
        return self.efficiencies[kind]

    def __iter__(self) -> Iterator[str]:
        return iter(self.efficiencies)

    def __len__(self) -> int:
        return len(self.efficiencies)

    @property
    def tos(self) -> Efficiency:
        return self["tos"]

    @property
    def tis(self) -> Efficiency:
        return self["tis"]

    @property
    def trig(self) -> Efficiency:
        return self["trig"]

    @property
    def passing(self) -> Efficiency:
        return self["pass"]

    def fit(self, *index: int) -> FitResult:
        """The fit of a bin, or without an index that of the whole sample."""
        for fit in self.fits:
            if fit.bin == (index or None):
                return fit
        raise AbsentError(f"there is no fit of the {f'bin {index}' if index else 'whole sample'}")

    @property
    def parameters(self) -> dict[str, tuple[float, float]]:
        """The whole sample's shape parameters, to serve as another fit's `reference`."""
        if not self.fit().converged:
            raise AbsentError("the fit to the whole sample did not converge")
        return self.fit().parameters

    def table(self) -> tables.Table:
        return printing.table(self)

    def to_dataframe(self) -> tables.Frame:
        """One row for each efficiency and bin."""
        import pandas as pd

        frames = {kind: part.to_dataframe() for kind, part in self.items()}
        return pd.concat(frames, names=["efficiency"]).reset_index(level=0).reset_index(drop=True)

    def report(
        self,
        path: PathLike,
        *,
        style: Style = "LHCb",
        label: Label | str | None = None,
        log_axes: Several[str] = (),
        outputs: Literal["note", "all"] = "note",
    ) -> None:
        """Write one HTML file, and a note's figures and tables, or all, into a folder beside it."""
        look = Look(Label.parse(label or {}), log_axes=listed(log_axes))
        write_result_report(path, self, style, look, outputs == "all")

    def save(self, path: PathLike) -> None:
        """Write versioned JSON, or a ROOT file that holds histograms and that JSON."""
        results.save(path, self)

    @classmethod
    def load(cls, path: PathLike) -> "Result":
        return results.load(path, cls)
