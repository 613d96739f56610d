"""Every efficiency of one component: in each bin, in each projection and in total."""

from collections.abc import Mapping
from functools import cached_property, partial
from itertools import combinations
from math import prod
from typing import TypedDict

import numpy as np

from ..background.yields import Yields
from ..counts import Counts, Recipe
from ..settings import Axis, is_category
from ..stats import Array, Status, is_defined, names_of, raise_to
from . import pooling
from .estimate import Efficiency, Estimate
from .pooling import TIS, TISTOS, TOS, TRIG
from .ratio import Inference, sum_by
from .sample import Limits
from .tistos import adjusted_ratio, log_selected_gradient, ratio_in_groups


class Sum(TypedDict):
    value: Array
    variance: Array


class Signal(Sum):
    """The candidates of one category in each bin, and in the bins of each axis."""

    projections: dict[str, Sum]


def in_categories(yields: Yields, counts: Counts) -> Yields:
    """From cells to TIS only, TOS only, TISTOS and Trig. Any further columns stay."""
    tis, tos, trig = (counts.holds(flag) for flag in ("tis", "tos", "trig"))
    if "pass" in counts.recipe.trigger.kinds:
        tis, tos = np.ones_like(tis), counts.holds("pass")
    more = yields.value.shape[1] - len(tis)
    matrix = np.pad(np.array([tis & ~tos, tos & ~tis, tis & tos, trig], float), (0, more))
    matrix[4:, len(tis) :] = np.eye(more)
    return yields.combine(matrix)


class Grouping:
    """The yields of one or more datasets in the four categories, and the ways to group them.

    Yields that are adjusted have N_sel, and the part of it that cannot be measured, as two more.
    """

    def __init__(self, yields: Yields, recipe: Recipe, limits: Limits, options: Inference) -> None:
        self.adjusted = yields if yields.value.shape[1] > len(TIS) else None
        self.yields = yields.combine(np.eye(len(TIS), 6)) if self.adjusted else yields
        self.limits, self.options = limits, options
        self.axes, self.kinds = (axes := recipe.axes), recipe.trigger.kinds
        self.shape = tuple(map(len, axes))
        self.dataset, self.bin = np.divmod(np.arange(len(self.yields.value)), prod(self.shape))
        self.positions = np.indices(self.shape).reshape(len(axes), prod(self.shape))[:, self.bin]
        self.probes = "pass" in self.kinds
        self.dead = np.zeros(len(self.bin), bool)
        if not self.probes:
            self.dead = pooling.below_threshold(self.yields, self.positions)
        self._blocks: dict[bytes, Array] = {}

    @cached_property
    def path(self) -> Array:
        order = pooling.neighbour_order(self.yields, self.shape)
        return (np.arange(0, len(self.bin), len(order))[:, None] + order).ravel()

    @cached_property
    def separate(self) -> Array:
        return pooling.with_hosts(self.yields, np.arange(len(self.bin)), self.bin)

    def efficiencies(self) -> dict[str, Efficiency]:
        return {kind: self._efficiency(kind) for kind in self.kinds}

    def _efficiency(self, kind: str) -> Efficiency:
        everything = np.zeros_like(self.bin)
        bins = self._estimate(kind, self.axes, self.bin, self.bin if self.probes else self.separate)
        total = self._grouped(kind, (), everything)
        by_name = {axis.name: axis for axis in self.axes}
        positions = dict(zip(by_name, self.positions, strict=True))

        def onto(*names: str) -> Estimate:
            axes = tuple(by_name[name] for name in names)
            groups = np.ravel_multi_index([positions[name] for name in names], [*map(len, axes)])
            return self._grouped(kind, axes, groups) if len(axes) < len(self.axes) else bins

        partly_dead = self.dead.any() and not self.dead.all()
        return Efficiency(
            **vars(bins),
            projections={name: onto(name) for name in positions},
            planes={pair: onto(*pair) for pair in combinations(positions, 2) if len(positions) > 2},
            total=total,
            measurable_total=self._grouped(kind, (), 1 * self.dead) if partly_dead else total,
            ratio_of_sums=self._estimate(kind, (), everything, everything, plain=True),
            _grouped=partial(self._grouped, kind),
        )

    def binning_bias(self, total: Estimate) -> float:
        """What the correlation of TIS and TOS within the bins still adds to a total.

        It grows with the square of their width, so merging them in pairs adds three times as much.
        """
        merged = self.dataset
        for axis, position in zip(self.axes, self.positions, strict=True):
            merged = merged * len(axis) + (position if is_category(axis) else position // 2)
        blocks, groups = np.unique(merged, return_inverse=True)[1], np.zeros_like(self.bin)
        coarser = ratio_in_groups(total.name, self.yields, blocks, groups, self.dead, self.options)
        return float(coarser.value[0] - total.unclipped) / 3

    def _pool(self, groups: Array) -> Array:
        if (key := groups.tobytes()) not in self._blocks and not (self.probes or self.adjusted):
            slices = self.dataset * (groups.max() + 1) + groups
            blocks = pooling.pool(self.yields, self.path, slices)
            self._blocks[key] = pooling.with_hosts(self.yields, blocks, self.bin)
        return self._blocks.get(key, groups)

    def _grouped(self, kind: str, axes: tuple[Axis, ...], groups: Array) -> Estimate:
        """`groups` has the bin of `axes` for each of ours, for one dataset or for all."""
        groups = np.resize(groups, len(self.bin))
        return self._estimate(kind, axes, groups, self._pool(groups), pooled=True)

    def _estimate(
        self,
        kind: str,
        axes: tuple[Axis, ...],
        groups: Array,
        blocks: Array,
        *,
        pooled: bool = False,
        plain: bool = False,
    ) -> Estimate:
        if self.adjusted and not plain:
            ratio = adjusted_ratio(kind, self.adjusted, groups, self.options)
        else:
            own = self.dead, self.options, self.limits.correlation.size
            ratio = ratio_in_groups(kind, self.yields, blocks, groups, *own)
        entries = self.yields.tallies[:, :3, 0].sum(axis=1)
        status = raise_to(ratio.status, self.limits.per_bin.get(kind, Status.OK))
        several = np.bincount(groups, entries > 0) > 1
        status = raise_to(status, self.limits.combined.get(kind, Status.OK), several)
        if groups is self.bin:
            sparse = np.bincount(groups, entries) < self.options.min_entries
            status = raise_to(status, Status.TOO_FEW, sparse)
        shape, names = tuple(map(len, axes)), names_of(status)

        def shaped(part: Array) -> Array:
            return part[: prod(shape)].reshape((*shape, *part.shape[1:]))

        def defined(part: Array) -> Array:
            return shaped(np.where(is_defined(status), part, np.nan))

        is_biased = np.isin(status, [Status.INVALID.rank, Status.TAGS_DISAGREE.rank]).any()
        details = {"raw": shaped(ratio.value)} if is_biased else {}
        details |= {name: shaped(own) for name, own in ratio.for_bins.items() if axes}
        if pooled and not (self.probes or self.adjusted):
            layers = blocks.reshape(-1, *self.shape)
            details |= {"block": layers[0] if len(layers) == 1 else layers}
        if (pooled and not self.probes) or self.adjusted:
            details["extrapolated"] = defined(ratio.extrapolated)
        shown = *map(defined, (ratio.value.clip(0, 1), ratio.low, ratio.high)), shaped(names)
        spread = defined(ratio.own_variance), *_compact(shaped(ratio.factors), self.yields.coupling)
        numbers = *shown, defined(ratio.value), *spread
        return Estimate(
            kind,
            axes,
            self.options.confidence,
            *numbers,
            details=details,
            origin=self.limits.origin,
        )

    def counts(self, windows: Mapping[str, Yields]) -> dict[str, Signal]:
        """The signal in each category, and the contents of mass `windows`, with variances."""
        only_tis, only_tos = TIS - TISTOS, TOS - TISTOS
        categories = {"pass": TISTOS, "fail": only_tis}
        if not self.probes:
            categories = {"tis": TIS, "tos": TOS, "tistos": TISTOS, "trig": TRIG}
        if "trig" not in self.kinds:
            categories.pop("trig", None)
        wanted: dict[str, tuple[Yields, Array | None]] = {
            f"{name}{'_' * bool(window)}{window}": (yields, category)
            for window, yields in {"": self.yields, **windows}.items()
            for name, category in categories.items()
        }
        if not self.probes:
            derived = {"tis_only": only_tis, "tos_only": only_tos, "sel": None}
            wanted |= {name: (self.yields, category) for name, category in derived.items()}
            wanted |= {"sel": (self.adjusted, np.eye(6)[-2])} if self.adjusted else {}
        counts = {}
        for name, (yields, category) in wanted.items():
            per_bin = self._count(yields, category, self.bin, self.separate)
            value, variance = (np.reshape(part, self.shape) for part in per_bin)
            counts[name] = Signal(value=value, variance=variance, projections={})
            for axis, position in zip(self.axes, self.positions, strict=True):
                value, variance = self._count(yields, category, position, self._pool(position))
                counts[name]["projections"][axis.name] = Sum(value=value, variance=variance)
        return counts

    @np.errstate(all="ignore")
    def _count(self, yields: Yields, category: Array | None, groups: Array, blocks: Array) -> Array:
        """Values and variances of a category in groups of bins. None stands for N_sel."""
        groups = groups[: len(yields.value)]  # mass windows have no strata
        gradient = np.broadcast_to(category if category is not None else 0, yields.value.shape)
        if category is None:
            pooled = sum_by(blocks, yields.value, blocks.max() + 1)[blocks]
            tis, tos, tistos = (pooled @ c for c in (TIS, TOS, TISTOS))
            allowed = is_defined(np.array(self.limits.per_bin.get("trig", Status.OK).rank))
            known = (np.minimum(np.minimum(tis, tos), tistos) > 0) & allowed
            selected = np.where(known, tis * tos / tistos, np.nan)
            gradient = selected[:, None] * log_selected_gradient(pooled)
        # Both are homogeneous in the yields, so the gradient also gives the value.
        gradient = np.where(is_defined(yields.status)[:, None], gradient, np.nan)
        own = np.einsum("bi,bij,bj->b", gradient, yields.covariance, gradient)
        factors = np.einsum("bi,bir->br", gradient, yields.factors)
        factors = sum_by(groups, factors, groups.max() + 1)
        shared = ((factors @ yields.coupling) * factors).sum(axis=1)
        value = np.bincount(groups, (gradient * yields.value).sum(axis=1))
        return np.array([value, np.bincount(groups, own) + shared])


def _compact(factors: Array, coupling: Array) -> tuple[Array, Array]:
    """With no more factors than bins. Those without a coupling are deviations, and stay."""
    if (n := prod(factors.shape[:-1])) >= len(coupling) or not coupling.any():
        return factors, coupling
    flat = factors.reshape(n, -1)
    unit = np.where(np.isfinite(flat).all(axis=1, keepdims=True), np.eye(n), np.nan)
    flat = np.nan_to_num(flat, posinf=0, neginf=0)
    return unit.reshape(*factors.shape[:-1], n), flat @ coupling @ flat.T
