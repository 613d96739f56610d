"""Samples whose true efficiencies are known."""

from .b_mesons import (
    AXES,
    ETA_RANGE,
    LINE,
    MASS_RANGE,
    MODEL,
    OTHER_LINE,
    PT_RANGE,
    SIDEBANDS,
    TRIGGER,
    Toy,
    lepton_pairs,
)
from .nanoaod import nanoaod
from .probes import z_probes
from .writing import TREE, write_tree
