"""What surrounds the points: the experiment's label, the description, the legend, and panels."""

import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib.axis
import mplhep
import numpy as np
from matplotlib.axes import Axes
from matplotlib.gridspec import GridSpec, SubplotSpec
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from ..markup import for_plot
from ..settings import Axis
from ..settings.look import Label
from ..stats import Array, finite_edges

WIDTH = 84  # characters in a line of the description


def drawn_edges(axis: Axis, *, log: bool = False) -> Array:
    """On a logarithmic scale, the first bin starts above zero."""
    edges = finite_edges(axis.edges)
    return edges.clip(edges[edges > 0][0] / 2) if log and edges[0] <= 0 < edges[-1] else edges


def label_axis(side: matplotlib.axis.Axis, axis: Axis) -> None:
    side.set_label_text(for_plot(axis.label))
    if not axis.traits.ordered:
        side.set_ticks(np.arange(len(axis)) + 0.5, [for_plot(str(name)) for name in axis])
        side.set_ticks([], minor=True)


def make_logarithmic(ax: Axes, which: str) -> None:
    """With plain numbers, also between the powers of ten where there are few of those."""
    ax.set(**{f"{which}scale": "log"})
    low, high = (side := getattr(ax, f"{which}axis")).get_view_interval()
    side.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    side.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    side.set_minor_formatter(NullFormatter())


def add_label(ax: Axes, label: Label | str | None) -> None:
    if label is None or not (own := Label.parse(label).of()).name:
        return
    parts = (
        [rf"{own.luminosity:g} $\mathrm{{fb}}^{{-1}}$"] if isinstance(own.luminosity, float) else []
    )
    parts += [f"({own.energy:g} TeV)" if parts else f"{own.energy:g} TeV"] if own.energy else []
    texts = {"exp": for_plot(own.name), "llabel": for_plot(own.text), "rlabel": " ".join(parts)}
    mplhep.label.exp_label(
        ax=ax, loc=0, data=True, fontsize=(15, 12, 11, 11), scilocator_adjust=False, **texts
    )


def _lines(description: Sequence[str]) -> list[str]:
    return [
        own
        for text in description
        for own in textwrap.wrap(text, WIDTH, max_lines=2, placeholder=" ...")
    ]


def add_legend(
    ax: Axes, description: Sequence[str] = (), handles: Sequence[Any] | None = None
) -> None:
    """At the top, where the axis is extended so that it hides no point."""
    handles, lines = handles or ax.get_legend_handles_labels()[0], _lines(description)
    if not (handles or lines):
        return
    n = max(1, 66 // (max((len(str(own.get_label())) for own in handles), default=0) + 6))
    title = for_plot("\n".join(lines)) or None
    sizes: dict[str, Any] = {
        "fontsize": 10,
        "title_fontsize": 9,
        "columnspacing": 1,
        "handletextpad": 0.4,
    }
    ax.legend(
        handles=handles,
        title=title,
        loc="upper left",
        ncols=n,
        frameon=False,
        alignment="left",
        **sizes,
    )
    height = 72 * ax.get_position().height * ax.get_figure(root=True).get_figheight()  # type: ignore[union-attr]
    share = min((16 + 11 * len(lines) + 15 * -(-len(handles) // n)) / height, 0.6)
    ax.autoscale(axis="y")
    scale = ax.yaxis.get_transform()
    low, high = scale.transform(np.array(ax.get_ylim()))
    if "fficiency" in ax.get_ylabel() and ax.get_yscale() == "linear":
        ax.yaxis.set_major_formatter(
            FuncFormatter(lambda y, _: f"{y:.4g}" if y <= 1 + 1e-9 else "")
        )
    ax.set_ylim(*scale.inverted().transform(np.array([low, low + (high - low) / (1 - share)])))


def add_caption(ax: Axes, description: Sequence[str]) -> None:
    """Beneath a map, which has no room inside."""
    if lines := _lines(description):
        place = {"xy": (0, 0), "xycoords": ("axes fraction", ax.xaxis.label), "xytext": (0, -2)}
        options: dict[str, Any] = place | {"textcoords": "offset points", "va": "top", "size": 9}
        ax.annotate(for_plot("\n".join(lines)), **options)


def place_of(ax: Axes) -> SubplotSpec:
    left, bottom, right, top = ax.get_position().extents
    return (
        ax.get_subplotspec()
        or GridSpec(1, 1, ax.get_figure(root=True), left, bottom, right, top)[0]
    )


def with_ratio_panel(ax: Axes) -> Axes:
    """Shrink these axes, and return a low panel beneath them."""
    grid = place_of(ax).subgridspec(2, 1, height_ratios=[3, 1.2], hspace=0.04)
    ax.set_subplotspec(grid[0])
    ax.tick_params(labelbottom=False)
    bottom = ax.figure.add_subplot(grid[1], sharex=ax)
    bottom.axhline(1, color="0.6", lw=1)
    return bottom
