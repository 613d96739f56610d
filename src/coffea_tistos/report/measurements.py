"""The parts of a report that show efficiencies and bookkeeping."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .. import plots
from ..counts import Loss
from ..efficiency.closure import Closure
from ..efficiency.estimate import Estimate
from ..files import PathLike, check_writable, protecting
from ..folders import Folder
from ..output import printing
from ..output.printing import Findings
from ..settings import Axis
from ..settings.look import Label
from ..stats import Array
from ..tables import TITLES, Table, every_bin, note_table, number
from . import concerns
from .fits import fit_figures, fits_of, show_fits, titled
from .page import Link, Page, write_page

MAX_CURVES = 6


@dataclass(frozen=True)
class Look:
    """The label of one sample's figures, its name, and the axes that are logarithmic."""

    label: Label
    sample: str = ""
    log_axes: Collection[str] = ()

    def frame(self, own: Estimate, *axes: Axis) -> "plots.Frame":
        logs = [axis.name in self.log_axes for axis in axes]
        return plots.Frame(self.label, [*filter(None, [self.sample]), *own.description], *logs)


def files_of(report: PathLike) -> Folder:
    """The folder of a report's figures and tables."""
    check_writable(path := Path(report))
    return Folder(path.with_name(f"{path.stem}-files"), ours=path.exists())


def write_result_report(
    path: PathLike, result: Findings, style: str, look: Look, everything: bool
) -> None:
    look, efficiencies = replace(look, label=look.label.of(style)), result.efficiencies
    with (
        protecting(*result.record.paths),
        files_of(path).rewritten() as files,
        write_page(path, "Efficiencies", style, files, everything=everything) as page,
    ):
        page.chapter("Results", names_files=False)
        totals = {TITLES[kind]: own.total for kind, own in efficiencies.items()}
        page.table("Total efficiencies", note_table(totals), "totals")
        page.attention(concerns.grouped(concerns.in_result(result, Link("", page.anchor("bins")))))
        page.section("In bins", page.anchor("bins"))
        first = next(iter(efficiencies.values()))
        show_main_figures(page, first, look, "", "")
        if result.axes:
            show_bins(
                page,
                "Efficiencies in bins",
                {TITLES[k]: own for k, own in efficiencies.items()},
                "bins",
            )
        if everything:
            show_efficiencies(page, result, look)
        if fits := fits_of(result):
            page.chapter("Fits", names_files=False)
            show_fits(page, result, "")
            page.save(
                "The fit of the whole sample",
                fit_figures([own for own in fits if own[1].bin is None], look.label),
                "fit",
            )
        page.chapter("Cut flow and settings", names_files=False)
        show_record(page, result, "")


def show_main_figures(
    page: Page,
    own: Estimate,
    look: Look,
    caption: str,
    name: str,
    projections: Sequence[Estimate] = (),
) -> None:
    """Curves against the first axis, and the map of two. A scale factor shows both its parts."""
    caption, ratio = titled(own.label, caption), bool(own.compared)
    projections = projections or [*getattr(own, "projections", {}).values()]
    is_few = len(own.axes) == 1 or (len(own.axes) == 2 and len(own.axes[1]) <= MAX_CURVES)
    for shown in [own] if is_few else projections:
        (axis, *second), suffix = shown.axes, "" if is_few else shown.axes[0].name
        band = "; boxes are systematic" * bool(shown.shifts)
        with page.axes(
            f"{caption}, against {axis.label}{band}",
            f"{name} curves {suffix}",
            figsize=(6.4, 5.6 if ratio else 4.6),
        ) as ax:
            plots.draw(ax, shown, look.frame(own, axis), second[0].name if second else None, ratio)
    show_map(page, own, look, caption, f"{name} map")


def show_map(page: Page, own: Estimate, look: Look, caption: str, for_note: str = "") -> None:
    if len(own.axes) == 2 and np.isfinite(own.value).any():
        with page.axes(caption, for_note, figsize=(6.4, 5.6)) as ax:
            plots.draw(ax, own, look.frame(own, *own.axes))


def show_bins(
    page: Page, caption: str, columns: Mapping[str, Estimate], for_note: str = ""
) -> None:
    """Rounded on the page and in LaTeX, and in full in the CSV file."""
    axes, numbers = next(iter(columns.values())).axes, dict[str, Array]()
    for name, own in columns.items():
        parts = {
            "": own.value,
            "low": own.low,
            "high": own.high,
            **own.other_errors(),
            "status": own.status,
        }
        numbers |= {f"{name} {key}".strip(): part for key, part in parts.items()}
    rows = ([*labels, *(str(own[i]) for own in numbers.values())] for i, labels in every_bin(axes))
    with page.folded(caption):
        page.table(
            caption, note_table(columns), for_note, Table([*(a.name for a in axes), *numbers], rows)
        )


def show_efficiencies(page: Page, result: Findings, look: Look) -> None:
    """Every kind, projection and dataset."""
    efficiencies, name = result.efficiencies, look.sample
    kind, first = next(iter(efficiencies.items()))
    for axis in result.axes:
        curves = {TITLES[kind]: own.project(axis.name) for kind, own in efficiencies.items()}
        with page.axes(titled(f"Efficiency against {axis.name}", name)) as ax:
            plots.overlay(ax, curves, look.frame(first, axis), quantity="Efficiency")
        show_bins(page, titled(f"Efficiencies against {axis.name}", name), curves)
        if parts := {
            n: own.efficiencies[kind].project(axis.name) for n, own in result.datasets.items()
        }:
            with page.axes(titled(f"Datasets against {axis.name}", name)) as ax:
                plots.overlay(ax, parts, look.frame(first, axis))
    for own in efficiencies.values():
        show_map(page, own, look, titled(own.label, name))


def show_closure(page: Page, closure: Closure, name: str) -> None:
    page.table(titled("TISTOS totals against the truth", name), closure.table())
    if page.everything:
        with page.axes(titled("Closure against the number of bins", name)) as ax:
            closure.plot(ax)


def show_record(page: Page, result: Findings, name: str) -> None:
    table, flow = printing.table(result), result.record.flow
    with page.folded(titled("Remarks, cut flow and settings", name)):
        for line in (*table.above, *table.remarks):
            page.paragraph(line)
        for role, each in result.adjustment.get("calibration", {}).items():
            cells = [[number(own, ".4f") for own in row] for row in each]
            caption = titled(f"The modelled chance of {TITLES[role]}", name)
            page.table(caption, Table(["predicted", "observed", "error"], cells))
        rows = [["read", "", str(left := flow.read)]] if flow.read else []
        for step, removed in flow.lost.items():
            if removed or step.loss == Loss.CUT:
                rows.append([str(step), str(removed), str(left := left - removed)])
        page.table(titled("Cut flow", name), Table(["step", "removed", "left"], rows))
        page.settings({key: part for key, part in result.record.to_dict().items() if key != "flow"})
