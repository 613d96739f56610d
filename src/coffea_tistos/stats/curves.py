"""A fit's data and model on the mass bins."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array


class Curves(NamedTuple):
    """Data (cells x mass bins) and expectation (cells x components x mass bins)."""

    axis_label: str
    edges: Array
    cells: Sequence[str]
    components: Sequence[str]
    observed: Array
    variances: Array
    expected: Array
    units: Array
    yields: Array  # each cell's signal, and its error

    def merged(self, most: int) -> "Curves":
        """With neighbouring mass bins joined, so that there are no more than this."""
        starts = np.arange(0, len(self.edges) - 1, -(-(len(self.edges) - 1) // most))
        names = "observed", "variances", "expected"
        sums: dict[str, Any] = {
            name: np.add.reduceat(getattr(self, name), starts, axis=-1) for name in names
        }
        return self._replace(edges=np.append(self.edges[starts], self.edges[-1]), **sums)

    @property
    def pulls(self) -> Array:
        """Signed Poisson deviances, which stay meaningful where the counts are small."""
        observed = np.clip(self.observed / self.units[:, None], 1e-9, None)
        expected = np.clip(self.expected.sum(axis=1) / self.units[:, None], 1e-3, None)
        deviance = 2 * (expected - observed + observed * np.log(observed / expected))
        return np.sign(observed - expected) * np.sqrt(deviance.clip(0))
