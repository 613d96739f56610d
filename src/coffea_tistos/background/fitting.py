"""Fit-and-count, and the fit to the whole sample that sPlot shares with it."""

from itertools import product
from typing import Literal, Self

import numpy as np

from ..counts import Cell, Counts, edge_positions
from ..errors import InputError
from ..fit.diagnostics import diagnose
from ..fit.minimise import FitOptions
from ..fit.misfit import misfit_bias
from ..fit.results import FitResult
from ..fit.stages import Fitter
from ..fit.ties import fit_bins
from ..settings import AsDict, replacing
from ..stats import Array, Status, raise_to
from ..tables import bin_labels
from .method import Background, Needs
from .yields import Extraction, Yields, flatten

MAX_SHARE_OF_TWO_BINS = 0.85


class Fit(FitOptions, Background):
    """What the two methods that fit have in common."""

    fits = True

    @property
    def needs(self) -> Needs:
        model, (low, high) = self.model, self.model.range
        width = (high - low) / model.bins
        return Needs(model.variable, (model.range,), model.label, width, cuts=model.cuts)

    def varied(self, changes: AsDict) -> Self:
        rest = dict(changes)
        components = self.model.components | rest.pop("components", {})
        model = self.model.replace(range=rest.pop("range", self.model.range), components=components)
        return super().varied(rest | {"model": model})

    def describe(self) -> dict[str, object]:
        return self.model_dump(exclude={"model"}) | {"model": self.model.describe()}


class FitAndCount(Fit):
    """Fit a `Model`, its file or a zfit PDF to the mass in every bin, over its cells together.

    >>> FitAndCount("model.yaml", fix="alpha", reference=on_simulation.parameters)

    `fix` holds parameters at their `reference` values, by default the whole sample's, and
    `constrain` within their errors. The signal's shape differs between cells, except in the
    parameters that they `share`. The `minimiser` "scoring" fits all bins at once and leaves
    failures to "zfit", which makes that many `attempts` from different starting points.
    """

    method: Literal["fit-count"] = "fit-count"
    replace = replacing(lambda: FitAndCount)

    def _extract(self, counts: Counts) -> Extraction:
        return _fit_and_count(WholeSample(counts, self))


class WholeSample:
    """The counts in the fit range, in units of each cell's typical weight, and their joint fit."""

    def __init__(self, counts: Counts, method: Fit) -> None:
        self.counts = counts
        start, stop = edge_positions(counts.mass, method.model.range)
        values, variances = (part[..., start:stop] for part in flatten(counts))
        squares = variances.sum(axis=(0, 2))
        # No estimate uses the candidates that have no flag.
        self.fitted = np.flatnonzero((np.array(counts.cells) != Cell.NONE) & (squares > 0))
        if not len(self.fitted):
            span = f"{list(method.model.range)} of {method.model.variable}"
            raise InputError(f"the fit range {span} holds no triggered candidates; check its units")
        sums = np.abs(values.sum(axis=(0, 2)))
        self.units = squares[self.fitted] / np.maximum(sums, np.sqrt(squares))[self.fitted]
        self.observed = values[:, self.fitted] / self.units[:, None]
        self.variances = variances[:, self.fitted] / self.units[:, None] ** 2
        cells = [counts.cells[i] for i in self.fitted]
        self.fitter = Fitter(method, counts.mass.edges[start : stop + 1], cells)
        self.layout = self.fitter.layout
        self.stage = self.fitter.fit_whole(self.observed.sum(axis=0), self.variances.sum(axis=0))
        expected, (covariance,) = self.stage.evaluate()
        inverse = self.stage.minima.inverse[0]
        priors = self.stage.likelihood.padded(self.stage.likelihood.precision, 0)
        self.covariance = covariance + inverse * priors @ inverse
        self.axis_label = method.model.label or counts.mass.label
        where = self.units, self.axis_label, [("whole sample", None)]
        (self.result,) = diagnose(self.stage, expected, self.covariance[None], *where)

    def is_coarse(self) -> bool:
        """Whether the mass bins are too wide to show the peak's shape."""
        shares = self.layout.shapes(self.stage.minima.vectors)[0][0, :, self.layout.signal]
        return bool((shares[:, 1:] + shares[:, :-1]).max(axis=1).min() > MAX_SHARE_OF_TWO_BINS)

    def to_yields(
        self,
        value: Array,
        covariance: Array,
        follows: Array,
        shares_noise: Array,
        shape_covariance: Array,
        status: Array,
        bias: Array,
    ) -> dict[str, Yields]:
        """Each component's yields, from arrays of bins x the yields of a fit's vector.

        `follows` is how they change with the shape parameters that all bins share, and
        `shares_noise` is their covariance with those parameters at fixed shapes.
        """
        identity = np.eye(len(shape_covariance))
        coupling = np.block([[shape_covariance, identity], [identity, 0 * identity]])
        factors = np.concatenate([follows, shares_noise], axis=-1)
        status = raise_to(status, Status.COARSE_MASS_AXIS, self.is_coarse())
        zeros = np.zeros((len(value), len(self.counts.cells)))
        empty = Yields.independent(self.counts, zeros, zeros)
        blame = np.full(len(value), Status.POOR_FIT.rank)
        components, found = self.layout.components, {}
        for name in sorted(components, key=lambda name: name != self.layout.model.signal):
            matrix = np.zeros((zeros.shape[1], value.shape[1]))
            matrix[self.fitted, components.index(name) :: len(components)] = np.diag(self.units)
            own = value @ matrix.T, matrix @ covariance @ matrix.T, matrix @ factors
            found[name] = Yields(*own, coupling, empty.tallies, bias @ matrix.T, status, blame)
        return found


def status_of(fit: FitResult) -> int:
    if not fit.converged:
        return Status.FIT_FAILED.rank
    return (Status.POOR_FIT if fit.is_poor else Status.OK).rank


def _fit_and_count(whole: WholeSample) -> Extraction:
    counts, fitter, n = whole.counts, whole.fitter, whole.layout.n_yields
    filled = np.flatnonzero(whole.variances.any(axis=(1, 2)))
    tied = fit_bins(fitter, whole.stage, whole.observed[filled], whole.variances[filled])
    bins, good, follows = tied.bins, tied.good, tied.bins.follows
    expected, sandwich = bins.evaluate()
    own, with_centre, centre_covariance = tied.covariances(sandwich)
    total = own + follows @ centre_covariance @ follows.swapaxes(1, 2)

    labels = [[f"{axis.name} {label}" for label in bin_labels(axis)] for axis in counts.axes]
    indices = list(np.ndindex(*map(len, counts.axes)))
    titles = [", ".join(own) or "all" for own in product(*labels)]
    places = [(titles[row], indices[row]) for row in filled]
    fits = diagnose(bins, expected, total, whole.units, whole.axis_label, places)

    def in_all_bins(part: Array, keep: Array = good) -> Array:
        padded = np.zeros((len(indices), *part.shape[1:]), part.dtype)
        padded[filled[keep]] = part[keep]
        return padded

    parts = bins.minima.vectors[:, :n], own[:, :n, :n], follows[:, :n], with_centre[:, :n]
    value, covariance, response, noise = map(in_all_bins, parts)
    bias = in_all_bins(misfit_bias(bins, tied.compliance)[:, :n])
    status = in_all_bins(np.array([status_of(fit) for fit in fits]), np.ones_like(good))
    yields = whole.to_yields(value, covariance, response, noise, centre_covariance, status, bias)
    return Extraction(yields, [whole.result, *fits])
