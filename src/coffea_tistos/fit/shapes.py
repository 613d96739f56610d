"""zfit PDFs from a model's description, in RooFit's conventions."""

from collections.abc import Callable, Iterator, Mapping

import tensorflow as tf
import zfit
import zfit_physics
from zfit import Parameter

from ..errors import InputError
from ..settings import Pdf, Shape, Span
from ..settings.model import Model, OwnPdf
from ..settings.own_model import limits_of
from . import formulas
from .pdfs import Convolution, Formula, Histogram

_OTHER_WIDTHS = {zfit.pdf.JohnsonSU: "lambd", zfit.pdf.Cauchy: "gamma"}


def to_pdf(shape: Shape | OwnPdf, model: Model, *, as_resolution: bool = False) -> Pdf:
    """Floating parameters carry the model's names as labels. Those that cells replace float."""
    if isinstance(shape, OwnPdf):
        if shape.pdf is None:
            raise InputError("zfit PDFs do not travel; estimate in the process that made the model")
        return shape.pdf
    used = {name for own in shape.walk() for name in own.parameters}
    parameters = {
        name: Parameter(f"p{i}", p.start, label=name)
        if p.low < p.high or name in model.by_cell
        else zfit.convert_to_parameter(p.start)
        for i, (name, p) in enumerate(model.parameters().items())
        if name in used
    }
    space = zfit.Space("mass", limits=model.range)
    return build(shape, parameters, Convolution.spaces_for(space)[1] if as_resolution else space)


def build(shape: Shape, parameters: Mapping[str, Parameter], obs: zfit.Space) -> Pdf:
    p = [parameters[name] for name in shape.parameters]
    if log := _formula(shape, p, limits_of(obs)):
        return Formula(log, dict(zip(shape.roles, p, strict=True)), obs)
    match shape.function, len(p):
        case "Gaussian", _:
            return zfit.pdf.Gauss(*p, obs=obs)
        case "BreitWigner", _:
            return zfit.pdf.Cauchy(p[0], _derived(lambda width: width / 2, p[1]), obs=obs)
        case "Voigtian", _:
            return zfit.pdf.Voigt(p[0], p[2], _derived(lambda width: width / 2, p[1]), obs=obs)
        case "BifurGauss", _:
            return zfit.pdf.BifurGauss(*p, obs=obs)
        case "Johnson", _:
            return zfit.pdf.JohnsonSU(*p, obs=obs)
        case "ArgusBG", n:
            return zfit_physics.pdf.Argus(m0=p[0], c=p[1], p=p[2] if n == 3 else 0.5, obs=obs)
        case "Bernstein", n if n > 1:
            return zfit.pdf.Bernstein(obs=obs, coeffs=p)
        case "Chebyshev" | "Chebychev", n if n > 0:
            return zfit.pdf.Chebyshev(obs=obs, coeffs=p)
        case "Sum", _:
            return zfit.pdf.SumPDF([build(part, parameters, obs) for part in shape.shapes], fracs=p)
        case "Convolution", _:
            line, resolution = map(
                build, shape.shapes, [parameters] * 2, Convolution.spaces_for(obs)
            )
            return Convolution(line, resolution, obs)
        case "Template", _ if shape.histogram is not None:
            return Histogram(shape.histogram, p, obs)
    return zfit.pdf.Uniform(*limits_of(obs), obs=obs)


def _formula(shape: Shape, p: list[Parameter], limits: Span) -> Callable[..., tf.Tensor] | None:
    if shape.function == "Hypatia2":
        return formulas.hypatia(with_zeta=p[1].floating or float(p[1].value()) > 0)
    return {
        "Exponential": formulas.exponential(limits),
        "CMSShape": formulas.cms_shape(limits),
        "Polynomial": formulas.polynomial,
        "CBShape": formulas.crystal_ball,
        "CrystalBall": formulas.crystal_ball if len(p) == 4 else formulas.double_crystal_ball,
        "GaussExpTails": formulas.gauss_exp_tails,
        "Cruijff": formulas.cruijff,
        "Novosibirsk": formulas.novosibirsk,
        "Landau": formulas.landau,
    }.get(shape.function)


def _derived(function: Callable[[tf.Tensor], tf.Tensor], parameter: Parameter) -> Parameter:
    name = f"{parameter.name}_derived"
    return zfit.ComposedParameter(name, lambda of: function(of), params={"of": parameter})


def floating_parameters(pdf: Pdf) -> list[Parameter]:
    return list(pdf.get_params(floating=True, is_yield=False))


def width_parameters(pdf: Pdf) -> Iterator[Parameter]:
    """The floating parameters that set the resolution of a peak."""
    for part in [pdf.resolution] if isinstance(pdf, Convolution) else getattr(pdf, "pdfs", ()):
        yield from width_parameters(part)
    for role, parameter in pdf.params.items():
        if role.lower() in ("sigma", "sigmal", "sigmar", _OTHER_WIDTHS.get(type(pdf))):
            # Of sigma and sigma * factor, the first is the width.
            sources = [parameter] if parameter.independent else parameter.get_params(floating=True)
            if len(sources) == 1:
                yield from (source for source in sources if source.floating)
