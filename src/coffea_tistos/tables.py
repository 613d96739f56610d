"""Results as tables, for a terminal, a notebook or pandas. Cells are text, whatever they hold."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import islice, pairwise, product
from typing import TYPE_CHECKING, SupportsFloat, TypeAlias

import numpy as np

from .latex import rounded, to_latex
from .settings import Axis, is_category
from .stats import Array, Status
from .stats.status import MEANINGS

if TYPE_CHECKING:
    from pandas import DataFrame

Frame: TypeAlias = "DataFrame"  # which is slow to import
SCALE_FACTOR = "scale factor"
TITLES = {"tos": "TOS", "tis": "TIS", "trig": "Trig", "pass": "Pass"}


@dataclass(frozen=True)
class Table:
    """With lines of text `above` it, and `remarks` below. At most `limit` rows are shown."""

    header: Sequence[str]
    rows: Iterable[Sequence[str]]
    above: Sequence[str] = ()
    remarks: Sequence[str] = ()
    limit: int | None = 200

    def _shown(self) -> list[Sequence[str]]:
        rows = iter(self.rows)
        shown = list(islice(rows, self.limit))
        return shown if next(rows, None) is None else [*shown, ["..."] * len(self.header)]

    def __str__(self) -> str:
        rows = [self.header, *self._shown()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        lines = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        parts = self.above, lines, [f"* {remark}" for remark in self.remarks]
        return "\n\n".join("\n".join(part) for part in parts if part)

    def latex(self) -> str:
        return to_latex(self.header, self.rows, self.remarks)

    def html(self) -> str:
        def each(tag: str, texts: Sequence[str]) -> str:
            return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)

        head = each("th", self.header)
        body = "".join(f"<tr>{each('td', row)}</tr>" for row in self._shown())
        table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        return f"{each('div', self.above)}{table}<ul>{each('li', self.remarks)}</ul>"


class Tabular:
    """Prints as its `table`."""

    def table(self) -> Table:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table().html()


@dataclass(frozen=True, repr=False, eq=False)
class Binned(Tabular):
    """The part of an `Estimate` that tables and plots show."""

    name: str
    axes: tuple[Axis, ...]
    confidence: float
    value: Array
    low: Array
    high: Array
    status: Array

    @property
    def label(self) -> str:
        special = {"pass": "Efficiency", SCALE_FACTOR: "Data / simulation"}
        usual = f"{TITLES[self.name]} efficiency" if self.name in TITLES else self.name.capitalize()
        return special.get(self.name, usual)

    @property
    def is_efficiency(self) -> bool:
        return self.name in TITLES

    @property
    def description(self) -> Sequence[str]:
        """Its lines and conditions."""
        return ()

    @property
    def compared(self) -> Sequence[Binned]:
        """The efficiencies that a scale factor is the ratio of."""
        return ()

    def other_errors(self) -> dict[str, Array]:
        """Those beside the statistical one, by name."""
        return {}

    def table(self) -> Table:
        others = self.other_errors()
        rows = ([*labels, interval(self, index, others)] for index, labels in every_bin(self.axes))
        return Table([*(axis.name for axis in self.axes), self.label], rows)

    def __repr__(self) -> str:
        if self.axes:
            return str(self.table())
        return f"{self.label}: {interval(self, (), self.other_errors())}"


def number(value: SupportsFloat | None, spec: str = ".4f") -> str:
    return "undefined" if value is None or value != value else format(float(value), spec)


def interval(binned: Binned, index: tuple[int, ...] = (), others: Mapping[str, Array] = {}) -> str:
    """One number with its interval and any `others` errors, to two digits of the first."""
    value, low, high = (float(part[index]) for part in (binned.value, binned.low, binned.high))
    if np.isnan(value):
        return str(binned.status[index])
    digits = int(np.clip(1 - np.floor(np.log10(max(high - low, 1e-9) / 2)), 2, 7))
    text = f"{value:.{digits}f} +{high - value:.{digits}f} -{value - low:.{digits}f}"
    named = (f" ±{own[index]:.{digits}f} ({name})" for name, own in others.items())
    text += " (stat)" * bool(others) + "".join(named)
    return text if binned.status[index] == Status.OK else f"{text} ({binned.status[index]})"


def note_cell(binned: Binned, index: tuple[int, ...] = (), others: Iterable[Array] = ()) -> str:
    """Rounded as the PDG does. A star marks a status other than "ok"."""
    value = binned.value[index]
    errors = value - binned.low[index], binned.high[index] - value, *(own[index] for own in others)
    text = rounded(*map(float, (value, *errors))) if np.isfinite(value) else "undefined"
    return text + "*" * (binned.status[index] != Status.OK)


def for_note(binned: Binned) -> Array:
    """Each bin's text, with its other errors."""
    others, shape = binned.other_errors().values(), binned.value.shape
    return np.array([note_cell(binned, i, others) for i in np.ndindex(shape)], object).reshape(
        shape
    )


def flag_remarks(shown: Iterable[Binned]) -> list[str]:
    found = sorted({status for own in shown for status in own.status.ravel()} - {Status.OK})
    meanings = (MEANINGS[Status(own)] for own in found)
    return [f"* Not ok: {'; or '.join(meanings)}."] if found else []


def note_table(columns: Mapping[str, Binned]) -> Table:
    """Of estimates in the same bins, under the labels of the axes."""
    axes, cells = next(iter(columns.values())).axes, [*map(for_note, columns.values())]
    each = every_bin(axes)
    rows = [
        [
            *(x.replace("inf", "∞") if x[:1] == "[" else x for x in labels),
            *(own[i] for own in cells),
        ]
        for i, labels in each
    ]
    return Table(
        [*(axis.label for axis in axes), *columns], rows, remarks=flag_remarks(columns.values())
    )


def ranges(axis: Axis) -> list[str]:
    """Each bin as a condition, for a legend."""
    if is_category(axis):
        return [f"{axis.label} = {category}" for category in axis]
    each = (
        (f"{low:g} ≤ " * (low > -np.inf), f" < {high:g}" * (high < np.inf))
        for low, high in pairwise(axis.edges.tolist())
    )
    return [f"{below}{axis.label}{above}" for below, above in each]


def bin_labels(axis: Axis) -> list[str]:
    if is_category(axis):
        return [str(category) for category in axis]
    return [f"[{low:.8g}, {high:.8g})" for low, high in pairwise(axis.edges)]


def every_bin(axes: Sequence[Axis]) -> Iterable[tuple[tuple[int, ...], tuple[str, ...]]]:
    """The index and the labels of each."""
    return zip(np.ndindex(*map(len, axes)), product(*map(bin_labels, axes)), strict=True)


def dataframe(binned: Binned) -> DataFrame:
    import pandas as pd

    columns = {}
    for axis, position in zip(binned.axes, np.indices(binned.value.shape), strict=True):
        index = position.ravel()
        if is_category(axis):
            columns[axis.name] = np.array(list(axis))[index]
        else:
            columns[f"{axis.name}_low"] = axis.edges[index]
            columns[f"{axis.name}_high"] = axis.edges[index + 1]
    numbers = {name: getattr(binned, name).ravel() for name in ("value", "low", "high", "status")}
    return pd.DataFrame(columns | numbers)
