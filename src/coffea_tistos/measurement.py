"""`Measurement`: describe it once, fill it in any way, and estimate."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Self, Unpack, overload

import numpy as np
from pydantic import PlainValidator, model_validator

from .background import AnyMethod, Count, Method, MethodLike
from .background.method import mass_axis
from .counts.branches import Branches, Column
from .counts.counts import Counts
from .counts.filling import cell_codes, place
from .counts.recipe import Recipe
from .efficiency.options import Inference
from .errors import InputError
from .files import PathLike
from .inputs.filesets import Fileset, as_datasets
from .pipeline import Refits, estimate
from .processor.execution import CoffeaExecutor, Execution, ReadOptions, start_workers
from .processor.filler import NOMINAL, Filler
from .processor.job import plan_jobs
from .result import Result
from .settings.axes import Axes, check_size
from .settings.base import REQUIRED, AsDict, Items, Several, Takes, default, replacing
from .settings.dataset import Files
from .settings.pairs import Candidates, Pairs
from .settings.quantity import Definitions, Events, Quantities, Quantity, QuantityLike
from .settings.trigger import Trigger, to_trigger
from .stats import Array

if TYPE_CHECKING:
    from distributed import Client

_Trigger = Annotated[Trigger, PlainValidator(to_trigger, json_schema_input_type=Trigger)]
AnyTrigger = Takes[Trigger | AsDict, _Trigger]
Methods = Takes[Several[MethodLike], Items[AnyMethod]]
OptionalQuantity = Takes[QuantityLike | None, Quantity | None]


class Measurement(Inference):
    """What to measure. A quantity is an expression, or a function of the events.

    >>> measurement = Measurement(trigger=PassFail("isSignal"), axes="binning.yaml")
    >>> result = measurement.estimate(measurement.read("data.root"))

    Parameters
    ----------
    trigger
        `TisTos`, or `PassFail` for tag and probe.
    axes
        `hist` axes, each named with the expression that it bins, or a binning file.
    background, alternatives
        `Count`, `Sidebands`, `FitAndCount` or `SPlot`; and others that the counts must serve.
    cuts, given
        Conditions on the candidates; and on earlier trigger levels, such as TOS at L0.
    weights, sweight
        Event weights, which are multiplied; and a ready-made sWeight.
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

    trigger: AnyTrigger = REQUIRED
    axes: Axes = default(())
    background: Method = default(Count.model_construct())
    alternatives: Methods = default(())
    cuts: Quantities = default(())
    given: Quantities = default(())
    weights: Quantities = default(())
    sweight: OptionalQuantity = default(None)
    event_id: Quantities = default(())
    one_per_event: bool = False
    candidates: Candidates = default(None)
    define: Definitions = default({})
    replace = replacing(lambda: Measurement)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names, recipe = [axis.name for axis in self.axes], self.recipe
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"the binning has {repeated[0]} twice")
        if self.one_per_event and not self.event_id:
            raise InputError("one candidate for each event needs an event id")
        if self.sweight is not None and self.background.subtracts:
            raise InputError("sWeights have removed the background already; use them with `count`")
        if any(m.needs.cuts not in ((), self.background.needs.cuts) for m in self.alternatives):
            raise InputError("the model of an alternative has cuts; move them to the measurement")
        check_size(map(len, self.axes), len(recipe.mass) if recipe.mass else 1)
        for mass, name in ((recipe.mass.name, name) for name in names if recipe.mass):
            if name == mass or (recipe.needs(None, mass) - {mass} or {mass}) <= recipe.needs(
                None, name
            ):
                raise InputError(f"cannot bin in {name}: {mass} is the discriminating variable")
        return self

    @cached_property
    def recipe(self) -> Recipe:
        """All that decides what is filled."""
        pairing = self.candidates.cuts() if isinstance(self.candidates, Pairs) else ()
        same = "trigger axes given weights sweight event_id one_per_event candidates define"
        return Recipe(
            mass=mass_axis([method.needs for method in (self.background, *self.alternatives)]),
            cuts=(*pairing, *self.cuts, *self.background.needs.cuts, *self.given),
            **{name: getattr(self, name) for name in same.split()},
        )

    def fill(self, events: Events, *, weight: Column = None, selection: Column = None) -> Counts:
        """Count NanoEvents, an awkward array, a DataFrame or a dict of arrays.

        `weight` and `selection` are arrays for the events or for the candidates, or coffea's
        `Weights` and `PackedSelection`. A dask-awkward array gives a delayed result.
        """
        weights = {NOMINAL: weight.weight() if hasattr(weight, "weight") else weight}
        return Filler({"": self.recipe}).fill(events, weights, selection)["", NOMINAL]

    def fill_variations(
        self, events: Events, weights: Column, *, selection: Column = None
    ) -> dict[str, Counts]:
        """`fill` for "nominal" and for each variation of coffea's `Weights`, in one pass."""
        varied = {name: weights.weight(name) for name in sorted(weights.variations)}
        filled = Filler({"": self.recipe}).fill(
            events, {NOMINAL: weights.weight()} | varied, selection
        )
        return {name: counts for (_, name), counts in filled.items()}

    @overload
    def read(self, files: Files, **options: Unpack[ReadOptions]) -> Counts: ...
    @overload
    def read(self, files: Fileset, **options: Unpack[ReadOptions]) -> dict[str, Counts]: ...
    def read(
        self,
        files: Files | Fileset,
        *,
        tree: str | None = None,
        friends: Files = (),
        friend_tree: str | None = None,
        threads: int | None = None,
        executor: CoffeaExecutor = None,
        client: Client | None = None,
        progress: bool = False,
        skip_bad_files: bool = False,
        checkpoint: PathLike | None = None,
        checkpoint_seconds: float = 10.0,
    ) -> Counts | dict[str, Counts]:
        """Count files, or each dataset of a fileset. `read_counts` explains the keywords."""
        options = {
            name: own for name, own in locals().items() if name in ReadOptions.__annotations__
        }
        found: dict[str, Any] = read_counts({"": self}, files, **options)
        return found[""] if "" in found else {name: own[""] for name, own in found.items()}

    def estimate(
        self,
        counts: Counts | Mapping[str, Counts],
        background: MethodLike | None = None,
        *,
        luminosity: Mapping[str, float] | None = None,
        refit: Refits | None = None,
    ) -> Result:
        """The efficiencies with this measurement's settings; see `coffea_tistos.estimate`."""
        method = background or self.background
        return estimate(counts, method, luminosity=luminosity, refit=refit, **self.part(Inference))

    def sweights(self, events: Events, result: Result, component: str | None = None) -> Array:
        """Each candidate's sWeight from an sPlot result; NaN for those that were not fitted."""
        recipe = self.recipe
        if result.sweights is None or recipe.mass is None:
            raise InputError("only the sPlot result of a single dataset has sWeights")
        columns = recipe.view(Branches(events))
        code, cells = cell_codes(columns, recipe.trigger.resolve(columns.branches))
        mass, component = (
            columns.numbers(recipe.mass.name),
            component or next(iter(result.components)),
        )
        weights = result.sweights.lookup(np.array(cells)[code], mass, component)
        return np.where(place(recipe, columns).selected.kept, weights, np.nan)


@overload
def read_counts(
    measurements: Mapping[str, Measurement], files: Files, **options: Unpack[ReadOptions]
) -> dict[str, Counts]: ...
@overload
def read_counts(
    measurements: Mapping[str, Measurement], files: Fileset, **options: Unpack[ReadOptions]
) -> dict[str, dict[str, Counts]]: ...
def read_counts(
    measurements: Mapping[str, Measurement],
    files: Files | Fileset,
    *,
    tree: str | None = None,
    friends: Files = (),
    friend_tree: str | None = None,
    threads: int | None = None,
    executor: CoffeaExecutor = None,
    client: Client | None = None,
    progress: bool = False,
    skip_bad_files: bool = False,
    checkpoint: PathLike | None = None,
    checkpoint_seconds: float = 10.0,
) -> dict[str, Counts] | dict[str, dict[str, Counts]]:
    """Fill several measurements in one pass: ``{name: counts}``, for a fileset by dataset.

    >>> counts = read_counts({"muon": muon, "hadron": hadron}, "2018/*.root")["muon"]

    Parameters
    ----------
    files, tree
        Paths, URLs, globs, `file.root:tree`, text files that list these, or a coffea fileset.
    friends, friend_tree
        Trees with further branches for the same entries.
    threads
        On this machine; by default one for each core, up to 8.
    executor, client
        One of coffea's executors to run on instead, or the `Client` for its dask executor.
    progress
        Show a progress bar if the output is a terminal or a notebook.
    skip_bad_files
        Leave out, whole, files that cannot be read, and record them.
    checkpoint, checkpoint_seconds
        A file in which to save the work so far, and how often. Only the same job resumes from it.
    """
    datasets = as_datasets(files, tree=tree, friends=friends, friend_tree=friend_tree)
    recipes = {name: measurement.recipe for name, measurement in measurements.items()}
    with start_workers(threads, executor, client, progress) as workers:
        execution = Execution(workers, progress, skip_bad_files, checkpoint, checkpoint_seconds)
        found = {name: job.run() for name, job in plan_jobs(recipes, datasets, execution).items()}
    return found.get("", found)
