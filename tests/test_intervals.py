import json
from math import erf

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.stats import binomtest

from coffea_tistos.stats import intervals


@pytest.mark.parametrize("name", ["wilson", "generalised_wilson", "poisson"])
def test_bounds_equal_those_of_root_and_triggercalib(shared, name):
    for row in json.loads((shared / "reference/intervals.json").read_text())[name]:
        if name == "wilson":
            numbers = row["passed"], row["total"] - row["passed"]
        else:
            numbers = [row[key] for key in ("passed", "failed", "var_passed", "var_failed")]
        # TriggerCalib's Poisson bounds are one sigma, whatever the confidence level.
        confidence = erf(0.5**0.5) if name == "poisson" else 0.68
        found = getattr(intervals, name)(*numbers, confidence=confidence)
        np.testing.assert_allclose(found, (row["low"], row["high"]), rtol=1e-7, atol=1e-12)


@given(st.integers(0, 500), st.integers(1, 500), st.floats(0.05, 0.999))
def test_wilson_equals_scipy(passed, failed, confidence):
    expected = binomtest(passed, passed + failed).proportion_ci(confidence, "wilson")
    found = intervals.wilson(passed, failed, confidence=confidence)
    np.testing.assert_allclose(found, expected, atol=1e-9)


yields, variances = st.floats(-30, 1000), st.floats(0, 3000)


@given(yields, yields, variances, variances, st.floats(-0.9, 0.9))
def test_interval_holds_the_estimate_and_every_accepted_value(k, f, var_k, var_f, correlation):
    covariance, n = correlation * np.sqrt(var_k * var_f), k + f
    low, high = intervals.generalised_wilson(k, f, var_k, var_f, covariance)
    if n <= 1e-3:
        assert n > 0 or np.isnan([low, high]).all()
        return
    assert 0 <= low <= np.clip(k / n, 0, 1) <= high <= 1
    assert high > low
    p = np.linspace(0, 1, 2001)
    variance = n * p * (1 - p) + (1 - p) ** 2 * (var_k - k) + p**2 * (var_f - f)
    variance -= 2 * p * (1 - p) * covariance
    accepted = p[(k - n * p) ** 2 < intervals.z_score(0.68) ** 2 * variance - 1e-6]
    assert ((low <= accepted) & (accepted <= high)).all()


def test_estimate_far_outside_moves_to_the_boundary_with_its_variances():
    found = intervals.generalised_wilson(130, -30, 150, 40)
    np.testing.assert_allclose(found, intervals.generalised_wilson(100, 0, 150, 40))
