"""Which parameter belongs to which cell, in a fit over several cells together.

A fit's vector holds a yield for each cell and component, then the shape parameters. The signal's
shape is shared, except that the cells that did not fire have its widths times one ratio. Every
other parameter exists once for each cell.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..stats import Array

if TYPE_CHECKING:
    from .density import BinnedModel

WIDTH_RATIO = "width_ratio"
_RATIO_LIMITS = (1.0, 0.2, 5.0)


class Layout:
    """Each shape parameter has one of `names` here, and one of `origins` in the model.

    `owner` is the component of each derivative that `shapes` returns. `spread` is, for each cell,
    the matrix from its own yields and derivatives to the fit's vector.
    """

    def __init__(self, model: "BinnedModel", cells: Sequence[str], fired: Sequence[bool]) -> None:
        self.model, self.cells = model, list(cells)
        self.components = list(model.components)
        shared = model.components[model.signal].names
        has_ratio = bool(model.widths) and len(set(fired)) > 1

        def own(name: str, cell: str) -> str:
            return name if name in shared or len(cells) == 1 else f"{name}[{cell}]"

        origins = {own(name, cell): name for name in model.parameters for cell in cells}
        limits = [model.parameters[name] for name in origins.values()]
        if has_ratio:
            origins[WIDTH_RATIO] = WIDTH_RATIO
            limits.append(_RATIO_LIMITS)
        self.names, self.origins = list(origins), list(origins.values())
        self.start, self.low, self.high = np.array(limits, float).reshape(-1, 3).T
        size = np.where(self.start != 0, 10 * np.abs(self.start), np.inf)
        self.step = 1e-7 * np.nan_to_num(np.minimum(size, self.high - self.low), posinf=1.0)
        self.n_yields = len(cells) * len(self.components)

        # For each component and cell: the parameters that it reads, the last being any ratio.
        self._reads: list[Array] = []
        self._widened: list[Array] = []
        for shape in model.components.values():
            is_width = [name in model.widths for name in shape.names]
            ratio = [WIDTH_RATIO] if has_ratio and any(is_width) else []
            reads = [[own(name, cell) for name in shape.names] + ratio for cell in cells]
            self._reads.append(np.array([[self.names.index(n) for n in r] for r in reads], int))
            self._widened.append(np.outer(np.logical_not(fired) & has_ratio, is_width).astype(bool))
        self.owner = np.repeat(np.arange(len(self.components)), [r.shape[1] for r in self._reads])
        yields = np.arange(self.n_yields).reshape(len(cells), -1)
        local = np.hstack([yields, *(reads + self.n_yields for reads in self._reads)])
        self.spread = np.eye(self.n_yields + len(self.names))[local]

    def yields(self, vectors: Array) -> Array:
        """Fits x cells x components."""
        return vectors[:, : self.n_yields].reshape(len(vectors), len(self.cells), -1)

    def shapes(self, vectors: Array) -> tuple[Array, Array]:
        """Shares (fits x cells x components x mass bins), and their derivatives likewise."""
        values = vectors[:, self.n_yields :]
        steps = np.where(values + self.step > self.high, -self.step, self.step)
        shares, slopes = [], []
        for i, shape in enumerate(self.model.components.values()):
            reads, widened = self._reads[i], self._widened[i]
            keys = np.hstack([reads, widened, np.zeros((len(reads), 1), int)])
            _, first, same_as = np.unique(keys, axis=0, return_index=True, return_inverse=True)
            reads, widened, n = reads[first], widened[first], reads.shape[1]
            step = steps[:, reads]
            rows = values[:, reads][:, :, None] + np.eye(n + 1, n, -1) * step[:, :, None]
            if n > len(shape.names):
                rows = rows[..., :-1] * np.where(widened[:, None], rows[..., -1:], 1)
            found = shape(rows.reshape(int(np.prod(rows.shape[:3])), -1) if n else rows[:, 0, 0])
            found = found.reshape(*rows.shape[:3], -1)
            shares.append(found[:, same_as, :1])
            with np.errstate(invalid="ignore"):
                slopes.append(((found[:, :, 1:] - found[:, :, :1]) / step[..., None])[:, same_as])
        return np.concatenate(shares, axis=2), np.concatenate(slopes, axis=2)

    def unit_information(self, values: Array) -> Array:
        """What one candidate of a pure component tells about each shape parameter."""
        shares, slopes = self.shapes(np.concatenate([np.zeros(self.n_yields), values])[None])
        local = (slopes[0] ** 2 / np.maximum(shares[0][:, self.owner], 1e-6)).sum(axis=-1)
        by_cell = local[..., None] * self.spread[:, len(self.components) :, self.n_yields :]
        return np.nan_to_num(by_cell).max(axis=(0, 1), initial=0)
