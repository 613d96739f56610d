"""The three fits, each of which starts the next: all cells merged, the cells, and the bins.

Each fit's shapes are drawn towards those of the one before, as strongly as a few candidates of
the pure component would. That ties the shapes in a sparse bin and leaves a dense one free.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..counts import Cell
from ..errors import InputError, unknown
from ..stats import Array
from . import load_zfit
from .layout import WIDTH_RATIO, Layout
from .likelihood import Likelihood, solve
from .minimise import FitOptions, Minima, batches, minimise

TIE_CANDIDATES = 10
RATIO_TIE_CANDIDATES = 50
RESTARTS = 24
_AS_GOOD_AS_FIXED = 1e4


@dataclass(frozen=True)
class Stage:
    """Fits of histograms (fits x cells x mass bins) that are in units of one candidate's weight."""

    likelihood: Likelihood
    observed: Array
    variances: Array
    minima: Minima

    @property
    def shapes(self) -> Array:
        return self.minima.vectors[:, self.likelihood.layout.n_yields :]

    def evaluate(self) -> tuple[Array, Array]:
        """The expected counts of each component, and the sandwich covariance of each fit."""
        likelihood, layout = self.likelihood, self.likelihood.layout
        curves, covariances = [], []
        for batch in batches(self.observed):
            vectors, inverse = self.minima.vectors[batch], self.minima.inverse[batch]
            expected, jacobian = map(np.nan_to_num, likelihood.predict(vectors))
            weights = self.variances[batch] / np.maximum(expected, likelihood.floor) ** 2
            covariances.append(inverse @ likelihood.gather(jacobian, weights) @ inverse)
            shares = jacobian[:, :, : len(layout.components)]
            curves.append((shares * layout.yields(vectors)[..., None]).astype(np.float32))
        return np.concatenate(curves), np.concatenate(covariances)


class Fitter:
    def __init__(self, method: FitOptions, edges: Array, cells: Sequence[Cell]) -> None:
        load_zfit()
        from .density import bin_model

        self.method = method
        model = bin_model(method.model, edges)
        fired = [cell.fired for cell in cells]
        self.merged, self.layout = Layout(model, ["all"], [True]), Layout(model, cells, fired)
        for name in (*method.fix, *method.constrain):
            if name not in (*self.layout.origins, WIDTH_RATIO):
                raise unknown("floating parameter", name, self.layout.origins)

    def external(self, layout: Layout) -> Array:
        """The precision of each parameter that is constrained by another sample's fit."""
        reference = self.method.reference or {}
        constrained = {name: reference[name][1] for name in self.method.constrain if reference}
        if any(not error > 0 for error in constrained.values()):
            raise InputError(f"a constraint needs a positive error, but got {constrained}")
        return np.array([constrained.get(name, np.inf) ** -2.0 for name in layout.origins])

    def _likelihood(self, layout: Layout, centre: Array, precision: Array) -> Likelihood:
        """With what the reference fixes or constrains in place of the usual ties."""
        centre, low, high = centre.copy(), layout.low.copy(), layout.high.copy()
        reference = self.method.reference or {}
        for i, name in enumerate(layout.origins):
            if reference and name in (*self.method.fix, *self.method.constrain):
                centre[i] = reference[name][0]
                if name in self.method.fix:
                    low[i] = high[i] = centre[i]
        external = self.external(layout)
        return Likelihood(layout, centre, np.where(external > 0, external, precision), low, high)

    def ties(self, centre: Array) -> Array:
        """The precision with which each shape parameter is drawn towards `centre`."""
        layout = self.layout
        # Candidates say little about a tail, so a parameter that is positive by its limits is
        # also held to within half its value.
        one_signed = (layout.low > 0) | (layout.high < 0)
        span = layout.high - layout.low
        scale = np.minimum(span / 4, np.where(one_signed, abs(centre) / 2, np.inf))
        return TIE_CANDIDATES * layout.unit_information(centre) + scale**-2.0

    def _fit_merged(self, observed: Array) -> Array:
        """The shapes of all cells together, searched for within the limits if need be."""
        layout = self.merged
        weak = 0.01 * layout.unit_information(layout.start) + (layout.high - layout.low) ** -2.0
        likelihood = self._likelihood(layout, layout.start, weak)
        starts = likelihood.within(likelihood.centre)[None]
        minima = minimise(likelihood, likelihood.start(starts, observed), observed, None)
        signal = layout.yields(minima.vectors)[0, 0, layout.components.index(layout.model.signal)]
        if minima.converged[0] and signal > 0 and minima.value[0] < 0.75 * observed.size:
            return minima.vectors[0, layout.n_yields :]
        span = np.nan_to_num(layout.high - layout.low, posinf=0)
        draws = np.random.default_rng(0).random((RESTARTS, len(span)))
        starts = np.where(span > 0, np.nan_to_num(layout.low) + draws * span, starts)
        starts = likelihood.within(starts)
        copies = np.repeat(observed, RESTARTS, axis=0)
        others = minimise(likelihood, likelihood.start(starts, copies), copies, None)
        # The user's start says which component is which, so only a clear gain overrules it.
        margin = 5 + 0.1 * others.value.min()
        best = others if others.value.min() + margin < minima.value[0] else minima
        return best.vectors[best.value.argmin(), layout.n_yields :]

    def fit_whole(self, observed: Array, variances: Array) -> Stage:
        """One fit over the cells of the whole sample (cells x mass bins)."""
        observed, variances = observed[None], variances[None]
        merged = self._fit_merged(observed.sum(axis=1, keepdims=True))
        found = dict(zip(self.merged.names, merged, strict=True)) | {WIDTH_RATIO: 1.0}
        centre = np.array([found[name] for name in self.layout.origins])
        likelihood = self._likelihood(self.layout, centre, self.ties(centre))
        start = likelihood.start(likelihood.within(centre)[None], observed)
        minima = minimise(likelihood, start, observed, self.method)
        return Stage(likelihood, observed, variances, minima)

    def tied_to(self, whole: Stage, *, rigid: bool = False) -> Likelihood:
        """The likelihood of a part of the sample. If `rigid`, only its yields can move."""
        layout, centre = self.layout, whole.shapes[0]
        origins = np.array(layout.origins, str)
        precision = self.ties(centre)
        precision[origins == WIDTH_RATIO] *= RATIO_TIE_CANDIDATES / TIE_CANDIDATES
        variance = np.diag(whole.minima.inverse[0])[layout.n_yields :]
        measured = np.maximum(precision, 1 / np.where(variance > 0, variance, np.inf))
        # Another sample's constraint acts once, on the whole sample, and not again in every bin.
        held = np.isin(origins, self.method.fix) | (self.external(layout) > 0)
        precision = np.where(np.isin(origins, self.method.constrain), measured, precision)
        precision = np.where(held, _AS_GOOD_AS_FIXED * measured, precision)
        limits = (centre, centre) if rigid else (whole.likelihood.low, whole.likelihood.high)
        return Likelihood(layout, centre, precision, *limits)

    def fit_parts(self, likelihood: Likelihood, observed: Array, variances: Array) -> Stage:
        starts = [likelihood.start(likelihood.centre[None], observed[b]) for b in batches(observed)]
        minima = minimise(likelihood, np.concatenate(starts), observed, self.method)
        return Stage(likelihood, observed, variances, minima)

    def fit_bins(self, whole: Stage, observed: Array, variances: Array) -> Stage:
        """Fit every bin, move the centres of the ties to where the bins pull them, and fit again.

        The whole sample mixes the bins, so its shapes are no bin's: where the resolution changes
        with pT, its ratio of widths is off even though all bins agree on theirs.
        """
        first = self.fit_parts(self.tied_to(whole), observed, variances)
        likelihood, good = first.likelihood, first.minima.converged
        held = *self.method.fix, *self.method.constrain
        movable = ~np.isin(np.array(self.layout.origins, str), held)
        pull = likelihood.precision * (first.shapes[good] - likelihood.centre).sum(axis=0)
        shift = solve(self.stiffness(first), pull[:, None], movable)[:, 0]
        reach = 2 * np.maximum(likelihood.precision, 1e-300) ** -0.5
        centre = likelihood.within(likelihood.centre + shift.clip(-reach, reach))
        start = first.minima.vectors + self.response(first) @ (centre - likelihood.centre)
        likelihood = replace(likelihood, centre=centre)
        second = minimise(likelihood, np.clip(start, *likelihood.limits), observed, self.method)
        second = second._replace(by_zfit=first.minima.by_zfit | second.by_zfit)
        return Stage(likelihood, observed, variances, second)

    def response(self, bins: Stage) -> Array:
        """How each bin's vector follows the centres of the ties."""
        return bins.minima.inverse[:, :, self.layout.n_yields :] * bins.likelihood.precision

    def stiffness(self, bins: Stage) -> Array:
        """The information that the bins together hold on the centres of the ties."""
        precision, good = bins.likelihood.precision, bins.minima.converged
        follows = self.response(bins)[good, self.layout.n_yields :].sum(axis=0)
        prior = self.ties(bins.likelihood.centre) + self.external(self.layout)
        return precision[:, None] * (good.sum() * np.eye(len(precision)) - follows) + np.diag(prior)
