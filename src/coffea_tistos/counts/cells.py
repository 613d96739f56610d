"""What `Counts` is made of: disjoint cells, of which every category is a sum, and layers."""

from collections.abc import Sequence
from enum import StrEnum
from itertools import compress, product
from typing import NamedTuple, Self

import numpy as np

from ..stats import Array
from .adjustment import Marks


class Cell(StrEnum):
    """The flags that a candidate has, as its `roles`. It equals its name, such as "tis+trig"."""

    roles: frozenset[str]

    NONE = ()
    TIS = "tis"
    TOS = "tos"
    TRIG = "trig"
    TIS_TOS = "tis", "tos"
    TIS_TRIG = "tis", "trig"
    TOS_TRIG = "tos", "trig"
    TIS_TOS_TRIG = "tis", "tos", "trig"
    PASS = "pass"
    FAIL = "fail"

    def __new__(cls, *roles: str) -> Self:
        name = "+".join(roles) or "none"
        cell = str.__new__(cls, name)
        cell._value_, cell.roles = name, frozenset(roles)
        return cell

    @property
    def fired(self) -> bool:
        """Whether the probed trigger or selection took the candidate."""
        return bool(self.roles & {"tos", "pass"})

    @property
    def groups(self) -> set[str]:
        """The categories that it belongs to. To pass is to be TOS."""
        own = {"pass", "tos"} if self.fired else {"fail"}
        if "tis" in self.roles:
            return own | {"tis", "tistos" if self.fired else "tis_only"}
        return own | {"tos_only"} if "tos" in self.roles else own


def cells_by_code(roles: Sequence[str]) -> list[Cell]:
    """The cell of each combination of these flags, the first being the highest bit."""
    if "pass" in roles:
        return [Cell.FAIL, Cell.PASS]
    cells = {cell.roles: cell for cell in Cell}
    return [cells[frozenset(compress(roles, bits))] for bits in product((0, 1), repeat=len(roles))]


class Layer(NamedTuple):
    """Cells x bins, and x mass bins if `by_mass`. It scales as this `power` of the weights."""

    name: str
    power: int
    by_mass: bool = False


VALUES, VARIANCES = Layer("values", 1, by_mass=True), Layer("variances", 2, by_mass=True)
# Of the event weights alone, without any sWeight: the sums of 1, |w| and w^2.
TALLIES = ENTRIES, MAGNITUDES, SQUARES = Layer("entries", 0), Layer("sizes", 1), Layer("squares", 2)
# For `adjust_for`, from the `Marks`: the sums of w tis, w tos, w tis tos and w selected blind; and
# of w^2 selected and its square.
ADJUSTED = (
    *(Layer(name, 1, by_mass=True) for name in ("over_tis", "over_tos", "over_both", "blind")),
    *(Layer(name, 2, by_mass=True) for name in ("selected_once", "selected_twice")),
)

BY_SUBSAMPLE = Layer("values_by_subsample", 1, by_mass=True)  # with one more axis, last


def by_stratum(layer: Layer) -> Layer:
    """With one more axis, last, for the combinations of TOS at the earlier levels."""
    return layer._replace(name=f"{layer.name}_by_stratum")


# Without weights a layer equals another, and is not kept.
UNWEIGHTED = {VARIANCES: VALUES, MAGNITUDES: ENTRIES, SQUARES: ENTRIES}
UNWEIGHTED |= {by_stratum(own): by_stratum(other) for own, other in UNWEIGHTED.items()}


@np.errstate(all="ignore")  # the estimate refuses weights that overflow
def contributions(
    weight: Array | None, event_weight: Array | None, marks: Marks | None
) -> dict[Layer, Array | None]:
    """What each candidate adds to each layer. None stands for 1."""
    found: dict[Layer, Array | None] = {ENTRIES: None, VALUES: weight}
    if weight is not None:
        found[VARIANCES] = weight**2
    if event_weight is not None:
        # Layers that get the very same array are summed once.
        found[MAGNITUDES] = (
            np.abs(event_weight) if event_weight.min(initial=0) < 0 else event_weight
        )
        found[SQUARES] = found[VARIANCES] if event_weight is weight else event_weight**2
    if marks is not None:
        tis, tos, blind, _, selected = *marks, marks.selected
        plain = tis, tos, tis * tos, selected * blind, selected, selected**2
        for layer, own in zip(ADJUSTED, plain, strict=True):
            found[layer] = own if weight is None else own * weight**layer.power
    return found
