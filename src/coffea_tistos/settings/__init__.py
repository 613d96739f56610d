"""Typed, immutable descriptions, which Python, files and flags all build alike."""

from .axes import Axes, Axis, AxisList, check_size, describe_axis, even_edges, is_category, to_axis
from .base import REQUIRED, AsDict, Many, Settings, Several, Span, Takes, default, replacing
from .dataset import Dataset, Files, Range, Source, Sources
from .lines import LEVELS, Filter, find_lines, find_particles, level_of, matches
from .model import Model
from .own_model import Pdf
from .pairs import Candidates, Pairs
from .quantity import Definitions, Events, Function, Quantities, Quantity, label_of
from .shapes import SIMULATION, Shape
from .trigger import Flags, PassFail, TisTos, Trigger, described_trigger, to_trigger
