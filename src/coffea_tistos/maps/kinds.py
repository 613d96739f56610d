"""The kinds of maps. Each gives values, and says how they follow the numbers of its `estimate`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import hist
import numpy as np

from ..counts import bin_number, flat_bin
from ..efficiency.estimate import Estimate
from ..efficiency.shifts import Shift
from ..settings import Axis, is_category
from ..settings.lookups import Correction
from ..stats import Array, Status
from ..stats.levels import finder
from ..tables import SCALE_FACTOR
from .exports import MODE
from .rebinned import Cells, cells_of, centres_of, with_cells
from .turn_on import TurnOn


class Points(NamedTuple):
    """A `value` changes by its column of `slope` times those `numbers` of the estimate."""

    value: Array
    numbers: Array
    slope: Array
    bin: Array  # -1 outside the map
    exactly: Callable[[Array], Array] | None = None  # what `moved` gives, if that is not linear

    def padded(self, size: int, absent: float) -> "Points":
        """With further rows, of particles that are not there."""
        if not (more := size - len(self.value)):
            return self

        def longer(own: Array, blank: float = 0) -> Array:
            return np.concatenate([own, np.full((*own.shape[:-1], more), blank, own.dtype)], -1)

        exactly = self.exactly and (lambda changes: longer(self.moved(changes), absent))
        parts = longer(self.numbers), longer(self.slope), longer(self.bin)
        return Points(longer(self.value, absent), *parts, exactly)

    def moved(self, changes: Array) -> Array:
        """For changes of the estimate's flattened numbers, with one more axis first."""
        if self.exactly:
            return self.exactly(changes)
        return self.value + np.einsum("ckn,kn->cn", changes[:, self.numbers], self.slope)


class Map(Protocol):
    @property
    def estimate(self) -> Estimate: ...
    @property
    def axes(self) -> tuple[Axis, ...]: ...
    @property
    def variables(self) -> Sequence[str]: ...
    @property
    def is_efficiency(self) -> bool: ...
    def at(self, columns: Sequence[Array]) -> Points: ...


@dataclass(frozen=True)
class BinnedMap:
    nominal: Estimate
    clamp: bool = False
    interpolate: bool = False

    @cached_property
    def _cells(self) -> dict[str, Cells]:
        return {} if self.interpolate else cells_of(self.nominal)

    @cached_property
    def estimate(self) -> Estimate:
        return with_cells(self.nominal, self._cells) if self._cells else self.nominal

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.nominal.axes

    @property
    def variables(self) -> list[str]:
        return [axis.name for axis in self.axes]

    @property
    def is_efficiency(self) -> bool:
        return self.estimate.is_efficiency

    def at(self, columns: Sequence[Array]) -> Points:
        bins = flat_bin(self.axes, columns, clamp=self.clamp)
        value = np.append(self.nominal.value, np.nan)[bins]
        is_known = np.isfinite(value)
        if not self.interpolate:
            numbers, start = [np.maximum(bins, 0)], self.nominal.value.size
            for own in self._cells.values():
                numbers.append(start + flat_bin(own.axes, columns, clamp=True).clip(0))
                start += len(own.shift.value)
            return Points(
                value, np.array(numbers), np.array([is_known] * len(numbers), float), bins
            )
        index, slope = np.zeros((1, len(bins)), int), is_known[None] * 1.0
        for axis, column in zip(self.axes, columns, strict=True):
            near, shares = _neighbours(axis, column)
            index = np.concatenate(index[:, None] * len(axis) + near)
            slope = np.concatenate(slope[:, None] * shares)
        table = self.nominal.value.ravel()
        if not np.isfinite(table).all():
            slope *= np.isfinite(table).take(index)
            slope /= slope.sum(axis=0).clip(1e-300)
        between = np.einsum("kn,kn->n", np.nan_to_num(table).take(index), slope)
        return Points(between + 0 * value, index, slope, bins)


def _continuous(axis: Axis, values: Array) -> Array:
    """Between whole edges, an integer n was counted as if it lay anywhere from n to n + 1."""
    is_counted = values.dtype.kind in "biu" and (axis.edges == np.floor(axis.edges)).all()
    return values + 0.5 if is_counted else values.astype(float, copy=False)


def _neighbours(axis: Axis, values: Array) -> tuple[Array, Array]:
    """The bins whose centres lie around each value, and their shares."""
    if is_category(axis) or len(axis) == 1:
        return (bin_number(axis, values)[None].astype(int) - 1).clip(0, len(axis) - 1), np.ones(
            (1, len(values))
        )
    centres, values = centres_of(axis), _continuous(axis, values)
    below = finder(centres[1:-1])(values).astype(int)
    share = (values - centres.take(below)) / np.diff(centres).take(below)
    share = np.fmin(np.fmax(share, 0), 1)
    return np.array([below, below + 1]), np.array([1 - share, share])


@dataclass(frozen=True)
class CurveMap:
    """The curve goes on beyond the bins that it was fitted to, if those show its rise."""

    turn_on: TurnOn
    clamp: bool = False
    is_efficiency = True

    @property
    def estimate(self) -> Estimate:
        return self.turn_on.estimate

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.turn_on.efficiency.axes

    @property
    def variables(self) -> list[str]:
        return [axis.name for axis in self.axes]

    def at(self, columns: Sequence[Array]) -> Points:
        others, curve, rest = self.turn_on.other_axes, self.turn_on.curve, list(columns)
        x = _continuous(axis := self.turn_on.axis, rest.pop(self.variables.index(axis.name)))
        bins = flat_bin(others, rest, clamp=self.clamp) if others else np.zeros(len(x), int)
        bins = np.where(np.isfinite(x) & (x >= self.turn_on.known_from.ravel()[bins]), bins, -1)
        index = bins.clip(0) * len(curve.parameters) + np.arange(len(curve.parameters))[:, None]
        x, own = np.where(bins < 0, np.nan, x), index if others else index[:, :1]
        value = curve(x, values := self.estimate.value.take(own).T)
        slope = curve.slopes(x, values, value).T
        slope[~np.isfinite(slope)] = 0
        if (self.estimate.status == Status.UNCONSTRAINED).any():  # a width could turn negative
            return Points(value, index, slope, bins)
        return Points(
            value, index, slope, bins, lambda changes: curve(x, values + changes[:, own.T])
        )


@dataclass(frozen=True)
class CorrectionMap:
    """Someone else's. Each of its `sources` has the inputs of its variations up and down."""

    correction: Correction
    fixed: Mapping[str, Any]
    sources: Mapping[str, tuple[Mapping[str, str], Mapping[str, str]]]
    is_efficiency: bool
    axes = ()

    @cached_property
    def estimate(self) -> Estimate:
        """One number for each source, which it moves by 1. Our own modes are statistical."""
        n, name = max(len(self.sources), 1), "pass" if self.is_efficiency else SCALE_FACTOR
        axis = hist.axis.IntCategory(range(n), name="source", overflow=False)
        each = zip(self.sources, np.eye(n), strict=False)
        shifts = {
            own: Shift(own, unit, 0 * unit, unit) for own, unit in each if not MODE.fullmatch(own)
        }
        variance = [bool(MODE.fullmatch(own)) for own in self.sources] or [False]
        mark = int(self.correction.fingerprint[-8:], 16) / 2**32  # tells two corrections apart
        exact = Estimate.independent(name, (axis,), np.full(n, mark), variance)
        return replace(exact, shifts=shifts, was_varied=True)

    @property
    def variables(self) -> list[str]:
        return [name for name in self.correction.inputs if name not in self.fixed]

    def at(self, columns: Sequence[Array]) -> Points:
        def value(varied: Mapping[str, str]) -> Array:
            given = {**self.fixed, **varied, **dict(zip(self.variables, columns, strict=True))}
            return self.correction.at(*(given[name] for name in self.correction.inputs))

        nominal = value({})
        ends = ((value(up) - nominal, nominal - value(down)) for up, down in self.sources.values())
        slopes = [np.where(abs(up) >= abs(down), up, down) for up, down in ends]
        slope = np.nan_to_num(slopes or [0 * nominal])
        index = np.broadcast_to(np.arange(len(slope))[:, None], slope.shape)
        return Points(nominal, index, slope, np.where(np.isnan(nominal), -1, 0))
