"""Applying an efficiency map to another sample."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from coffea_tistos.config.quantity import Quantity
from coffea_tistos.efficiency.estimates import Estimate
from coffea_tistos.errors import InputError
from coffea_tistos.files import PathLike
from coffea_tistos.fill.binning import flat_bin
from coffea_tistos.fill.scanning import as_source, passing, scan, weight_of
from coffea_tistos.output.friends import write_friend
from coffea_tistos.stats import Array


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
        return f"Average: {self.average.cell()}\nCandidates: {tally}"


def apply_map(
    efficiency: Estimate,
    source: Any,
    *,
    tree: str | None = None,
    variables: Sequence[Quantity] = (),
    cuts: Sequence[Quantity] = (),
    weights: Sequence[Quantity] = (),
    clamp: bool = False,
    friend: PathLike | None = None,
) -> AppliedMap:
    """Look up each candidate of files or of events in memory, and average.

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
    variables = variables or [axis.name for axis in efficiency.axes]
    if not variables or len(variables) != len(efficiency.axes):
        raise InputError(
            f"the map has {len(efficiency.axes)} axes, but got {len(variables)} variables"
        )
    source = as_source(source, tree)
    parts = {"": efficiency.value, "_low": efficiency.low, "_high": efficiency.high}
    tables = {f"efficiency{suffix}": np.append(part, np.nan) for suffix, part in parts.items()}
    spectrum, tally = np.zeros(efficiency.value.size), Counter[str]()

    def look_up() -> Iterator[dict[str, Array]]:
        for columns in scan(source, [*variables, *cuts, *weights]):
            bins = flat_bin(efficiency.axes, [columns.values(v) for v in variables], clamp=clamp)
            found = {name: table[bins] for name, table in tables.items()}
            weight, left = weight_of(columns, weights), np.ones(columns.size, bool)
            for reason, kept in {
                "fail the cuts": passing(columns, cuts),
                "lie outside the map": bins >= 0,
                "lie in undefined bins": np.isfinite(found["efficiency"]),
                "have a NaN or infinite weight": np.isfinite(weight),
            }.items():
                tally[reason] += int((left & ~kept).sum())
                left &= kept
            tally["averaged"] += int(left.sum())
            spectrum[:] += np.bincount(bins[left], weight[left], len(spectrum))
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
