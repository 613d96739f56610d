"""What each panel of a fit shows, whichever way it is drawn."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .latex import rounded
from .stats import Array, Curves

_NAMES = {"tis": "TIS only", "tos": "TOS only", "tis+tos": "TISTOS", "": "Neither"}
_NAMES |= {"none": "Neither", "pass": "Passing", "fail": "Failing"}


class Panel(NamedTuple):
    title: str
    x: Array
    data: Array
    error: Array
    model: Array  # for each component
    pulls: Array
    limits: tuple[float, float]


def cell_names(cells: Sequence[str]) -> list[str]:
    """Trig is named only where it tells two cells apart."""
    plain = [_NAMES.get(cell.removesuffix("trig").rstrip("+"), cell) for cell in cells]
    ends = (", Trig" if cell.endswith("trig") else ", not Trig" for cell in cells)
    return [name + end * (plain.count(name) > 1) for name, end in zip(plain, ends, strict=True)]


def panels_of(curves: Curves) -> Iterator[Panel]:
    x, pulls = (curves.edges[1:] + curves.edges[:-1]) / 2, curves.pulls
    density = np.median(np.diff(curves.edges)) / np.diff(curves.edges)  # bins can be uneven
    for i, (name, (signal, noise)) in enumerate(
        zip(cell_names(curves.cells), curves.yields.tolist(), strict=True)
    ):
        data, error, model = (
            own * density
            for own in (curves.observed[i], np.sqrt(curves.variances[i]), curves.expected[i])
        )
        highest = max((data + error).max(), model.sum(axis=0).max(), curves.units[i])
        title = (
            f"{name}: {rounded(signal, noise, noise)} signal"
            if np.isfinite(signal + noise)
            else name
        )
        yield Panel(title, x, data, error, model, pulls[i], (min(data.min(), 0), 1.15 * highest))
