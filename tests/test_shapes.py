"""Each shape against an independent density."""

import json

import hist
import numpy as np
import pytest
from helpers import gaussian
from scipy import special, stats

import coffea_tistos as ct
from coffea_tistos import toys


def model_of(shape):
    return toys.MODEL.replace(components={"only": shape})


def pdf_of(shape):
    from coffea_tistos.fit.shapes import to_pdf

    model = model_of(shape)
    return to_pdf(model.components["only"], model)


def shape(function, *values):
    return {"function": function, "parameters": {f"p{i}": v for i, v in enumerate(values)}}


def hyperbolic(order, zeta, beta, sigma, mean):
    delta = sigma * np.sqrt(zeta * special.kv(order, zeta) / special.kv(order + 1, zeta))
    return stats.genhyperbolic(order, zeta, beta * delta, mean, delta).pdf


LANDAU_X = np.linspace(-3.4, 16, 1000)
_T = np.linspace(0, 7, 3001)[1:, None] ** 2
LANDAU = (np.exp(-_T * (np.log(_T) + LANDAU_X)) * np.sin(np.pi * _T) * np.sqrt(_T)).sum(axis=0)
TEMPLATE = hist.Hist.new.Reg(2, 5200, 5400).Double().fill([5250, 5350, 5350, 5350])
SHAPES = {
    "Gaussian": (gaussian([5281, 5200, 5300], 3), lambda x: stats.norm.pdf(x, 5281, 3)),
    "Chebyshev": (
        {"function": "Chebyshev", "parameters": {"a": [0.3, -1, 1], "b": 0.1}},
        lambda x: np.polynomial.chebyshev.chebval((x - 5300) / 200, [1, 0.3, 0.1]),
    ),
    "Bernstein": (
        {"function": "Bernstein", "parameters": {"a": 1, "b": [3, 0, 9], "c": 2}},
        lambda x: sum(c * stats.binom.pmf(k, 2, (x - 5100) / 400) for k, c in enumerate([1, 3, 2])),
    ),
    "CMSShape": (
        {
            "function": "CMSShape",
            "parameters": {"a": 5200, "b": [0.02, 0, 1], "g": -0.003, "p": 5280},
        },
        lambda x: special.erfc((5200 - x) * 0.02) * np.exp(0.003 * (x - 5280)),
    ),
    "Sum": (
        {
            "function": "Sum",
            "parameters": {"f": [0.3, 0, 1]},
            "shapes": [gaussian(5280, 8), gaussian(5280, [20, 9, 30], "2")],
        },
        lambda x: 0.3 * stats.norm.pdf(x, 5280, 8) + 0.7 * stats.norm.pdf(x, 5280, 20),
    ),
    "Template": (
        {"function": "Template", "histogram": TEMPLATE},
        lambda x: (x > 5200) + 2.0 * (x > 5300) - 3 * (x > 5400),
    ),
    "smeared": (
        {
            "function": "Template",
            "histogram": TEMPLATE,
            "parameters": {"shift": [5, -9, 9], "sigma": 10},
        },
        lambda x: sum(
            step * stats.norm.cdf(x, edge + 5, 10)
            for edge, step in [(5200, 1), (5300, 2), (5400, -3)]
        ),
    ),
    "Polynomial": (shape("Polynomial", [1e-3, 0, 1], -2e-7), lambda x: 1 + 1e-3 * x - 2e-7 * x**2),
    "Landau": (
        shape("Landau", [5200, 5100, 5300], 20),
        lambda x: np.interp((x - 5200) / 20, LANDAU_X, LANDAU, left=0),
    ),
    "Hypatia2": (
        shape("Hypatia2", [-2, -9, 9], 1.5, 0.01, 30, 5280, 50, 1, 50, 1),
        hyperbolic(-2, 1.5, 0.01, 30, 5280),
    ),
    "Hypatia2 without zeta": (
        shape("Hypatia2", [-2, -9, -1], 0, 0, 30, 5280, 50, 1, 50, 1),
        stats.t(4, 5280, 30 / 2).pdf,
    ),
    "GaussExpTails": (
        shape("GaussExpTails", 5280, [10, 1, 99], 0.8, 2),
        lambda x: np.exp(-special.huber(np.where(x < 5280, 0.8, 2), (x - 5280) / 10)),
    ),
    "Crystal Ball with a large n": (
        shape("CBShape", 5280, 10, 1.2, [150, 1, 200]),
        lambda x: np.exp(
            np.where(
                x > 5268,
                -(((x - 5280) / 10) ** 2) / 2,
                -0.72 - 150 * np.log1p(abs(5268 - x) * 8e-4),
            )
        ),
    ),
    "CMSShape without a slope": (
        shape("CMSShape", 5200, 0.02, [0, -2, 2]),
        lambda x: special.erfc((5200 - x) * 0.02),
    ),
    "steep CMSShape": (
        shape("CMSShape", 5200, 0.01, [0.2, -2, 2]),
        lambda x: special.erfc((5200 - x) * 0.01) * np.exp(-0.2 * (x - 5100)),
    ),
    "steep Exponential": (shape("Exponential", [0.2, -10, 10]), lambda x: np.exp(0.2 * (x - 5500))),
    "Convolution": (
        {
            "function": "Convolution",
            "shapes": [shape("BreitWigner", 5280, 8), gaussian(3, [10, 1, 99])],
        },
        lambda x: special.voigt_profile(x - 5283, 10, 4),
    ),
    "Convolution with a Sum": (
        {
            "function": "Convolution",
            "shapes": [
                gaussian([5280, 5200, 5300], 12),
                {
                    "function": "Sum",
                    "parameters": {"f": [0.3, 0, 1]},
                    "shapes": [gaussian(0, 5, "1"), shape("CBShape", -4, [16, 1, 99], 50, 2)],
                },
            ],
        },
        lambda x: 0.3 * stats.norm.pdf(x, 5280, 13) + 0.7 * stats.norm.pdf(x, 5276, 20),
    ),
    "Uniform": ({"function": "Uniform"}, np.ones_like),
}


@pytest.mark.parametrize("name", SHAPES)
def test_shapes_are_integrated_over_the_mass_bins(name, zfit):
    from coffea_tistos.fit.density import bin_model

    description, density = SHAPES[name]
    model = bin_model(model_of(description), np.linspace(5100, 5500, 21))
    (own,) = model.shapes.values()
    expected = density(np.arange(5100.005, 5500, 0.01)).reshape(20, -1).sum(axis=1)
    (found,) = own(np.array([[model.limits[name][0] for name in own.names]]), {})
    # A convolution's steps, and a kink or a coarse reference, cost some precision.
    is_rough = name.startswith(("Convolution", "Crystal Ball", "GaussExpTails", "Landau"))
    np.testing.assert_allclose(found, expected / expected.sum(), atol=5e-5 if is_rough else 1e-5)


def test_shapes_equal_roofit(shared, zfit):
    reference = json.loads((shared / "reference/roofit_shapes.json").read_text())
    for own in reference["shapes"]:
        expected = own.pop("density")
        pdf = pdf_of(own)
        grid = np.linspace(5100, 5500, 400_001)
        values = pdf.pdf(np.array(reference["x"], float), norm=False) / np.trapezoid(
            pdf.pdf(grid, norm=False), grid
        )
        np.testing.assert_allclose(values, expected, rtol=1e-5, atol=1e-30, err_msg=str(own))


@pytest.mark.parametrize(
    ("function", "values", "named"),
    [
        ("Novosibirsk", (5280, 15, 0.3), {"sigma": 15, "lambd": 0.3}),
        # Their alphas are half of RooCruijff's.
        (
            "Cruijff",
            (5280, 9, 20, 0.2, 0.4),
            {"sigmal": 9, "sigmar": 20, "alphal": 0.1, "alphar": 0.2},
        ),
    ],
)
def test_shapes_equal_those_of_zfit_physics(function, values, named, zfit):
    import zfit_physics

    own = pdf_of(shape(function, *values))
    theirs = getattr(zfit_physics.pdf, function)(mu=5280, **named, obs=own.space)
    x = np.arange(5200.0, 5320)
    ratio = np.array(own.pdf(x, norm=False) / theirs.pdf(x, norm=False))
    np.testing.assert_allclose(ratio, ratio[80], rtol=1e-6)


def test_tails_of_hypatia_are_power_laws_that_join_smoothly(zfit):
    described = shape("Hypatia2", -2, 0, 0, 30, 5280, 1, 3, 2, 5)
    pdf = pdf_of(described)
    x = np.array([5280, 5250, 5220, 5340, 5400.0])
    # The core is (1 + t^2)^-2.5, whose logarithm has the slopes 2.5 at t = -1 and -2 at t = 2.
    expected = [1, 2**-2.5, 2**-2.5 * (1 + 2.5 / 3) ** -3, 5**-2.5, 5**-2.5 * (1 + 4 / 5) ** -5]
    np.testing.assert_allclose(pdf.pdf(x, norm=False), expected, rtol=1e-5)


def test_only_widths_are_taken_for_widths(zfit):
    import zfit_physics

    from coffea_tistos.fit.shapes import width_parameters

    sigma, tail = zfit.Parameter("width", 10, 1, 99), zfit.Parameter("tail", 0.1, -1, 1)
    own = zfit_physics.pdf.Novosibirsk(5280, sigma, tail, obs=zfit.Space("m", limits=(5100, 5500)))
    assert [p.name for p in width_parameters(own)] == ["width"]
    smeared = pdf_of(SHAPES["Convolution"][0])
    assert [p.label for p in width_parameters(smeared)] == ["s"]


def test_shapes_that_are_made_of_others_are_checked():
    with pytest.raises(ct.InputError, match="a Convolution takes two shapes"):
        model_of({"function": "Convolution", "shapes": [gaussian(0, 1)]})
    with pytest.raises(ct.InputError, match="no function 'Bukin'"):
        model_of(shape("Bukin", 1))
