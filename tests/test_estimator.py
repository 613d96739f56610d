import hist
import numpy as np
import pytest
from cases import CASES, FEW_BINS, study
from helpers import FIRED, OTHER_TIS, TIS, TOS, from_cells, measure, pull, select, toy_measurement
from hypothesis import given, strategies as st

import coffea_tistos as ct
from coffea_tistos import toys
from coffea_tistos.stats.intervals import wilson
from coffea_tistos.toys import Toy

KINDS = ("tos", "tis", "trig")


def test_one_bin_follows_the_closed_forms():
    result = from_cells((300, 200, 100, 50))
    assert result.counts["sel"]["value"] == pytest.approx(400 * 300 / 100)
    assert result.trig.value == pytest.approx(650 / 1200)
    np.testing.assert_allclose([result.tos.low, result.tos.high], wilson([100], [300]))
    np.testing.assert_allclose([result.tis.low, result.tis.high], wilson([100], [200]))
    # The variance of a capture-recapture estimate from Poisson counts.
    assert result.counts["sel"]["variance"] == pytest.approx(300 * 9 + 200 * 16 + 100 * 25)


def test_total_is_the_sum_over_the_sum_of_n_sel():
    result = from_cells((3000, 2000, 1000), (500, 4000, 4000))
    assert result.tos.total.value == pytest.approx((3000 + 8000) / (12_000 + 9000))
    assert result.tis.total.value == pytest.approx((4000 + 4500) / (12_000 + 9000))
    assert result.tos.ratio_of_sums.value == pytest.approx(5000 / 8500)


@given(st.tuples(*[st.integers(0, 60)] * 2, st.integers(1, 60), st.integers(0, 9)))
def test_total_over_one_bin_is_that_bin_and_has_a_width(cells):
    result = from_cells(cells, (0, 0, 0))
    for efficiency in result.efficiencies.values():
        total = efficiency.total
        in_bin = efficiency.value[0], efficiency.low[0], efficiency.high[0]
        np.testing.assert_allclose([total.value, total.low, total.high], in_bin)
        assert total.high > total.low
        assert efficiency.status[1] == "empty"


def test_intervals_stay_open_without_tis_only_candidates():
    result = from_cells((0, 900, 25), (0, 900, 25))
    for estimate in (result.trig.total, result.tos.total):
        np.testing.assert_allclose([estimate.low, estimate.high], wilson(50, 0))


def test_no_tistos_is_an_upper_bound_for_tos_and_undefined_for_trig():
    result = from_cells((5, 3, 0), (300, 200, 100))
    assert (result.tos.value[0], result.tos.status[0]) == (0, "ok")
    assert result.tos.high[0] == pytest.approx(wilson(0, 5)[1])
    assert (np.isnan(result.trig.value[0]), result.trig.status[0]) == (True, "no_tistos")
    assert result.tos.total.details["block"].tolist() == [0, 0]
    assert "2 bins form 1 block" in result.notes[0]


def test_value_outside_the_range_is_shown_at_the_boundary():
    result = from_cells((1, 100, 100, 20))
    assert (result.trig.value[0], result.trig.status[0]) == (1, "clipped")
    assert result.trig.unclipped[0] == pytest.approx(221 / 202)


def test_other_intervals_and_confidence_levels():
    standard = from_cells((300, 200, 100), interval="wilson", confidence=0.95).tos
    np.testing.assert_allclose([standard.low, standard.high], wilson([100], [300], confidence=0.95))
    symmetric = from_cells((300, 200, 100), (0, 9, 9), interval="poisson").tos
    assert symmetric.error[0] == pytest.approx(np.sqrt(0.25 * 0.75 / 400))
    assert symmetric.low[1] < 1


def test_min_entries_hides_bins_but_not_totals():
    cells = (5, 3, 2), (300, 200, 100)
    assert from_cells(*cells, min_entries=50).tos.status.tolist() == ["too_few_entries", "ok"]
    assert from_cells(*cells, min_entries=50).tos.total.value == from_cells(*cells).tos.total.value


METHODS = [ct.Count(), toys.SIDEBANDS, ct.FitAndCount(toys.MODEL), ct.SPlot(toys.MODEL)]


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.method)
@pytest.mark.parametrize(("base", "scaled"), [((), "1"), ((), "0.05"), ("nPVs", "nPVs * 1e6")])
def test_scaling_all_weights_changes_nothing(events, method, base, scaled):
    sparse = select(events, slice(8000))
    first, second = (measure(sparse, background=method, weights=w) for w in (base, scaled))
    for kind in KINDS:
        for own, other in zip(*(r[kind].views().values() for r in (first, second)), strict=True):
            np.testing.assert_allclose([own.low, own.high], [other.low, other.high], atol=1e-6)


def test_datasets_have_their_own_n_sel():
    toy_a, toy_b = Toy(1, plateau=0.9), Toy(1, plateau=0.3)
    first, second = toy_a.generate(200_000, 1), toy_b.generate(200_000, 2)
    second[OTHER_TIS] = second[OTHER_TIS] & False  # so TIS and TOS are correlated through the year
    counts = {"2016": toy_measurement().fill(first), "2017": toy_measurement().fill(second)}
    result = ct.estimate(counts, luminosity={"2016": 1, "2017": 3})
    truth = (toy_a.truth()["tos"]["total"] + 3 * toy_b.truth()["tos"]["total"]) / 4
    assert abs(pull(result.tos.total, truth)) < 3
    assert pull(ct.estimate(counts["2016"] + 3 * counts["2017"]).tos.total, truth) > 8
    assert result.datasets["2016"].tos.total.value == ct.estimate(counts["2016"]).tos.total.value
    with pytest.raises(ct.InputError, match="2017 needs a positive luminosity"):
        ct.estimate(counts, luminosity={"2016": 1})


@pytest.fixture(scope="module")
def pure():
    return Toy(purity=1).generate(300_000, 3)


def test_sample_of_tis_candidates_gives_tos_in_bins_and_a_total_with_a_spectrum(pure):
    result, truth = measure(select(pure, pure[TIS] | pure[OTHER_TIS])), Toy().truth()["tos"]
    assert np.abs(pull(result.tos, truth["bins"])).max() < 4
    assert result.tos.total.status == "needs_reference_spectrum"
    assert np.isnan([result.tos.total.value, result.tis.value[0, 0], result.trig.value[0, 0]]).all()
    spectrum = hist.Hist(*toys.AXES).fill(pure["B_PT"], pure["B_ETA"])
    assert abs(pull(result.tos.average(spectrum), truth["total"])) < 3


@pytest.mark.parametrize("flag", [TOS, FIRED])
def test_sample_filtered_on_the_probed_line_gives_no_tos(pure, flag):
    for trig in (True, False):
        result = measure(select(pure, pure[flag]), trigger=toys.TRIGGER.replace(trig=trig))
        assert set(result.tos.status.ravel()) == {"filtered_sample"}
        assert np.isnan(result.tos.total.value)
        assert np.abs(pull(result.tis, Toy().truth()["tis"]["bins"])).max() < 4
    claimed = measure(select(pure, pure[flag]), unfiltered=True).tos.total
    assert claimed.status == ("ok" if flag == TOS else "tags_disagree")


def test_filter_on_a_line_that_is_both_tis_and_tos_does_no_harm(pure):
    result = measure(select(pure, pure[FIRED]), trigger=toys.TRIGGER.replace(tis=[toys.LINE]))
    assert result.tos.total.status == "ok"
    assert abs(pull(result.tos.total, Toy().truth()["tos"]["total"])) < 3


def test_upstream_filter_is_corrected_for_and_given_closes():
    events = CASES["two correlated levels"].toy.generate(400_000, [0])
    events = select(events, events["L0MuonDecision"] & events["isSignal"])
    corrected = measure(events).tos.total
    assert corrected.status == "ok"
    assert abs(pull(corrected, events[TOS].mean())) < 3
    conditioned = measure(events, given="B_L0MuonDecision_TOS").tos.total
    assert conditioned.status == "ok"
    assert abs(pull(conditioned, events[TOS][events["B_L0MuonDecision_TOS"]].mean())) < 3


def test_bins_below_threshold_are_flagged_before_the_bias_reaches_the_error():
    toy = Toy(purity=1, threshold=6000)
    truth = toy.truth()["tos"]
    for n in (2_000, 20_000, 400_000):
        events = toy.generate(n, n)
        tos = measure(events).tos
        assert tos.total.status == "extrapolated"
    assert pull(tos.total, truth["total"]) > 5
    assert abs(pull(tos.measurable_total, events[TOS][events["B_PT"] >= 6000].mean())) < 3
    assert 0.3 < tos.total.details["extrapolated"] < 0.45


def test_curved_background_is_flagged_before_the_bias_reaches_the_error():
    wide = toys.SIDEBANDS.replace(sidebands=[(5100, 5200), (5360, 5460)])
    events = Toy(purity=0.15, slope=-0.004).generate(1_000_000, 1)
    curved = measure(events, background=wide, axes=FEW_BINS).tos.total
    exact = measure(select(events, events["isSignal"]), axes=FEW_BINS).tos.total
    n_at_one_sigma = int(1_000_000 / pull(curved, exact.value) ** 2)
    assert n_at_one_sigma < 200_000
    smaller = measure(select(events, slice(n_at_one_sigma)), background=wide, axes=FEW_BINS)
    assert curved.status == smaller.tos.total.status == "curved_background"
    straight = Toy(purity=0.15, slope=-0.004, linear=True).generate(1_000_000, 1)
    assert measure(straight, background=wide).tos.total.status == "ok"


@pytest.mark.parametrize(
    "sidebands", [[(0, 1), (7, 10)], [(0, 1), (2, 3)], [(0, 2), (7, 8), (9, 10)]]
)
def test_linear_background_cancels_exactly(sidebands):
    mass = np.arange(0.005, 10, 0.01)
    method = ct.Sidebands("m", signal=(4, 6), sidebands=sidebands)
    options = {"trigger": ct.PassFail("true"), "axes": (), "weights": "3 + m", "background": method}
    assert measure({"m": mass}, **options).counts["pass"]["value"] == pytest.approx(0, abs=1e-8)


def test_sideband_that_the_sample_does_not_reach_is_refused_or_flagged():
    events = Toy(purity=0.3).generate(100_000, 1)
    measurement = toy_measurement(cuts="B_M < 5335", background=toys.SIDEBANDS)
    counts = measurement.fill(events)
    with pytest.raises(ct.InputError, match="no candidate has B_M from 5345 to 5410"):
        measurement.estimate(counts)
    counts.ledger.spectrum.clear()  # as in counts from histograms
    assert measurement.estimate(counts).tos.total.status == "curved_background"


def test_one_sideband_is_a_plain_density_with_its_variance():
    method = ct.Sidebands("m", signal=(4, 6), sidebands=(6, 10))
    events = {"m": np.repeat([5.0, 6.0], [100, 40])}
    counts = measure(events, trigger=ct.PassFail("true"), axes=(), background=method).counts["pass"]
    assert (counts["value"], counts["variance"]) == pytest.approx((80, 110))


def test_bins_that_are_too_wide_for_the_sample_are_pointed_out(pure):
    result = measure(pure, axes=hist.axis.Variable([2000, 4500, 7000, 11_000, 25_000], name="B_PT"))
    (note,) = result.notes
    assert 0.001 < float(note.split("about ")[1].split(". ")[0]) < 0.005
    assert measure(pure).notes == []


def test_closure_shrinks_with_the_number_of_bins(pure):
    found = ct.closure(toy_measurement().fill(pure))
    assert found.true_total["tos"] == pytest.approx(pure[TOS].mean())
    assert found.bias("tos")[0] > 0.025
    assert abs(found.bias("tos")[-1]) < 0.006
    assert found.plot().get_xlabel() == "Number of bins"


@pytest.mark.parametrize(
    ("name", "n_toys"),
    [
        ("1,000 candidates, 4 bins", 150),
        ("240 bins, 20,000 candidates", 60),
        ("prescale of 5 without TOS", 40),
        ("ready-made sWeights", 100),
        ("failing peak 30% wider", 40),
    ],
)
def test_coverage_and_bias(name, n_toys):
    summaries, fits = study(name, n_toys)
    assert not fits.get("failed")
    for summary in (own for method in summaries.values() for own in method.values()):
        assert summary["defined"] >= 0.95
        assert 0.62 <= summary["bins"] <= 0.75
        assert 0.60 <= summary["projections"] <= 0.78
        assert abs(summary["total_bias"]) < 0.3 + 2 / np.sqrt(n_toys)
