"""Which parameter belongs to which cell, in a fit over several cells together.

A fit's vector holds a yield for each cell and component, then the shape parameters. The signal's
exist once, and have offsets: one set for the cells that did not fire, and one for those that are
TIS. Every other parameter exists once for each cell.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from ..counts import Cell
from ..stats import Array

if TYPE_CHECKING:
    from .density import BinnedModel

WIDTH_RATIO = "width_ratio"
_RATIO_LIMITS = (0.0, -1.6, 1.6)  # of its logarithm


class Offset(NamedTuple):
    """How the `parameters` of some `cells` differ. A fraction has the ratio of its "odds"."""

    name: str
    kind: Literal["shift", "ratio", "odds"]
    parameters: list[str]
    cells: Array
    limits: tuple[float, float, float]

    def apply(self, values: Array, by: Array) -> Array:
        if self.kind == "shift":
            return values + by
        return values * np.exp(by) / (1 + values * np.expm1(by) if self.kind == "odds" else 1)


def offsets_of(
    model: "BinnedModel", cells: Sequence[Cell], shared: Collection[str]
) -> Iterator[Offset]:
    """All widths have one ratio. A parameter whose limits make it a scale has its own."""
    names = [name for name in model.components[model.signal].names if name not in shared]
    contrasts = {"": [not cell.fired for cell in cells], "tis_": ["tis" in c.roles for c in cells]}
    for prefix, where in ((p, np.array(own)) for p, own in contrasts.items() if len(set(own)) > 1):
        if widths := [name for name in names if name in model.widths]:
            yield Offset(prefix + WIDTH_RATIO, "ratio", widths, where, _RATIO_LIMITS)
        for name in (name for name in names if name not in widths):
            _, low, high = model.parameters[name]
            if low >= 0 and high <= 1:
                yield Offset(f"{name}.{prefix}odds", "odds", [name], where, _RATIO_LIMITS)
            elif 0 <= 2 * low < high or low < 2 * high <= 0:
                yield Offset(f"{name}.{prefix}ratio", "ratio", [name], where, _RATIO_LIMITS)
            else:
                limits = 0, low - high, high - low
                yield Offset(f"{name}.{prefix}shift", "shift", [name], where, limits)


class Layout:
    """Each shape parameter has one of `names` here, and one of `origins` in the model.

    `owner` is the component of each derivative that `shapes` returns.
    """

    def __init__(
        self, model: "BinnedModel", cells: Sequence[Cell], shared: Collection[str]
    ) -> None:
        self.model, self.cells, self.components = model, list(cells), list(model.components)
        self.signal = self.components.index(model.signal)
        of_signal = model.components[model.signal].names

        def own(name: str, cell: str) -> str:
            return name if name in of_signal or len(cells) == 1 else f"{name}[{cell}]"

        origins = {own(name, cell): name for name in model.parameters for cell in cells}
        self.offsets = list(offsets_of(model, cells, shared))
        limits = [model.parameters[name] for name in origins.values()]
        limits += [offset.limits for offset in self.offsets]
        self.is_offset = np.arange(len(limits)) >= len(origins)
        self.is_log = self.is_offset.copy()
        self.is_log[self.is_offset] = [offset.kind != "shift" for offset in self.offsets]
        origins |= {offset.name: offset.name for offset in self.offsets}
        self.names, self.origins = list(origins), list(origins.values())
        self.start, self.low, self.high = np.array(limits, float).reshape(-1, 3).T
        size = np.where(self.start != 0, 10 * np.abs(self.start), np.inf)
        self.step = 1e-7 * np.nan_to_num(np.minimum(size, self.high - self.low), posinf=1.0)
        self.n_yields = len(cells) * len(self.components)

        # A cell's local parameters are those of each component in turn.
        local = [name for shape in model.components.values() for name in shape.names]
        sizes = [len(shape.names) for shape in model.components.values()]
        self.owner = np.repeat(np.arange(len(sizes)), sizes)
        self._reads = np.array([[self.names.index(own(n, c)) for n in local] for c in cells], int)
        self._moves = [np.outer(o.cells, np.isin(local, o.parameters)) > 0 for o in self.offsets]

    def yields(self, vectors: Array) -> Array:
        """Fits x cells x components."""
        return vectors[:, : self.n_yields].reshape(len(vectors), len(self.cells), -1)

    def _local(self, values: Array) -> Array:
        """From ... x shape parameters to ... x cells x local parameters."""
        local = values[..., self._reads]
        for i, (offset, moves) in enumerate(zip(self.offsets, self._moves, strict=True)):
            by = values[..., i - len(self.offsets), None]  # the offsets come last
            local[..., moves] = offset.apply(local[..., moves], by)
        return local

    def spread(self, vectors: Array) -> Array:
        """For each fit and cell, how its yields and local parameters follow the vector."""
        n, k = self.n_yields, len(self.components)
        found = np.zeros((len(vectors), len(self.cells), k + len(self.owner), vectors.shape[1]))
        found[:, :, :k, :n] = np.eye(n).reshape(len(self.cells), k, n)
        # A complex step gives exact derivatives.
        stepped = self._local(vectors[:, None, n:] + 1e-30j * np.eye(len(self.names)))
        found[:, :, k:, n:] = 1e30 * stepped.imag.transpose(0, 2, 3, 1)
        return found

    def shapes(self, vectors: Array) -> tuple[Array, Array]:
        """Shares (fits x cells x components x mass bins), and their derivatives likewise."""
        local, steps = self._local(vectors[:, self.n_yields :]), self.step[self._reads]
        steps = np.where(local + steps > self.high[self._reads], -steps, steps)
        shares, slopes = [], []
        for i, shape in enumerate(self.model.components.values()):
            own, n = self.owner == i, len(shape.names)
            # Cells with the same parameters and offsets are evaluated once.
            keys = [
                np.zeros((len(self.cells), 1)),
                *(x[:, own] for x in (self._reads, *self._moves)),
            ]
            _, first, same_as = np.unique(np.hstack(keys), True, True, axis=0)
            values, step = (part[:, first][..., own] for part in (local, steps))
            rows = values[:, :, None] + np.eye(n + 1, n, -1) * step[:, :, None]
            found = shape(rows.reshape(int(np.prod(rows.shape[:3])), -1) if n else rows[:, 0, 0])
            found = found.reshape(*rows.shape[:3], -1)
            shares.append(found[:, same_as, :1])
            with np.errstate(invalid="ignore"):
                slopes.append(((found[:, :, 1:] - found[:, :, :1]) / step[..., None])[:, same_as])
        return np.concatenate(shares, axis=2), np.concatenate(slopes, axis=2)

    def unit_information(self, values: Array) -> Array:
        """What one candidate of a pure component tells about each shape parameter."""
        vector, k = np.concatenate([np.zeros(self.n_yields), values])[None], len(self.components)
        (shares,), (slopes,) = self.shapes(vector)
        spread, owns = self.spread(vector)[0, :, k:, self.n_yields :], np.eye(k)[self.owner]
        by_vector = np.einsum(
            "clm,clp,lk->ckpm", np.nan_to_num(slopes), spread, owns, optimize=True
        )
        each = (by_vector**2 / np.maximum(shares, 1e-6)[:, :, None]).sum(axis=-1)
        return np.nan_to_num(each).max(axis=(0, 1), initial=0)
