"""Formulas on arrays. Nothing here knows about files, histograms or fits."""

from .arrays import (
    Array,
    diagonal_blocks,
    effective_size,
    finite_edges,
    in_strips,
    inner,
    normalised,
    ratio_or_zero,
    rebinned,
    sums_of,
    with_each,
)
from .curves import Curves
from .hashes import distinct, hash_rows, quick_hash
from .intervals import CONFIDENCE, Interval, generalised_wilson, z_score
from .status import Status, is_defined, names_of, raise_to, ranks_of
