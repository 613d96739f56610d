"""The fits that each start the next: all cells merged, the cells, and parts of the sample.

Each is nested in the next, so that more freedom never ends in a worse likelihood.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..counts import Cell
from ..errors import InputError, unknown
from ..stats import Array
from . import load_zfit
from .layout import WIDTH_RATIO, Layout
from .likelihood import Likelihood
from .minimise import FitOptions, Minima, batches, minimise

TIE_CANDIDATES = 10
OFFSETS_AGREE = 5  # between bins, this many times as precisely as other parameters
RESTARTS, MAX_RESTARTED = 24, 16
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

    @cached_property
    def follows(self) -> Array:
        """How each fit's vector follows the centres of its ties."""
        n = self.likelihood.layout.n_yields
        return self.minima.inverse[:, :, n:] * self.likelihood.precision

    @cached_property
    def dispersion(self) -> Array:
        """By how much each fit's weights make a test statistic larger than chi-squared."""
        ratio = self.variances.sum(axis=(1, 2)) / np.abs(self.observed).sum(axis=(1, 2)).clip(1)
        return np.maximum(ratio, 1)

    def evaluate(self) -> tuple[Array, Array]:
        """The expected counts of each component, and the sandwich covariance of each fit."""
        likelihood, layout = self.likelihood, self.likelihood.layout
        curves, covariances = [], []
        for batch in batches(self.observed):
            vectors, inverse = self.minima.vectors[batch], self.minima.inverse[batch]
            expected, jacobian = map(np.nan_to_num, likelihood.predict(vectors))
            weights = self.variances[batch] / np.maximum(expected, likelihood.floor) ** 2
            covariances.append(
                inverse @ likelihood.gather(layout.spread(vectors), jacobian, weights) @ inverse
            )
            shares = jacobian[:, :, : len(layout.components)]
            curves.append((shares * layout.yields(vectors)[..., None]).astype(np.float32))
        return np.concatenate(curves), np.concatenate(covariances)


def _weak(layout: Layout) -> Array:
    """A precision that only keeps parameters near their start if the data say nothing of them."""
    return 0.01 * layout.unit_information(layout.start) + (layout.high - layout.low) ** -2.0


def _from_each(likelihood: Likelihood, shapes: Array, observed: Array) -> Minima:
    """One fit, from each of several starting points."""
    copies = np.repeat(observed, len(shapes), axis=0)
    return minimise(likelihood, likelihood.start(likelihood.within(shapes), copies), copies, None)


class Fitter:
    def __init__(self, method: FitOptions, edges: Array, cells: Sequence[Cell]) -> None:
        load_zfit()
        from .density import bin_model

        self.method, model = method, bin_model(method.model, edges)
        self.merged = Layout(model, [Cell.PASS], ())
        self.layout = layout = Layout(model, cells, method.share)
        for name in {*method.fix, *method.constrain} - {*layout.origins, WIDTH_RATIO}:
            raise unknown("floating parameter", name, layout.origins)
        for name in set(method.share).difference(of_signal := model.components[model.signal].names):
            raise unknown("floating parameter of the signal", name, of_signal)
        # What is fixed is so in every cell, but widths keep their ratios.
        own = (o.name for o in layout.offsets if o.parameters[0] in set(method.fix) - model.widths)
        self.fixed = [*method.fix, *own]

    def among(self, names: Sequence[str]) -> Array:
        return np.array([name in names for name in self.layout.origins], bool)

    def _likelihood(self, layout: Layout, centre: Array, precision: Array) -> Likelihood:
        """With what the reference fixes or constrains in place of the usual ties."""
        centre, precision, low, high = map(np.copy, (centre, precision, layout.low, layout.high))
        reference = self.method.reference or {}
        for i, name in enumerate(layout.origins if reference else ()):
            if name not in (*self.fixed, *self.method.constrain):
                continue
            value, error = reference.get(name, (float(layout.is_log[i]), 0))
            centre[i], error = (
                (np.log(value), error / value) if layout.is_log[i] else (value, error)
            )
            if name in self.fixed:
                low[i] = high[i] = centre[i]
            elif not error > 0:
                raise InputError(f"a constraint needs a positive error, but {name} has {error}")
            else:
                precision[i] = error**-2.0
        return Likelihood(layout, centre, precision, low, high)

    def ties(self, centre: Array) -> Array:
        """The precision with which each shape parameter is drawn towards `centre`."""
        layout = self.layout
        # Candidates say little about a tail, so a parameter that is positive by its limits is
        # also held to within half its value, and the logarithm of its ratio to 0.4.
        one_signed = (layout.low > 0) | (layout.high < 0)
        by_limits = (layout.high - layout.low) / np.where(layout.is_offset, 8, 4)
        scale = np.minimum(by_limits, np.where(one_signed, abs(centre) / 2, np.inf))
        return TIE_CANDIDATES * layout.unit_information(centre) + scale**-2.0

    def _fit_merged(self, observed: Array) -> Array:
        """The shapes of all cells together, searched for within the limits if need be."""
        layout = self.merged
        likelihood = self._likelihood(layout, layout.start, _weak(layout))
        minima = _from_each(likelihood, likelihood.centre[None], observed)
        signal = layout.yields(minima.vectors)[0, 0, layout.signal]
        if minima.converged[0] and signal > 0 and minima.value[0] < 0.75 * observed.size:
            return minima.vectors[0, layout.n_yields :]
        span = np.nan_to_num(layout.high - layout.low, posinf=0)
        draws = np.random.default_rng(0).random((RESTARTS, len(span)))
        starts = np.where(span > 0, np.nan_to_num(layout.low) + draws * span, likelihood.centre)
        others = _from_each(likelihood, starts, observed)
        # The user's start says which component is which, so only a clear gain overrules it.
        margin = 5 + 0.1 * others.value.min()
        best = others if others.value.min() + margin < minima.value[0] else minima
        return best.vectors[best.value.argmin(), layout.n_yields :]

    def fit_whole(self, observed: Array, variances: Array) -> Stage:
        """One fit over the cells of the whole sample (cells x mass bins).

        Offsets are freed last. From a poor start, they let the signal swallow the background.
        """
        layout, observed, variances = self.layout, observed[None], variances[None]
        merged = self._fit_merged(observed.sum(axis=1, keepdims=True))
        found = dict(zip(self.merged.names, merged, strict=True))
        starts = np.array([[*map(found.get, layout.origins, layout.start)], layout.start])
        apart = self._likelihood(layout, layout.start, _weak(layout)).holding(layout.is_offset)
        tried = _from_each(apart, starts, observed)
        best = int(tried.value[1] + 1 < tried.value[0])
        vector, variance = tried.vectors[best], np.diag(tried.inverse[best])[layout.n_yields :]

        # Each cell's background is tied to the mean of all, for the cells that have little.
        same = np.equal.outer(layout.origins, layout.origins)
        weights = same / np.where(variance > 0, variance, 1 / apart.precision)
        common = weights @ vector[layout.n_yields :] / weights.sum(axis=1)
        is_tied = layout.is_offset | (same.sum(axis=1) > 1)
        ties = np.where(is_tied, [common, self.ties(common)], [layout.start, apart.precision])
        likelihood = self._likelihood(layout, *ties)
        nested = minimise(likelihood.holding(layout.is_offset), vector[None], observed, None)
        minima = minimise(likelihood, nested.vectors, observed, self.method)
        return Stage(likelihood, observed, variances, minima)

    def tied_to(self, whole: Stage, *, rigid: bool = False) -> Likelihood:
        """The likelihood of a part of the sample. If `rigid`, only its yields can move."""
        layout, centre, constrained = (
            self.layout,
            whole.shapes[0],
            self.among(self.method.constrain),
        )
        precision = self.ties(centre) * np.where(layout.is_offset, OFFSETS_AGREE, 1)
        variance = np.diag(whole.minima.inverse[0])[layout.n_yields :]
        measured = np.maximum(precision, 1 / np.where(variance > 0, variance, np.inf))
        # Another sample's constraint acts once, on the whole sample, and not again in every bin.
        held = self.among(self.fixed) | constrained & bool(self.method.reference)
        precision = np.select(
            [held, constrained], [_AS_GOOD_AS_FIXED * measured, measured], precision
        )
        limits = (centre, centre) if rigid else (whole.likelihood.low, whole.likelihood.high)
        return Likelihood(layout, centre, precision, *limits)

    def fit_parts(self, likelihood: Likelihood, observed: Array, variances: Array) -> Stage:
        """The poorest fits also start from other places within their ties."""
        starts = [likelihood.start(likelihood.centre[None], observed[b]) for b in batches(observed)]
        minima = minimise(likelihood, np.concatenate(starts), observed, self.method)
        poorest, size = np.argsort(-minima.value)[:MAX_RESTARTED], observed[0].size
        draws = np.random.default_rng(0).normal(size=(RESTARTS // 4, len(likelihood.centre)))
        spread = 2 * np.maximum(likelihood.precision, 1e-300) ** -0.5
        for i in poorest[2 * minima.value[poorest] > size + 4 * np.sqrt(2 * size)]:
            others = _from_each(likelihood, likelihood.centre + draws * spread, observed[i, None])
            best = np.where(others.converged, others.value, np.inf).argmin()
            if others.converged[best] and others.value[best] + 1 < minima.value[i]:
                for kept, other in zip(minima, others, strict=True):
                    kept[i] = other[best]
        return Stage(likelihood, observed, variances, minima)

    def refit(self, stage: Stage, likelihood: Likelihood, start: Array) -> Stage:
        minima = minimise(likelihood, start, stage.observed, self.method)
        minima = minima._replace(by_zfit=stage.minima.by_zfit | minima.by_zfit)
        return replace(stage, likelihood=likelihood, minima=minima)
