"""A fit's data and model on the mass bins."""

from collections.abc import Sequence
from typing import NamedTuple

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

    @property
    def pulls(self) -> Array:
        """Signed Poisson deviances, which stay meaningful where the counts are small."""
        observed = np.clip(self.observed / self.units[:, None], 1e-9, None)
        expected = np.clip(self.expected.sum(axis=1) / self.units[:, None], 1e-3, None)
        deviance = 2 * (expected - observed + observed * np.log(observed / expected))
        return np.sign(observed - expected) * np.sqrt(deviance.clip(0))
