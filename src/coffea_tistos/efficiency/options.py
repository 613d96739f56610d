"""How yields become efficiencies."""

from __future__ import annotations

from pydantic import Field, NonNegativeInt

from ..settings import Settings
from ..stats.intervals import CONFIDENCE, Interval


class Inference(Settings):
    """None of this changes what is filled. `Measurement` explains each."""

    interval: Interval = "generalised-wilson"
    confidence: float = Field(default=CONFIDENCE, gt=0, lt=1)
    unfiltered: bool = False
    min_entries: NonNegativeInt = 0
