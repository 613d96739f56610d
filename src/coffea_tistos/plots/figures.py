"""Figures and their styles."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import mplhep
from matplotlib.figure import Figure

from ..errors import unknown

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
    """Draw and save within this, in one of mplhep's experiment styles, at the size of a page.

    >>> with style("CMS"):
    ...     result.passing.plot(experiment="CMS").figure.savefig("map.pdf")
    """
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
