import hist
import numpy as np
import pytest
from helpers import probes
from maps import CURVE_EDGES, scores, turn_on
from scipy import integrate, optimize, special, stats

import coffea_tistos as ct
from coffea_tistos.maps.curves import Curve


def efficiency(chance, n=40_000, seed=0, edges=CURVE_EDGES):
    rng = np.random.default_rng(seed)
    pt, eta = 15 * (1 - rng.random(n)) ** -0.4, rng.uniform(0, 2, n)
    own = probes("passes", "pt", edges)
    own = own.replace(axes=[*own.axes, hist.axis.Regular(2, 0, 2, name="eta")])
    return own.estimate(
        own.fill({"pt": pt, "eta": eta, "passes": rng.random(n) < chance(pt, eta)})
    ).passing


def rising(pt, eta):
    return 0.9 * special.ndtr((pt - 25 - 2 * (eta > 1)) / 2)


def test_parameters_cover():
    for name, covered, bias in scores(map(turn_on, range(60))):
        assert 0.5 < covered < 0.85, name
        assert abs(bias) < 0.4, name


def test_crystal_ball_is_the_integral_of_its_density():
    x, density = np.array([-2, 0.5, 3, 9]), stats.crystalball(1.2, 4).pdf
    expected = [integrate.quad(lambda t: density(-t), -np.inf, end)[0] for end in x]
    np.testing.assert_allclose(
        Curve("crystal-ball")(x, np.array([1, 0, 1, 1.2, 4])), expected, rtol=1e-6
    )


def test_each_bin_of_another_axis_has_its_curve_and_its_formula():
    fitted = ct.fit_turn_on(efficiency(rising))
    (threshold, error), x = fitted.parameters["threshold"], np.array([18.0, 26, 300])
    assert np.abs((threshold - [25, 27]) / error).max() < 3
    assert (fitted.p_value > 0.01).all()
    reached = optimize.brentq(lambda own: fitted(own)[0] / fitted(1e3)[0] - 0.99, 20, 50)
    assert fitted.reaches(0.99)[0][0] == pytest.approx(reached)
    evaluate = ct.to_correction("leg", fitted).to_evaluator().evaluate
    np.testing.assert_allclose(evaluate("nominal", x, 1.5), fitted(x)[:, 1])
    shifts = [evaluate(f"stat_{i}_up", 26.0, 1.5) - fitted(26)[1] for i in range(6)]
    low, high = fitted.band(26)
    assert np.linalg.norm(shifts) == pytest.approx((high - low)[1] / 2, rel=0.03)
    applied = ct.apply_map(fitted, {"pt": x[1:2], "eta": np.array([1.5])}).average
    assert (applied.value, applied.high) == pytest.approx((fitted(26)[1], high[1]), rel=1e-4)
    assert len(fitted.plot().collections) >= 2


def test_a_ratio_of_curves_is_a_formula():
    ratio = ct.scale_factor(
        *(ct.fit_turn_on(efficiency(rising, seed=i).project("pt"), "logistic") for i in (0, 1))
    )
    x = np.array([22.0, 40])
    np.testing.assert_allclose(
        ct.to_correction("sf", ratio).to_evaluator().evaluate("nominal", x), ratio(x)
    )
    np.testing.assert_allclose(ct.apply_map(ratio, {"pt": x}).efficiencies, ratio(x))


def test_a_wrong_curve_is_a_poor_fit_and_an_unseen_rise_is_unknown():
    floored = efficiency(lambda pt, eta: 0.05 + rising(pt, 0 * eta)).project("pt")
    assert ct.fit_turn_on(floored).status == "poor_fit"
    assert ct.fit_turn_on(floored, floor=True).status == "ok"
    flat = ct.fit_turn_on(efficiency(rising, edges=[40, 50, 60, 80, 150]).project("pt"))
    assert flat.status == "unconstrained"
    found = ct.apply_map(flat, {"pt": np.array([30.0, 70])}).efficiencies
    np.testing.assert_allclose(found, [np.nan, 0.9], atol=0.02)
