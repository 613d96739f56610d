"""The figure of a fit: data, model and pulls for each cell."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ..markup import for_plot
from ..panels import Panel, panels_of
from ..stats import Array, Curves
from .figures import file_figure, new_figure
from .frames import place_of


class FitFigure:
    """Showing another fit in it is far quicker than anew. `ax` becomes its first panel."""

    def __init__(
        self, curves: Curves, ax: Axes | None = None, *, shown: bool = False, **options: Any
    ) -> None:
        n = len(curves.cells)
        if ax is None:
            width = 3.1 * n + 0.5
            figure = (new_figure if shown else file_figure)(figsize=(width, 3.9), layout="none")
            margins = {"left": 0.75 / width, "right": 1 - 0.15 / width, "top": 0.79, "bottom": 0.14}
            ax = figure.subplots(gridspec_kw=margins)
        self.figure: Any = ax.figure
        grid = place_of(ax).subgridspec(2, n, height_ratios=[3, 1], hspace=0.07, wspace=0.24)
        ax.set_subplotspec(grid[0, 0])
        others = [self.figure.add_subplot(grid[i]) for i in range(1, 2 * n)]
        self.panels = np.array([ax, *others]).reshape(2, n).T
        place: dict[str, Any] = {
            "xycoords": "axes fraction",
            "textcoords": "offset points",
            "size": 11,
        }
        self.title = ax.annotate("", (0, 1), (0, 26), annotation_clip=False, **place)
        self.heading = self.panels[-1, 0].annotate(
            "", (1, 1), (0, 42), ha="right", annotation_clip=False, **place
        )
        look = {
            "marker": "o",
            "linestyle": "",
            "color": "black",
            "markersize": 1.8,
        } | normalize_kwargs(options, Line2D)
        self.lines = [self._prepare(top, bottom, curves, look) for top, bottom in self.panels]
        top, bottom = self.panels[0]
        names = [for_plot(name) for name in curves.components]
        top.legend(self.lines[0][0], names, fontsize=8, loc="upper right", frameon=False)
        top.set_ylabel("Candidates / bin", size=10)
        bottom.set_ylabel("Pull", size=10, loc="center")
        bottom.set_yticks([-3, 3])
        bottom.yaxis.set_label_coords(-0.19, 0.5)
        for _, other in self.panels[1:]:
            other.yaxis.set_visible(False)

    @staticmethod
    def _prepare(top: Axes, bottom: Axes, curves: Curves, look: dict[str, Any]) -> tuple[Any, ...]:
        parts = [top.plot([], f"C{i + 1}--", lw=1.2)[0] for i in range(len(curves.components))]
        (bars,), (points,) = top.plot([], color=look["color"], lw=0.6), top.plot([], **look)
        (total,) = top.plot([], color="C0", lw=1.4)
        (pulls,) = bottom.plot([], color="0.35", lw=1.3, solid_capstyle="butt")
        top.set_title("", y=1, pad=4, size=10)
        top.xaxis.set_visible(False)
        top.locator_params("y", nbins=3)
        top.yaxis.set_label_coords(-0.19, 1)
        ticks = MaxNLocator(4, steps=[1, 2, 5], prune="both").tick_values(*curves.edges[[0, -1]])
        bottom.set(xticks=ticks, ylim=(-5, 5))
        bottom.set_title("", y=1)  # a fixed place saves searching for one
        bottom.set_xlabel(for_plot(curves.axis_label), size=10, loc="right")
        bottom.xaxis.set_label_coords(1, -0.42)
        for ax in (top, bottom):
            ax.minorticks_off()
            ax.tick_params(labelsize=9, length=4, top=False, right=False)
            ax.set_xlim(curves.edges[0], curves.edges[-1])
        return parts, bars, points, total, pulls

    def show(self, curves: Curves, title: str, heading: str = "") -> Figure:
        self.heading.set_text(for_plot(heading))
        self.title.set_text(for_plot(title))
        for (top, _), lines, panel in zip(self.panels, self.lines, panels_of(curves), strict=True):
            self._fill(top, lines, panel)
        return self.figure

    @staticmethod
    def _fill(top: Axes, lines: tuple[Any, ...], panel: Panel) -> None:
        parts, bars, points, total, pulls = lines
        x, data, error = panel.x, panel.data, panel.error

        def segments(start: Array, stop: Array) -> tuple[Array, Array]:
            return np.repeat(x, 3), np.column_stack([start, stop, stop * np.nan]).ravel()

        for line, values in zip(parts, panel.model, strict=True):
            line.set_data(x, values)
        total.set_data(x, panel.model.sum(axis=0))
        points.set_data(x[error > 0], data[error > 0])
        bars.set_data(*segments(data - error, data + error))
        pulls.set_data(*segments(0 * x, panel.pulls))
        top.title.set_text(panel.title)
        top.set_ylim(*panel.limits)
