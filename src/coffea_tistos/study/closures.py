"""Closure within a study: for its report, and as a source of systematics."""

from collections.abc import Mapping

from ..counts import Counts
from ..efficiency.closure import closure, knows_truth, truth_of
from ..errors import InputError
from ..settings import TisTos
from .counting import Key, Plan
from .outcome import Outcome
from .parts import NOMINAL, StudyMeasurement, StudySample


def add_closures(
    outcome: Outcome,
    name: str,
    measurement: StudyMeasurement,
    sample: StudySample,
    plan: Plan,
    counts: Mapping[Key, Counts],
) -> None:
    """For a simulated sample. One that is fitted has background."""
    keys = [Key(name, NOMINAL, dataset) for dataset in sample.datasets]
    own = plan.measurements[keys[0]]
    is_pure = not own.background.fits
    for key in keys if isinstance(own.trigger, TisTos) and is_pure else ():
        if knows_truth(counts[key]):
            outcome.closures.setdefault(name, {})[key.dataset] = closure(counts[key])
    if not (variations := [n for n, change in measurement.variations.items() if change.closure]):
        return
    if not is_pure:
        raise InputError(
            "closure needs pure signal; give the simulation a truth cut, and "
            "`background: {method: count}`"
        )
    weights = {key.dataset: plan.datasets[key.dataset].weight for key in keys}
    truths = {
        kind: own.estimate(
            {key.dataset: truth_of(counts[key], kind) for key in keys}, luminosity=weights
        )
        for kind in own.trigger.kinds
    }
    outcome.truths.setdefault(name, {})[sample.name] = dict.fromkeys(variations, truths)
