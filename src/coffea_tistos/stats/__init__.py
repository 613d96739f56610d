"""Formulas on arrays. Nothing here knows about files, histograms or fits."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
