"""Applying an efficiency map to another sample."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..counts.binning import flat_bin
from ..counts.flow import CutFlow, Loss, Step
from ..counts.selector import Selector
from ..efficiency.estimate import Estimate
from ..errors import InputError
from ..files import PathLike
from ..inputs.scanning import as_source, scan
from ..output.friends import write_friend
from ..settings import Events, Files
from ..settings.base import Several
from ..settings.quantity import QuantityLike, to_quantities
from ..stats import Array
from ..tables import interval


@dataclass(frozen=True, repr=False)
class AppliedMap:
    """
    Attributes
    ----------
    average
        The mean over the candidates that have an efficiency. Its interval is the map's: those in
        one bin share that bin's error in full.
    spectrum
        Their sum of weights in each bin.
    candidates
        How many were "averaged", and how many were left out for which reason.
    efficiencies
        For each entry, NaN where there is none. None if they went to a friend tree.
    """

    average: Estimate
    spectrum: Array
    candidates: dict[str, int]
    efficiencies: Array | None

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

    Parameters
    ----------
    variables
        The map's variables in this sample; by default the names of its axes.
    cuts, weights
        They act on the average. Every entry gets its efficiency regardless.
    clamp
        Give candidates outside the map the nearest bin, and not NaN.
    friend
        A ROOT file to write, whose tree "friend" has efficiency, efficiency_low, efficiency_high
        and efficiency_bin.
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
            spectrum[:] += np.bincount(
                bins[selected.kept], selected.weights[selected.kept], len(spectrum)
            )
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
