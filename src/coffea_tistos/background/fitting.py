"""Fit-and-count, and the settings that sPlot shares with it."""

from typing import Literal

import numpy as np

from ..counts import Counts
from ..fit.binned import REACH
from ..fit.minimise import FitOptions
from ..fit.misfit import misfit_bias
from ..settings import AsDict, replacing
from ..stats import Array
from .method import Background, Needs, Samples
from .whole_sample import WholeSample, status_of
from .yields import Extraction, Yields


class Fit(FitOptions, Background):
    """What the two methods that fit have in common."""

    @property
    def fits(self) -> bool:
        return True

    @property
    def needs(self) -> Needs:
        model, length = self.model, self.model.range[1] - self.model.range[0]
        widths = length / model.bins, REACH * length * bool(model.samples)
        mass = Needs(model.variable, (model.range,), model.label, *widths, cuts=model.cuts)
        return mass._replace(samples=frozenset(model.samples), takes_reference=self.takes_reference)

    def varied(self, changes: AsDict) -> Background:
        rest = dict(changes)
        own = {key: rest.pop(key) for key in ("range", "cells") if key in rest}
        components = self.model.components | rest.pop("components", {})
        model = self.model.replace(components=components, **own)
        model = model.with_values(rest.pop("parameters", {}))
        return super().varied(rest | {"model": model})

    def describe(self) -> dict[str, object]:
        return self.model_dump(exclude={"model"}) | {"model": self.model.describe()}


class FitAndCount(Fit):
    """Fit a `Model`, its file or a zfit PDF to the mass in every bin, over its cells together.

    >>> FitAndCount("model.yaml", fix="alpha", reference=on_simulation.parameters)

    `fix` holds parameters, and `constrain` keeps them within their errors, at their values in the
    `reference`, else in each bin of a simulation, else in the whole sample. Only the signal is
    fitted to a `pure_simulation`. The signal's shape differs between cells, except in the
    parameters that they `share`. The `minimiser` "scoring" fits all bins at once and leaves
    failures to "zfit", which makes that many `attempts` from different starting points.
    """

    method: Literal["fit-count"] = "fit-count"
    replace = replacing(lambda: FitAndCount)

    def _extract(self, counts: Counts, samples: Samples) -> Extraction:
        whole = WholeSample(counts, self, samples)
        filled, tied, fits = whole.fit_bins()
        bins, n = tied.bins, whole.layout.n_yields
        own, with_centre, centre_covariance = tied.covariances

        def in_all_bins(part: Array, keep: Array = tied.good) -> Array:
            padded = np.zeros((len(whole.indices), *part.shape[1:]), part.dtype)
            padded[filled[keep]] = part[keep]
            return padded

        parts = bins.minima.vectors[:, :n], own[:, :n, :n], bins.follows[:, :n], with_centre[:, :n]
        value, covariance, follows, noise = map(in_all_bins, parts)
        bias = in_all_bins(misfit_bias(bins, tied.compliance, tied.compliance @ tied.pull)[:, :n])
        status = in_all_bins(np.array([*map(status_of, fits)]), np.ones_like(tied.good))
        rest = bias, status, in_all_bins(bins.evaluation.from_samples[:, :n, :n])
        yields = Yields.fitted(value, covariance, follows, noise, centre_covariance, *rest)
        weights = whole.on_all_cells(in_all_bins(bins.sweights()))
        return Extraction(whole.to_yields(yields), weights, [whole.result, *fits], whole.notes())
