"""From `Counts` to `Yields`. Each method is registered here.

`Count` suits simulation, pure samples and ready-made sWeights. `Sidebands` needs no model, but a
background that is linear. `FitAndCount` assumes least: every bin has its own shapes. `SPlot` fits
once for all bins, so it needs shapes that do not depend on the binning variables.
"""

from collections.abc import Mapping
from typing import Annotated, Union

from pydantic import PlainValidator

from ..errors import InputError, unknown
from ..settings import AsDict, Takes
from .fitting import FitAndCount
from .method import Background, Count
from .sidebands import Sidebands
from .splot import SPlot

_KINDS: tuple[type[Background], ...] = (Count, Sidebands, FitAndCount, SPlot)
METHODS = {kind.model_fields["method"].default: kind for kind in _KINDS}


def to_method(value: object) -> Background:
    if isinstance(value, Background):
        return value
    if not isinstance(value, Mapping) or "method" not in value:
        raise InputError(f"expected a `method`, one of {', '.join(METHODS)}, with its settings")
    if str(value["method"]) not in METHODS:
        raise unknown("method", str(value["method"]), METHODS)
    return METHODS[value["method"]].parse(value)


MethodLike = Background | AsDict
AnyMethod = Annotated[Background, PlainValidator(to_method, json_schema_input_type=Union[_KINDS])]  # noqa: UP007
Method = Takes[MethodLike, AnyMethod]
