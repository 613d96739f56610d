"""Typed, immutable descriptions, which Python, files and flags all build alike."""

from coffea_tistos.settings.axes import Axes, Axis, AxisList, is_category, to_axis
from coffea_tistos.settings.base import REQUIRED, AsDict, Many, Settings, Takes, default, replacing
from coffea_tistos.settings.dataset import Dataset, Files, Source
from coffea_tistos.settings.quantity import Definitions, Events, Quantities, Quantity, label_of

__all__ = [
    "REQUIRED", "AsDict", "Axes", "Axis", "AxisList", "Dataset", "Definitions", "Events", "Files",
    "Many", "Quantities", "Quantity", "Settings", "Source", "Takes", "default", "is_category",
    "label_of", "replacing", "to_axis",
]  # fmt: skip
