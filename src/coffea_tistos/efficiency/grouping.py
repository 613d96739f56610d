"""Every efficiency of one component: in each bin, in each projection and in total."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from coffea_tistos.background.yields import Yields
from coffea_tistos.config.axes import is_category
from coffea_tistos.config.definition import Estimation
from coffea_tistos.efficiency import pooling
from coffea_tistos.efficiency.estimates import Efficiency, Estimate
from coffea_tistos.efficiency.estimator import estimate_ratio, log_selected_gradient, sum_by
from coffea_tistos.efficiency.pooling import TIS, TISTOS, TOS, TRIG
from coffea_tistos.efficiency.sample import Limits
from coffea_tistos.fill.counts import Counts
from coffea_tistos.stats import Array
from coffea_tistos.stats.status import Status, is_defined, names_of, raise_to


def kinds_of(counts: Counts) -> list[str]:
    trigger = counts.definition["trigger"]
    return [kind for kind in ("pass", "tos", "tis", "trig") if kind in trigger]


def categories_of(counts: Counts) -> Array:
    """The matrix from cells to TIS only, TOS only, TISTOS and Trig."""
    tis, tos, trig = (counts.holds(flag) for flag in ("tis", "tos", "trig"))
    if "pass" in kinds_of(counts):
        tis, tos = np.ones_like(tis), counts.holds("pass")
    return np.array([tis & ~tos, tos & ~tis, tis & tos, trig], float)


class Grouping:
    """The yields of one or more datasets in the four categories, and the ways to group them."""

    def __init__(
        self,
        yields: Yields,
        axes: tuple[Any, ...],
        kinds: Sequence[str],
        limits: Limits,
        options: Estimation,
    ) -> None:
        self.yields = yields
        self.axes, self.kinds, self.limits, self.options = axes, kinds, limits, options
        self.shape = tuple(map(len, axes))
        self.dataset, self.bin = np.divmod(np.arange(len(self.yields.value)), prod(self.shape))
        self.positions = np.indices(self.shape).reshape(len(axes), prod(self.shape))[:, self.bin]
        self.probes = "pass" in kinds
        self.dead = np.zeros(len(self.bin), bool)
        if not self.probes:
            self.dead = pooling.below_threshold(self.yields, self.positions)
        self._blocks: dict[Hashable, Array] = {}

    @cached_property
    def path(self) -> Array:
        order = pooling.neighbour_order(self.yields, self.shape)
        return (np.arange(0, len(self.bin), len(order))[:, None] + order).ravel()

    def efficiencies(self) -> dict[str, Efficiency]:
        everything = np.zeros_like(self.bin)
        found = {}
        for kind in self.kinds:
            separate = self.bin if self.probes else np.arange(len(self.bin))
            bins = self._estimate(kind, self.axes, self.bin, separate)
            total = self._pooled(kind, (), everything, ())
            found[kind] = Efficiency(
                **vars(bins),
                projections={
                    axis.name: self._pooled(kind, (axis,), position, axis.name)
                    if len(self.axes) > 1
                    else bins
                    for axis, position in zip(self.axes, self.positions, strict=True)
                },
                total=total,
                measurable_total=self._pooled(kind, (), self.dead.astype(int), ("measurable",))
                if self.dead.any() and not self.dead.all()
                else total,
                ratio_of_sums=self._estimate(kind, (), everything, everything),
            )
        return found

    def binning_bias(self, total: Estimate) -> float:
        """What the correlation of TIS and TOS within the bins still adds to a total.

        It grows with the square of their width, so merging them in pairs adds three times as much.
        """
        merged = self.dataset
        for axis, position in zip(self.axes, self.positions, strict=True):
            merged = merged * len(axis) + (position if is_category(axis) else position // 2)
        blocks, groups = np.unique(merged, return_inverse=True)[1], np.zeros_like(self.bin)
        coarser = estimate_ratio(total.name, self.yields, blocks, groups, self.dead, self.options)
        return float(coarser.value[0] - total.unclipped) / 3

    def _pool(self, groups: Array, key: Hashable) -> Array:
        if key not in self._blocks and not self.probes:
            slices = self.dataset * (groups.max() + 1) + groups
            self._blocks[key] = pooling.pool(self.yields, self.path, slices)
        return self._blocks.get(key, groups)

    def _pooled(self, kind: str, axes: tuple[Any, ...], groups: Array, key: Hashable) -> Estimate:
        return self._estimate(kind, axes, groups, self._pool(groups, key), pooled=True)

    def _estimate(
        self,
        kind: str,
        axes: tuple[Any, ...],
        groups: Array,
        blocks: Array,
        *,
        pooled: bool = False,
    ) -> Estimate:
        ratio = estimate_ratio(kind, self.yields, blocks, groups, self.dead, self.options)
        entries = self.yields.tallies[:, :3, 0].sum(axis=1)
        status = raise_to(ratio.status, self.limits.per_bin.get(kind, Status.OK))
        several = np.bincount(groups, entries > 0) > 1
        status = raise_to(status, self.limits.combined.get(kind, Status.OK), several)
        if groups is self.bin:
            sparse = np.bincount(groups, entries) < self.options.min_entries
            status = raise_to(status, Status.TOO_FEW, sparse)
        shape = tuple(map(len, axes))

        def shaped(part: Array) -> Array:
            return part[: prod(shape)].reshape((*shape, *part.shape[1:]))

        def defined(part: Array) -> Array:
            return shaped(np.where(is_defined(status), part, np.nan))

        details = {}
        if pooled and not self.probes:
            layers = blocks.reshape(-1, *self.shape)
            details = {"block": layers[0] if len(layers) == 1 else layers}
            details["extrapolated"] = defined(ratio.extrapolated)
        return Estimate(
            kind,
            axes,
            self.options.confidence,
            defined(ratio.value.clip(0, 1)),
            defined(ratio.low),
            defined(ratio.high),
            shaped(names_of(status)),
            defined(ratio.value),
            defined(ratio.own_variance),
            shaped(ratio.factors),
            self.yields.coupling,
            details=details,
        )

    def counts(self, windows: Mapping[str, Yields]) -> dict[str, dict[str, Any]]:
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
        counts = {}
        for name, (yields, category) in wanted.items():
            per_bin = self._count(yields, category, self.bin, np.arange(len(self.bin)))
            counts[name] = {key: part.reshape(self.shape) for key, part in per_bin.items()}
            counts[name]["projections"] = {
                axis.name: self._count(yields, category, position, self._pool(position, axis.name))
                for axis, position in zip(self.axes, self.positions, strict=True)
            }
        return counts

    @np.errstate(all="ignore")
    def _count(
        self, yields: Yields, category: Array | None, groups: Array, blocks: Array
    ) -> dict[str, Any]:
        """Sums of a category over groups of bins. None stands for N_sel."""
        gradient = np.broadcast_to(category if category is not None else 0, yields.value.shape)
        if category is None:
            pooled = sum_by(blocks, yields.value, blocks.max() + 1)[blocks]
            tis, tos, tistos = (pooled @ c for c in (TIS, TOS, TISTOS))
            known = (np.minimum(np.minimum(tis, tos), tistos) > 0) & self.limits.allow("trig")
            selected = np.where(known, tis * tos / tistos, np.nan)
            gradient = selected[:, None] * log_selected_gradient(pooled)
        # Both are homogeneous in the yields, so the gradient also gives the value.
        gradient = np.where(is_defined(yields.status)[:, None], gradient, np.nan)
        own = np.einsum("bi,bij,bj->b", gradient, yields.covariance, gradient)
        factors = sum_by(
            groups, np.einsum("bi,bir->br", gradient, yields.factors), groups.max() + 1
        )
        shared = ((factors @ yields.coupling) * factors).sum(axis=1)
        value = np.bincount(groups, (gradient * yields.value).sum(axis=1))
        return {"value": value, "variance": np.bincount(groups, own) + shared}
