"""A fit as a few kilobytes of SVG. With matplotlib, many fits would be slow and large."""

from html import escape

import numpy as np

from ..markup import for_page
from ..panels import Panel, panels_of
from ..stats import Array, Curves

LEFT, WIDTH, TOP, HEIGHT, PULLS = 46, 240, 22, 130, 36
MAX_POINTS = 40


def fit_svg(curves: Curves) -> str:
    curves, step = curves.merged(MAX_POINTS), LEFT + WIDTH + 12
    ends, label = curves.edges[[0, -1]], for_page(curves.axis_label)
    parts = [
        f'<g transform="translate({LEFT + i * step} {TOP})">{_panel(own, ends, label)}</g>'
        for i, own in enumerate(panels_of(curves))
    ]
    each = enumerate(curves.components)
    names = "".join(
        _text(own, LEFT + WIDTH - 4, TOP + 13 * (i + 1), f"e c{i % 4}") for i, own in each
    )
    size = len(parts) * step, TOP + HEIGHT + PULLS + 20
    return f'<svg viewBox="0 0 {size[0]} {size[1]}" width="{size[0]}">{"".join(parts)}{names}</svg>'


def _text(text: str, x: int, y: int, kind: str = "") -> str:
    """The kind "e" ends at x."""
    return f'<text class="{kind}" x="{x}" y="{y}">{escape(text)}</text>'


def _panel(panel: Panel, ends: Array, label: str) -> str:
    x, (low, high) = np.rint(WIDTH * (panel.x - ends[0]) / np.ptp(ends)).astype(int), panel.limits

    def y(values: Array) -> Array:
        return np.rint(
            np.nan_to_num(HEIGHT * (high - values) / (high - low)).clip(0, HEIGHT)
        ).astype(int)

    def path(kind: str, steps: str) -> str:
        return f'<path class="{kind}" d="{steps.replace(" -", "-")}"/>'

    def line(kind: str, values: Array) -> str:
        return path(
            kind, "m" + " ".join(map(str, np.diff([x, y(values)], prepend=0).T.ravel().tolist()))
        )

    def bars(kind: str, rows: Array, start: Array, stop: Array) -> str:
        start, stop = start[rows], stop[rows]
        steps = np.diff(x[rows], prepend=0), start - np.append(0, stop[:-1]), stop - start
        return path(kind, "".join(f"m{a} {b}v{c}" for a, b, c in np.transpose(steps).tolist()))

    zero = np.full(len(x), HEIGHT + PULLS // 2)
    pulls = zero - np.rint(np.nan_to_num(panel.pulls).clip(-5, 5) * PULLS / 10).astype(int)
    foot = HEIGHT + PULLS + 14
    return "".join(
        [
            f'<path d="M0 0H{WIDTH}V{HEIGHT + PULLS}H0ZM0 {HEIGHT}H{WIDTH}"/>',
            *(line(f"c{i % 4}", own) for i, own in enumerate(panel.model)),
            line("t", panel.model.sum(axis=0)),
            bars("d", panel.error > 0, y(panel.data + panel.error), y(panel.data - panel.error)),
            bars("p", pulls != zero, zero, pulls),
            _text(panel.title, 0, -6)
            + _text(f"{high:.0f}" if 10 < high < 1e6 else f"{high:.2g}", -4, 10, "e"),
            _text("pull", -4, zero[0] + 4, "e") + _text(f"{ends[0]:g}", 0, foot),
            _text(f"{label}   {ends[1]:g}", WIDTH, foot, "e"),
        ]
    )
