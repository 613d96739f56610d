"""Trigger and selection efficiencies from data, for coffea.

Names load on first use, so that the command line starts at once and workers import little.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "config.axes": ["load_binning"],
    "config.methods": ["Count", "FitAndCount", "SPlot", "Sidebands"],
    "config.model": ["Model"],
    "config.pairs": ["LumiMask", "Pairs"],
    "config.trigger": ["PassFail", "TisTos"],
    "efficiency.closure": ["closure"],
    "efficiency.estimates": ["Efficiency", "Estimate"],
    "efficiency.systematics": ["Systematics", "scale_factor"],
    "errors": ["InputError"],
    "estimation": ["estimate"],
    "fill.counts": ["Counts"],
    "fill.histograms": ["counts_from_histograms"],
    "fill.hits": ["classify_hits"],
    "fill.processor": ["EfficiencyProcessor"],
    "fill.scanning": ["equal_population_axes"],
    "maps": ["apply_map"],
    "measurement": ["Measurement", "read_counts"],
    "output.corrections": ["to_correction"],
    "result": ["Result"],
    "selection.classifier": ["Classifier"],
    "selection.comparison": ["Control"],
    "selection.inputs": ["rank_variables"],
    "selection.training": ["Training"],
    "stats.separation": ["Sample", "fraction_covariance", "kendall_tau", "separation_power"],
    "study.running": ["Study"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
