"""`Yields`: one component's candidates in each bin and cell, with their full covariance."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from ..counts import TALLIES, Counts
from ..errors import unknown
from ..fit.results import FitResult
from ..stats import Array, Status


@dataclass(frozen=True)
class Yields:
    """Every array but `coupling` starts with bins x cells, the bins being flattened.

    The covariance of all yields is block-diagonal `covariance` plus
    ``factors @ coupling @ factors.T``, which is what fitted shapes add between bins.
    """

    value: Array
    covariance: Array
    factors: Array
    coupling: Array
    tallies: Array  # those layers of `Counts`, along the last axis
    bias: Array  # what the method is expected to get wrong
    status: Array  # the rank of each bin's
    blame: Array  # that of the status to give where the bias matters
    from_samples: Array  # the part of `covariance` that is due to simulation and control samples

    @classmethod
    def independent(cls, counts: Counts, value: Array, variance: Array) -> "Yields":
        n_bins, n_cells = value.shape
        covariance = variance[..., None] * np.eye(n_cells)
        alone = np.zeros((n_bins, n_cells, 0)), np.zeros((0, 0))
        ok = np.zeros(n_bins, int)
        fine = np.zeros_like(value), ok, ok, np.zeros_like(covariance)
        return cls(value, covariance, *alone, cls.tallies_of(counts), *fine)

    @classmethod
    def fitted(
        cls,
        value: Array,
        covariance: Array,
        follows: Array,
        shares_noise: Array,
        shape_covariance: Array,
        bias: Array,
        status: Array,
        from_samples: Array,
    ) -> "Yields":
        """`follows` is how they change with the shape parameters that all bins share.

        `shares_noise` is their covariance with those parameters at fixed shapes.
        """
        identity = np.eye(len(shape_covariance))
        coupling = np.block([[shape_covariance, identity], [identity, 0 * identity]])
        shared = np.concatenate([follows, shares_noise], axis=-1), coupling
        tallies, blame = np.zeros((*value.shape, 0)), np.full(len(value), Status.POOR_FIT.rank)
        return cls(value, covariance, *shared, tallies, bias, status, blame, from_samples)

    @staticmethod
    def tallies_of(counts: Counts) -> Array:
        return np.reshape([counts.layer(layer) for layer in TALLIES], (3, len(counts.cells), -1)).T

    def combine(self, matrix: Array) -> "Yields":
        """Sums of cells: `matrix` is categories x cells, for all bins or for each."""
        value, bias = ((matrix @ part[..., None])[..., 0] for part in (self.value, self.bias))
        spread = matrix @ self.covariance @ matrix.mT, matrix @ self.factors, self.coupling
        rest = self.status, self.blame, matrix @ self.from_samples @ matrix.mT
        return Yields(value, *spread, matrix @ self.tallies, bias, *rest)

    def sharing_samples(self, share: float) -> "Yields":
        """As this share of a sum of datasets, in which the errors from the samples add linearly."""
        return replace(self, covariance=self.covariance + (1 / share - 1) * self.from_samples)

    def scaled(self, weight: float) -> "Yields":
        scaled = self.combine(weight * np.eye(self.value.shape[1]))
        return replace(scaled, tallies=self.tallies * weight ** np.arange(3.0))

    def take(self, bins: Array) -> "Yields":
        per_bin = {name: part[bins] for name, part in vars(self).items() if name != "coupling"}
        return replace(self, **per_bin)

    @classmethod
    def stack(cls, parts: Sequence["Yields"]) -> "Yields":
        """The bins of independent samples, one after another."""
        ends = np.cumsum([len(part.coupling) for part in parts])
        coupling, factors = np.zeros((ends[-1], ends[-1])), []
        for part, end in zip(parts, ends, strict=True):
            start = end - len(part.coupling)
            coupling[start:end, start:end] = part.coupling
            factors.append(np.pad(part.factors, ((0, 0), (0, 0), (start, ends[-1] - end))))
        names = vars(parts[0]).keys() - {"factors", "coupling"}
        joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return cls(factors=np.concatenate(factors), coupling=coupling, **joined)


@dataclass(frozen=True)
class SWeights:
    """A weight for each cell, component and mass bin."""

    edges: Array
    cells: Sequence[str]
    components: Sequence[str]
    table: Array

    def lookup(self, cells: Array, mass: Array, component: str) -> Array:
        """NaN for a candidate that was not part of the fit."""
        if component not in self.components:
            raise unknown("component", component, self.components)
        rows = self.table[:, self.components.index(component)]
        padded = np.pad(rows, ((0, 1), (1, 1)), constant_values=np.nan)
        row = np.full(len(cells), -1)
        for i, cell in enumerate(self.cells):
            row[cells == cell] = i
        return padded[row, np.searchsorted(self.edges, mass, side="right")]


@dataclass(frozen=True)
class Extraction:
    """The yields of each component, the signal first, and the fits behind them."""

    yields: dict[str, Yields]
    weights: Array  # that sum to the signal, for any of bins x cells x mass bins
    fits: list[FitResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sweights: SWeights | None = None
    windows: dict[str, Yields] = field(default_factory=dict)  # before the subtraction


def flatten(counts: Counts) -> tuple[Array, Array]:
    """Values and variances as bins x cells x mass bins."""
    shape = len(counts.cells), prod(map(len, counts.axes)), -1
    values, variances = counts.values.reshape(shape), counts.variances.reshape(shape)
    return values.swapaxes(0, 1), variances.swapaxes(0, 1)
