"""Typed, immutable descriptions, which Python, files and flags all build alike."""

from .axes import Axes, Axis, AxisList, is_category, to_axis
from .base import REQUIRED, AsDict, Many, Settings, Takes, default, replacing
from .dataset import Dataset, Files, Source
from .quantity import Definitions, Events, Quantities, Quantity, label_of

__all__ = [
    "REQUIRED", "AsDict", "Axes", "Axis", "AxisList", "Dataset", "Definitions", "Events", "Files",
    "Many", "Quantities", "Quantity", "Settings", "Source", "Takes", "default", "is_category",
    "label_of", "replacing", "to_axis",
]  # fmt: skip
