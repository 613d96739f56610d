"""The fits that each start the next: all cells merged, the cells, and parts of the sample.

Each is nested in the next, so that more freedom never ends in a worse likelihood.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..counts import Cell
from ..errors import InputError, unknown
from ..stats import Array
from .binned import BinnedModel
from .layout import Layout
from .likelihood import Likelihood, Observed, Ties
from .minimise import FitOptions, Minima, batches, minimise
from .offsets import WIDTH_RATIO
from .stage import Stage

Reference = Mapping[str, tuple[float, float]]
TIE_CANDIDATES = 10
# Offsets are tied this many times as precisely as other parameters: to zero, and between bins.
OFFSETS_VANISH, OFFSETS_AGREE = 2, 5
RESTARTS, MAX_RESTARTED = 24, 16
_AS_GOOD_AS_FIXED = 1e4


def _weak(layout: Layout, whole: Observed) -> Array:
    """A precision that only keeps parameters near their start if the data say nothing of them."""
    information = layout.unit_information(layout.start, whole.templates)
    return 0.01 * information + (layout.high - layout.low) ** -2.0


def _from_each(likelihood: Likelihood, shapes: Array) -> Minima:
    """One fit, from each of several starting points."""
    copies = likelihood[np.zeros(len(shapes), int)]
    return minimise(copies, copies.start(shapes))


def _among(layout: Layout, names: Collection[str]) -> Array:
    return np.isin(layout.origins, list(names)) | np.isin(layout.names, list(names))


class Fitter:
    """`reference` has the values of parameters that are fixed or constrained, or of some."""

    def __init__(
        self, method: FitOptions, model: BinnedModel, cells: Sequence[Cell], reference: Reference
    ) -> None:
        self.method, self.reference = method, reference
        self.merged = Layout(model, [Cell.PASS], ())
        self.layout = layout = Layout(model, cells, method.share)
        known = {*layout.origins, *layout.names}
        for name in {*method.fix, *method.constrain} - {*known, WIDTH_RATIO}:
            raise unknown("floating parameter", name, known)
        for name in set(method.share).difference(layout.of_signal):
            raise unknown("floating parameter of the signal", name, layout.of_signal)
        for cell in np.array(cells)[~layout.has[:, layout.is_signal].any(axis=1)]:
            raise InputError(f"the model has no signal in the cell {cell}")

        def in_every_cell(names: Sequence[str]) -> list[str]:
            """With their offsets, but widths keep their ratios."""
            own = set(names) - layout.widths
            return [*names, *(o.name for o in layout.offsets if o.parameters[0] in own)]

        self.fixed = in_every_cell(method.fix)
        constrained = (n for n in in_every_cell(method.constrain) if reference.get(n, (0, 0))[1])
        self.constrained = [*method.constrain, *constrained]
        self.is_free = ~_among(layout, [*self.fixed, *self.constrained])

    def _pins(self, layout: Layout, reference: Reference) -> Ties:
        """What a reference fixes or constrains. The other parameters have NaN for a centre."""
        pins = Ties(np.nan * layout.start, 0 * layout.start, layout.low.copy(), layout.high.copy())
        fixed = _among(layout, self.fixed)
        for i in np.flatnonzero(fixed | _among(layout, self.constrained)) if reference else ():
            name, no_offset = layout.names[i], (float(layout.is_log[i]), 0.0)
            given = reference.get(name) or reference.get(layout.origins[i])
            if not given and not layout.is_offset[i]:
                continue
            value, error = given or no_offset
            value, error = (np.log(value), error / value) if layout.is_log[i] else (value, error)
            pins.centre[i] = value
            if fixed[i]:
                pins.low[i] = pins.high[i] = value
            elif not error > 0:
                raise InputError(f"a constraint needs a positive error, but {name} has {error}")
            else:
                pins.precision[i] = error**-2.0
        return pins

    def pins_of(self, references: Sequence[Reference]) -> Ties:
        """For fits that each have their own. Where it has no error, the whole sample's serves."""
        each = (
            {name: (value, max(error, self.reference[name][1])) for name, (value, error) in items}
            for items in (own.items() for own in references)
        )
        return Ties(*np.stack([self._pins(self.layout, own) for own in each], axis=1))

    def _of_whole(self, layout: Layout, whole: Observed, centre: Array, tie: Array) -> Likelihood:
        """With what the reference fixes or constrains in place of the usual ties."""
        pins, usual = self._pins(layout, self.reference), (centre, tie, layout.low, layout.high)
        ties = Ties(*np.where(np.isnan(pins.centre), usual, pins))
        precision = np.where(ties.precision > 0, ties.precision, tie)
        return Likelihood(layout, whole, ties._replace(precision=precision))

    def precision(self, centre: Array, whole: Observed) -> Array:
        """With which each shape parameter is drawn towards `centre`."""
        layout = self.layout
        # Candidates say little about a tail, so a parameter that is positive by its limits is
        # also held to within half its value, and the logarithm of its ratio to 0.4.
        one_signed = (layout.low > 0) | (layout.high < 0)
        by_limits = (layout.high - layout.low) / np.where(layout.is_offset, 8, 4)
        scale = np.minimum(by_limits, np.where(one_signed, abs(centre) / 2, np.inf))
        return TIE_CANDIDATES * layout.unit_information(centre, whole.templates) + scale**-2.0

    def _fit_merged(self, merged: Observed) -> Array:
        """The shapes of all cells together, searched for within the limits if need be."""
        layout = self.merged
        likelihood = self._of_whole(layout, merged, layout.start, _weak(layout, merged))
        minima, centre = minimise(likelihood, likelihood.start()), likelihood.ties.centre
        signal = layout.yields(minima.vectors)[0, 0] @ layout.is_signal
        if minima.converged[0] and signal > 0 and minima.value[0] < 0.75 * merged.values.size:
            return minima.vectors[0, layout.n_yields :]
        span = np.nan_to_num(layout.high - layout.low, posinf=0)
        draws = np.random.default_rng(0).random((RESTARTS, len(span)))
        starts = np.where(span > 0, np.nan_to_num(layout.low) + draws * span, centre)
        others = _from_each(likelihood, starts)
        # The user's start says which component is which, so only a clear gain overrules it.
        margin = 5 + 0.1 * others.value.min()
        best = others if others.value.min() + margin < minima.value[0] else minima
        return best.vectors[best.value.argmin(), layout.n_yields :]

    def fit_whole(self, whole: Observed) -> Stage:
        """One fit over the cells of the whole sample.

        Offsets are freed last. From a poor start, they let the signal swallow the background.
        """

        def alike(likelihood: Likelihood) -> Likelihood:
            return replace(likelihood, ties=likelihood.ties.holding(layout.is_offset))

        layout, weak = self.layout, _weak(self.layout, whole)
        found = dict(zip(self.merged.names, self._fit_merged(whole.merged()), strict=True))
        starts = np.array([[*map(found.get, layout.origins, layout.start)], layout.start])
        apart = alike(self._of_whole(layout, whole, layout.start, weak))
        tried = _from_each(apart, starts)
        best = int(tried.value[1] + 1 < tried.value[0])
        vector, variance = tried.vectors[best], np.diag(tried.inverse[best])[layout.n_yields :]

        # Each cell's background is tied to the mean of all, for the cells that have little.
        same = np.equal.outer(layout.origins, layout.origins)
        weights = same / np.where(variance > 0, variance, 1 / apart.ties.precision)
        common = weights @ vector[layout.n_yields :] / weights.sum(axis=1)
        is_tied = layout.is_offset | (same.sum(axis=1) > 1)
        precision = self.precision(common, whole) * np.where(layout.is_offset, OFFSETS_VANISH, 1)
        ties = np.where(is_tied, [common, precision], [layout.start, weak])
        likelihood = self._of_whole(layout, whole, *ties)
        nested = minimise(alike(likelihood), vector[None])
        return Stage(likelihood, minimise(likelihood, nested.vectors, self.method))

    def tied_to(self, whole: Stage, parts: Observed) -> Likelihood:
        """The likelihood of parts of the sample. What is pinned in each has no common tie."""
        layout, centre = self.layout, whole.shapes[0]
        precision = self.precision(centre, whole.likelihood.observed)
        precision *= np.where(layout.is_offset, OFFSETS_AGREE, 1)
        variance = np.diag(whole.minima.inverse[0])[layout.n_yields :]
        measured = np.maximum(precision, 1 / np.where(variance > 0, variance, np.inf))
        # A constraint from a whole other sample acts once, and not again in every bin.
        is_referred = ~np.isnan(self._pins(layout, self.reference).centre)
        cases = is_referred & bool(parts.pins), _among(layout, self.fixed) | is_referred
        choices = 0, _AS_GOOD_AS_FIXED * measured, measured
        precision = np.select([*cases, ~self.is_free], choices, precision)
        ties = whole.likelihood.ties._replace(centre=centre, precision=precision)
        return Likelihood(layout, parts, ties)

    def fit_parts(self, likelihood: Likelihood) -> Stage:
        """The poorest fits also start from other places within their ties."""
        start = np.concatenate([likelihood[batch].start() for batch in batches(likelihood)])
        minima, n = minimise(likelihood, start, self.method), self.layout.n_yields
        poorest, size = (
            np.argsort(-minima.value)[:MAX_RESTARTED],
            likelihood.observed.values[0].size,
        )
        draws = np.random.default_rng(0).normal(size=(RESTARTS // 4, len(self.layout.names)))
        for i in poorest[2 * minima.value[poorest] > size + 4 * np.sqrt(2 * size)]:
            spread = 2 * np.maximum(likelihood.priors.precision[i, n:], 1e-300) ** -0.5
            others = _from_each(likelihood[i : i + 1], start[i, n:] + draws * spread)
            best = np.where(others.converged, others.value, np.inf).argmin()
            if others.converged[best] and others.value[best] + 1 < minima.value[i]:
                for kept, other in zip(minima, others, strict=True):
                    kept[i] = other[best]
        return Stage(likelihood, minima)

    def refit(self, stage: Stage, ties: Ties, start: Array) -> Stage:
        likelihood = replace(stage.likelihood, ties=ties)
        minima = minimise(likelihood, start, self.method)
        return Stage(likelihood, minima._replace(by_zfit=stage.minima.by_zfit | minima.by_zfit))
