"""Applying maps to another sample."""

from collections.abc import Callable, Iterator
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
from .blocks import Blocks, Compute
from .loading import Loader
from .weighed import Combine, Weighed
from .weighting import Legs, Weighting

MAX_REPLICAS = 1000


Each = Callable[[Callable[[Blocks], Column]], Column]  # computes a column for all the events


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
        found = self._each(partial(_varied, partial(_variations, sources, modes)))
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


def _varied(compute: Compute, blocks: Blocks) -> Column:
    if blocks.has_lists:
        raise InputError("an event needs one weight; say how to `combine` its candidates")
    return ak.zip(blocks.computed(compute))


def _variations(
    sources: errors.Changes, modes: errors.Changes | None, weighed: Weighed
) -> dict[str, Array]:
    value, (least, most) = weighed.value, weighed.bounds()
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
    return found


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
        blocks = partial(Blocks, weighting, selector)

        def each(compute: Callable[[Blocks], Column]) -> Column:
            return for_candidates(lambda columns: compute(blocks(columns)), source, selector)

        if lazy.is_lazy(source):
            if friend is not None:
                raise InputError("write a friend tree from the files, not from dask-awkward")
            columns = lazy.zipped(lazy.needed(selector, Branches(source)))
            sums = lazy.on_partitions(lambda own: blocks(selector.view(own)).summed()[0], columns)
            values = each(lambda own: own.computed(_values)["value"])
            return _LazyMap(lazy.summed(sums), values, each, weighting)
        total: list[Sums] = []

        def summing(compute: Compute) -> Iterator[dict[str, Column]]:
            def both(columns: Columns) -> tuple[Sums, dict[str, Column]]:
                if (own := blocks(columns)).has_lists and replicas:
                    raise InputError(
                        "replicas need one weight for each entry; say how to `combine`"
                    )
                return own.summed(compute)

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
            values = np.concatenate([own["value"] for own in summing(_values)])
        else:
            drawn = errors.replicas(weighting, replicas, seed) if replicas else None
            branches = partial(_branches, name, *errors.sources(weighting), drawn)
            write_friend(friend, summing(branches), source)
    return AppliedMap(total[0], values, each, weighting)


def _values(weighed: Weighed) -> dict[str, Array]:
    return {"value": weighed.value}


def _branches(
    name: str,
    names: list[str],
    sources: errors.Changes,
    replicas: errors.Changes | None,
    weighed: Weighed,
) -> dict[str, Array]:
    found = {"": weighed.value} | dict(
        zip(("_low", "_high"), errors.interval(weighed), strict=True)
    )
    if weighed.is_lookup:
        found["_bin"] = weighed.leaves[0].points.bin.astype(np.int32)
    for source, varied in zip(names, errors.moved(weighed, sources), strict=True):
        stem = "_" + "".join(own if own.isalnum() and own.isascii() else "_" for own in source)
        if f"{stem}_up" in found:
            raise InputError(f"two sources would both be written as {name}{stem}; rename one")
        ends = np.clip([varied, 2 * weighed.value - varied], 0, 1 if weighed.ceiling == 1 else None)
        found |= {f"{stem}_up": ends[0].astype("f4"), f"{stem}_down": ends[1].astype("f4")}
    if replicas:
        found["_replicas"] = errors.moved(weighed, replicas).T
    return {name + suffix: own for suffix, own in found.items()}
