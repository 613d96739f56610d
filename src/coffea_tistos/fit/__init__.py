"""Fitting many mass histograms at once, with zfit's shapes."""

import gc
import os
import sys


def load_zfit() -> None:
    """Import zfit quietly. It silences TensorFlow only if it is the first to import it."""
    if "zfit" in sys.modules:
        return
    os.environ.setdefault("ZFIT_DISABLE_TF_WARNINGS", "1")
    collecting = gc.isenabled()
    gc.disable()  # the import makes millions of objects that all live on
    try:
        import zfit
    finally:
        if not gc.get_freeze_count():  # make them old without a visit to each
            gc.freeze()
            gc.unfreeze()
        if collecting:
            gc.enable()
