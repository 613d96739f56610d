"""The parts of a report that show efficiencies, fits and bookkeeping."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from .. import plots
from ..counts import Loss
from ..efficiency.closure import Closure
from ..efficiency.estimate import Estimate
from ..files import PathLike, check_writable, protecting
from ..fit.results import FitResult
from ..folders import Folder
from ..output import printing
from ..output.printing import Findings
from ..stats import Array
from ..tables import TITLES, Table, every_bin, number
from .page import Page, write_page

MAX_FIT_PLOTS = 500


def files_of(report: PathLike) -> Folder:
    """The folder of a report's figures and tables."""
    check_writable(path := Path(report))
    return Folder(path.with_name(f"{path.stem}-files"), ours=path.exists())


def write_result_report(path: PathLike, result: Findings, style: str) -> None:
    with (
        protecting(*result.record.paths),
        files_of(path).rewritten() as files,
        write_page(path, "Efficiencies", style, files) as page,
    ):
        page.attention += printing.remarks(result)
        page.chapter("Efficiencies")
        show_efficiencies(page, result, "")
        if any(part.fits for part in (result, *result.datasets.values())):
            page.chapter("Fits")
            show_fits(page, result, "")
        page.chapter("Cut flow and settings")
        show_record(page, result, "")


def titled(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def show_efficiencies(page: Page, result: Findings, name: str) -> None:
    table, efficiencies = printing.table(result), result.efficiencies
    for line in table.above:
        page.paragraph(line)
    page.table(titled("Totals and projections", name), table)
    for axis in result.axes:
        with page.axes(titled(f"Efficiency against {axis.name}", name)) as ax:
            curves = {TITLES[kind]: own.project(axis.name) for kind, own in efficiencies.items()}
            plots.overlay(ax, curves, quantity="Efficiency")
    for efficiency in efficiencies.values():
        show_map(page, efficiency, titled(efficiency.label, name))
    if len(result.axes) > 1:
        with page.folded("Every bin"):
            for efficiency in efficiencies.values():
                show_numbers(page, titled(efficiency.label, name), efficiency, {})
    for role, rows in result.adjustment.get("calibration", {}).items():
        cells = [[number(own, ".4f") for own in row] for row in rows]
        caption = titled(f"The modelled chance of {TITLES[role]}", name)
        page.table(caption, Table(["predicted", "observed", "error"], cells))
    first = next(iter(efficiencies))
    by_dataset = {dataset: own.efficiencies[first] for dataset, own in result.datasets.items()}
    for axis in result.axes if by_dataset else ():
        with page.axes(titled(f"Datasets against {axis.name}", name)) as ax:
            plots.overlay(ax, {n: own.project(axis.name) for n, own in by_dataset.items()})


def show_closure(page: Page, closure: Closure, name: str) -> None:
    page.table(titled("TISTOS totals against the truth", name), closure.table())
    with page.axes(titled("Closure against the number of bins", name)) as ax:
        closure.plot(ax)


def show_map(page: Page, estimate: Estimate, caption: str) -> None:
    if len(estimate.axes) == 2 and np.isfinite(estimate.value).any():
        with page.axes(caption) as ax:
            estimate.plot(ax)


def show_numbers(page: Page, caption: str, estimate: Estimate, shifts: Mapping[str, Array]) -> None:
    names, rows = [axis.name for axis in estimate.axes], []
    for i, labels in every_bin(estimate.axes):
        values = (number(part[i], ".5f") for part in (estimate.value, estimate.low, estimate.high))
        moved = (number(shift[i], "+.5f") for shift in shifts.values())
        rows.append([*labels, *values, str(estimate.status[i]), *moved])
    page.table(caption, Table([*names, "value", "low", "high", "status", *shifts], rows))


def show_fits(page: Page, result: Findings, name: str) -> None:
    for dataset, part in result.datasets.items():
        show_fits(page, part, titled(name, dataset))
    fits = sorted((fit for fit in result.fits if fit.curves), key=lambda fit: not fit.problems)
    if not fits:
        return
    troubled = sum(bool(fit.problems) for fit in fits)
    with page.folded(titled(name, f"{len(fits)} fits", f"{troubled} with problems")):
        page.table(titled("Fits", name), result.fits.table())
        if len(fits) > MAX_FIT_PLOTS:
            page.paragraph(f"Only {MAX_FIT_PLOTS} fits are drawn, those with problems first.")
        page.figures(titled("Fits", name), _fit_figures(fits[:MAX_FIT_PLOTS]))


def _fit_figures(fits: list[FitResult]) -> Iterator[tuple[str, "plots.Figure"]]:
    canvases: dict[str, plots.FitFigure] = {}
    for fit, curves in ((fit, fit.curves) for fit in fits if fit.curves):
        key = repr((curves.cells, curves.components, curves.edges[[0, -1]]))
        if key not in canvases:
            canvases[key] = plots.FitFigure(curves)
        yield "; ".join([fit.label, *fit.problems]), canvases[key].show(curves, fit.title)


def show_record(page: Page, result: Findings, name: str) -> None:
    rows = [["read", "", str(left := result.record.flow.read)]] if result.record.flow.read else []
    for step, removed in result.record.flow.lost.items():
        if removed or step.loss == Loss.CUT:
            rows.append([str(step), str(removed), str(left := left - removed)])
    page.table(titled("Cut flow", name), Table(["step", "removed", "left"], rows))
    with page.folded(titled("Settings, inputs and versions", name)):
        page.settings({key: part for key, part in result.record.to_dict().items() if key != "flow"})
