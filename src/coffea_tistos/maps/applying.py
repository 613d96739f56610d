"""Applying maps to another sample."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add
from typing import Any, Literal

import awkward as ak
import numpy as np

from ..counts import Branches, Column, Columns, Selector
from ..efficiency.estimate import Estimate
from ..errors import InputError
from ..files import PathLike, protecting
from ..inputs import lazy
from ..inputs.chunks import as_source
from ..output.root import write_friend
from ..processor.scanning import each_chunk, for_candidates
from ..settings import AsDict, Dataset, Files, Several
from ..settings.pairs import CandidatesLike, cuts_of, to_candidates
from ..settings.quantity import DefineLike, Events, QuantityLike, to_definitions, to_quantities
from ..stats import Array
from ..tables import interval
from . import errors
from .averaging import Sums
from .loading import Loader
from .weighting import Combine, Legs, Weighed, Weighting

MAX_REPLICAS = 1000


@dataclass(frozen=True)
class _Chunk:
    """The rows are the candidates, or the events if their candidates are combined."""

    weighting: Weighting
    selector: Selector
    columns: Columns

    @cached_property
    def _selected(self) -> Any:
        return self.selector.select(self.columns)

    @cached_property
    def _slots(self) -> Array | None:
        if not self.weighting.over_lists(self.columns):
            return None
        rows = np.flatnonzero(replace(self.selector, weights=()).select(self.columns).kept)
        event = np.arange(self.columns.n_events).repeat(np.asarray(self.columns.counts))[rows]
        position = np.arange(len(rows)) - np.searchsorted(event, event)
        slots = np.full((position.max(initial=0) + 1, self.columns.n_events), -1)
        slots[position, event] = rows
        return slots

    @cached_property
    def weighed(self) -> Weighed:
        return self.weighting.weigh(self.columns, self._slots)

    def sums(self) -> Sums:
        weights, kept = self._selected.weights, self._selected.kept
        if self._slots is not None:
            weights, kept = (np.append(own, False)[self._slots[0]] for own in (weights, kept))
        return Sums.of(self.weighting, self.weighed, weights, kept, self._selected.flow)

    def shaped(self, values: Array) -> Column:
        return self.columns.shaped(values) if self._slots is None else values


Each = Callable[[Callable[[_Chunk], Column]], Column]  # computes a column for all the events


class AppliedMap:
    """The `average` has the maps' errors: the candidates of one bin share its error in full.

    `efficiencies` has the value for each entry, unless they went to a friend tree. Those of chunks
    can be added, and then keep only their sums.
    """

    def __init__(
        self,
        sums: Sums,
        efficiencies: Column = None,
        each: Each | None = None,
        weighting: Weighting | None = None,
    ) -> None:
        self._sums, self.efficiencies, self._each, self._weighting = (
            sums,
            efficiencies,
            each,
            weighting,
        )

    @cached_property
    def average(self) -> Estimate:
        return self._sums.average

    @property
    def spectrum(self) -> Array:
        """The candidates' sum of weights in each bin."""
        return self._sums.spectrum

    @property
    def candidates(self) -> dict[str, int]:
        """How many were "averaged", or were left out for which reason."""
        return self._sums.candidates

    def __add__(self, other: "AppliedMap") -> "AppliedMap":
        return AppliedMap(self._sums + other._sums)

    def __reduce__(self) -> tuple[type, tuple[Sums]]:
        """The events stay behind."""
        return AppliedMap, (self._sums,)

    def __repr__(self) -> str:
        tally = "; ".join(f"{n:,} {what}" for what, n in self.candidates.items() if n)
        errors = self.average.other_errors()
        return f"Average: {interval(self.average, (), errors)}\nCandidates: {tally}"

    def add_to(
        self, weights: Any, name: str, *, stat: Literal["modes", "coherent"] = "modes"
    ) -> None:
        """Multiply coffea's `Weights`, with a variation `<name>_<source>` for each systematic.

        The shifts that `stat_0`, `stat_1`, ... cause add in quadrature to the statistical error of
        any result. A "coherent" `stat` moves all events at once, which is quick but overstates it.
        Where a map has no value, the weight is the middle of what it can be, and the variation
        `unknown` spans that.
        """
        if self._each is None or self._weighting is None:
            raise InputError("these are only sums; add the weights where the events are")
        names, sources = errors.sources(self._weighting)
        modes = errors.modes(self._weighting) if stat == "modes" else None
        n_modes = len(modes(self._weighting.maps[0])) if modes else 0
        names += ["unknown", *([f"stat_{i}" for i in range(n_modes)] if modes else ["stat"])]
        found = self._each(partial(_variations, sources, modes))
        ups, downs = ([found[f"{i} {way}"] for i in range(len(names))] for way in "+-")
        if isinstance(found, ak.Array):  # coffea divides them in place
            ups, downs = ([np.array(own) for own in each] for each in (ups, downs))
        nominal = np.array(found.nominal) if isinstance(found, ak.Array) else found.nominal
        weights.add_multivariation(name, nominal, names, ups, downs)


class _LazyMap(AppliedMap):
    """On dask-awkward. `dask.compute` gives its sums."""

    @cached_property
    def _delayed(self) -> Any:
        from dask.delayed import delayed

        return delayed(AppliedMap)(self._sums)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("__dask_"):
            raise AttributeError(name)
        return getattr(self._delayed, name)

    def __repr__(self) -> str:
        return "<a map that is yet to be applied>"


def _variations(sources: errors.Changes, modes: errors.Changes | None, chunk: _Chunk) -> Column:
    if chunk.shaped(value := (weighed := chunk.weighed).value).ndim > 1:
        raise InputError("an event needs one weight; say how to `combine` its candidates")
    least, most = weighed.bounds()
    nominal = (least + most) / 2
    shifts = [*(errors.moved(weighed, sources) - value), (most - least) / 2]
    if modes:  # linear, so that they add in quadrature
        shifts += [*(errors.moved(weighed, lambda own: modes(own) / 1e4, float) - value) * 1e4]
    pairs = [[own, -own] for own in shifts]
    pairs += [] if modes else [[end - value for end in errors.interval(weighed)[::-1]]]
    found = {"nominal": nominal}
    for i, pair in enumerate(pairs):
        for way, shift in zip("+-", pair, strict=True):
            found[f"{i} {way}"] = (nominal + np.nan_to_num(shift)).clip(0).astype(np.float32)
    return ak.zip(found)


def apply_map(
    efficiency: Any,
    source: Files | Events,
    *,
    tree: str | None = None,
    variables: Several[QuantityLike] = (),
    legs: Legs = (),
    particles: Several[str] = (),
    combine: Combine | None = None,
    candidates: CandidatesLike = None,
    cuts: Several[QuantityLike] = (),
    weights: Several[QuantityLike] = (),
    define: DefineLike | None = None,
    friends: Files = (),
    clamp: bool = False,
    interpolate: bool = False,
    inputs: AsDict | None = None,
    friend: PathLike | None = None,
    name: str = "efficiency",
    replicas: int = 0,
    seed: int = 0,
) -> AppliedMap:
    """Look up each candidate of files or of events, and average.

    >>> apply_map(result.tos, "rare.root", legs=[["L1_PT"], ["L2_PT"]], combine="any").average

    The map is an efficiency, a scale factor, a turn-on, a histogram, a correction with its fixed
    `inputs`, or a path. `variables` replace the names of its axes. For several particles, `legs`
    have those of each, or `particles` stand in for "probe". Without either, `combine` acts on the
    `candidates` of an event that pass the `cuts`. Otherwise `cuts` and `weights` act only on the
    average. A list has a map for each leg, or else factors, each of which can be a dict of its
    `map` and those four keywords. Outside the map the value is NaN, or with `clamp` the nearest
    bin's. `friend` is a ROOT file to write, with the branch `name`, its errors and `replicas`.
    """
    if not 0 <= replicas <= MAX_REPLICAS or (replicas and friend is None):
        raise InputError(f"`replicas` go to a `friend`, and there can be up to {MAX_REPLICAS:,}")
    if not name.isidentifier():
        raise InputError(f"{name!r} cannot name a branch; use letters, digits and _")
    with protecting():
        how = {"variables": variables, "legs": legs, "particles": particles, "combine": combine}
        weighting = Weighting.of(efficiency, Loader(clamp, interpolate, inputs or {}), **how)
        source, among = as_source(source, tree, friends=friends), to_candidates(candidates)
        selector = Selector(
            cuts=(*cuts_of(among), *to_quantities(cuts)),
            weights=to_quantities(weights),
            reads=tuple(own for leg in weighting.legs for own in leg.variables),
            define=to_definitions(define),
            candidates=among,
        )
        chunk = partial(_Chunk, weighting, selector)

        def each(compute: Callable[[_Chunk], Column]) -> Column:
            return for_candidates(lambda columns: compute(chunk(columns)), source, selector)

        if lazy.is_lazy(source):
            if friend is not None:
                raise InputError("write a friend tree from the files, not from dask-awkward")
            columns = lazy.zipped(lazy.needed(selector, Branches(source)))
            sums = lazy.on_partitions(lambda own: chunk(selector.view(own)).sums(), columns)
            return _LazyMap(lazy.summed(sums), each(_values), each, weighting)
        total: list[Sums] = []

        def summing(compute: Callable[[_Chunk], Column]) -> Iterator[Column]:
            def both(columns: Columns) -> tuple[Sums, Column]:
                return (own := chunk(columns)).sums(), compute(own)

            # Many replicas take much memory, and each thread would hold some.
            for sums, found in each_chunk(both, source, selector, 1 if replicas > 20 else None):
                total[:] = [reduce(add, total, sums)]
                yield found
            if not total:
                raise InputError("the sample has no entries")
            if isinstance(source, Dataset) or friend is not None:
                total[0].check()

        values = None
        if friend is None:
            values = np.concatenate([*summing(_values)])
        else:
            drawn = errors.replicas(weighting, replicas, seed) if replicas else None
            write_friend(friend, summing(partial(_branches, name, drawn)), source)
    return AppliedMap(total[0], values, each, weighting)


def _values(chunk: _Chunk) -> Column:
    return chunk.shaped(chunk.weighed.value)


def _branches(name: str, replicas: errors.Changes | None, chunk: _Chunk) -> dict[str, Column]:
    weighed, (names, sources) = chunk.weighed, errors.sources(chunk.weighting)
    found = {"": weighed.value} | dict(
        zip(("_low", "_high"), errors.interval(weighed), strict=True)
    )
    if len(weighed.leaves) == 1:
        found["_bin"] = weighed.leaves[0].points.bin.astype(np.int32)
    for source, varied in zip(names, errors.moved(weighed, sources), strict=True):
        stem = "_" + "".join(own if own.isalnum() and own.isascii() else "_" for own in source)
        if f"{stem}_up" in found:
            raise InputError(f"two sources would both be written as {name}{stem}; rename one")
        ends = np.clip([varied, 2 * weighed.value - varied], 0, 1 if weighed.ceiling == 1 else None)
        found |= {f"{stem}_up": ends[0].astype("f4"), f"{stem}_down": ends[1].astype("f4")}
    if replicas:
        if chunk.shaped(weighed.value).ndim > 1:
            raise InputError("replicas need one weight for each entry; say how to `combine`")
        found["_replicas"] = errors.moved(weighed, replicas).T
    return {name + suffix: chunk.shaped(own) for suffix, own in found.items()}
