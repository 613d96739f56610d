"""From `Counts` to `Yields`. Each method is registered here.

`Count` suits simulation, pure samples and ready-made sWeights. `Sidebands` needs no model, but a
background that is linear. `FitAndCount` assumes least: every bin has its own shapes. `SPlot` fits
once for all bins, so it needs shapes that do not depend on the binning variables. `Categories`
gives each kind of candidate its own.
"""

from typing import Annotated, Union

from pydantic import PlainValidator

from ..settings import AsDict, Takes
from .categories import SIMPLE, Categories
from .method import Background, Count, one_of
from .sidebands import Sidebands

_KINDS = (*SIMPLE, Categories)
to_method = one_of(_KINDS)
MethodLike = Background | AsDict
AnyMethod = Annotated[Background, PlainValidator(to_method, json_schema_input_type=Union[_KINDS])]  # noqa: UP007
Method = Takes[MethodLike, AnyMethod]
