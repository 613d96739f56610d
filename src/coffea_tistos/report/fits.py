"""The fits of a result: a map whose bins lead to them, their drawings, and their parameters."""

from collections.abc import Iterator, Sequence

import numpy as np

from .. import plots
from ..efficiency.estimate import Estimate
from ..fit.results import FitResult
from ..output.printing import Findings
from ..settings.look import Label
from ..tables import bin_labels, for_note
from .page import Link, Page
from .svg import fit_svg

MAX_FIT_PLOTS = 500
Named = list[tuple[str, FitResult]]  # with its dataset or category


def titled(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def fits_of(result: Findings, name: str = "") -> Named:
    inner = (
        own for key, part in result.datasets.items() for own in fits_of(part, titled(name, key))
    )
    return [*((name, fit) for fit in result.fits if fit.curves), *inner]


def show_fits(page: Page, result: Findings, name: str, *place: object) -> None:
    """`place` tells its anchors from those of other results."""
    if not (every := fits_of(result)):
        return
    worst = sorted(every, key=lambda own: (own[1].converged, not own[1].problems))[:MAX_FIT_PLOTS]
    shown = sorted(worst, key=lambda own: own[1].bin or ())
    anchors = {fit.bin: page.anchor(*place, fit.bin) for _, fit in shown}
    efficiency = next(iter(result.efficiencies.values()))
    if len(efficiency.axes) in (1, 2) and efficiency.value.size <= MAX_FIT_PLOTS:
        _show_links(page, efficiency, anchors, titled(efficiency.label, name))
    troubled = sum(bool(fit.problems) for _, fit in every)
    with page.folded(titled(name, f"{len(every)} fits", f"{troubled} with remarks")):
        if len(every) > MAX_FIT_PLOTS:
            page.paragraph(f"Only {MAX_FIT_PLOTS} fits are drawn, those with problems first.")
        for dataset, fit in shown:
            caption = "; ".join([titled(dataset, fit.title), *fit.problems])
            page.drawing(caption, fit_svg(fit.drawn), anchors.pop(fit.bin, ""))
        for dataset, part in {"": result, **result.datasets}.items() if page.everything else ():
            if part.fits:
                page.table(titled("Fits", name, dataset), part.fits.table())
        page.save(titled("Fits", name), fit_figures(shown))


def _show_links(
    page: Page, own: Estimate, anchors: dict[tuple[int, ...] | None, str], caption: str
) -> None:
    first, *second = own.axes
    low, high = np.nanmin(own.value, initial=1), np.nanmax(own.value, initial=0)
    shades, cells = (own.value - low) / max(high - low, 1e-9), for_note(own)

    def link(*i: int) -> Link:
        text = cells[i] if own.status[i] == "ok" else f"{cells[i]} {own.status[i]}"
        return Link(text, anchors.get(i, ""), float(shades[i]) if np.isfinite(shades[i]) else None)

    columns = bin_labels(second[0]) if second else [own.label]
    rows = (
        [Link(label), *(link(i, j) if second else link(i) for j in range(len(columns)))]
        for i, label in enumerate(bin_labels(first))
    )
    corner = " \\ ".join(axis.label for axis in own.axes)
    page.grid(f"{caption}; each bin leads to its fit", [corner, *columns], rows)


def fit_figures(
    fits: Sequence[tuple[str, FitResult]], label: Label | None = None
) -> Iterator["plots.Figure"]:
    canvases: dict[str, plots.FitFigure] = {}
    for name, fit in fits:
        key = repr(((curves := fit.drawn).cells, curves.components, curves.edges[[0, -1]]))
        if key not in canvases:
            canvases[key] = plots.FitFigure(curves)
        yield canvases[key].show(curves, titled(name, fit.title), fit.heading(label))
