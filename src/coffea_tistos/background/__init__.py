"""From `Counts` to `Yields`. `config.methods` says which method suits which problem."""

from coffea_tistos.background.fitting import fit_and_count
from coffea_tistos.background.sidebands import subtract_sidebands
from coffea_tistos.background.splot import splot
from coffea_tistos.background.yields import Extraction, Yields, flatten
from coffea_tistos.config.axes import edge_positions
from coffea_tistos.config.definition import model_cuts
from coffea_tistos.config.methods import Count, FitAndCount, Method, Sidebands
from coffea_tistos.config.quantity import describe
from coffea_tistos.errors import InputError
from coffea_tistos.fill.counts import Counts

__all__ = ["Extraction", "Yields", "remove_background"]


def remove_background(counts: Counts, method: Method) -> Extraction:
    filled = counts.mass.name if counts.mass else None
    if method.variable not in (None, filled):
        raise InputError(
            f"the counts were filled with {filled or 'no discriminating variable'}, "
            f"but the method needs {method.variable}"
        )
    if isinstance(method, Count):
        inside = (
            slice(*edge_positions(counts.mass, method.window)) if method.window else slice(None)
        )
        values, variances = (part[..., inside].sum(axis=-1) for part in flatten(counts))
        return Extraction({"signal": Yields.independent(counts, values, variances)})
    if counts.definition["sweight"]:
        raise InputError("sWeights have removed the background already; use them with `count`")
    for cut in map(describe, model_cuts(method)):
        if cut not in counts.definition["cuts"]:
            raise InputError(f"the model has the cut {cut}, but the counts were filled without it")
    if isinstance(method, Sidebands):
        return subtract_sidebands(counts, method)
    if isinstance(method, FitAndCount):
        return fit_and_count(counts, method)
    return splot(counts, method)
