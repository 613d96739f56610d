"""Cuts on a score, and their efficiencies with the package's own intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..efficiency.estimate import Efficiency
from ..measurement import Measurement
from ..settings import Axis, to_axis
from ..settings.trigger import PassFail
from ..stats import Array
from .metrics import threshold_for
from .samples import Rows

MASS_BINS = 8


@dataclass(frozen=True)
class Selection:
    """A cut on the score, or a reference. `passes` has a flag for each candidate of each class."""

    threshold: float | None
    passes: dict[str, Array]


def selections_of(
    classes: Mapping[str, Rows],
    scores: Mapping[str, Array],
    targets: Sequence[float],
    references: Mapping[str, str],
) -> dict[str, Selection]:
    """A working point for each target, and each reference with a cut that keeps as much."""
    signal = classes["signal"]

    def working_point(efficiency: float) -> Selection:
        threshold = threshold_for(scores["signal"], signal.weights, efficiency)
        return Selection(threshold, {name: own >= threshold for name, own in scores.items()})

    found = {f"BDT at {100 * target:g}%": working_point(target) for target in targets}
    for name, cut in references.items():
        found[name] = Selection(None, {role: table.truths[cut] for role, table in classes.items()})
        kept = np.average(signal.truths[cut], weights=signal.weights)
        found[f"BDT matched to {name}"] = working_point(kept)
    return found


def efficiency(table: Rows, passes: Array, axis: Axis | None = None) -> Efficiency:
    """In total, and against an axis whose name is one of the table's expressions."""
    events = {"the flag": passes, "the weight": table.weights}
    events |= {axis.name: table.values[axis.name]} if axis else {}
    measurement = Measurement(trigger=PassFail("the flag"), axes=axis, weights="the weight")
    return measurement.estimate(measurement.fill(events)).passing


def with_preselection(kept: Rows, passes: Array, rejected: Rows) -> Efficiency:
    """The efficiency among all candidates, of which the preselection has rejected some."""
    return efficiency(Rows.join([kept, rejected]), np.pad(passes, (0, len(rejected))))


def sculpting(background: Rows, passes: Array, mass: str) -> tuple[Efficiency, float]:
    """The background's efficiency against the mass, and the p-value that it is flat."""
    from scipy.special import chdtrc

    values = background.values[mass].astype(float)
    edges = np.nanquantile(values, np.linspace(0, 1, MASS_BINS + 1))
    edges[-1] = np.nextafter(edges[-1], np.inf)
    axis = to_axis({"name": mass, "edges": np.unique(edges).tolist()})
    found = efficiency(background, passes, axis)
    difference = found.value - found.total.value
    error = np.where(difference > 0, found.value - found.low, found.high - found.value)
    pulls = (difference[error > 0] / error[error > 0]) ** 2
    return found, float(chdtrc(max(np.isfinite(difference).sum() - 1, 1), pulls.sum()))
