"""Pooling sparse neighbours, so that each block has enough TISTOS candidates for eff_TIS."""

from math import prod

import numpy as np

from ..background.yields import Yields
from ..stats import Array, effective_size, generalised_wilson

# The categories, as sums of the estimator's columns: TIS only, TOS only, TISTOS and Trig.
TIS, TOS, TISTOS, TRIG = np.array([[1, 0, 1, 0], [0, 1, 1, 0], [0, 0, 1, 0], [0, 0, 0, 1]], float)

BLOCK_TISTOS = 12
MIN_TISTOS = 3
THREE_SIGMA = 0.9973
_MARGIN = 1 + 1e-9  # keeps a count that is exactly at a threshold above it when weights are scaled


def variance_of(yields: Yields, category: Array) -> Array:
    return category @ yields.covariance @ category


def neighbour_order(yields: Yields, shape: tuple[int, ...]) -> Array:
    """A path through all bins in which each is next to the one before.

    It moves fastest along the axis on which the efficiencies depend least, because pooling biases
    the result only where they vary.
    """
    positions = np.indices(shape).reshape(len(shape), prod(shape))
    n_datasets = len(yields.value) // positions.shape[1]
    dependence = [_dependence(yields, np.tile(position, n_datasets)) for position in positions]
    rank = np.zeros(positions.shape[1], int)
    for axis in np.argsort(dependence, kind="stable")[::-1]:
        backwards = shape[axis] - 1 - positions[axis]
        rank = rank * shape[axis] + np.where(rank % 2, backwards, positions[axis])
    return np.argsort(rank)


def _dependence(yields: Yields, position: Array) -> float:
    """Chi-squared of constant TOS and TIS efficiencies along an axis, less what chance gives."""
    excess = 0.0
    for tag in (TIS, TOS):
        residual = TISTOS - tag * (yields.value @ TISTOS).sum() / ((yields.value @ tag).sum() or 1)
        sums = np.bincount(position, yields.value @ residual)
        variances = np.bincount(position, variance_of(yields, residual))
        excess += (sums[variances > 0] ** 2 / variances[variances > 0] - 1).sum()
    return round(excess, 6)


def pool(yields: Yields, path: Array, slices: Array) -> Array:
    """The block of each bin. Blocks follow `path`, and never cross from one of `slices` to another.

    A block closes on the TISTOS that its TOS candidates promise. Closing on the TISTOS that it has
    would favour upward fluctuations.
    """
    columns = [x for c in (TOS, TISTOS) for x in (yields.value @ c, variance_of(yields, c))]
    tos, var_tos, tistos, var_tistos = (column.sum() for column in columns)
    tos_per_tistos = effective_size(tos, var_tos) / max(effective_size(tistos, var_tistos), 1e-9)
    needed = BLOCK_TISTOS * float(tos_per_tistos)
    rows = np.column_stack([*columns, yields.value @ TIS]).tolist()
    path = path[np.argsort(slices[path], kind="stable")]
    blocks, block = np.zeros(len(rows), int), -1
    for members in np.split(path, np.flatnonzero(np.diff(slices[path])) + 1):
        first, sums, waiting = block + 1, [0.0] * 5, []
        for i in members.tolist():
            waiting.append(i)
            sums = [total + value for total, value in zip(sums, rows[i], strict=True)]
            n_tos, n_tistos = effective_size(*sums[:2]), _MARGIN * effective_size(*sums[2:4])
            enough = _MARGIN * n_tos >= needed or n_tistos >= 4 * BLOCK_TISTOS
            if enough and n_tistos >= MIN_TISTOS and min(sums[0], sums[4]) > 0:
                block += 1
                blocks[waiting], sums, waiting = block, [0.0] * 5, []
        block = max(block, first)
        blocks[waiting] = block
    return blocks


def with_hosts(yields: Yields, blocks: Array, bins: Array) -> Array:
    """A dataset's block with too little TISTOS joins, in each bin, the dataset that has most."""
    if len(bins) == bins.max() + 1:
        return blocks
    own = yields.value @ TISTOS, variance_of(yields, TISTOS)
    size = _MARGIN * effective_size(*(np.bincount(blocks, part) for part in own))[blocks]
    host = size.reshape(-1, bins.max() + 1).argmax(axis=0)[bins] * (bins.max() + 1) + bins
    return np.unique(np.where(size < MIN_TISTOS, blocks[host], blocks), return_inverse=True)[1]


def below_threshold(yields: Yields, positions: Array) -> Array:
    """The bins in which TIS candidates show that TOS hardly happens.

    Their eff_TIS cannot be measured, however much data there is. Where a bin alone has too few
    candidates to tell, its slice can, or all slices from one end of the axis up to it.
    """
    ceiling = (yields.value @ TISTOS).sum() / ((yields.value @ TIS).sum() or 1) / 4
    unit = yields.tallies[:, :, 2].sum() / (yields.tallies[:, :, 1].sum() or 1) or 1
    variances = np.einsum("bcc->bc", yields.covariance) / unit
    columns = np.array([part[:, i] / unit for part in (yields.value, variances) for i in (2, 0)])

    def is_dead(sums: Array) -> Array:
        _, high = generalised_wilson(*sums, confidence=THREE_SIGMA)
        return (sums[0].clip(0) ** 2 <= BLOCK_TISTOS * sums[2]) & (high < ceiling)

    found = is_dead(columns)
    for position in positions:
        slices = np.array([np.bincount(position, column) for column in columns])
        found |= is_dead(slices)[position]
        for direction in (slice(None), slice(None, None, -1)):
            own = slices[:, direction]
            ends = is_dead(own.cumsum(axis=1)) & (own[0] <= ceiling * (own[0] + own[1]))
            found |= np.logical_or.accumulate(ends[::-1])[::-1][direction][position]
    return found
