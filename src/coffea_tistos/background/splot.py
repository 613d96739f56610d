"""sPlot (Pivk and Le Diberder, arXiv:physics/0402083) on histograms, and a test of its premise."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from ..counts import Counts
from ..errors import InputError
from ..fit.likelihood import Likelihood
from ..fit.minimise import minimise
from ..fit.misfit import misfit_bias
from ..fit.stage import Stage
from ..settings import replacing
from ..stats import Array, Status, diagonal_blocks, raise_to
from .fitting import Fit
from .method import Samples
from .whole_sample import WholeSample, status_of
from .yields import Extraction, SWeights, Yields

SLICES = 4
CLEAR_FAILURE = 1e-5


class SPlot(Fit):
    """Fit the mass once, and weight every bin with its sWeights. `FitAndCount` has the keywords.

    >>> SPlot("model.yaml")
    """

    method: Literal["sweights"] = "sweights"
    replace = replacing(lambda: SPlot)

    def _extract(self, counts: Counts, samples: Samples) -> Extraction:
        return _splot(WholeSample(counts, self, samples))


def _splot(whole: WholeSample) -> Extraction:
    layout, likelihood, minima = whole.layout, whole.stage.likelihood, whole.stage.minima
    n_bins, n = len(whole.bins), layout.n_yields
    (shares,), (slopes,) = map(
        np.nan_to_num, layout.shapes(minima.vectors, likelihood.observed.templates)
    )
    (expected,), (jacobian,) = map(np.nan_to_num, likelihood.predict(minima.vectors))
    expected = np.maximum(expected, likelihood.floor)
    weights = np.zeros_like(shares)
    for cell, has in enumerate(layout.has) if minima.converged[0] else ():
        weights[cell, has] = _sweights(shares[cell, has], expected[cell])

    value = np.einsum("ckm,bcm->bck", weights, whole.bins.values)
    variance = np.einsum("ckm,bcm->bck", weights**2, whole.bins.variances)
    # A wrong shape lets each component leak into the others' sums of weights.
    (spread,) = layout.spread(minima.vectors)
    to_shapes = spread[:, len(layout.components) :, n:]
    leak = np.einsum("ckm,clm->ckl", weights, slopes)
    contract = partial(np.einsum, optimize=True)
    follows = -contract("ckl,bcl,cls->bcks", leak, value[:, :, layout.owner], to_shapes)
    influence = contract("sp,clp,clm->scm", minima.inverse[0, n:], spread, jacobian)
    shares_noise = contract(
        "ckm,bcm,scm->bcks", weights, whole.bins.variances, influence / expected
    )

    status, notes = np.full(n_bins, status_of(whole.result)), []
    for name, p_value in factorisation(whole).items() if minima.converged[0] else ():
        if p_value < CLEAR_FAILURE:
            status = raise_to(status, Status.INVALID)
            cause = f"the mass shapes change with {name} (p = {p_value:.1g})"
            notes.append(f"sPlot is invalid: {cause}. Use fit-and-count.")
    # The whole sample's bias is shared out as each cell's candidates are.
    sizes = whole.bins.variances.sum(axis=2)
    share = np.repeat(sizes / sizes.sum(axis=0), len(layout.components), axis=1)
    (whole_bias,) = misfit_bias(
        whole.stage, 0 * whole.covariance[n:, n:], 0 * minima.vectors[0, n:]
    )
    bias = share * whole_bias[:n]
    own = value.reshape(n_bins, n), variance.reshape(n_bins, n, 1) * np.eye(n)
    follows, shares_noise = follows.reshape(n_bins, n, -1), shares_noise.reshape(n_bins, n, -1)
    (from_samples,) = whole.stage.evaluation.from_samples
    shared = follows, shares_noise, (whole.covariance - from_samples)[n:, n:]
    if from_samples.any():  # so is the templates' noise
        more = share[:, None] * np.eye(n)
        coupling = diagonal_blocks(shared[2], from_samples[:n, :n])
        shared = np.dstack([follows, more]), np.dstack([shares_noise, 0 * more]), coupling
    yields = whole.to_yields(Yields.fitted(*own, *shared, bias, status, 0 * own[1]))
    sums = np.array([*whole.sums.values()]) @ weights
    table = SWeights(layout.model.edges, layout.cells, list(whole.sums), sums)
    return Extraction(yields, whole.on_all_cells(sums[:, 0]), [whole.result], notes, table)


@dataclass(frozen=True, eq=False)
class _Binned:
    """What hepstats asks of an extended PDF, for values that are known on the mass bins."""

    values: Array
    parts: tuple["_Binned", ...] = ()
    is_extended = True
    integrate = sample = space = None

    def pdf(self, _: object) -> Array:
        return self.values

    ext_pdf = pdf

    def get_models(self) -> tuple["_Binned", ...]:
        return self.parts

    def get_params(self) -> tuple[()]:
        return ()

    def get_yield(self) -> "_Binned":
        return self


def _sweights(shares: Array, expected: Array) -> Array:
    """Components x mass bins.

    The expectation stands in for the data in the matrix of sPlot's eq. 10. Then the weights sum
    exactly to the fitted yields, and a component without candidates does no harm.
    """
    from hepstats.splot import compute_sweights

    if np.linalg.matrix_rank(shares, 1e-9) < len(shares):
        raise InputError("sPlot cannot tell the components apart, since their shapes are alike")
    parts = tuple(map(_Binned, shares))
    total = _Binned(expected, parts)
    found = compute_sweights(total, np.arange(len(expected)), sample_weight=expected)
    return np.stack([found[part] for part in parts])


def factorisation(whole: WholeSample) -> dict[str, float]:
    """For each axis, the p-value of one set of shapes against own shapes in slices of it."""
    from scipy.special import chdtrc

    fitter, axes = whole.fitter, whole.counts.axes
    one = whole.stage.likelihood.observed
    ties = fitter.tied_to(whole.stage, one).ties
    free = ties._replace(precision=np.minimum(ties.precision, fitter.precision(ties.centre, one)))
    p_values = {}
    for axis, position in zip(axes, np.indices(tuple(map(len, axes))), strict=True):
        population = np.bincount(position.ravel(), whole.bins.variances.sum(axis=(1, 2)))
        middle = (population.cumsum() - population / 2) / population.sum()
        slices = np.minimum(middle * SLICES, SLICES - 1).astype(int)[position.ravel()]
        parts = [slices == i for i in np.unique(slices)]
        observed = np.stack([whole.bins.values[rows].sum(axis=0) for rows in parts])
        variances = np.stack([whole.bins.variances[rows].sum(axis=0) for rows in parts])
        if len(observed) < 2 or not len(free.centre):
            continue
        sliced = replace(one[np.zeros(len(parts), int)], values=observed, variances=variances)
        rigid = Likelihood(whole.layout, sliced, ties.holding(np.array(True)))
        null = Stage(rigid, minimise(rigid, rigid.start()))
        alternative = fitter.fit_parts(replace(rigid, ties=free))
        ratio = 2 * (null.minima.value - alternative.minima.value).sum() / null.dispersion.max()
        p_values[axis.name] = float(chdtrc(len(free.centre) * (len(observed) - 1), max(ratio, 0)))
    return p_values
