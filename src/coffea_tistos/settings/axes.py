"""Binnings: `hist` axes, and how files spell them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any

import boost_histogram
import hist
import numpy as np
from pydantic import BeforeValidator, PlainValidator, PositiveInt, StrictInt

from ..errors import InputError, prefixed, unknown
from ..files import PathLike
from ..paths import split_tree
from ..stats import Array
from .base import AsDict, Items, Settings, Several, Span, Takes, Text, anchored
from .loading import read_settings

Axis = hist.axis.Variable | hist.axis.IntCategory | hist.axis.StrCategory
AxisLike = boost_histogram.axis.Axis | hist.axis.AxesMixin | AsDict
# Jobs of these sizes run within 4 GB.
MAX_BINS, MAX_BINS_WITH_MASS, MAX_FITTED = 200_000, 2_000_000, 1_000_000


class Bins(Settings):
    """An expression, with `edges`, a number of equal `bins` in a `range`, or `categories`."""

    name: str
    label: Text = ""
    edges: tuple[float, ...] | None = None
    bins: PositiveInt | None = None
    range: Span | None = None
    categories: tuple[StrictInt | str, ...] | None = None

    def build(self) -> Axis:
        named: dict[str, Any] = {"name": (name := self.name), "label": self.label}
        if self.categories:
            if len(set(self.categories)) < len(self.categories):
                raise InputError(f"the categories of {self.name} repeat")
            if all(isinstance(category, int) for category in self.categories):
                if max(abs(int(category)) for category in self.categories) >= 2**31:
                    raise InputError(f"the categories of {name} must fit in 32 bits; give edges")
                return hist.axis.IntCategory(map(int, self.categories), overflow=False, **named)
            return hist.axis.StrCategory(list(map(str, self.categories)), overflow=False, **named)
        if self.bins and self.range and self.edges is None:
            check_size([self.bins])
            return hist.axis.Variable(even_edges(*self.range, self.bins), flow=False, **named)
        if self.edges is None or len(self.edges) < 2 or self.bins or self.range:
            raise InputError(f"{name} needs two or more edges, bins and a range, or categories")
        for low, high in pairwise(self.edges):
            if not low < high:
                raise InputError(f"the edges of {name} must increase, but {high:g} follows {low:g}")
        return hist.axis.Variable(self.edges, flow=False, **named)


def even_edges(low: float, high: float, bins: int) -> Array:
    """Equal bins whose edges are the numbers that one would type: 0.3, not 0.30000000000000004."""
    edges = np.round(np.linspace(low, high, bins + 1), 10 - int(np.log10((high - low) / bins)))
    edges[[0, -1]] = low, high
    return edges


def is_category(axis: object) -> bool:
    return isinstance(axis, hist.axis.IntCategory | hist.axis.StrCategory)


def describe_axis(axis: Any, *, label: bool = True) -> dict[str, Any]:
    """The settings that rebuild an axis. JSON has no infinity, so open ends are text."""
    has_label = label and axis.label != axis.name
    named = {"name": axis.name} | ({"label": axis.label} if has_label else {})
    if is_category(axis):
        return named | {"categories": list(axis)}
    if isinstance(axis, hist.axis.Boolean):
        return named | {"categories": [0, 1]}
    edges = axis.edges
    if isinstance(axis, hist.axis.Regular) and axis.transform is None:
        edges = even_edges(edges[0], edges[-1], len(axis))
    return named | {"edges": [edge if np.isfinite(edge) else str(edge) for edge in edges.tolist()]}


def to_axis(value: AxisLike) -> Axis:
    """A `Variable` or category axis without flow bins, from any `hist` axis or its settings."""
    if isinstance(value, boost_histogram.axis.Axis):
        if not (name := getattr(value, "name", "")):
            raise InputError("an axis needs a name: the expression that it bins")
        if value.traits.growth:
            raise InputError(f"the axis {name} may not grow; list its bins")
        value = describe_axis(value)
    return Bins.parse(value).build()


def _from_binning(given: object) -> object:
    if isinstance(given, str | os.PathLike):
        return load_binning(anchored(given))
    is_binning = isinstance(given, Mapping) and not given.keys() & Bins.model_fields.keys() - {
        "bins"
    }
    return _Binning.parse(given).axes() if is_binning else given


_WRITTEN = list[Bins] | Bins | str | dict[str, Any]
CheckedAxis = Annotated[Axis, PlainValidator(to_axis, json_schema_input_type=Bins)]
AxisList = Annotated[Items[CheckedAxis], BeforeValidator(_from_binning, _WRITTEN)]
AxesLike = Several[AxisLike] | PathLike
Axes = Takes[AxesLike, AxisList]


class _Binning(Settings):
    variables: Items[str]
    bins: list[Any]
    labels: Items[Text] = ()

    @classmethod
    def respell(cls, content: Any) -> object:
        """Each variable can be a key, with its edges or with `bins` and a `label`."""
        if not isinstance(content, Mapping) or content.keys() & cls.model_fields.keys():
            return content
        each = [
            dict(own) if isinstance(own, Mapping) else {"bins": own} for own in content.values()
        ]
        for own in each:
            for key in ("bins", "bin_edges"):
                own |= {"edges": own.pop(key)} if np.ndim(own.get(key, 0)) else {}
        return {"variables": list(content), "bins": each}

    def axes(self) -> list[Axis]:
        flat = self.bins and not isinstance(self.bins[0], Iterable)
        bins = [self.bins] if flat else self.bins
        labels = self.labels or [""] * len(self.variables)
        if not len(self.variables) == len(bins) == len(labels):
            needed = f"{len(self.variables)} variables need as many lists of bins and labels"
            raise InputError(f"{needed}, but there are {len(bins)} and {len(self.labels)}")
        axes = []
        for name, label, spec in zip(self.variables, labels, bins, strict=True):
            settings = spec if isinstance(spec, Mapping) else {"edges": spec}
            with prefixed(f"the bins of {name}"):
                axes.append(to_axis({"name": name, "label": label, **settings}))
        return axes


def load_binning(path: PathLike) -> list[Axis]:
    """The axes of a binning file: `variables`, their `bins`, and optional `labels`.

    >>> axes = load_binning("binning.yaml")

    PIDCalib2's ``{particle: {variable: edges}}`` works too; "binning.json:K" picks one of several.
    """
    file, particle = split_tree(os.fspath(path))
    content = read_settings(file)
    with prefixed(file):
        if particle or _is_by_particle(content):
            if not particle and len(content) > 1:
                raise InputError(f"name one of {', '.join(content)}, as in {file}:{min(content)}")
            if (particle := particle or min(content)) not in content:
                raise unknown("particle", particle, content)
            content = content[particle]
        return _Binning.parse(content).axes()


def _is_by_particle(content: object) -> bool:
    parts = content.values() if isinstance(content, Mapping) and content else [None]
    keys = {*Bins.model_fields, "bin_edges"}
    return all(isinstance(own, Mapping) and not own.keys() & keys for own in parts)


def check_size(sizes: Iterable[int], mass_bins: int = 1, *, fitted: bool = False) -> None:
    bins = float(np.prod(list(sizes), dtype=float))
    if bins > MAX_BINS:
        raise InputError(f"the binning has {bins:,.0f} bins, and the limit is {MAX_BINS:,}")
    if bins * mass_bins > (limit := MAX_FITTED if fitted else MAX_BINS_WITH_MASS):
        both = f"{bins:,.0f} bins of {mass_bins:,} mass bins each"
        raise InputError(f"{both} are over the limit of {limit:,}; use fewer")


def position_of(axes: Sequence[Axis], name: str) -> int:
    if name not in (names := [axis.name for axis in axes]):
        raise unknown("axis", name, names)
    return names.index(name)


def contents_on(axes: Sequence[Axis], spectrum: Any) -> Array:
    """Those of an array, or of a histogram that has these bins."""
    spectrum = spectrum.to_hist() if hasattr(spectrum, "to_hist") else spectrum
    if not hasattr(spectrum, "axes"):
        return np.asarray(spectrum, float)
    names = [axis.name for axis in axes]
    if sorted(getattr(axis, "name", "") for axis in spectrum.axes) == sorted(names):
        spectrum = spectrum.project(*names)
    for ours, theirs in zip(axes, spectrum.axes, strict=False):
        if is_category(ours):
            own = theirs if is_category(theirs) else np.ceil(theirs.edges[:-1]).astype(int)
            is_alike = [*map(str, ours)] == [*map(str, own)]
        else:  # ROOT has no open ends
            known = np.isfinite(ours.edges)
            is_alike = len(ours) == len(theirs) and np.allclose(
                theirs.edges[known], ours.edges[known], 1e-6
            )
        if not is_alike:
            raise InputError(
                f"the spectrum has other bins in {ours.name}; fill it on the map's axes"
            )
    return np.asarray(spectrum.values(), float)


def same_bins(first: Sequence[Axis], second: Sequence[Axis]) -> bool:
    own, other = ([describe_axis(axis, label=False) for axis in axes] for axes in (first, second))
    return own == other
