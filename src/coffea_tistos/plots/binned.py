"""Values in bins: points, maps, and data against simulation."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.axis
import mplhep
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..errors import InputError
from ..settings import Axis
from ..stats import Array, Status, finite_edges
from ..tables import Binned
from .figures import literal, new_figure, ratio_panels

MAX_ANNOTATED = 80
Sums = tuple[Axis, Array, Array]  # of weights and of their squares


def draw_bins(ax: Axes | None, binned: Binned, **options: Any) -> Axes:
    if len(binned.axes) not in (1, 2):
        raise InputError(f"cannot plot {len(binned.axes)} axes; project onto one or two")
    ax, flagged = ax or new_figure().subplots(), binned.status != Status.OK
    if len(binned.axes) == 2:
        _draw_map(ax, binned, flagged, **options)
        return ax
    x = draw_points(ax, binned.axes[0], binned.value, binned.low, binned.high, **options)
    ax.plot(x[flagged], binned.value[flagged], "o", color="crimson", ms=11, fillstyle="none")
    ax.set_ylabel(literal(binned.label))
    return ax


def draw_curve(ax: Axes | None, points: Binned, x: Array, curve: Array, **options: Any) -> Axes:
    """`curve` has its values, and the bounds of its band."""
    ax = draw_bins(ax, points, **options)
    colour = ax.containers[-1][0].get_color()
    ax.plot(x, curve[0], color=colour, lw=1.2)
    ax.fill_between(x, curve[1], curve[2], color=colour, alpha=0.25, lw=0)
    if options.get("label"):
        ax.legend(loc="lower right")
    return ax


def overlay(ax: Axes, curves: Mapping[str, Binned], *, quantity: str = "") -> None:
    for i, (label, binned) in enumerate(curves.items()):
        shift = 0.6 * ((i + 0.5) / len(curves) - 0.5)
        draw_bins(ax, binned, label=label, shift=shift, marker="osD^v"[i % 5])
    if quantity:
        ax.set_ylabel(quantity)
    # The legend goes above, where it hides no point.
    n = max(1, 56 // (max(map(len, ax.get_legend_handles_labels()[1])) + 6))
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=n, frameon=False, borderaxespad=0.1)


def drawn_edges(axis: Axis) -> Array:
    return finite_edges(axis.edges)


def label_axis(side: matplotlib.axis.Axis, axis: Axis) -> None:
    side.set_label_text(literal(axis.label))
    if not axis.traits.ordered:
        side.set_ticks(np.arange(len(axis)) + 0.5, [literal(str(name)) for name in axis])
        side.set_ticks([], minor=True)


def draw_points(
    ax: Axes, axis: Axis, value: Array, low: Array, high: Array, shift: float = 0.0, **options: Any
) -> Array:
    """Returns their positions. `shift` moves them by that part of a bin, to keep curves apart."""
    edges = drawn_edges(axis)
    x = edges[:-1] + np.diff(edges) * (0.5 + shift)
    errors = np.nan_to_num([value - low, high - value]).clip(0)
    options = {"marker": "o", "ls": "none", "markersize": 4, "elinewidth": 1.1, **options}
    options["label"] = literal(options.get("label") or "")
    ax.errorbar(x, value, errors, [x - edges[:-1], edges[1:] - x], **options)
    ax.set_xlim(edges[0], edges[-1])
    ax.margins(y=0.06)
    label_axis(ax.xaxis, axis)
    return x


def _draw_map(ax: Axes, binned: Binned, flagged: Array, **options: Any) -> None:
    """Undefined bins are grey, and a star marks other statuses that are not "ok".

    Bins of a small map are drawn equally large, so that each has room for its numbers.
    """
    axes, value, error = binned.axes, binned.value, (binned.high - binned.low) / 2
    small = value.size <= MAX_ANNOTATED and max(value.shape) <= 16
    edges = [np.arange(len(axis) + 1.0) if small else drawn_edges(axis) for axis in axes]
    ax.set_facecolor("0.85")
    mesh = mplhep.hist2dplot(value, *edges, ax=ax, cbar=False, flow="none", **options).pcolormesh
    ax.figure.colorbar(mesh, ax=ax, label=literal(binned.label), pad=0.02)
    for side, axis, own in zip((ax.xaxis, ax.yaxis), axes, edges, strict=True):
        if small:
            side.set_ticks(own, [f"{edge:g}" for edge in axis.edges])
            side.set_ticks([], minor=True)
        label_axis(side, axis)
    if small and len(axes[0]) > 6:
        ax.tick_params("x", labelrotation=45)
    others = binned.other_errors()
    for i, j in zip(*np.nonzero(np.isfinite(value) & small), strict=True):
        star = "*" if flagged[i, j] else ""
        text = f"{value[i, j]:.3f}{star}\n±{error[i, j]:.3f}" + " stat" * bool(others)
        text += "".join(f"\n±{own[i, j]:.3f} {name}" for name, own in others.items())
        colour = "white" if mesh.norm(value[i, j]) < 0.55 else "black"
        size = min(10, 75 / len(axes[0]), 90 / len(axes[1])) * (0.7 if others else 1)
        ax.text(i + 0.5, j + 0.5, text, ha="center", va="center", color=colour, size=size)


def draw_closure(
    ax: Axes | None, bins: Sequence[int], biases: Mapping[str, tuple[Array, Array]]
) -> Axes:
    ax = ax or new_figure().subplots()
    ax.axhline(0, color="0.6", lw=1)
    for label, (bias, error) in biases.items():
        ax.errorbar(bins, bias, error, marker="o", label=label)
    ax.set(xscale="log", xlabel="Number of bins", ylabel="TISTOS minus true efficiency")
    ax.legend()
    return ax


def draw_comparison(figure: Figure | None, title: str, data: Sums, *simulated: Sums) -> Figure:
    """Data against simulation, and against what that was before it was rescaled."""
    top, bottom = ratio_panels(figure := figure or new_figure())
    (axis, value, variance), (_, expected, noise), *before = data, *simulated
    edges, error = drawn_edges(axis), np.sqrt(variance)
    top.stairs(expected, edges, fill=True, color="C0", alpha=0.35, label="simulation")
    for _, plain, _ in before:
        top.stairs(plain, edges, color="C1", ls="--", label="not rescaled")
    draw_points(top, axis, value, value - error, value + error, color="k", label="data")
    inverse = 1 / np.where(expected > 0, expected, np.nan)
    band = np.nan_to_num(np.sqrt(noise) * inverse)
    bottom.stairs(1 + band, edges, baseline=1 - band, fill=True, color="C0", alpha=0.35)
    ratio, error = value * inverse, error * inverse
    draw_points(bottom, axis, ratio, ratio - error, ratio + error, color="k")
    reach = np.clip(1.5 * np.quantile(np.nan_to_num(abs(ratio - 1) + error), 0.9), 0.03, 1)
    bottom.set(ylabel="Ratio", ylim=(1 - reach, 1 + reach))
    top.set(xlabel="", ylabel="Signal", ylim=(None, 1.25 * top.get_ylim()[1]))
    top.legend(title=title, loc="best")
    return figure
