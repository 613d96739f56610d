"""From the signal's yields to those of its strata, and to its adjusted N_sel.

Each method gives `weights` for the bins, cells and mass bins that sum to the signal, or nearly so.
Whatever else was summed there goes through the same weights.
"""

from dataclasses import replace

import numpy as np

from ..counts import Counts
from ..counts.cells import ADJUSTED, ENTRIES, TALLIES, VALUES, VARIANCES, Layer, by_stratum
from ..counts.siblings import CELLS
from ..stats import Array, diagonal_blocks, ratio_or_zero
from .yields import Yields

SIGNIFICANT = 4.0
SHARED_MODES = 8
MAX_DENSE = 400  # up to which a whole decomposition is quicker than importing SciPy


def through(weights: Array, counts: Counts, layer: Layer) -> Array:
    """The layer's sum over the mass, as bins x cells x any strata."""
    n_bins, n_cells, n_mass = weights.shape
    sums = counts.layer(layer).reshape(n_cells, n_bins, n_mass, -1)
    return np.einsum("bcm,cbms->bcs", weights**layer.power, sums)


def with_siblings(yields: Yields, counts: Counts) -> Yields:
    """Yields are as correlated as the counts that they come from.

    What is correlated between bins is kept as its few largest modes.
    """
    if not counts.siblings.sums.any():
        return yields
    n_bins, n_cells = yields.value.shape
    own = np.einsum("bcc->bc", yields.covariance - yields.from_samples).clip(0)
    scale = np.sqrt(
        ratio_or_zero(own, counts.variances.reshape(n_cells, n_bins, -1).sum(axis=-1).T)
    )
    bins, cells = np.divmod(counts.siblings.places.T, len(CELLS))
    cells = np.array([counts.cells.index(c) if c in counts.cells else 0 for c in CELLS])[cells]
    sums, within = counts.siblings.sums * scale[bins, cells].prod(axis=0), bins[0] == bins[1]
    covariance = yields.covariance.copy()
    np.add.at(covariance, (bins[0, within], *cells[:, within]), sums[within])
    if not sums[~within].any():
        return replace(yields, covariance=covariance)
    places, start = (bins * n_cells + cells)[:, ~within], np.sqrt(own.ravel()) + 1e-9
    strengths, modes = _largest_modes(sums[~within], places, start)
    modes = modes.reshape(n_bins, n_cells, -1)
    covariance -= modes * strengths @ modes.mT
    coupling = diagonal_blocks(yields.coupling, np.diag(strengths))
    factors = np.concatenate([yields.factors, modes], axis=-1)
    return replace(yields, covariance=covariance, factors=factors, coupling=coupling)


def _largest_modes(sums: Array, places: Array, start: Array) -> tuple[Array, Array]:
    if (size := len(start)) > MAX_DENSE:
        from scipy.sparse import csr_array
        from scipy.sparse.linalg import eigsh

        return eigsh(csr_array((sums, places), (size, size)), SHARED_MODES, v0=start)
    whole = np.bincount(places[0] * size + places[1], sums, size**2).reshape(size, size)
    strengths, modes = np.linalg.eigh(whole)
    kept = np.argsort(-abs(strengths))[: size if size <= 2 * SHARED_MODES else SHARED_MODES]
    return strengths[kept], modes[:, kept]


def _strata_matter(counts: Counts) -> bool:
    """If an earlier level filtered the sample, or both chances depend on whether it was TOS."""
    if counts.ledger.filtered_at:
        return True
    entries = counts.layer(by_stratum(ENTRIES))
    entries = entries.reshape(len(entries), -1, entries.shape[-1])
    both, pulls = entries[counts.holds("tis", "tos")].sum(axis=0), []
    for tag in ("tis", "tos"):  # the test of Cochran, Mantel and Haenszel
        tagged = entries[counts.holds(tag)].sum(axis=0)
        total = tagged.sum(axis=1, keepdims=True).clip(1)
        chance = both.sum(axis=1, keepdims=True) / total
        noise = (chance * (1 - chance) * tagged * (1 - tagged / total)).sum(axis=0)
        pulls.append(abs(ratio_or_zero((both - chance * tagged).sum(axis=0), np.sqrt(noise))))
    return bool((np.minimum(*pulls) > SIGNIFICANT).any())


def strata_of(signal: Yields, counts: Counts, weights: Array) -> list[Yields]:
    """The signal for each combination of TOS at the earlier levels, if that matters."""
    if not counts.has(by_stratum(ENTRIES)) or not _strata_matter(counts):
        return [signal]
    values, variances = (through(weights, counts, by_stratum(own)) for own in (VALUES, VARIANCES))
    shares = ratio_or_zero(variances, variances.sum(axis=-1, keepdims=True))
    values += shares * (signal.value - values.sum(axis=-1))[..., None]
    tallies = np.array([counts.layer(by_stratum(layer)) for layer in TALLIES])
    tallies = tallies.reshape(3, len(counts.cells), len(values), -1).T
    found = []
    for i in np.flatnonzero(tallies.any(axis=(1, 2, 3))):
        share = shares[..., i]
        both = np.sqrt(share[:, :, None] * share[:, None])
        own = {"covariance": signal.covariance * both, "from_samples": signal.from_samples * both}
        own |= {"factors": signal.factors * share[..., None], "bias": signal.bias * share}
        found.append(replace(signal, value=values[..., i], tallies=tallies[i], **own))
    return found


def adjusted(signal: Yields, counts: Counts, weights: Array) -> tuple[Yields, dict[str, float]]:
    """With two more cells: N_sel, and the part of it where a chance is near 0.

    Each model is first rescaled to the whole sample, which keeps N_sel doubly robust. The two
    factors, which are returned, are 1 for models that are calibrated.
    """
    each = (through(weights, counts, layer)[..., 0] for layer in (*ADJUSTED, VALUES, VARIANCES))
    tis, tos, both, blind, once, twice, values, variances = each
    a, b = (own / both.sum() if min(own, both.sum()) > 0 else 1.0 for own in (tos.sum(), tis.sum()))
    # Each cell's mean share carries the error of its yield. The rest is uncorrelated with that.
    mean, (n_bins, n_cells) = ratio_or_zero(once, variances), values.shape
    matrix = np.zeros((n_bins, n_cells + 2, n_cells))
    matrix[:, :n_cells], matrix[:, -2] = np.eye(n_cells), mean
    found = signal.combine(matrix)
    found.value[:, -2] += (a * tis + b * tos - a * b * both - mean * values).sum(axis=1)
    found.value[:, -1] = blind.sum(axis=1)
    found.covariance[:, -2, -2] += (twice - mean * once).sum(axis=1) * counts.clustering
    return found, {"tis": 1 / a, "tos": 1 / b}
