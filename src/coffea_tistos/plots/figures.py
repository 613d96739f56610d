"""Figures, their styles, and the figure of a fit."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import mplhep
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..errors import unknown
from ..stats import Array, Curves

STYLES = {"LHCb": "LHCb2", "CMS": "CMS", "ATLAS": "ATLAS", "ALICE": "ALICE", "plain": None}

# The experiments' styles are made for slides; this keeps their look at the size of a page.
_SIZES = {
    "figure.figsize": (6.4, 4.6), "font.size": 12, "axes.labelsize": 13, "axes.titlesize": 12,
    "xtick.labelsize": 11, "ytick.labelsize": 11, "legend.fontsize": 11, "axes.linewidth": 1.1,
    "legend.title_fontsize": 11, "lines.linewidth": 1.5, "lines.markersize": 5,
    "xtick.major.size": 7, "ytick.major.size": 7, "xtick.minor.size": 3.5, "ytick.minor.size": 3.5,
    "xtick.major.width": 1, "ytick.major.width": 1, "xtick.minor.width": 0.8,
    "ytick.minor.width": 0.8, "lines.markeredgewidth": 1, "errorbar.capsize": 0,
    "savefig.bbox": None, "figure.autolayout": False, "savefig.transparent": False,
    "savefig.dpi": 100, "figure.dpi": 100, "xtick.major.pad": 5, "ytick.major.pad": 5,
}  # fmt: skip


@contextmanager
def style(name: str) -> Iterator[None]:
    """Draw and save within this, in one of mplhep's experiment styles."""
    if name not in STYLES:
        raise unknown("style", name, STYLES)
    experiment = getattr(mplhep.style, str(STYLES[name]), {})
    with matplotlib.style.context([experiment, _SIZES]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


class _ShownOnce(Figure):
    def _repr_html_(self) -> str | None:
        """A notebook shows a cell's value, and then again every figure that is still open."""
        import matplotlib.pyplot as plt

        if "inline" in plt.get_backend():
            plt.close(self)
        return super()._repr_html_()


def new_figure(layout: Any = "constrained", **options: Any) -> Figure:
    """A figure that notebooks and `pyplot.show` display."""
    import matplotlib.pyplot as plt

    return plt.figure(layout=layout, FigureClass=_ShownOnce, **options)


def file_figure(layout: Any = "constrained", **options: Any) -> Figure:
    """A figure that is only saved, so it needs no screen and no closing."""
    return Figure(layout=layout, **options)


def literal(text: str) -> str:
    """Keep matplotlib from reading a user's text as a formula, or as a label to hide."""
    return text.replace("$", r"\$").replace("_", "\u200b_", text.startswith("_"))


def ratio_panels(figure: Figure) -> tuple[Axes, Axes]:
    """Axes, with a low panel for a ratio beneath them."""
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 1.2])
    bottom.axhline(1, color="0.6", lw=1)
    return top, bottom


class FitFigure:
    """Data, model and pulls for each cell. Showing another fit in it is far quicker than anew."""

    def __init__(self, curves: Curves, make_figure: Callable[..., Figure] = file_figure) -> None:
        n = len(curves.cells)
        width = 3.1 * n + 0.5
        self.figure = make_figure(figsize=(width, 3.6), layout="none")
        margins = {"left": 0.75 / width, "right": 1 - 0.15 / width, "top": 0.84, "bottom": 0.14}
        grid = margins | {"height_ratios": [3, 1], "hspace": 0.07, "wspace": 0.24}
        self.panels = self.figure.subplots(2, n, squeeze=False, gridspec_kw=grid).T
        self.title = self.figure.text(0.5, 0.94, "", ha="center", size=11)
        self.lines = []
        ticks = MaxNLocator(4, steps=[1, 2, 5], prune="both").tick_values(*curves.edges[[0, -1]])
        for cell, (top, bottom) in zip(curves.cells, self.panels, strict=True):
            parts = [top.plot([], f"C{i + 1}--", lw=1.2)[0] for i in range(len(curves.components))]
            (bars,) = top.plot([], color="black", lw=0.6)
            (points,) = top.plot([], "o", color="black", markersize=1.8)
            (total,) = top.plot([], color="C0", lw=1.4)
            (pulls,) = bottom.plot([], color="0.35", lw=1.3, solid_capstyle="butt")
            self.lines.append((parts, bars, points, total, pulls))
            top.set_title(literal(cell), y=1, pad=4, size=10)
            top.xaxis.set_visible(False)
            top.locator_params("y", nbins=3)
            bottom.set_xticks(ticks)
            bottom.set_ylim(-5, 5)
            bottom.set_title("", y=1)  # a fixed place saves searching for one
            top.yaxis.set_label_coords(-0.19, 1)
            bottom.set_xlabel(literal(curves.axis_label), size=10, loc="right")
            bottom.xaxis.set_label_coords(1, -0.42)
            for ax in (top, bottom):
                ax.minorticks_off()
                ax.tick_params(labelsize=9, length=4, top=False, right=False)
                ax.set_xlim(curves.edges[0], curves.edges[-1])
        top, bottom = self.panels[0]
        names = [literal(name) for name in curves.components]
        top.legend(self.lines[0][0], names, fontsize=8, loc="upper right", frameon=False)
        top.set_ylabel("Candidates / bin", size=10)
        bottom.set_ylabel("Pull", size=10, loc="center")
        bottom.set_yticks([-3, 3])
        bottom.yaxis.set_label_coords(-0.19, 0.5)
        for _, other in self.panels[1:]:
            other.yaxis.set_visible(False)

    def show(self, curves: Curves, title: str) -> Figure:
        centres = (curves.edges[1:] + curves.edges[:-1]) / 2
        density = np.median(np.diff(curves.edges)) / np.diff(curves.edges)  # bins can be uneven

        def segments(start: Array, stop: Array) -> tuple[Array, Array]:
            return np.repeat(centres, 3), np.column_stack([start, stop, stop * np.nan]).ravel()

        self.title.set_text(literal(title))
        for i, (parts, bars, points, total, pulls) in enumerate(self.lines):
            data, error = curves.observed[i] * density, np.sqrt(curves.variances[i]) * density
            model = curves.expected[i] * density
            for line, values in zip(parts, model, strict=True):
                line.set_data(centres, values)
            total.set_data(centres, model.sum(axis=0))
            points.set_data(centres[error > 0], data[error > 0])
            bars.set_data(*segments(data - error, data + error))
            pulls.set_data(*segments(0 * centres, curves.pulls[i]))
            highest = max((data + error).max(), model.sum(axis=0).max(), curves.units[i])
            self.panels[i, 0].set_ylim(min(data.min(), 0), 1.15 * highest)
        return self.figure
