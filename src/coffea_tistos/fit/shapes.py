"""zfit PDFs from a model's description, in RooFit's conventions."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import tensorflow as tf
import zfit
import zfit_physics
from zfit import Parameter

from ..errors import InputError
from ..settings.model import Model, Pdf, Shape, Template

# What zfit's PDFs call the parameters that scale a peak's width.
_WIDTHS = {"sigma", "sigmal", "sigmar", "lambd"}


def build_components(model: Model) -> dict[str, Pdf]:
    """A zfit PDF for each component. Floating parameters carry the model's names as labels."""
    space = zfit.Space("mass", limits=model.range)
    parameters = {
        name: Parameter(f"p{i}", p.start, p.low, p.high, label=name)
        if p.low < p.high
        else zfit.convert_to_parameter(p.start)
        for i, (name, p) in enumerate(model.parameters().items())
    }
    components = {
        name: build(shape, parameters, space) if isinstance(shape, Shape) else shape.pdf
        for name, shape in model.components.items()
    }
    if any(pdf is None for pdf in components.values()):
        raise InputError("zfit PDFs do not travel; estimate in the process that made the model")
    return components


def build(shape: Shape, parameters: Mapping[str, Parameter], obs: zfit.Space) -> Pdf:
    p = [parameters[name] for name in shape.parameters]
    match shape.function, len(p):
        case "Gaussian", _:
            return zfit.pdf.Gauss(*p, obs=obs)
        case "Exponential", _:
            return zfit.pdf.Exponential(*p, obs=obs)
        case "BreitWigner", _:
            return zfit.pdf.Cauchy(p[0], _derived(lambda width: width / 2, p[1]), obs=obs)
        case "Voigtian", _:
            return zfit.pdf.Voigt(p[0], p[2], _derived(lambda width: width / 2, p[1]), obs=obs)
        case "BifurGauss", _:
            return zfit.pdf.BifurGauss(*p, obs=obs)
        case "CBShape" | "CrystalBall", 4:
            return zfit.pdf.CrystalBall(*p, obs=obs)
        case "CrystalBall", _:
            mean, *widths, alpha_left, n_left, alpha_right, n_right = p
            # RooFit's two-sided shape ignores the signs of the alphas.
            left = widths[0], _derived(tf.abs, alpha_left), n_left
            right = widths[-1], _derived(tf.abs, alpha_right), n_right
            return zfit.pdf.GeneralizedCB(mean, *left, *right, obs=obs)
        case "Johnson", _:
            return zfit.pdf.JohnsonSU(*p, obs=obs)
        case "ArgusBG", n:
            return zfit_physics.pdf.Argus(m0=p[0], c=p[1], p=p[2] if n == 3 else 0.5, obs=obs)
        case "CMSShape", _:  # the peak only changes the normalisation
            return zfit_physics.pdf.CMSShape(*p[:3], obs=obs)
        case "Bernstein", n if n > 1:
            return zfit.pdf.Bernstein(obs=obs, coeffs=p)
        case "Chebyshev" | "Chebychev", n if n > 0:
            return zfit.pdf.Chebyshev(obs=obs, coeffs=p)
        case "Sum", _:
            return zfit.pdf.SumPDF([build(part, parameters, obs) for part in shape.shapes], fracs=p)
        case "Template", _ if shape.histogram is not None:
            return _TemplatePdf(shape.histogram, p, obs)
    return zfit.pdf.Uniform(*(float(np.ravel(limit)[0]) for limit in obs.v1.limits), obs=obs)


def _derived(function: Callable[[tf.Tensor], tf.Tensor], parameter: Parameter) -> Parameter:
    name = f"{parameter.name}_derived"
    return zfit.ComposedParameter(name, lambda of: function(of), params={"of": parameter})


class _TemplatePdf(zfit.pdf.BasePDF):
    """A histogram, as it is, or shifted and smeared with a Gaussian."""

    def __init__(self, template: Template, parameters: list[Parameter], obs: zfit.Space) -> None:
        super().__init__(obs=obs, params=dict(zip(("shift", "sigma"), parameters, strict=False)))
        self.edges = np.array(template.edges)
        heights = np.clip(template.values, 0, None) / np.diff(self.edges)
        self.steps = np.diff(heights, prepend=0, append=0)

    def _unnormalized_pdf(self, x: zfit.Data) -> tf.Tensor:
        distance = zfit.z.unstack_x(x)[:, None] - self.edges
        if self.params:
            pull = (distance - self.params["shift"]) / self.params["sigma"]
            passed = (1 + tf.math.erf(pull / np.sqrt(2))) / 2
        else:
            passed = tf.cast(distance >= 0, tf.float64)
        return tf.maximum(tf.linalg.matvec(passed, self.steps), 0)


def floating_parameters(pdf: Pdf) -> list[Parameter]:
    return list(pdf.get_params(floating=True, is_yield=False))


def width_parameters(pdf: Pdf) -> Iterator[Parameter]:
    """The floating parameters that set the resolution of a peak."""
    for part in getattr(pdf, "pdfs", ()):
        yield from width_parameters(part)
    for role, parameter in pdf.params.items():
        if role in _WIDTHS or (role == "gamma" and isinstance(pdf, zfit.pdf.Cauchy)):
            # Of sigma and sigma * factor, the first is the width.
            sources = [parameter] if parameter.independent else parameter.get_params(floating=True)
            if len(sources) == 1:
                yield from (source for source in sources if source.floating)
