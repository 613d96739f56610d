"""Fitting many mass histograms at once, with zfit's shapes."""

import os

os.environ.setdefault("ZFIT_DISABLE_TF_WARNINGS", "1")
