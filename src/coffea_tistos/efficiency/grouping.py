"""Every efficiency of one component: in each bin, in each projection and in total."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from coffea_tistos.background.yields import Yields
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
        datasets: Sequence[Yields],
        axes: tuple[Any, ...],
        kinds: Sequence[str],
        limits: Limits,
        options: Estimation,
    ) -> None:
        self.yields = Yields.stack(datasets)
        self.axes, self.kinds, self.limits, self.options = axes, kinds, limits, options
        self.shape = tuple(map(len, axes))
        self.dataset, self.bin = np.divmod(np.arange(len(self.yields.value)), prod(self.shape))
        self.positions = np.indices(self.shape).reshape(len(axes), prod(self.shape))[:, self.bin]
        self.probes = "pass" in kinds
        self.dead = np.zeros(len(self.bin), bool)
        if not self.probes:
            self.dead = pooling.below_threshold(self.yields, self.positions)
        self._blocks: dict[str, Array] = {}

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
            total = self._pooled(kind, (), everything, "total")
            found[kind] = Efficiency(
                **vars(bins),
                projections={
                    axis.name: self._pooled(kind, (axis,), position, f"axis {axis.name}")
                    if len(self.axes) > 1
                    else bins
                    for axis, position in zip(self.axes, self.positions, strict=True)
                },
                total=total,
                measurable_total=self._pooled(kind, (), self.dead.astype(int), "measurable")
                if self.dead.any() and not self.dead.all()
                else total,
                ratio_of_sums=self._estimate(kind, (), everything, everything),
            )
        return found

    def _pooled(self, kind: str, axes: tuple[Any, ...], groups: Array, key: str) -> Estimate:
        if key not in self._blocks and not self.probes:
            slices = self.dataset * (groups.max() + 1) + groups
            self._blocks[key] = pooling.pool(self.yields, self.path, slices)
        return self._estimate(kind, axes, groups, self._blocks.get(key, groups), pooled=True)

    def _estimate(
        self, kind: str, axes: tuple[Any, ...], groups: Array, blocks: Array, *, pooled: bool = False
    ) -> Estimate:
        ratio = estimate_ratio(kind, self.yields, blocks, groups, self.dead, self.options)
        entries = self.yields.tallies[:, :3, 0].sum(axis=1)
        status = raise_to(ratio.status, self.limits.per_bin.get(kind, Status.OK))
        several = np.bincount(groups, entries > 0) > 1
        status = raise_to(status, self.limits.combined.get(kind, Status.OK), several)
        if axes is self.axes:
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
            *map(defined, (ratio.value.clip(0, 1), ratio.low, ratio.high)),
            shaped(names_of(status)),
            defined(ratio.value),
            defined(ratio.own_variance),
            shaped(ratio.factors),
            self.yields.coupling,
            details,
        )

    @np.errstate(all="ignore")
    def counts(self) -> dict[str, dict[str, Array]]:
        """The signal in each category and bin, with its variance."""
        value = self.yields.value
        only_tis, only_tos = TIS - TISTOS, TOS - TISTOS
        linear = {"pass": TISTOS, "fail": only_tis}
        if not self.probes:
            linear = {"tis": TIS, "tos": TOS, "tistos": TISTOS, "tis_only": only_tis}
            linear |= {"tos_only": only_tos} | ({"trig": TRIG} if "trig" in self.kinds else {})
        parts = {name: (value @ c, np.broadcast_to(c, value.shape)) for name, c in linear.items()}
        if not self.probes:
            selected = (value @ TIS) * (value @ TOS) / (value @ TISTOS)
            known = (value @ TISTOS > 0) & (selected > 0)
            known &= is_defined(np.array(self.limits.per_bin.get("trig", Status.OK).rank))
            selected = np.where(known, selected, np.nan)
            parts["sel"] = selected, selected[:, None] * log_selected_gradient(value)
        size, counts = prod(self.shape), {}
        failed = np.where(is_defined(self.yields.status), 0, np.nan)
        for name, (total, gradient) in parts.items():
            own = np.einsum("bi,bij,bj->b", gradient, self.yields.covariance, gradient)
            factors = sum_by(self.bin, np.einsum("bi,bir->br", gradient, self.yields.factors), size)
            shared = ((factors @ self.yields.coupling) * factors).sum(axis=1)
            counts[name] = {
                "value": np.bincount(self.bin, total + failed).reshape(self.shape),
                "variance": (np.bincount(self.bin, own + failed) + shared).reshape(self.shape),
            }
        return counts
