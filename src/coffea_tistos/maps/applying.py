"""Applying an efficiency map to another sample."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..counts import CutFlow, Loss, Selector, Step, flat_bin
from ..efficiency.estimate import Estimate
from ..errors import InputError
from ..files import PathLike
from ..inputs.chunks import as_source, scan
from ..output.root import write_friend
from ..settings import Files, Several
from ..settings.quantity import Events, QuantityLike, to_quantities
from ..stats import Array
from ..tables import interval


@dataclass(frozen=True, repr=False)
class AppliedMap:
    """The `average` has the map's interval: the candidates of one bin share its error in full."""

    average: Estimate
    spectrum: Array  # their sum of weights in each bin
    candidates: dict[str, int]  # how many were "averaged", or were left out for which reason
    efficiencies: Array | None  # for each entry, unless they went to a friend tree

    def __repr__(self) -> str:
        tally = "; ".join(f"{n:,} {what}" for what, n in self.candidates.items() if n)
        return f"Average: {interval(self.average)}\nCandidates: {tally}"


def apply_map(
    efficiency: Estimate,
    source: Files | Events,
    *,
    tree: str | None = None,
    variables: Several[QuantityLike] = (),
    cuts: Several[QuantityLike] = (),
    weights: Several[QuantityLike] = (),
    clamp: bool = False,
    friend: PathLike | None = None,
) -> AppliedMap:
    """Look up each candidate of files or of events in memory, and average.

    >>> apply_map(result.tos, "simulation.root", cuts="isSignal").average

    `variables` replace the names of the map's axes. `cuts` and `weights` act only on the average.
    Outside the map the efficiency is NaN, or with `clamp` the nearest bin's. `friend` is a ROOT
    file to write, with efficiency, efficiency_low, efficiency_high and efficiency_bin.
    """
    reads = to_quantities(variables) or tuple(axis.name for axis in efficiency.axes)
    if not reads or len(reads) != len(efficiency.axes):
        raise InputError(f"the map has {len(efficiency.axes)} axes, but got {len(reads)} variables")
    source = as_source(source, tree)
    selector = Selector(cuts=to_quantities(cuts), weights=to_quantities(weights), reads=reads)
    parts = {"": efficiency.value, "_low": efficiency.low, "_high": efficiency.high}
    tables = {f"efficiency{suffix}": np.append(part, np.nan) for suffix, part in parts.items()}
    spectrum, tally = np.zeros(efficiency.value.size), Counter[str]()

    def look_up() -> Iterator[dict[str, Array]]:
        for columns in scan(source, selector):
            bins = flat_bin(efficiency.axes, [*map(columns.values, reads)], clamp=clamp)
            found = {name: table[bins] for name, table in tables.items()}
            selected = selector.select(columns)
            selected.require(Step(Loss.OUTSIDE), bins >= 0)
            selected.require(Step(Loss.UNDEFINED), np.isfinite(found["efficiency"]))
            tally.update(_tally(selected.flow))
            kept = selected.kept
            spectrum[:] += np.bincount(bins[kept], selected.weights[kept], len(spectrum))
            yield found | {"efficiency_bin": bins.astype(np.int32)}
        if not spectrum.sum() > 0:
            raise InputError(f"no candidate has an efficiency: {dict(+tally)}")

    values = None
    if friend is None:
        values = np.concatenate([chunk["efficiency"] for chunk in look_up()])
    else:
        write_friend(friend, look_up(), source)
    binned = spectrum.reshape(efficiency.value.shape)
    return AppliedMap(efficiency.average(binned), binned, dict(tally), values)


def _tally(flow: CutFlow) -> dict[str, int]:
    undefined = flow.lost_to(Loss.UNDEFINED)
    return {
        "fail the cuts": sum(flow.lost_to(Loss.CUT).values()),
        "lie outside the map": flow.lost[Step(Loss.OUTSIDE)],
        "lie in undefined bins": undefined.pop(""),
        "have a NaN or infinite weight": sum(undefined.values()),
        "averaged": flow.left,
    }
