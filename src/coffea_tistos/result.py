"""`Result`: the efficiencies of one measurement, with all that is needed to trust them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from coffea_tistos.background.yields import SWeights
from coffea_tistos.config.axes import bin_labels, describe_axis, to_axis
from coffea_tistos.efficiency.estimates import TITLES, Efficiency
from coffea_tistos.errors import InputError, unknown
from coffea_tistos.files import PathLike, check_writable, read_json, write_json
from coffea_tistos.fit.diagnostics import FitResult
from coffea_tistos.plots import Style
from coffea_tistos.report.measurements import write_result_report
from coffea_tistos.stats.status import MEANINGS
from coffea_tistos.tables import html_table, text_table

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
SUFFIXES = (".json", ".root")


@dataclass(repr=False, eq=False)
class Result:
    """`result.tos`, `.tis` and `.trig`, or `.passing` for tag and probe, are the signal's.

    Attributes
    ----------
    components
        The efficiencies of each component by kind, the signal's first.
    counts
        The signal's `value` and `variance` in each category and bin, and their `projections`.
    fits
        The fit to the whole sample, then that of each bin.
    notes
        What needs attention.
    record
        The settings, lines, cut flow, inputs and package versions.
    datasets
        For a sum of datasets, the result of each.
    """

    axes: tuple[Any, ...]
    components: dict[str, dict[str, Efficiency]]
    counts: dict[str, dict[str, Any]]
    fits: list[FitResult]
    notes: list[str]
    record: dict[str, Any]
    datasets: dict[str, "Result"] = field(default_factory=dict)
    sweights: SWeights | None = None

    @property
    def efficiencies(self) -> dict[str, Efficiency]:
        return next(iter(self.components.values()))

    def __getitem__(self, kind: str) -> Efficiency:
        if kind not in self.efficiencies:
            raise unknown("efficiency", kind, self.efficiencies, "this result")
        return self.efficiencies[kind]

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
        raise InputError(
            f"there is no fit of {f'the bin {index}' if index else 'the whole sample'}"
        )

    @property
    def parameters(self) -> dict[str, tuple[float, float]]:
        """The whole sample's shape parameters, to serve as another fit's `reference`."""
        if not self.fit().converged:
            raise InputError("the fit to the whole sample did not converge")
        return self.fit().parameters

    def to_dataframe(self) -> "pd.DataFrame":
        """One row for each efficiency and bin."""
        import pandas as pd

        frames = {kind: part.to_dataframe() for kind, part in self.efficiencies.items()}
        return pd.concat(frames, names=["efficiency"]).reset_index(level=0).reset_index(drop=True)

    def table(self) -> tuple[list[str], Iterator[list[str]]]:
        def rows() -> Iterator[list[str]]:
            parts = self.efficiencies.values()
            yield ["total", "", *(part.total.cell() for part in parts)]
            for axis in self.axes:
                for i, label in enumerate(bin_labels(axis)):
                    cells = (part.project(axis.name).cell((i,)) for part in parts)
                    yield ["" if i else axis.name, label, *cells]

        return ["", "", *(TITLES[kind] for kind in self.efficiencies)], rows()

    def heading(self) -> list[str]:
        settings, flow = self.record["settings"], self.record["flow"]
        lines = [f"{TITLES[role]}: {text}" for role, text in self.record["expressions"].items()]
        if flow:
            removed = {reason: n for reason, n in flow.items() if n and reason != "read"}
            kept = (
                f"{flow['read'] - sum(removed.values()):,} of {flow['read']:,} candidates counted"
            )
            lines.append(
                "; ".join([kept, *(f"{n:,} {_removed_by(r)}" for r, n in removed.items())])
            )
        interval = f"{100 * settings['confidence']:g}% {settings['interval']} intervals"
        return [*lines, f"Method: {settings['background']['method']}; {interval}"]

    def statuses(self) -> list[str]:
        """Each status other than "ok" that occurs, with where and what it means."""
        found: dict[str, list[str]] = {}
        for kind, efficiency in self.efficiencies.items():
            for status, n in Counter(efficiency.status.ravel()).items():
                found.setdefault(status, []).append(
                    f"{TITLES[kind]} in {n} of {efficiency.status.size} bins"
                )
            for part in (efficiency.total, *efficiency.projections.values()):
                for status in np.unique(part.status):
                    found.setdefault(status, [])
        return [
            f"{', '.join([status, *found[status]])}: {meaning}."
            for status, meaning in MEANINGS.items()
            if status in found
        ]

    def __repr__(self) -> str:
        remarks = [f"* {remark}" for remark in (*self.notes, *self.statuses())]
        parts = "\n".join(self.heading()), text_table(*self.table()), "\n".join(remarks)
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        heading = "<br>".join(map(escape, self.heading()))
        remarks = "".join(
            f"<li>{escape(remark)}</li>" for remark in (*self.notes, *self.statuses())
        )
        return f"<p>{heading}</p>{html_table(*self.table())}<ul>{remarks}</ul>"

    def to_dict(self) -> dict[str, Any]:
        stored = {
            name: {kind: part.to_dict() for kind, part in parts.items()}
            for name, parts in self.components.items()
        }
        signal = next(iter(stored))
        return {
            "format": FORMAT,
            "kind": "a result",
            "axes": [describe_axis(axis) for axis in self.axes],
            "signal": signal,
            "efficiencies": stored.pop(signal),
            "counts": self.counts,
            "notes": self.notes,
            "other_components": stored,
            "fits": [fit.to_dict() for fit in self.fits],
            "sweights": self.sweights and vars(self.sweights),
            "record": self.record,
            "datasets": {name: result.to_dict() for name, result in self.datasets.items()},
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Result":
        axes = tuple(map(to_axis, stored["axes"]))
        confidence = stored["record"]["settings"]["confidence"]
        components = {stored["signal"]: stored["efficiencies"]} | stored["other_components"]
        table = stored["sweights"]
        return cls(
            axes,
            {
                name: {
                    k: Efficiency.from_dict(part, k, axes, confidence) for k, part in parts.items()
                }
                for name, parts in components.items()
            },
            _arrays(stored["counts"]),
            [FitResult.from_dict(fit) for fit in stored["fits"]],
            stored["notes"],
            stored["record"],
            {name: cls.from_dict(part) for name, part in stored["datasets"].items()},
            table and SWeights(**table | {key: np.array(table[key]) for key in ("edges", "table")}),
        )

    def save(self, path: PathLike) -> None:
        """Write versioned JSON, or a ROOT file that holds histograms and that JSON."""
        check_destination(path, self.axes)
        check_writable(path, [entry["path"] for entry in self.record["inputs"]])
        if Path(path).suffix == ".json":
            write_json(path, self.to_dict())
        else:
            from coffea_tistos.output.root import write_root

            write_root(path, self.to_dict())

    def report(self, path: PathLike, *, style: Style = "LHCb") -> None:
        """Write one HTML file, and its figures and tables into a folder beside it."""
        write_result_report(path, self, style)

    @classmethod
    def load(cls, path: PathLike) -> "Result":
        if Path(path).suffix == ".root":
            from coffea_tistos.output.root import read_root

            return cls.from_dict(read_root(path, "a result", FORMAT))
        return cls.from_dict(read_json(path, "a result", FORMAT))


def check_destination(path: PathLike, axes: tuple[Any, ...]) -> None:
    if Path(path).suffix not in SUFFIXES:
        raise InputError(f"cannot write {path}: a result is {' or '.join(SUFFIXES)}")
    if Path(path).suffix == ".root" and len(axes) > 3:
        raise InputError(f"cannot write {path}: ROOT histograms have at most 3 axes; use .json")


def _arrays(stored: Any) -> Any:
    if isinstance(stored, dict):
        return {key: _arrays(part) for key, part in stored.items()}
    return np.array(stored, float)


def _removed_by(reason: str) -> str:
    return reason.replace("cut: ", "fail ", 1) if reason.startswith("cut: ") else reason
