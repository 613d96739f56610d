"""The parts of a report that show efficiencies, fits and bookkeeping."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from coffea_tistos import plots
from coffea_tistos.config.axes import bin_labels
from coffea_tistos.efficiency.estimates import TITLES, Estimate
from coffea_tistos.efficiency.systematics import Systematics
from coffea_tistos.files import PathLike
from coffea_tistos.fit.diagnostics import FitResult
from coffea_tistos.report.page import Page, number, write_page

if TYPE_CHECKING:
    from coffea_tistos.result import Result

MAX_FIT_PLOTS = 500


def write_result_report(path: PathLike, result: "Result", style: str) -> None:
    with write_page(path, "Efficiencies", style) as page:
        page.attention += [*result.notes, *result.statuses()]
        page.chapter("Efficiencies")
        show_efficiencies(page, result, "")
        if any(part.fits for part in (result, *result.datasets.values())):
            page.chapter("Fits")
            show_fits(page, result, "")
        page.chapter("Cut flow and settings")
        show_record(page, result, "")


def titled(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def show_efficiencies(page: Page, result: "Result", name: str) -> None:
    for line in result.heading():
        page.paragraph(line)
    page.table(titled("Totals and projections", name), *result.table())
    for axis in result.axes:
        with page.figure(titled(f"Efficiency against {axis.name}", name)) as figure:
            curves = {TITLES[kind]: e.project(axis.name) for kind, e in result.efficiencies.items()}
            overlay(figure.subplots(), curves, quantity="Efficiency")
    for efficiency in result.efficiencies.values():
        show_map(page, efficiency, titled(efficiency.label, name))
    if len(result.axes) > 1:
        with page.folded("Every bin"):
            for efficiency in result.efficiencies.values():
                show_numbers(page, titled(efficiency.label, name), Systematics.of(efficiency, {}))
    for axis in result.axes if result.datasets else ():
        kind = next(iter(result.efficiencies))
        with page.figure(titled(f"Datasets against {axis.name}", name)) as figure:
            overlay(
                figure.subplots(),
                {n: r[kind].project(axis.name) for n, r in result.datasets.items()},
            )


def show_map(page: Page, estimate: Estimate, caption: str) -> None:
    if len(estimate.axes) == 2 and np.isfinite(estimate.value).any():
        with page.figure(caption) as figure:
            estimate.plot(figure.subplots())


def overlay(ax: Any, estimates: Mapping[str, Estimate], *, quantity: str = "") -> None:
    for i, (label, estimate) in enumerate(estimates.items()):
        shift = 0.6 * ((i + 0.5) / len(estimates) - 0.5)
        estimate.plot(ax, label=label, shift=shift, marker="osD^v"[i % 5])
    if quantity:
        ax.set_ylabel(quantity)
    plots.legend_above(ax)


def show_numbers(page: Page, caption: str, systematics: Systematics) -> None:
    """A row for each bin, with the shift of each source if there are any."""
    estimate = systematics.nominal
    shifts = systematics.sources | (
        {"systematic": systematics.combined} if systematics.sources else {}
    )
    labels = [bin_labels(axis) for axis in estimate.axes]
    rows = (
        [
            *(own[i] for own, i in zip(labels, index, strict=True)),
            *(number(part[index], ".5f") for part in (estimate.value, estimate.low, estimate.high)),
            str(estimate.status[index]),
            *(number(shift[index], "+.5f") for shift in shifts.values()),
        ]
        for index in np.ndindex(estimate.value.shape)
    )
    names = [axis.name for axis in estimate.axes]
    page.table(caption, [*names, "value", "low", "high", "status", *shifts], rows)


def show_fits(page: Page, result: "Result", name: str) -> None:
    for dataset, part in result.datasets.items():
        show_fits(page, part, titled(name, dataset))
    fits = [fit for fit in result.fits if fit.curves is not None]
    if not fits:
        return
    troubled = sum(bool(fit.problems) for fit in fits)
    with page.folded(titled(name, f"{len(fits)} fits", f"{troubled} with problems")):
        page.table(titled("Fits", name), *_fit_table(fits))
        fits.sort(key=lambda fit: not fit.problems)
        if len(fits) > MAX_FIT_PLOTS:
            page.paragraph(f"Only {MAX_FIT_PLOTS} fits are drawn, those with problems first.")
        page.figures(titled("Fits", name), _fit_figures(fits[:MAX_FIT_PLOTS]))


def _fit_table(fits: list[FitResult]) -> tuple[list[str], list[list[str]]]:
    names = list(dict.fromkeys(name for fit in fits for name in fit.parameters))
    rows = [
        [
            fit.label,
            f"{fit.chi2:.0f}/{fit.ndf}",
            number(fit.p_value, ".2g"),
            "; ".join(fit.problems),
        ]
        + [
            "{:.6g} ± {:.2g}".format(*fit.parameters[n]) if n in fit.parameters else ""
            for n in names
        ]
        for fit in fits
    ]
    return ["fit", "chi2/ndf", "p", "problems", *names], rows


def _fit_figures(fits: list[FitResult]) -> Iterator[tuple[str, Any]]:
    canvases: dict[str, plots.FitFigure] = {}
    for fit in fits:
        curves: Any = fit.curves
        key = repr((curves.cells, curves.components, curves.edges[[0, -1]]))
        if key not in canvases:
            canvases[key] = plots.FitFigure(curves)
        yield "; ".join([fit.label, *fit.problems]), canvases[key].show(curves, fit.title)


def show_record(page: Page, result: "Result", name: str) -> None:
    flow, left, rows = result.record["flow"], result.record["flow"].get("read", 0), []
    for step, removed in flow.items():
        left -= 0 if step == "read" else removed
        if removed or step.startswith("cut"):
            rows.append([step, "" if step == "read" else str(removed), str(left)])
    page.table(titled("Cut flow", name), ["step", "removed", "left"], rows)
    with page.folded(titled("Settings, inputs and versions", name)):
        page.settings({key: part for key, part in result.record.items() if key != "flow"})
