"""Binnings: `hist` axes, and how files spell them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import hist
import numpy as np
from pydantic import BeforeValidator, PlainValidator, PositiveInt, StrictInt, WithJsonSchema

from coffea_tistos.config.loading import read_settings
from coffea_tistos.config.settings import Many, Settings, Window
from coffea_tistos.errors import InputError, prefixed
from coffea_tistos.files import PathLike
from coffea_tistos.stats import Array

MAX_BINS = 1_000_000
MAX_BINS_WITH_MASS = 25_000_000


class AxisSettings(Settings):
    """An expression, with `edges`, a number of equal `bins` in a `range`, or `categories`."""

    name: str
    label: str = ""
    edges: tuple[float, ...] | None = None
    bins: PositiveInt | None = None
    range: Window | None = None
    categories: tuple[StrictInt | str, ...] | None = None

    def build(self) -> Any:
        named = {"name": self.name, "label": self.label}
        if self.categories:
            if len(set(self.categories)) < len(self.categories):
                raise InputError(f"the categories of {self.name} repeat")
            if all(isinstance(category, int) for category in self.categories):
                return hist.axis.IntCategory(self.categories, overflow=False, **named)
            return hist.axis.StrCategory(list(map(str, self.categories)), overflow=False, **named)
        if self.bins and self.range and self.edges is None:
            check_size([self.bins])
            return hist.axis.Variable(even_edges(*self.range, self.bins), flow=False, **named)
        if self.edges is None or len(self.edges) < 2 or self.bins or self.range:
            raise InputError(
                f"{self.name} needs two or more edges, bins and a range, or categories"
            )
        for low, high in zip(self.edges, self.edges[1:], strict=False):
            if not low < high:
                raise InputError(
                    f"the edges of {self.name} must increase, but {high:g} follows {low:g}"
                )
        return hist.axis.Variable(self.edges, flow=False, **named)


def even_edges(low: float, high: float, bins: int) -> Array:
    """Equal bins whose edges are the numbers that one would type: 0.3, not 0.30000000000000004."""
    edges = np.round(np.linspace(low, high, bins + 1), 10 - int(np.log10((high - low) / bins)))
    edges[[0, -1]] = low, high
    return edges


def is_category(axis: Any) -> bool:
    return isinstance(axis, hist.axis.IntCategory | hist.axis.StrCategory)


def describe_axis(axis: Any, *, label: bool = True) -> dict[str, Any]:
    """The settings that rebuild an axis. JSON has no infinity, so open ends are text."""
    named = {"name": axis.name} | (
        {"label": axis.label} if label and axis.label != axis.name else {}
    )
    if is_category(axis):
        return named | {"categories": list(axis)}
    if isinstance(axis, hist.axis.Boolean):
        return named | {"categories": [0, 1]}
    edges = axis.edges
    if isinstance(axis, hist.axis.Regular) and axis.transform is None:
        edges = even_edges(edges[0], edges[-1], len(axis))
    return named | {"edges": [edge if np.isfinite(edge) else str(edge) for edge in edges.tolist()]}


def to_axis(value: Any) -> Any:
    """A `Variable` or category axis without flow bins, from any `hist` axis or its settings."""
    if hasattr(value, "traits"):
        if not getattr(value, "name", ""):
            raise InputError("an axis needs a name: the expression that it bins")
        if value.traits.growth:
            raise InputError(f"the axis {value.name} may not grow; list its bins")
        value = describe_axis(value)
    return AxisSettings.parse(value).build()


Axis = Annotated[Any, PlainValidator(to_axis, json_schema_input_type=AxisSettings)]
Axes = Annotated[
    Many[Axis],
    BeforeValidator(
        lambda given: load_binning(given) if isinstance(given, str | os.PathLike) else given,
        json_schema_input_type=list[AxisSettings] | AxisSettings | str,
    ),
]


class _BinningFile(Settings):
    variables: Many[str]
    bins: Annotated[list[Any], WithJsonSchema({"type": "array"})]
    labels: Many[str] = ()

    def axes(self) -> list[Any]:
        flat = self.bins and not isinstance(self.bins[0], list | Mapping)
        bins = [self.bins] if flat else self.bins
        labels = self.labels or [""] * len(self.variables)
        if not len(self.variables) == len(bins) == len(labels):
            raise InputError(
                f"{len(self.variables)} variables need as many lists of bins and labels, "
                f"but there are {len(bins)} and {len(self.labels)}"
            )
        axes = []
        for name, label, spec in zip(self.variables, labels, bins, strict=True):
            settings = spec if isinstance(spec, Mapping) else {"edges": spec}
            with prefixed(f"the bins of {name}"):
                axes.append(to_axis({"name": name, "label": label, **settings}))
        return axes


def load_binning(path: PathLike) -> list[Any]:
    """The axes of a binning file: `variables`, their `bins`, and optional `labels`."""
    content = read_settings(path)
    with prefixed(path):
        return _BinningFile.parse(content).axes()


def check_size(sizes: Iterable[int], mass_bins: int = 1) -> None:
    bins = float(np.prod(list(sizes), dtype=float))
    if bins > MAX_BINS:
        raise InputError(f"the binning has {bins:,.0f} bins, and the limit is {MAX_BINS:,}")
    if bins * mass_bins > MAX_BINS_WITH_MASS:
        raise InputError(
            f"{bins:,.0f} bins of {mass_bins:,} mass bins each are over the limit of "
            f"{MAX_BINS_WITH_MASS:,}; use fewer of either"
        )


def edge_positions(axis: Any, edges: Sequence[float] | Array) -> Array:
    """Where these edges lie on an axis. One that is not on it is refused, never rounded."""
    own = axis.edges
    # Histograms from ROOT store edges in single precision at times.
    tolerance = 1e-4 * np.diff(own).min() if len(own) > 2 else 1e-9
    positions = np.clip(np.searchsorted(own, np.asarray(edges) - tolerance), 0, len(own) - 1)
    for edge, position in zip(edges, positions, strict=True):
        if not np.isclose(
            own[position], edge, rtol=0, atol=min(tolerance, 1e-4 * abs(edge) + 1e-9)
        ):
            near = own[max(position - 1, 0) : position + 1]
            raise InputError(
                f"{edge:g} is not an edge of the {axis.name} axis that was filled (nearest: "
                f"{', '.join(f'{e:.10g}' for e in near)}); declare it before filling"
            )
    return positions


def bin_labels(axis: Any) -> list[str]:
    if is_category(axis):
        return [str(category) for category in axis]
    return [
        f"[{low:.8g}, {high:.8g})" for low, high in zip(axis.edges, axis.edges[1:], strict=False)
    ]
