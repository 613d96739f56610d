from .binned import (
    Axes,
    draw_bins,
    draw_closure,
    draw_comparison,
    draw_curve,
    drawn_edges,
    label_axis,
    overlay,
)
from .figures import Figure, FitFigure, file_figure, literal, new_figure, ratio_panels, style

__all__ = [
    "Axes", "Figure", "FitFigure", "draw_bins", "draw_closure", "draw_comparison", "draw_curve",
    "drawn_edges",
    "file_figure", "label_axis", "literal", "new_figure", "overlay", "ratio_panels", "style",
]  # fmt: skip
