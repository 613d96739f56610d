"""Fitting many mass histograms at once, with zfit's shapes."""

import os
import sys

from ..importing import without_collecting


def load_zfit() -> None:
    """Import zfit quietly. It silences TensorFlow only if it is the first to import it."""
    if "zfit" in sys.modules:
        return
    os.environ.setdefault("ZFIT_DISABLE_TF_WARNINGS", "1")
    with without_collecting():
        import zfit
