"""Formulas on arrays. Nothing here knows about files, histograms or fits."""

from typing import Any, TypeVar

from numpy.typing import NDArray

Array = NDArray[Any]
Sums = TypeVar("Sums", float, Array)


def effective_size(total: Sums, variance: Sums) -> Sums:
    """How many unweighted candidates are as precise as a sum of weights; 0 if not positive."""
    return total**2 / (variance + (variance == 0)) * ((total > 0) & (variance > 0))
