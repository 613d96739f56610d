import hist
import numpy as np
import pytest
import uproot
from cases import FEW_BINS, PEAKING_MODEL, SOME_BINS
from helpers import TOS, gaussian, measure, pull, select, toy_measurement
from scipy import stats

import coffea_tistos as ct
from coffea_tistos import toys
from coffea_tistos.toys import Toy

FIT = ct.FitAndCount(toys.MODEL)


def with_signal(**shape):
    return toys.MODEL.replace(components=toys.MODEL.components | {"signal": shape})


def own_model(zfit):
    mass = zfit.Space("B_M", limits=toys.MASS_RANGE)
    mean, sigma = zfit.Parameter("mean", 5279, 5260, 5300), zfit.Parameter("sigma", 10, 4, 30)
    yields = [zfit.Parameter(name, 2000, 0, 1e6) for name in ("n_signal", "n_background")]
    signal = zfit.pdf.Gauss(mean, sigma, obs=mass, extended=yields[0], label="signal")
    slope = zfit.Parameter("slope", -0.001, -0.02, 0.02)
    return zfit.pdf.SumPDF(
        [signal, zfit.pdf.Exponential(slope, obs=mass, extended=yields[1])]
    ), yields[0]


def test_weighted_yield_and_error_equal_an_unbinned_zfit_fit(zfit, events):
    pdf, signal = own_model(zfit)
    sample = select(events, slice(4000))
    sample["w"] = np.random.default_rng(0).uniform(0.2, 3, 4000)
    options = {"trigger": ct.PassFail("true"), "axes": (), "weights": "w"}
    found = [
        measure(sample, background=m(pdf), **options).counts["pass"]
        for m in (ct.FitAndCount, ct.SPlot)
    ]
    data = zfit.Data(sample["B_M"], obs=pdf.space, weights=sample["w"])
    reference = zfit.minimize.Minuit().minimize(zfit.loss.ExtendedUnbinnedNLL(pdf, data))
    error = reference.hesse(params=[signal], weightcorr="asymptotic")[signal]["error"]
    for counts in found:
        assert counts["value"] == pytest.approx(reference.params[signal]["value"], abs=0.15 * error)
        assert np.sqrt(counts["variance"]) == pytest.approx(error, rel=0.03)


def test_own_model_equals_its_description_and_is_left_alone(zfit, events):
    pdf, _ = own_model(zfit)
    own, described = (measure(events, background=ct.FitAndCount(m)) for m in (pdf, toys.MODEL))
    np.testing.assert_allclose(own.tos.value, described.tos.value, atol=1e-5)
    assert float(pdf.pdfs[0].params["sigma"].value()) == 10


def test_terms_whose_yields_are_tied_stay_tied(zfit):
    pdf, n = own_model(zfit)
    signal, rest = pdf.pdfs
    tied = zfit.ComposedParameter("n_other", lambda n: 0.05 * n, params={"n": n})
    other = zfit.pdf.Gauss(5200.0, 18.0, obs=pdf.space, extended=tied, label="other")
    method = ct.FitAndCount(zfit.pdf.SumPDF([other, rest, signal]))
    fit = measure(Toy().generate(5000), background=method, axes=()).fit()
    assert list(fit.curves.components) == ["signal", rest.label]
    curve = fit.curves.expected[:, 0].sum(axis=0)
    below = stats.norm.cdf(5240, 5200, 18) * 0.05 / 1.05
    assert curve[fit.curves.edges[1:] <= 5240].sum() / curve.sum() == pytest.approx(below, rel=0.02)
    assert float(n.value()) == 2000


def test_own_parameters_need_no_limits(zfit, events):
    mass, free = zfit.Space("B_M", limits=toys.MASS_RANGE), zfit.Parameter
    peak = zfit.pdf.Gauss(free("mean", 5279), free("sigma", 10), obs=mass, label="signal")
    pdf = zfit.pdf.SumPDF([peak, zfit.pdf.Exponential(free("slope", -0.001), obs=mass)], 0.5)
    own, limited = (measure(events, background=ct.FitAndCount(m)) for m in (pdf, toys.MODEL))
    assert abs(pull(own.tos, limited.tos.value)).max() < 0.2


def test_zfit_minimiser_agrees_and_retries_what_fails(events, monkeypatch):
    axes = {"name": "B_PT", "edges": [2000, 6000, 25_000]}
    fast = measure(events, background=FIT, axes=axes)
    chosen = measure(events, background=FIT.replace(minimiser="zfit"), axes=axes)
    monkeypatch.setattr("coffea_tistos.fit.minimise.MAX_STEPS", 0)
    retried = measure(events, background=FIT, axes=axes)
    for result in (chosen, retried):
        assert {(fit.minimiser, fit.converged) for fit in result.fits} == {("zfit", True)}
        assert np.abs(pull(result.tos, fast.tos.value)).max() < 0.05


def test_failed_fit_is_never_used(events):
    impossible = with_signal(**gaussian(100, 1))
    for method in (ct.FitAndCount, ct.SPlot):
        result = measure(events, background=method(impossible), axes=FEW_BINS)
        assert set(result.tos.status.ravel()) == {str(result.tos.total.status)} == {"fit_failed"}
        assert np.isnan([result.tos.total.value, result.counts["tis"]["value"][0, 0]]).all()


def test_poor_start_values_converge(events):
    model = with_signal(**gaussian([5450, 5100, 5500], [2, 1, 60]))
    found, expected = (
        measure(events, background=m).tos.total for m in (ct.FitAndCount(model), FIT)
    )
    assert abs(pull(found, expected.value)) < 0.1


@pytest.mark.parametrize("method", [ct.FitAndCount, ct.SPlot])
def test_no_background_an_absent_component_and_empty_bins(events, method):
    signal = select(events, events["isSignal"] & (events["B_ETA"] < 4))
    result, counted = measure(signal, background=method(PEAKING_MODEL)), measure(signal)
    assert all(fit.converged for fit in result.fits)
    assert set(result.tos.status[:, -1]) == {"empty"}
    assert np.nanstd(pull(result.tos, counted.tos.value)) < 0.15
    assert abs(pull(result.tos.total, counted.tos.total.value)) < 0.15


@pytest.mark.parametrize("method", [ct.FitAndCount, ct.SPlot])
def test_templates_without_any_floating_parameter(events, method):
    simulated = Toy().generate(400_000, 9)
    components = {}
    for name, rows in {"signal": simulated["isSignal"], "rest": ~simulated["isSignal"]}.items():
        histogram = hist.Hist.new.Reg(100, 5100, 5500).Double().fill(simulated["B_M"][rows])
        components[name] = {"function": "Template", "histogram": histogram}
    found = measure(events, background=method(toys.MODEL.replace(components=components)))
    assert abs(pull(found.tos.total, measure(events, background=FIT).tos.total.value)) < 0.3


def test_each_component_has_its_efficiency(events):
    found = measure(events, background=FIT).components["background"]["tos"].total
    assert abs(pull(found, events[TOS][~events["isSignal"]].mean())) < 3


def test_wider_failing_peak_is_fitted():
    toy = Toy(purity=0.3, failing_width=1.3)
    result = measure(toy.generate(400_000, 1), background=FIT)
    ratio, error = result.parameters["width_ratio"]
    assert abs(ratio - 1.3) < 3 * error
    assert abs(pull(result.tos.total, toy.truth()["tos"]["total"])) < 3


def test_parameters_fixed_from_or_constrained_by_other_fits(events):
    def sigmas(**options):
        result = measure(events, background=FIT.replace(**options), axes=SOME_BINS)
        return np.array([fit.parameters["sigma"][0] for fit in result.fits]), result

    (free, _), (constrained, _), (fixed, _) = (
        sigmas(),
        sigmas(constrain="sigma"),
        sigmas(fix="sigma"),
    )
    assert np.ptp(fixed) < 1e-3 < np.ptp(constrained) < np.ptp(free) / 3
    assert set(sigmas(fix="sigma", reference={"sigma": (12, 0.1)})[0]) == {12}
    value, error = sigmas()[1].parameters["sigma"]
    halfway, _ = sigmas(constrain="sigma", reference={"sigma": (value + 0.2, error)})
    np.testing.assert_allclose(halfway, value + 0.1, atol=0.02)
    with pytest.raises(ct.InputError, match="nearest: sigma"):
        sigmas(fix="sigm")


def test_diagnostics(events):
    result = measure(events, background=FIT)
    assert stats.kstest([fit.p_value for fit in result.fits], "uniform").pvalue > 0.001
    assert result.fit().pulls.std() == pytest.approx(1, abs=0.1)
    assert 0.98 < result.fit().error_over_bound < 1.1
    assert len(result.fit(2, 3).plot().axes) == 2 * 4
    narrow = measure(events, background=ct.FitAndCount(with_signal(**gaussian(5279, [4, 3, 5]))))
    assert "s" in narrow.fit().at_limit
    assert narrow.tos.total.status == "poor_fit"
    coarse = measure(events, background=ct.FitAndCount(toys.MODEL.replace(bins=10)))
    assert coarse.tos.total.status == "coarse_mass_axis"


def test_one_bin_is_refitted(events):
    measurement = toy_measurement(background=FIT, alternatives=toys.SIDEBANDS)
    counts, other = (
        measurement.fill(events),
        FIT.replace(model=toys.MODEL.replace(range=(5200, 5400))),
    )
    plain, refitted = (
        measurement.estimate(counts),
        measurement.estimate(counts, refit={(1, 2): other}),
    )
    assert np.argwhere(plain.tos.value != refitted.tos.value).tolist() == [[1, 2]]
    assert refitted.tos.value[1, 2] == measurement.estimate(counts, other).tos.value[1, 2]
    assert refitted.fit(1, 2).curves.edges[0] == 5200
    with pytest.raises(ct.InputError, match="5201 is not an edge"):
        measurement.estimate(counts, FIT.replace(model=toys.MODEL.replace(range=(5201, 5400))))


def test_splot_tests_its_assumption(events):
    assert measure(events, background=ct.SPlot(toys.MODEL)).tos.total.status == "ok"
    result = measure(Toy(drift=0.25).generate(60_000, 1), background=ct.SPlot(toys.MODEL))
    assert result.tos.total.status == "invalid_use_fit_and_count"
    assert np.isnan(result.tos.total.value)
    assert 0.5 < result.tos.total.details["raw"] < 0.7
    twins = toys.MODEL.replace(components={name: gaussian(5279, 11) for name in "ab"})
    with pytest.raises(ct.InputError, match="cannot tell the components apart"):
        measure(events, background=ct.SPlot(twins))
    assert any("B_PT" in note and "fit-and-count" in note for note in result.notes)
    for name in ("B_M", "B_M / 1000"):
        with pytest.raises(ct.InputError, match="discriminating variable"):
            toy_measurement(
                background=ct.SPlot(toys.MODEL), axes=hist.axis.Regular(2, 0, 1, name=name)
            )


def test_sweights_of_candidates_sum_to_the_yields(events):
    measurement = toy_measurement(background=ct.SPlot(toys.MODEL))
    result = measurement.estimate(measurement.fill(events))
    weights = measurement.sweights(events, result)
    found = np.histogram(
        events["B_PT"][events[TOS]], toys.AXES[0].edges, weights=weights[events[TOS]]
    )[0]
    np.testing.assert_allclose(found, result.counts["tos"]["value"].sum(axis=1))
    fitted = result.fit().curves.expected[:, 0].sum()
    assert np.nansum(weights) == pytest.approx(fitted, rel=1e-4)


def test_splot_covariance_between_bins_matches_toys():
    """In a narrow range the width matters, and so it moves all bins together."""
    model = toys.MODEL.replace(range=(5250, 5310), bins=30)
    options = {"trigger": ct.PassFail(TOS), "axes": FEW_BINS, "background": ct.SPlot(model)}
    toy = Toy(purity=0.15, failing_width=1.2)
    results = [measure(toy.generate(100_000, seed), **options).passing for seed in range(150)]
    expected = np.mean([result.covariance() for result in results], axis=0)
    observed = np.cov([result.value.ravel() for result in results], rowvar=False)
    assert expected[0, 1] > 0.4 * np.sqrt(expected[0, 0] * expected[1, 1])
    assert observed.sum() / expected.sum() == pytest.approx(1, abs=0.3)


def test_run_2_jpsi_histograms_agree_with_the_analyst(shared):
    file = uproot.open(shared / "data/lhcb/run2_jpsi_histograms.root")
    histograms = {
        "tis": file["denom_efficiency_jpsiptrapmass"],
        "tistos": file["num_efficiency_jpsiptrapmass"],
    }
    counts = ct.counts_from_histograms(histograms, names=["pt", "y", "mass"], mass="mass")
    edges = counts.mass.edges
    sidebands = ct.Sidebands(
        "mass", signal=edges[[9, 26]], sidebands=[edges[[0, 5]], edges[[30, 35]]]
    )
    np.testing.assert_allclose(
        ct.estimate(counts).tos.value[:4, 1], [0.367, 0.536, 0.621, 0.688], atol=6e-4
    )
    subtracted = ct.estimate(counts, sidebands).tos.value[:4, 1]
    np.testing.assert_allclose(subtracted, [0.565, 0.651, 0.722, 0.776], atol=6e-4)
    peak = {"mean": [3.097, 3.08, 3.11], "sigma": [0.013, 0.005, 0.04], "aL": [1.5, 0.5, 5]}
    peak |= {"nL": [3, 1, 30], "aR": [1.8, 0.5, 5], "nR": [5, 1, 30]}
    components = {
        "signal": {"function": "CrystalBall", "parameters": peak},
        "background": {"function": "Exponential", "parameters": {"slope": [-1, -20, 20]}},
    }
    result = ct.estimate(
        counts, ct.FitAndCount(ct.Model(variable="mass", range=(3, 3.19), components=components))
    )
    assert all(fit.converged for fit in result.fits)
    assert np.mean(result.tos.status == "ok") > 0.9
    assert np.median(np.abs(result.tos.value - file["efficiency_Jpsiptrap"].values())) < 0.01
