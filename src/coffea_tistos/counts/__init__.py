"""`Counts`, and filling them from one chunk of events."""

from .adjustment import Adjustment
from .binning import bin_number, edge_positions, flat_bin
from .branches import Branches, Column
from .cells import MAGNITUDES, TALLIES, Cell
from .columns import Columns, is_computed
from .counts import Counts, load_counts, save_counts
from .filling import cell_codes, counted, empty_counts
from .ledger import CutFlow, Input, Ledger, Loss, Step, absent_line, join, join_inputs
from .recipe import STRUCTURE, Recipe, Recipes, Selector
