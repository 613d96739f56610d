"""Drawing arrays with matplotlib and mplhep, both of which load on first use."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np

from coffea_tistos.errors import unknown
from coffea_tistos.stats import Array

Style = Literal["LHCb", "CMS", "ATLAS", "ALICE", "plain"]
STYLES = {"LHCb": "LHCb2", "CMS": "CMS", "ATLAS": "ATLAS", "ALICE": "ALICE", "plain": None}
MAX_ANNOTATED = 80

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
    import matplotlib.style
    import mplhep

    if name not in STYLES:
        raise unknown("style", name, STYLES)
    experiment = getattr(mplhep.style, str(STYLES[name]), {})
    with matplotlib.style.context([experiment, _SIZES]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def new_figure(**options: Any) -> Any:
    """A figure that notebooks and `pyplot.show` display."""
    import matplotlib.pyplot as plt

    return plt.figure(**{"layout": "constrained"} | options)


def file_figure(**options: Any) -> Any:
    """A figure that is only saved, so it needs no screen and no closing."""
    from matplotlib.figure import Figure

    options.setdefault("layout", "constrained")
    return Figure(**options)


def literal(text: str) -> str:
    """Keep matplotlib from reading a user's text as a formula, or as a label to hide."""
    return text.replace("$", r"\$").replace("_", "\u200b_", text.startswith("_"))


def drawn_edges(axis: Any) -> Array:
    """An open end is drawn as wide as the bin beside it."""
    edges = np.array(axis.edges, float)
    finite = edges[np.isfinite(edges)]
    widths = np.diff(finite) if len(finite) > 1 else [1.0]
    ends = (finite[0] - widths[0], finite[-1] + widths[-1]) if len(finite) else (0, 1)
    return np.nan_to_num(edges, neginf=ends[0], posinf=ends[1])


def label_axis(side: Any, axis: Any) -> None:
    side.set_label_text(literal(axis.label))
    if not axis.traits.ordered:
        side.set_ticks(np.arange(len(axis)) + 0.5, [literal(str(name)) for name in axis])
        side.set_ticks([], minor=True)


def draw_points(
    ax: Any,
    axes: Sequence[Any],
    value: Array,
    low: Array,
    high: Array,
    quantity: str,
    *,
    flagged: Array | None = None,
    label: str | None = None,
    shift: float = 0.0,
    **options: Any,
) -> None:
    """Values with their intervals. A ring marks those whose status is not "ok".

    `shift` moves the points by that part of a bin, to keep overlaid ones apart.
    """
    edges = drawn_edges(axes[0])
    x = edges[:-1] + np.diff(edges) * (0.5 + shift)
    errors = np.nan_to_num([value - low, high - value]).clip(0)
    defaults = {
        "marker": "o",
        "ls": "none",
        "markersize": 4,
        "elinewidth": 1.1,
        "label": label and literal(label),
    }
    ax.errorbar(x, value, errors, [x - edges[:-1], edges[1:] - x], **defaults | options)
    if flagged is not None:
        ax.plot(x[flagged], value[flagged], "o", color="crimson", markersize=11, fillstyle="none")
    ax.set_xlim(edges[0], edges[-1])
    ax.margins(y=0.06)
    label_axis(ax.xaxis, axes[0])
    ax.set_ylabel(literal(quantity))


def draw_map(
    ax: Any,
    axes: Sequence[Any],
    value: Array,
    low: Array,
    high: Array,
    quantity: str,
    *,
    flagged: Array | None = None,
    **options: Any,
) -> None:
    """A map in which undefined bins are grey, and a star marks other statuses that are not "ok".

    Bins of a small map are drawn equally large, so that each has room for its numbers.
    """
    import mplhep

    small = value.size <= MAX_ANNOTATED and max(value.shape) <= 16
    edges = [np.arange(len(axis) + 1.0) if small else drawn_edges(axis) for axis in axes]
    ax.set_facecolor("0.85")
    mesh = mplhep.hist2dplot(value, *edges, ax=ax, cbar=False, flow="none", **options).pcolormesh
    ax.figure.colorbar(mesh, ax=ax, label=literal(quantity), pad=0.02)
    for side, axis, own in zip((ax.xaxis, ax.yaxis), axes, edges, strict=True):
        if small:
            side.set_ticks(own, [f"{edge:g}" for edge in axis.edges])
            side.set_ticks([], minor=True)
        label_axis(side, axis)
    if small and len(axes[0]) > 6:
        ax.tick_params("x", labelrotation=45)
    for i, j in zip(*np.nonzero(np.isfinite(value) & small), strict=True):
        star = "*" if flagged is not None and flagged[i, j] else ""
        text = f"{value[i, j]:.3f}{star}\n±{(high[i, j] - low[i, j]) / 2:.3f}"
        colour = "white" if mesh.norm(value[i, j]) < 0.55 else "black"
        size = min(10, 75 / len(axes[0]), 90 / len(axes[1]))
        ax.text(i + 0.5, j + 0.5, text, ha="center", va="center", color=colour, size=size)


def legend_above(ax: Any) -> None:
    """Where it hides no point."""
    longest = max(map(len, ax.get_legend_handles_labels()[1]))
    columns = max(1, 56 // (longest + 6))
    ax.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False, borderaxespad=0.1
    )


def ratio_panels(figure: Any) -> tuple[Any, Any]:
    """Axes, with a low panel for a ratio beneath them."""
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 1.2])
    bottom.axhline(1, color="0.6", lw=1)
    return top, bottom


class FitFigure:
    """Data, model and pulls for each cell. Showing another fit in it is far quicker than anew."""

    def __init__(self, curves: Any, make_figure: Callable[..., Any] = file_figure) -> None:
        from matplotlib.ticker import MaxNLocator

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
            parts = [
                top.plot([], "--", color=f"C{i + 1}", lw=1.2)[0]
                for i in range(len(curves.components))
            ]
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
            bottom.set_xlabel(literal(curves.axis_label), size=10)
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

    def show(self, curves: Any, title: str) -> Any:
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
