"""Fits where the cells' peaks differ, and where the model is wrong."""

import hist
import numpy as np
import pytest
from cases import CASES as TISTOS_CASES
from helpers import pull
from line_shapes import CASES, CMS_SHAPE, TWO_TAILS, model_of, trials

import coffea_tistos as ct

TAILS = "alpha 1.2 passing and 0.7 failing"


def test_real_z_to_ee_agrees_with_opposite_minus_same_sign(shared):
    path = shared / "data/cms_open_data/Zee_Run2011A.csv"
    measurement = ct.Measurement(
        trigger=ct.PassFail("isoTrack2 < 1 && HoverE2 < 0.05"),
        define={"m": "sqrt(2 * pt1 * pt2 * (cosh(eta1 - eta2) - cos(phi1 - phi2)))"},
        axes=[
            hist.axis.StrCategory(["EB", "EE"], name="type2"),
            hist.axis.Variable([25, 35, 45, 200], name="pt2"),
        ],
        background=ct.FitAndCount(model_of(TWO_TAILS, CMS_SHAPE)),
    )
    fitted = measurement.estimate(measurement.read(path))
    by_charge = measurement.replace(background=ct.Count("m", window=(60, 120)), weights="-Q1 * Q2")
    distance = abs(fitted.passing.value - by_charge.estimate(by_charge.read(path)).passing.value)
    assert np.median(distance) < 0.04
    assert distance.max() < 0.12
    assert min(fit.p_value for fit in fitted.fits) > 0.01


@pytest.mark.parametrize("method", [ct.FitAndCount, ct.SPlot])
def test_another_failing_tail_is_covered(method):
    _, pulls, ok = trials(TAILS, range(40), method)
    assert ok.mean() > 0.9
    assert abs(pulls.mean()) < 0.5
    assert 0.65 < pulls.std() < 1.3


def test_signal_does_not_swallow_a_background_that_peaks():
    _, pulls, ok = trials("equal peaks on a CMSShape whose turn-on moves", range(12))
    assert ok.all()
    assert abs(pulls).max() < 3.5


def test_offsets_are_reported_and_can_be_shared_or_fixed():
    free = CASES[TAILS].result(0)
    ratio, error = free.parameters["aL.ratio"]
    assert abs(ratio - 0.7 / 1.2) < 3 * error < 0.3
    shared = CASES[TAILS].result(0, share=["mean", "sigma", "aL", "nL"])
    assert set(shared.parameters) == {"mean", "sigma", "aL", "nL", "c[pass]", "c[fail]"}
    assert shared.fit().chi2 > free.fit().chi2 + 10
    for reference, expected in (({"aL.ratio": (0.6, 0.1)}, 0.6), ({}, 1)):
        fixed = CASES[TAILS].result(0, fix="aL", reference={"aL": (1.2, 0.1)} | reference)
        assert fixed.fit(0).parameters["aL.ratio"] == pytest.approx((expected, 0))


def test_wider_tis_peak_is_fitted():
    case = TISTOS_CASES["TIS peak 15% wider"]
    for result in case.results([0, 0]).values():
        ratio, error = result.parameters["tis_width_ratio"]
        assert abs(ratio - 1.15) < 3 * error < 0.05
        assert abs(pull(result.tis.total, case.toy.truth()["tis"]["total"])) < 3


def test_ties_loosen_for_bins_that_differ():
    result = CASES["every shape drifts from bin to bin"].result(0)
    for i in (0, 7):
        shift, error = result.fit(i).parameters["mean.shift"]
        assert abs(shift - (-1.8 + 0.25 * i)) < 2.5 * error


@pytest.mark.parametrize("method", [ct.FitAndCount, ct.SPlot])
def test_misfit_that_moves_the_result_is_flagged_also_in_the_export(method):
    result = CASES["two exponentials fitted with one"].result(0, method)
    assert pull(result.passing.total, 0.8) > 5
    assert result.passing.total.status == "poor_fit"
    assert np.mean(result.passing.status == "poor_fit") > 0.8
    assert "Flagged: poor_fit" in ct.to_correction("sf", result.passing).description


def test_harmless_misfit_stays_ok():
    case = CASES["failing peak 2 GeV lower, and a tail that the model lacks"]
    result = case.result(0)
    assert result.fit().p_value < 1e-4
    assert set(result.passing.status) == {"ok"}
    assert abs(pull(result.passing, 0.8)).max() < 3
