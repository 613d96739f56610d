import math

import hist
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import coffea_tistos as ct


@pytest.mark.parametrize(("distance", "expected"), [(1, 0.4517), (2, 0.7419), (3, 0.8960)])
def test_gaussians_of_the_paper(distance, expected):
    first, second = stats.norm(), stats.norm(distance)
    assert ct.separation_power(first.pdf, second.pdf, 0.5, limits=(-10, 13)) == pytest.approx(
        expected, abs=2e-4
    )
    assert ct.separation_power(first, second) == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("fraction", [0.01, 0.1, 0.3, 0.9])
@pytest.mark.parametrize("distance", [0, 0.5, 2, 6])
def test_curves_equal_quadrature(fraction, distance):
    p, q = (lambda x, mean=mean: math.exp(-((x - mean) ** 2) / 2) for mean in (0, distance))
    integral = integrate.quad(
        lambda x: (p(x) - q(x)) ** 2 / (fraction * p(x) + (1 - fraction) * q(x)), -9, 15
    )[0]
    expected = math.sqrt(fraction * (1 - fraction) * integral / math.sqrt(2 * math.pi))
    assert ct.separation_power(p, q, fraction, limits=(-9, 15)) == pytest.approx(expected, abs=1e-6)


def test_other_kinds_of_distribution(zfit):
    space = zfit.Space("x", limits=(-8, 9))
    assert ct.separation_power(*(zfit.pdf.Gauss(m, 1, obs=space) for m in (0, 1))) == pytest.approx(
        0.4517, abs=2e-4
    )
    plane = [stats.multivariate_normal(mean) for mean in ([0, 0], [0.6, 0.8])]
    assert ct.separation_power(*plane, limits=[(-7, 8)] * 2) == pytest.approx(0.4517, abs=2e-4)
    assert ct.separation_power(stats.bernoulli(0.8), stats.bernoulli(0.2)) == pytest.approx(0.6)
    assert ct.separation_power(stats.uniform(0, 1), stats.uniform(1, 1), 0.2) == pytest.approx(
        1, abs=1e-4
    )
    open_ended = ct.separation_power(stats.norm().pdf, stats.norm(1).pdf, limits=(-np.inf, np.inf))
    assert open_ended == pytest.approx(0.4517, abs=2e-4)


def test_samples_and_histograms():
    rng = np.random.default_rng(0)
    first, wide = rng.normal(0, 1, (50_000, 2)), rng.normal(1, 2, 100_000)
    weighted = ct.Sample(wide, stats.norm.pdf(wide, 1) / stats.norm.pdf(wide, 1, 2))
    histograms = [
        hist.Hist.new.Reg(60, -5, 6).Double().fill(x) for x in (first[:, 0], first[:, 1] + 1)
    ]
    for pair in [
        (first[:, 0], weighted),
        (first, rng.normal([0.6, 0.8], 1, (50_000, 2))),
        histograms,
    ]:
        assert ct.separation_power(*pair) == pytest.approx(0.4517, abs=0.01)
    assert ct.separation_power(rng.random(9000) < 0.8, rng.random(9000) < 0.2) == pytest.approx(
        0.6, abs=0.02
    )
    assert ct.separation_power(rng.random(500), 1 + rng.random(300)) > 0.95


@pytest.mark.parametrize("dimensions", [1, 2])
def test_two_samples_of_one_distribution_give_about_zero(dimensions):
    rng = np.random.default_rng(1)

    def sample():
        return ct.Sample(rng.normal(size=(3000, dimensions)), rng.exponential(size=3000))

    powers = [ct.separation_power(sample(), sample()) for _ in range(40)]
    assert 0.2 < np.mean(np.equal(powers, 0)) < 0.7
    assert np.mean(powers) < 0.05


def test_bound_for_several_classes():
    disjoint, fractions = [stats.uniform(i, 1) for i in range(3)], np.array([0.2, 0.3, 0.5])
    multinomial = (np.diag(fractions) - np.outer(fractions, fractions)) / 100
    np.testing.assert_allclose(
        ct.fraction_covariance(disjoint, fractions, 100), multinomial, atol=1e-6
    )
    two = ct.fraction_covariance([stats.norm(), stats.norm(1)], [0.5, 0.5], 1000)
    assert np.sqrt(two[0, 0]) == pytest.approx(np.sqrt(0.25 / 1000) / 0.4517, rel=1e-3)


def test_kendall_tau():
    x, y = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 5000).T
    assert ct.kendall_tau(x, y)[0] == pytest.approx(2 / np.pi * np.arcsin(0.5), abs=0.02)


@pytest.mark.parametrize(
    ("arguments", "limits", "message"),
    [
        ((np.exp, np.exp, 1), (0, 1), "between 0 and 1"),
        ((np.exp, np.exp), None, "needs limits"),
        ((np.sin, np.exp), (0, 4), "negative"),
        ((np.exp, np.exp), (1, 0), "lower limit"),
        (([], [1]), None, "empty"),
    ],
)
def test_bad_input(arguments, limits, message):
    with pytest.raises(ct.InputError, match=message):
        ct.separation_power(*arguments, limits=limits)


def test_ranking_on_the_command_line(shell, files):
    classes = (
        "--signal",
        *files,
        "--signal-cut",
        "isSignal",
        "--background",
        *files,
        "--background-cut",
        "!isSignal",
    )
    powers = shell.result("separation", *classes, "--variables", "B_ETA", "B_M", "B_PT")[
        "separation_power"
    ]
    assert list(powers) == ["B_M", "B_PT", "B_ETA"]
    assert powers["B_ETA"] < 0.03


def test_samples_in_many_dimensions():
    rng = np.random.default_rng(2)
    first, second = rng.normal(size=(2, 5000, 15))
    assert ct.separation_power(first, second) < 0.08
    assert ct.separation_power(first, first) < 0.01
    shifted = second[:, :12] + 2 / np.sqrt(12)
    assert ct.separation_power(first[:, :12], shifted) == pytest.approx(0.7419, abs=0.02)
    # Only a product of two inputs differs, and one input is often missing.
    first[:, 0], first[::3, 4] = abs(first[:, 0]) * np.sign(first[:, 1]), np.nan
    second[::3, 4] = np.nan
    assert ct.separation_power(first[:, :6], second[:, :6]) == pytest.approx(3**-0.5, abs=0.03)


@pytest.mark.parametrize("dimensions", [1, 3, 5])
def test_subtracted_background_and_repeated_rows(dimensions):
    rng, first = np.random.default_rng(3), np.eye(dimensions)[0]
    signal, fake, other = (
        rng.normal(x * first, 1, (n, dimensions)) for x, n in ((0, 10_000), (-2, 8000), (1, 10_000))
    )
    subtracted = ct.Sample(np.vstack([signal, fake]), np.repeat([1, -1], [14_000, 4000]))
    assert ct.separation_power(subtracted, other) == pytest.approx(0.4517, abs=0.05)
    assert ct.separation_power(signal[:500].repeat(8, 0), signal[500:1000].repeat(8, 0)) < 0.16


def test_columns_go_by_name_and_are_no_rows():
    rng = np.random.default_rng(0)
    first, second = (
        pd.DataFrame(rng.normal([0, 5], 1, (3000, 2)), columns=["a", "b"]) for _ in "12"
    )
    assert ct.separation_power(first, second[["b", "a"]]) < 0.1
    with pytest.raises(ct.InputError, match="2 rows and 3,000 columns"):
        ct.separation_power([first.a, first.b], [second.a, second.b])


def test_large_samples_in_a_repeating_order():
    """Their cells are found on a part of them, which must not follow that order."""
    rng, n = np.random.default_rng(3), 400_000
    humps, weights = np.tile([0, 40], n // 2), rng.uniform(0.5, 1.5, n)
    first, second = (rng.normal(shift + humps) for shift in (0, 1))
    assert ct.separation_power(ct.Sample(first, weights), second) == pytest.approx(0.4517, abs=0.01)
    first, second = (rng.normal([shift, shift], size=(n, 2)) for shift in (0, 2**0.5))
    assert ct.separation_power(first, second) == pytest.approx(0.7419, abs=3e-3)


@pytest.mark.parametrize(
    ("spike", "share", "n"),
    [(999, 0.3, 20_000), (np.inf, 0.05, 300_000), (np.nan, 0.3, 50_000), (999, 0.01, 300_000)],
)
def test_a_spike_in_one_class_is_no_heap_of_clones(spike, share, n):
    rng = np.random.default_rng(0)
    first, second = np.where(rng.random(n) < share, spike, rng.normal(size=n)), rng.normal(1, 1, n)
    p, q = (lambda x: (1 - share) * stats.norm.pdf(x)), stats.norm(1).pdf
    rest = integrate.quad(lambda x: (p(x) - q(x)) ** 2 / (p(x) + q(x)), -8, 9)[0]
    expected = pytest.approx(math.sqrt((rest + share) / 2), abs=2 / math.sqrt(n))
    assert ct.separation_power(first, second) == expected
    assert ct.separation_power(np.tile(first[: n // 2], 3), second) == pytest.approx(
        expected.expected, abs=0.02
    )


def test_each_of_many_categories_has_its_own_cell():
    rng, n = np.random.default_rng(0), 200_000
    p, q = rng.dirichlet(np.ones(300), 2)
    found = ct.separation_power(*(rng.choice(300, n, p=own) for own in (p, q)))
    assert found == pytest.approx(math.sqrt(((p - q) ** 2 / (p + q)).sum() / 2), abs=0.01)
