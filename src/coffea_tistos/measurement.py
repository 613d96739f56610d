"""`Measurement`: describe it once, fill it in any way, and estimate."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Self, Unpack, overload

import numpy as np
from pydantic import PlainValidator, model_validator

from .background import AnyMethod, Count, Method, MethodLike
from .background.method import mass_axis
from .counts import Adjustment, Branches, Column, Counts, Recipe, cell_codes, counted
from .counts.learning import learn
from .efficiency.ratio import Inference
from .errors import InputError
from .files import PathLike, protecting
from .inputs.chunks import as_source
from .inputs.filesets import Fileset, as_datasets
from .inputs.lazy import is_lazy
from .pipeline import Datasets, Refits, estimate
from .processor.execution import CoffeaExecutor, DaskClient, Execution, ReadOptions, start_workers
from .processor.filler import NOMINAL, EachVariation, Filler
from .processor.job import adjustment_of, plan_jobs
from .result import Result
from .settings import (
    Axes,
    Candidates,
    Dataset,
    Files,
    TisTos,
    Trigger,
    check_size,
    to_trigger,
)
from .settings.axes import same_bins
from .settings.base import (
    REQUIRED,
    AsDict,
    Items,
    Many,
    Several,
    Takes,
    anchored,
    default,
    replacing,
)
from .settings.pairs import cuts_of
from .settings.quantity import Definitions, Events, Quantities, Quantity, QuantityLike
from .stats import Array

MAX_ADJUSTED = 30
_Trigger = Annotated[Trigger, PlainValidator(to_trigger, json_schema_input_type=Trigger)]
AnyTrigger = Takes[Trigger | AsDict, _Trigger]
Methods = Takes[Several[MethodLike], Items[AnyMethod]]
OptionalQuantity = Takes[QuantityLike | None, Quantity | None]


def _to_adjustment(given: Adjustment | PathLike | None) -> Adjustment | None:
    return given if isinstance(given, Adjustment | None) else Adjustment.load(anchored(given))


_Learned = Annotated[Adjustment | None, PlainValidator(_to_adjustment, str | None)]
Learned = Takes[Adjustment | PathLike | None, _Learned]


class Measurement(Inference):
    """What to measure. Cuts, weights and `define` take expressions, or functions of the events.

    >>> measurement = Measurement(trigger=PassFail("isSignal"), axes="binning.yaml")
    >>> result = measurement.estimate(measurement.read("data.root"))

    `trigger` is `TisTos` or `PassFail`. Each of `axes` is named with the expression that it bins.
    `background` is `Count`, `Sidebands`, `FitAndCount`, `SPlot` or `Categories`; the counts also
    serve its `alternatives`. `given` are cuts on earlier trigger levels. `candidates` is `Pairs`,
    a jagged collection, or a list of particles that are each in turn the "probe".
    With an `event_id`, `one_per_event` keeps one candidate of each.
    `unfiltered` says that no trigger filtered the sample. Bins with fewer than `min_entries` are
    left undefined. TIS and TOS need be independent only given the axes and the variables in
    `adjust_for`. `read` learns the `adjustment` for that; to `fill`, first `learn` it.
    With `subsamples`, `Systematics` can tell how much of a shift is noise.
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
    subsamples: bool = False
    adjust_for: Many[str] = default(())
    adjustment: Learned = default(None)
    replace = replacing(lambda: Measurement)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names, recipe = [axis.name for axis in self.recipe.axes], self.recipe
        categories = self.background.needs.categories
        for axis in (axis for axis in categories if names.count(axis.name) > 1):
            raise InputError(f"cannot bin in {axis.name}: a result's `datasets` has each category")
        if not all(same_bins(own.needs.categories, categories) for own in self.alternatives):
            raise InputError("the alternatives need the same categories as the background")
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"the binning has {repeated[0]} twice")
        if self.one_per_event and not self.event_id:
            raise InputError("one candidate for each event needs an event id")
        if self.sweight is not None and self.background.subtracts:
            raise InputError("sWeights have removed the background already; use them with `count`")
        if any(cut not in recipe.cuts for own in self.alternatives for cut in own.needs.cuts):
            raise InputError("the model of an alternative has cuts; move them to the measurement")
        check_size(map(len, recipe.axes), recipe.mass_bins, fitted=self.background.fits)
        if self.adjust_for and not isinstance(self.trigger, TisTos):
            raise InputError("`adjust_for` is for TISTOS; tag and probe has no N_sel to adjust")
        if len(self.adjust_for) > MAX_ADJUSTED or (self.adjustment and not self.adjust_for):
            raise InputError(f"an adjustment needs 1 to {MAX_ADJUSTED} variables in `adjust_for`")
        for mass, name in (
            (recipe.mass.name, n) for n in (*names, *self.adjust_for) if recipe.mass
        ):
            branches = recipe.needs(None, mass) - {mass} or {mass}
            if name == mass or branches <= recipe.needs(None, name):
                verb = "bin in" if name in names else "adjust for"
                raise InputError(f"cannot {verb} {name}: {mass} is the discriminating variable")
        return self

    @cached_property
    def recipe(self) -> Recipe:
        """All that decides what is filled."""
        same = "trigger given weights sweight event_id one_per_event candidates define"
        same += " subsamples adjust_for adjustment"
        mass = mass_axis([method.needs for method in (self.background, *self.alternatives)])
        cuts = *cuts_of(self.candidates), *self.cuts, *self.background.needs.cuts, *self.given
        axes, rest = self.background.needs.categories, {n: getattr(self, n) for n in same.split()}
        return Recipe(axes=(*self.axes, *axes), mass=mass, cuts=cuts, **rest)

    def fill(self, events: Events, *, weight: Column = None, selection: Column = None) -> Counts:
        """Count NanoEvents, an awkward array, a DataFrame or a dict of arrays.

        `weight` and `selection` are arrays for the events or for the candidates, or coffea's
        `Weights` and `PackedSelection`. A dask-awkward array gives a delayed result.
        """
        weights = {NOMINAL: weight.weight() if hasattr(weight, "weight") else weight}
        return Filler({"": self.recipe}).fill(events, weights, selection)["", NOMINAL]

    def learn(
        self,
        source: Files | Events,
        *,
        tree: str | None = None,
        friends: Files = (),
        friend_tree: str | None = None,
    ) -> Measurement:
        """A copy with the `adjustment` that one dataset, or events in memory, give.

        >>> EfficiencyProcessor(measurement.learn("2024/*.root"))
        """
        found = as_source(source, tree, friends=friends, friend_tree=friend_tree)
        if isinstance(found, Dataset):
            return self.replace(adjustment=adjustment_of(self.recipe, found, Execution()))
        if is_lazy(found):
            raise InputError("learn from the files, or from events that have been computed")
        return self.replace(
            adjustment=learn(self.recipe, Filler({"": self.recipe}).draw(found)[""])
        )

    def save_adjustment(self, path: PathLike) -> None:
        """Write what `learn` found as JSON, which `adjustment` takes by its path."""
        if self.adjustment is None:
            raise InputError("there is no adjustment yet; `learn` returns a measurement with one")
        self.adjustment.save(path)

    def fill_variations(
        self, events: Events, weights: Column, *, selection: Column = None
    ) -> dict[str, Counts]:
        """`fill` for "nominal" and for each variation of coffea's `Weights`, in one pass."""
        filled = Filler({"": self.recipe}).fill(events, EachVariation(weights), selection)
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
        client: DaskClient = None,
        progress: bool = False,
        skip_bad_files: bool = False,
        checkpoint: PathLike | None = None,
        checkpoint_seconds: float = 10.0,
    ) -> Counts | dict[str, Counts]:
        """Count files, or each dataset of a fileset. `read_counts` explains the keywords."""
        options = {key: own for key, own in locals().items() if key in ReadOptions.__annotations__}
        found: dict[str, Any] = read_counts({"": self}, files, **options)
        return found[""] if "" in found else {name: own[""] for name, own in found.items()}

    def estimate(
        self,
        counts: Datasets,
        background: MethodLike | None = None,
        *,
        luminosity: Mapping[str, float] | None = None,
        refit: Refits | None = None,
        simulation: Datasets | None = None,
        controls: Mapping[str, Datasets] | None = None,
    ) -> Result:
        """The efficiencies with this measurement's settings; see `coffea_tistos.estimate`."""
        method, options = background or self.background, self.part(Inference)
        options |= {"luminosity": luminosity, "simulation": simulation, "controls": controls}
        return estimate(counts, method, refit=refit, **options)

    def sweights(self, events: Events, result: Result, component: str | None = None) -> Array:
        """Each candidate's sWeight from an sPlot result; NaN for those that were not fitted."""
        recipe = self.recipe
        if result.sweights is None or recipe.mass is None:
            raise InputError("only the sPlot result of a single dataset has sWeights")
        columns = recipe.view(Branches(events))
        code, cells = cell_codes(columns, flags := recipe.flags(columns.branches))
        mass, signal = columns.numbers(recipe.mass.name), next(iter(result.components))
        weights = result.sweights.lookup(np.array(cells)[code], mass, component or signal)
        return np.where(counted(recipe, columns, flags), weights, np.nan)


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
    client: DaskClient = None,
    progress: bool = False,
    skip_bad_files: bool = False,
    checkpoint: PathLike | None = None,
    checkpoint_seconds: float = 10.0,
) -> dict[str, Counts] | dict[str, dict[str, Counts]]:
    """Fill several measurements in one pass: ``{name: counts}``, for a fileset by dataset.

    >>> counts = read_counts({"muon": muon, "hadron": hadron}, "2018/*.root")["muon"]

    `files` are paths, URLs, globs, `file.root:tree`, text files that list these, or a fileset.
    `friends` have further branches for the same entries. The work runs on `threads`, on one of
    coffea's executors, or on a dask `client`. `skip_bad_files` leaves them out whole and records
    them. A `checkpoint` file saves the work so far, and only the same job resumes from it.
    """
    datasets = as_datasets(files, tree=tree, friends=friends, friend_tree=friend_tree)
    recipes = {name: measurement.recipe for name, measurement in measurements.items()}
    with protecting(), start_workers(threads, executor, client, progress) as workers:
        execution = Execution(workers, progress, skip_bad_files, checkpoint, checkpoint_seconds)
        found = {name: job.run() for name, job in plan_jobs(recipes, datasets, execution).items()}
    return found.get("", found)
