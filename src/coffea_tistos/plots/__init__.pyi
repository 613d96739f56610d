from .binned import (
    draw_bins,
    draw_closure,
    draw_comparison,
    drawn_edges,
    label_axis,
    overlay,
    ratio_panels,
)
from .figures import file_figure, literal, new_figure, style
from .fits import FitFigure

__all__ = [
    "FitFigure", "draw_bins", "draw_closure", "draw_comparison", "drawn_edges", "file_figure",
    "label_axis", "literal", "new_figure", "overlay", "ratio_panels", "style",
]  # fmt: skip
