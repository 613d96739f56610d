"""The sums that `Counts` keeps. They all add, scale, rebin and save alike."""

from typing import NamedTuple

import numpy as np

from ..stats import Array


class Layer(NamedTuple):
    """Cells x bins, and x mass bins if `by_mass`. It scales as this `power` of the weights."""

    name: str
    power: int
    by_mass: bool = False


VALUES, VARIANCES = Layer("values", 1, by_mass=True), Layer("variances", 2, by_mass=True)
# Of the event weights alone, without any sWeight: the sums of 1, |w| and w^2.
TALLIES = ENTRIES, MAGNITUDES, SQUARES = Layer("entries", 0), Layer("sizes", 1), Layer("squares", 2)
# Without weights a layer equals another, and is not kept.
UNWEIGHTED = {VARIANCES: VALUES, MAGNITUDES: ENTRIES, SQUARES: ENTRIES}


@np.errstate(all="ignore")  # the estimate refuses weights that overflow
def contributions(weight: Array | None, event_weight: Array | None) -> dict[Layer, Array | None]:
    """What each candidate adds to each layer. None stands for 1."""
    found: dict[Layer, Array | None] = {ENTRIES: None, VALUES: weight}
    if weight is not None:
        found[VARIANCES] = weight**2
    if event_weight is not None:
        found |= {MAGNITUDES: np.abs(event_weight), SQUARES: event_weight**2}
    return found
