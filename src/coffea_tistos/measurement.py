"""`Measurement`: describe it once, fill it in any way, and estimate."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from coffea_tistos.config.dataset import as_datasets
from coffea_tistos.config.definition import Definition, Estimation
from coffea_tistos.config.methods import Method
from coffea_tistos.errors import InputError
from coffea_tistos.estimation import Refits, estimate
from coffea_tistos.fill.counts import Counts
from coffea_tistos.fill.embedded import fill_events
from coffea_tistos.fill.filling import cell_codes, cell_names, kept_by, view
from coffea_tistos.fill.reading import Execution, plan_jobs
from coffea_tistos.result import Result
from coffea_tistos.stats import Array


class Measurement(Definition):
    """What to measure. A quantity is an expression, or a function of the events.

    Parameters
    ----------
    trigger
        `TisTos`, or `PassFail` for tag and probe.
    axes
        `hist` axes, each named with the expression that it bins.
    background
        `Count`, `Sidebands`, `FitAndCount` or `SPlot`.
    alternatives
        Further methods that the same counts must serve.
    cuts
        Conditions that a candidate must meet.
    given
        Conditions on earlier trigger levels, such as TOS at L0.
    weights
        Event weights, which are multiplied.
    sweight
        A ready-made sWeight.
    event_id, one_per_event
        What identifies an event, to report the multiplicity or to keep one candidate of each.
    candidates
        The name of a jagged collection, or `Pairs`. By default each entry is a candidate.
    define
        Quantities by name, for use in any expression or as an axis.
    interval, confidence
        "generalised-wilson", "wilson" or "poisson", and the confidence level.
    unfiltered
        Declare that no trigger filtered the sample, so that an empty cell is a measurement.
    min_entries
        Leave bins with fewer candidates undefined. Projections and totals still use them.
    """

    def fill(self, events: Any, *, weight: Any = None, selection: Any = None) -> Counts:
        """Count NanoEvents, an awkward array, a DataFrame or a dict of arrays.

        `weight` and `selection` are arrays for the events or for the candidates, or coffea's
        `Weights` and `PackedSelection`. A dask-awkward array gives a delayed result.
        """
        return fill_events(self, events, weight, selection)

    def read(self, files: Any, **options: Any) -> Any:
        """Count files: `Counts`, or for a fileset a dict of them. `read_counts` has the options."""
        found = read_counts({"": self}, files, **options)
        return found[""] if "" in found else {name: own[""] for name, own in found.items()}

    def estimate(
        self,
        counts: Counts | Mapping[str, Counts],
        background: Method | None = None,
        *,
        luminosity: Mapping[str, float] | None = None,
        refit: Refits | None = None,
    ) -> Result:
        """The efficiencies with this measurement's settings; see `coffea_tistos.estimate`."""
        options = self.part(Estimation)
        method = background or self.background
        return estimate(counts, method, luminosity=luminosity, refit=refit, **options)

    def sweights(self, events: Any, result: Result, component: str | None = None) -> Array:
        """Each candidate's sWeight from an sPlot result; NaN for those that were not fitted."""
        if result.sweights is None:
            raise InputError("only the sPlot result of a single dataset has sWeights")
        columns = view(self, events)
        flags = self.trigger.resolve(columns.paths)
        cells = np.array(cell_names(list(flags.conditions)))[cell_codes(columns, flags)]
        mass = columns.numbers(self.mass.name)
        weights = result.sweights.lookup(cells, mass, component or next(iter(result.components)))
        return np.where(kept_by(self, columns), weights, np.nan)


def read_counts(
    measurements: Mapping[str, Definition],
    files: Any,
    *,
    tree: str | None = None,
    friends: Any = (),
    friend_tree: str | None = None,
    **execution: Any,
) -> dict[str, Any]:
    """Fill several measurements in one pass: ``{name: counts}``, for a fileset by dataset.

    Parameters
    ----------
    files
        Paths, URLs, globs, `file.root:tree`, text files that list these, or a coffea fileset.
    tree
        Needed only where a file has several.
    friends, friend_tree
        Trees with further branches for the same entries.
    execution
        `threads`, `client`, `progress`, `skip_bad_files`, `checkpoint` and `checkpoint_seconds`.
    """
    datasets = as_datasets(files, tree=tree, friends=friends, friend_tree=friend_tree)
    jobs = plan_jobs(measurements, datasets, Execution(**execution))
    found = {name: job.run() for name, job in jobs.items()}
    return found.get("", found)
