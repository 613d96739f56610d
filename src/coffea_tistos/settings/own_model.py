"""The settings of a `Model`, from a user's zfit PDF."""

import warnings
from typing import Any, TypeAlias

import numpy as np

Pdf: TypeAlias = Any  # zfit has no types
Space: TypeAlias = Any


def limits_of(space: Space) -> tuple[float, float]:
    low, high = (float(np.ravel(limit)[0]) for limit in space.v1.limits)
    return low, high


def settings_of(pdf: Pdf) -> dict[str, Any]:
    """Each term of a SumPDF is a component; any other PDF is a single component."""
    parts = pdf.pdfs if type(pdf).__name__ == "SumPDF" else [pdf]
    names = [part.label for part in parts]
    names = [name if names.count(name) == 1 else f"{name}_{i}" for i, name in enumerate(names)]
    terms = dict(zip(names, parts, strict=True))
    by_first: dict[str, dict[str, Pdf]] = {}
    for name, term in terms.items():
        first = next((other for other in by_first if _in_proportion(term, terms[other])), name)
        by_first.setdefault(first, {})[name] = term
    components = {
        "signal" if "signal" in group else first: _joined(group, type(pdf))
        for first, group in by_first.items()
    }
    return {"variable": pdf.space.obs[0], "range": limits_of(pdf.space), "components": components}


def _in_proportion(*terms: Pdf) -> bool:
    """Whether one floating parameter sets their yields, and leaves their ratio as it is."""
    if not all(term.is_extended for term in terms):
        return False
    first, second = (term.get_yield() for term in terms)
    sources = [{id(p): p for p in own.get_params(floating=True)} for own in (first, second)]
    if len(sources[0]) != 1 or sources[0].keys() != sources[1].keys():
        return False
    (source,), ratios = sources[0].values(), []
    for share in (0.3, 0.6):
        low = -1.0 if source.lower is None else float(source.lower)
        high = low + 1e3 if source.upper is None else float(source.upper)
        with source.set_value(low + share * (high - low)):
            ratios.append(float(first.value() / second.value()))
    return bool(np.isclose(ratios[0], ratios[1], rtol=1e-9))


def _joined(terms: dict[str, Pdf], sum_pdf: type) -> Pdf:
    first, *others = terms.values()
    if not others:
        return first
    yields = np.array([float(term.get_yield().value()) for term in terms.values()])
    with warnings.catch_warnings(action="ignore"):  # that fractions override the yields
        return sum_pdf([first, *others], fracs=(yields / yields.sum())[:-1].tolist())
