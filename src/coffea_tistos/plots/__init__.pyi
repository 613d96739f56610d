from .binned import (
    Axes as Axes,
    Frame as Frame,
    draw as draw,
    draw_closure as draw_closure,
    draw_comparison as draw_comparison,
    draw_curve as draw_curve,
    overlay as overlay,
)
from .figures import (
    Figure as Figure,
    file_figure as file_figure,
    new_figure as new_figure,
    style as style,
)
from .fits import FitFigure as FitFigure
from .frames import (
    add_label as add_label,
    add_legend as add_legend,
    drawn_edges as drawn_edges,
    label_axis as label_axis,
)
