"""Values in bins: points, maps, and data against simulation."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import mplhep
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D

from ..errors import InputError
from ..markup import for_plot
from ..settings import Axis
from ..settings.axes import position_of
from ..settings.look import Label
from ..stats import Array, Status
from ..tables import Binned, ranges
from .figures import new_figure
from .frames import (
    add_caption,
    add_label,
    add_legend,
    drawn_edges,
    label_axis,
    make_logarithmic,
    with_ratio_panel,
)

MAX_ANNOTATED = 80
MARKERS = "osD^vPX"
Sums = tuple[Axis, Array, Array]  # of weights and of their squares


class Frame(NamedTuple):
    """`description` is by default the estimate's own, but none on axes that hold something."""

    experiment: Label | str | None = None
    description: Sequence[str] | None = None
    logx: bool = False
    logy: bool = False


def draw(
    ax: Axes | None,
    binned: Binned,
    frame: Frame,
    by: str | None = None,
    ratio: bool = False,
    **options: Any,
) -> Axes:
    if len(binned.axes) not in (1, 2):
        raise InputError(f"cannot plot {len(binned.axes)} axes; project onto one or two")
    if (by and len(binned.axes) == 1) or (
        ratio and not (binned.compared and (by or len(binned.axes) == 1))
    ):
        raise InputError(
            "`by` needs two axes; `ratio` needs a scale factor, in one axis or with `by`"
        )
    ax = ax or new_figure(**{"figsize": (6.4, 5.6)} if ratio else {}).subplots()
    description = frame.description
    if description is None:
        description = () if ax.has_data() else binned.description
    if len(binned.axes) == 2 and not by:
        _draw_map(ax, binned, frame, **options)
        add_caption(ax, description)
    else:
        handles = _draw_curves(ax, binned, frame, by, ratio, options)
        if description or by or ratio or ax.get_legend():
            add_legend(ax, description or _title_of(ax), handles)
    add_label(ax, frame.experiment)
    return ax


def _title_of(ax: Axes) -> list[str]:
    legend = ax.get_legend()
    return legend.get_title().get_text().replace(r"\$", "$").splitlines() if legend else []


def _draw_curves(
    ax: Axes, binned: Binned, frame: Frame, by: str | None, ratio: bool, options: dict[str, Any]
) -> list[Any] | None:
    """Returns the legend's entries, if they are not those of the axes."""
    at, shown = position_of(binned.axes, by) if by else 1, binned.compared if ratio else [binned]
    axis, names = binned.axes[1 - at], ranges(binned.axes[at]) if by else [""]
    bottom, options = with_ratio_panel(ax) if ratio else None, normalize_kwargs(options, Line2D)
    for i, name in enumerate(names):
        rows: Any = np.s_[:] if not by else np.s_[:, i] if at else np.s_[i]
        look = (
            {
                "color": f"C{i}",
                "marker": MARKERS[i % 7],
                "label": name,
                "markersize": max(7 - 1.5 * i, 3),
            }
            if by
            else {}
        )
        look = ({"color": "black"} if ratio else {}) | look | options
        _draw_row(ax, axis, shown[0], rows, frame, look)
        if bottom:
            second = {"label": "", "fillstyle": "none", "alpha": 0.75} | (
                {} if by else {"color": "C0"}
            )
            _draw_row(ax, axis, shown[1], rows, frame, look | second)
            _draw_row(bottom, axis, binned, rows, frame, look | {"label": ""})
    ax.set_ylabel(for_plot(shown[0].label))
    for which in "x" * (frame.logx and axis.traits.ordered) + "y" * frame.logy:
        make_logarithmic(ax, which)
    if not bottom:
        return None
    ax.set_xlabel("")
    bottom.set_ylabel("Data / sim.", loc="center")
    keys: dict[str, Any] = {
        "Data": (options.get("color", "black"), "full"),
        "Simulation": ("black" if by else "C0", "none"),
    }
    marks = [
        Line2D([], [], marker="o", ls="", ms=4, color=c, fillstyle=f, label=n)
        for n, (c, f) in keys.items()
    ]
    return [*ax.get_legend_handles_labels()[0], *marks]


def _draw_row(
    ax: Axes, axis: Axis, binned: Binned, rows: Any, frame: Frame, look: dict[str, Any]
) -> None:
    """A ring marks a status other than "ok", and a box the systematic uncertainty."""
    value, flagged = binned.value[rows], binned.status[rows] != Status.OK
    x = draw_points(ax, axis, value, binned.low[rows], binned.high[rows], log=frame.logx, **look)
    ax.plot(x[flagged], value[flagged], "o", color="crimson", ms=10, mew=0.7, fillstyle="none")
    if (systematic := binned.other_errors().get("syst")) is not None:
        edges, colour = drawn_edges(axis, log=frame.logx), ax.containers[-1][0].get_color()
        ends = ((value + sign * systematic[rows]).repeat(2) for sign in (-1, 1))
        ax.fill_between(edges.repeat(2)[1:-1], *ends, color=colour, alpha=0.2, lw=0)


def draw_curve(ax: Axes, x: Array, curve: Array, colour: Any) -> None:
    """`curve` has its values, and the bounds of its band."""
    ax.plot(x, curve[0], color=colour, lw=1.2)
    ax.fill_between(x, curve[1], curve[2], color=colour, alpha=0.25, lw=0)


def overlay(
    ax: Axes, curves: Mapping[str, Binned], frame: Frame | None = None, *, quantity: str = ""
) -> None:
    frame = frame or Frame()
    for i, (label, binned) in enumerate(curves.items()):
        look = {"label": label, "marker": MARKERS[i % 7], "fillstyle": "none" if i % 2 else "full"}
        _draw_curves(ax, binned, frame, None, False, look)
    ax.set_ylabel(quantity or ax.get_ylabel())
    add_legend(ax, frame.description or ())
    add_label(ax, frame.experiment)


def draw_points(
    ax: Axes,
    axis: Axis,
    value: Array,
    low: Array,
    high: Array,
    *,
    shift: float = 0.0,
    log: bool = False,
    **options: Any,
) -> Array:
    """Returns their positions. `shift` moves them from the centre by that part of a bin."""
    edges = drawn_edges(axis, log=log)
    x = edges[:-1] + np.diff(edges) * (0.5 + shift)
    errors = np.nan_to_num([value - low, high - value]).clip(0)
    usual = {"marker": "o", "linestyle": "none", "markersize": 4, "elinewidth": 1.1}
    options = ({"elinewidth": 1.1} if "fmt" in options else usual) | normalize_kwargs(
        options, Line2D
    )
    options["label"] = for_plot(str(options.get("label") or ""))
    ax.errorbar(x, value, errors, [x - edges[:-1], edges[1:] - x], **options)
    ax.set_xlim(edges[0], edges[-1])
    ax.margins(y=0.06)
    label_axis(ax.xaxis, axis)
    return x


def _draw_map(ax: Axes, binned: Binned, frame: Frame, **options: Any) -> None:
    """Undefined bins are grey, and a star marks other statuses that are not "ok".

    Bins of a small map are drawn equally large, so that each has room for its numbers.
    """
    axes, value, error = (
        binned.axes,
        binned.value,
        np.maximum(binned.high - binned.value, binned.value - binned.low),
    )
    small, logs = value.size <= MAX_ANNOTATED and max(value.shape) <= 16, (frame.logx, frame.logy)
    edges = [
        np.arange(len(own) + 1.0) if small else drawn_edges(own, log=log)
        for own, log in zip(axes, logs, strict=True)
    ]
    ax.set_facecolor("0.85")
    mesh = mplhep.hist2dplot(value, *edges, ax=ax, cbar=False, flow="none", **options).pcolormesh
    ax.figure.colorbar(mesh, ax=ax, label=for_plot(binned.label), pad=0.02)
    for side, axis, own, log in zip((ax.xaxis, ax.yaxis), axes, edges, logs, strict=True):
        if small:
            side.set_ticks(own, [f"{edge:g}".replace("inf", "∞") for edge in axis.edges])
            side.set_ticks([], minor=True)
        elif log:
            make_logarithmic(ax, "x" if side is ax.xaxis else "y")
        label_axis(side, axis)
    if small and len(axes[0]) > 6:
        ax.tick_params("x", labelrotation=45)
    others = binned.other_errors()
    for i, j in zip(*np.nonzero(np.isfinite(value) & small), strict=True):
        star = "*" if binned.status[i, j] != Status.OK else ""
        text = f"{value[i, j]:.3f}{star}\n±{error[i, j]:.3f}" + " stat" * bool(others)
        text += "".join(f"\n±{own[i, j]:.3f} {name}" for name, own in others.items())
        colour = (
            "white" if np.dot(mesh.to_rgba(value[i, j])[:3], [0.3, 0.6, 0.1]) < 0.5 else "black"
        )
        size = min(10, (48 if others else 80) / len(axes[0]), (55 if others else 85) / len(axes[1]))
        ax.text(
            i + 0.5,
            j + 0.5,
            text,
            ha="center",
            va="center",
            color=colour,
            size=size,
            in_layout=False,
        )


def draw_closure(
    ax: Axes | None, bins: Sequence[int], biases: Mapping[str, tuple[Array, Array]], **options: Any
) -> Axes:
    ax = ax or new_figure().subplots()
    ax.axhline(0, color="0.6", lw=1)
    for label, (bias, error) in biases.items():
        ax.errorbar(bins, bias, error, **dict[str, Any](marker="o", label=label) | options)
    ax.set(xscale="log", xlabel="Number of bins", ylabel="TISTOS minus true efficiency")
    ax.legend()
    return ax


def draw_comparison(top: Axes, title: str, data: Sums, *simulated: Sums, **options: Any) -> None:
    """Data against simulation, and against what that was before it was rescaled."""
    bottom, options = with_ratio_panel(top), {"color": "k"} | normalize_kwargs(options, Line2D)
    (axis, value, variance), (_, expected, noise), *before = data, *simulated
    edges, error = drawn_edges(axis), np.sqrt(variance)
    top.stairs(expected, edges, fill=True, color="C0", alpha=0.35, label="simulation")
    for _, plain, _ in before:
        top.stairs(plain, edges, color="C1", ls="--", label="not rescaled")
    draw_points(
        top, axis, value, value - error, value + error, **dict[str, Any](label="data") | options
    )
    inverse = 1 / np.where(expected > 0, expected, np.nan)
    band = np.nan_to_num(np.sqrt(noise) * inverse)
    bottom.stairs(1 + band, edges, baseline=1 - band, fill=True, color="C0", alpha=0.35)
    ratio, error = value * inverse, error * inverse
    draw_points(bottom, axis, ratio, ratio - error, ratio + error, **options)
    reach = np.clip(1.5 * np.quantile(np.nan_to_num(abs(ratio - 1) + error), 0.9), 0.03, 1)
    bottom.set(ylabel="Ratio", ylim=(1 - reach, 1 + reach))
    top.set(xlabel="", ylabel="Signal")
    add_legend(top, [title])
