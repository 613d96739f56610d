"""Data over simulation, for maps in bins and for fitted curves."""

from typing import NamedTuple, overload

from numpy.typing import ArrayLike

from ..efficiency.estimate import Estimate
from ..errors import InputError
from ..settings.axes import same_bins
from ..stats import Array
from .systematics import Systematics, ratio_to_simulation
from .turn_on import TurnOn


class Quotient(NamedTuple):
    """Of two turn-ons, or of maps from elsewhere. `apply_map` takes it."""

    data: object
    simulation: object

    def __call__(self, x: ArrayLike) -> Array:
        if not isinstance(self.data, TurnOn) or not isinstance(self.simulation, TurnOn):
            raise InputError("only a ratio of two turn-ons can be called; use `apply_map`")
        return self.data(x) / self.simulation(x)


@overload
def scale_factor(data: Estimate | Systematics, simulation: Estimate | Systematics) -> Estimate: ...  # type: ignore[overload-overlap]
@overload
def scale_factor(data: object, simulation: object) -> Quotient: ...
def scale_factor(data: object, simulation: object) -> Estimate | Quotient:
    """Data over simulation. Each bound adds the two intervals' relevant halves in quadrature.

    >>> scale_factor(data.tos, simulation.tos).plot()

    It keeps both efficiencies, which a weight for several legs needs. Variations of one name act
    on both together. Turn-ons, histograms and paths give a ratio that `apply_map` takes.
    """
    both = [own.nominal if isinstance(own, Systematics) else own for own in (data, simulation)]
    first, second = both
    if isinstance(first, Estimate) and isinstance(second, Estimate):
        return ratio_to_simulation(first, second)
    if isinstance(first, TurnOn) and isinstance(second, TurnOn):
        is_alike = first.axis.name == second.axis.name and same_bins(
            first.other_axes, second.other_axes
        )
        if not is_alike:
            raise InputError("two turn-ons need the same variable, and the same bins in the others")
    return Quotient(*both)
