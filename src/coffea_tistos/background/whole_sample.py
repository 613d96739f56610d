"""The fit to the whole sample, which fit-and-count and sPlot share, and the fits of its bins."""

from dataclasses import replace
from itertools import product

import numpy as np

from ..counts import Cell, Counts, edge_positions
from ..errors import InputError, prefixed
from ..fit import load_zfit
from ..fit.binned import Grid
from ..fit.diagnostics import diagnose
from ..fit.fitter import Fitter
from ..fit.likelihood import Observed
from ..fit.minimise import FitOptions
from ..fit.results import FitResult
from ..fit.templates import BORROWED, templates_of
from ..fit.ties import Tied, fit_bins
from ..settings import SIMULATION
from ..stats import Array, Status, normalised, raise_to
from ..tables import bin_labels
from .method import Samples, past_a_cut
from .yields import Yields, flatten

MAX_SHARE_OF_TWO_BINS = 0.85
MAX_UNSEEN = 10  # candidates that a fit may expect beyond an edge of the sample


class WholeSample:
    """The counts in the fit range, in units of each cell's typical weight, and their joint fit."""

    def __init__(
        self, counts: Counts, method: FitOptions, samples: Samples, *, is_pure: bool = False
    ) -> None:
        self.counts, model = counts, method.model
        start, stop = edge_positions(counts.mass, model.range)
        self.inside = slice(start, stop)
        values, variances = (part[..., self.inside] for part in flatten(counts))
        squares, edges = variances.sum(axis=(0, 2)), counts.mass.edges[start : stop + 1]
        # No estimate uses the candidates that have no flag.
        self.fitted = np.flatnonzero((np.array(counts.cells) != Cell.NONE) & (squares > 0))
        if not len(self.fitted):
            span = f"{list(model.range)} of {model.variable}"
            raise InputError(f"the fit range {span} holds no triggered candidates; check its units")
        sums = np.abs(values.sum(axis=(0, 2)))
        self.units = squares[self.fitted] / np.maximum(sums, np.sqrt(squares))[self.fitted]
        cells = [counts.cells[i] for i in self.fitted]
        self.axis_label = model.label or counts.mass.label

        templates = templates_of({n: samples[n] for n in sorted(model.samples)}, cells, edges)
        for name, gap in ((n, gap) for n in model.samples for gap in samples[n].gaps(model.range)):
            raise past_a_cut("the fit range", model.variable, gap, f"the sample {name}")
        of_whole, of_bins = ({n: t[i] for n, t in templates.items()} for i in np.s_[:1, 1:])
        load_zfit()
        from ..fit.density import bin_model

        binned, simulated = bin_model(model, edges), _simulated(method, samples)
        reference = simulated.get(None, method.reference or {})
        # What is at a limit in the simulation has no error to be constrained by.
        if stuck := [
            name for name in method.constrain if simulated.get(None, {}).get(name, (0, 1))[1] == 0
        ]:
            rest = [name for name in method.constrain if name not in stuck]
            method = method.replace(fix=[*method.fix, *stuck], constrain=rest)
        self.fitter = Fitter(method, binned.only_signal() if is_pure else binned, cells, reference)
        self.layout = self.fitter.layout
        self.indices = list(np.ndindex(*map(len, counts.axes)))
        own = [{**reference, **simulated.get(index, {})} for index in self.indices if simulated]
        units = self.units[:, None]
        scaled = values[:, self.fitted] / units, variances[:, self.fitted] / units**2
        self.bins = Observed(*scaled, of_bins, self.fitter.pins_of(own) if own else None)

        values, variances = (part.sum(axis=0, keepdims=True) for part in scaled)
        self.stage = self.fitter.fit_whole(Observed(values, variances, of_whole))
        inverse, priors = self.stage.minima.inverse[0], self.stage.likelihood.priors.precision
        self.covariance = self.stage.evaluation.covariance[0] + inverse * priors @ inverse
        where = self.units, self.axis_label, [("whole sample", None)]
        (self.result,) = diagnose(self.stage, self.covariance[None], *where)
        for low, high in counts.gaps(model.range):
            beyond = (edges[:-1] >= low) & (edges[1:] <= high)
            if abs(self.stage.evaluation.curves[..., beyond].sum()) > MAX_UNSEEN:
                raise past_a_cut("the fit range", model.variable, (low, high))

    def fit_bins(self) -> tuple[Array, Tied, list[FitResult]]:
        """The bins that have candidates, and their fits."""
        filled = np.flatnonzero(self.bins.variances.any(axis=(1, 2)))
        tied = fit_bins(self.fitter, self.stage, self.bins[filled])
        (own, _, centre), follows = tied.covariances, tied.bins.follows
        labels = ([f"{axis.name} {text}" for text in bin_labels(axis)] for axis in self.counts.axes)
        titles = [", ".join(parts) or "all" for parts in product(*labels)]
        where = self.units, self.axis_label, [(titles[row], self.indices[row]) for row in filled]
        return filled, tied, diagnose(tied.bins, own + follows @ centre @ follows.mT, *where)

    def notes(self) -> list[str]:
        """On the templates that are mostly borrowed."""
        inside, has_data = Grid(self.layout.model.edges).inside, self.bins.variances.any(axis=2)
        notes = []
        for name in sorted(self.fitter.method.model.samples):
            is_sparse = self.bins.templates[name][..., inside].sum(axis=2) < 2 * BORROWED
            if n := int((is_sparse & has_data).any(axis=1).sum()):
                where = f"under {BORROWED} candidates in a cell of {n} bin{'s' * (n > 1)}"
                notes.append(f"The sample {name} has {where}, so their neighbours give the shape.")
        return notes

    def is_coarse(self) -> bool:
        """Whether the mass bins are too wide to show the peak's shape."""
        shares = normalised(self.stage.evaluation.curves[0][:, self.layout.is_signal].sum(axis=1))
        return bool((shares[:, 1:] + shares[:, :-1]).max(axis=1).min() > MAX_SHARE_OF_TWO_BINS)

    @property
    def sums(self) -> dict[str, Array]:
        """The components that are reported, the signal first, as sums of the model's."""
        names = np.array(self.layout.components)
        signal = {"+".join(names[self.layout.is_signal]): self.layout.is_signal}
        return signal | {name: names == name for name in names.tolist()}

    def on_all_cells(self, weights: Array) -> Array:
        """From the fitted cells and mass bins to those of the counts."""
        found = np.zeros((*weights.shape[:-2], len(self.counts.cells), len(self.counts.mass)))
        found[..., self.fitted, self.inside] = weights
        return found

    def to_yields(self, fitted: Yields) -> dict[str, Yields]:
        """Each component's, from those that have a fit's yields in place of the cells."""
        status = raise_to(fitted.status, Status.COARSE_MASS_AXIS, self.is_coarse())
        to_cells = np.eye(len(self.counts.cells))[:, self.fitted] * self.units
        own = {"tallies": Yields.tallies_of(self.counts), "status": status}
        matrices = {name: np.kron(to_cells, row) for name, row in self.sums.items()}
        return {name: replace(fitted.combine(matrix), **own) for name, matrix in matrices.items()}


def _simulated(
    method: FitOptions, samples: Samples
) -> dict[tuple[int, ...] | None, dict[str, tuple[float, float]]]:
    """The simulation's parameters in each bin, and for None those of all of it."""
    if not method.takes_reference or SIMULATION not in samples:
        return {}
    with prefixed("the simulation"):
        free = method.replace(fix=(), constrain=())
        controls = {name: own for name, own in samples.items() if name != SIMULATION}
        whole = WholeSample(samples[SIMULATION], free, controls, is_pure=method.pure_simulation)
        if not whole.result.converged:
            raise InputError("its fit did not converge")
    return {
        fit.bin: fit.parameters for fit in (whole.result, *whole.fit_bins()[2]) if fit.converged
    }


def status_of(fit: FitResult) -> int:
    if not fit.converged:
        return Status.FIT_FAILED.rank
    return (Status.POOR_FIT if fit.is_poor else Status.OK).rank
