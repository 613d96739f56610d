"""Cells, categories and single bins that have their own models, and windows that miss the data."""

import hist
import numpy as np
import pytest
from helpers import gaussian, measure, pull, select
from hypothesis import given, strategies as st
from line_shapes import EXPONENTIAL, MASS, Case, model_of, peak

import coffea_tistos as ct
from coffea_tistos import toys
from coffea_tistos.counts.spectrum import gaps_in, spectrum_of

CORE = gaussian([91, 85, 95], [2, 0.5, 6])
PROBES = ct.Measurement(trigger=ct.PassFail("passes"), axes=hist.axis.Regular(2, 0, 2, name="bin"))


def bell(mean, sigma):
    return np.exp(-(((MASS - mean) / sigma) ** 2) / 2) / sigma


def estimate(case, model, method=ct.FitAndCount):
    measurement = PROBES.replace(background=method(model))
    return measurement.estimate(measurement.fill(case.events(0)))


@pytest.mark.parametrize("method", [ct.FitAndCount, ct.SPlot])
def test_extra_term_of_a_cell_counts_as_signal(method):
    case = Case(2, 20_000, 5000, lambda _: bell(91, 2), lambda _: bell(91, 2) + bell(78, 3))
    cells = {"fail": {"components": {"bump": gaussian([77, 70, 85], 3, "2")}}}
    model = model_of(CORE, EXPONENTIAL).replace(cells=cells, signal=["signal", "bump"])
    result = estimate(case, model, method)
    assert abs(pull(result.passing, 0.8)).max() < 3
    assert abs(pull(result.components["signal"]["pass"], 0.8 / 0.9)).max() < 3
    assert list(result.components) == ["signal+bump", "signal", "background", "bump"]
    assert result.fit().p_value > 0.01


def test_cells_have_their_own_shapes_and_parameters(zfit):
    case = Case(2, 20_000, 5000, lambda _: bell(91, 1), lambda _: bell(84, 5.5))
    free = {"fail": {"parameters": {"m": [85, 70, 95], "s": [4, 1, 9]}}}
    mass = zfit.Space("m", limits=(60, 120))
    own = zfit.pdf.Gauss(zfit.Parameter("m", 91, 85, 95), zfit.Parameter("s", 2, 0.5, 6), obs=mass)
    for core, cells, name in (
        (gaussian(91, 1), free, "s[fail]"),
        (own, free, "s[fail]"),
        (CORE, {"fail": {"components": {"signal": gaussian([85, 70, 95], [4, 1, 9], "f")}}}, "sf"),
    ):
        result = estimate(case, model_of(core, EXPONENTIAL).replace(cells=cells))
        assert result.parameters[name][0] == pytest.approx(5.5, abs=0.3)
        assert "width_ratio" not in result.parameters
        assert abs(pull(result.passing, 0.8)).max() < 3
    fixed = {"fail": {"parameters": {"m": 84, "s": 5.5}}}
    result = estimate(case, model_of(CORE, EXPONENTIAL).replace(cells=fixed))
    assert set(result.parameters) == {"m", "s", "c[pass]", "c[fail]"}
    assert result.fit().p_value > 0.01


def test_cells_of_tistos_are_named_by_category(events):
    model = toys.MODEL.replace(cells={"tis_only": {"parameters": {"sigma": [10, 4, 30]}}})
    result = measure(events, axes=toys.AXES[0], background=ct.FitAndCount(model))
    (own, error), (common, _) = (result.parameters[n] for n in ("sigma[tis_only]", "sigma"))
    assert abs(own - common) < 3 * error < 2
    for changes, message in (
        ({"cells": {"failing": {}}}, "'fail'"),
        ({"cells": {"fail": {"parameters": {"sigmaa": 1}}}}, "no parameter 'sigmaa'"),
        ({"signal": "peak"}, "no component 'peak'"),
    ):
        with pytest.raises(ct.InputError, match=message):
            toys.MODEL.replace(**changes)


def test_categories_sum_to_one_efficiency(tmp_path):
    narrow = Case(2, 10_000, 5000, *[lambda _: bell(91, 1)] * 2, efficiency=0.9).events(0)
    wide = Case(2, 30_000, 5000, *[lambda _: bell(85, 4)] * 2, efficiency=0.5).events(1)
    events = {name: np.append(narrow[name], wide[name]) for name in narrow}
    events["brem"] = np.arange(len(events["m"])) >= len(narrow["m"])
    shapes = {"0": CORE, "1": gaussian([85, 80, 90], [4, 2, 8])}
    methods = {name: ct.FitAndCount(model_of(own, EXPONENTIAL)) for name, own in shapes.items()}
    measurement = PROBES.replace(background=ct.Categories("brem", methods))
    measurement.estimate(measurement.fill(events)).save(tmp_path / "result.json")
    result = ct.Result.load(tmp_path / "result.json")
    assert abs(pull(result.passing, 0.6)).max() < 3
    assert result.record.flow.read == len(events["m"])
    alone = PROBES.replace(background=methods["1"])
    expected = alone.estimate(alone.fill(wide)).passing.value
    np.testing.assert_allclose(result.datasets["brem = 1"].passing.value, expected)
    with pytest.raises(ct.InputError, match="cannot bin in brem"):
        measurement.replace(axes=hist.axis.IntCategory([0, 1], name="brem"))


def test_study_refits_single_bins(files):
    axes = [{"name": "B_PT", "edges": [2e3, 6e3, 25e3]}, {"name": "B_ETA", "edges": [2, 3.5, 5]}]
    plain = {"trigger": toys.TRIGGER, "axes": axes, "background": ct.FitAndCount(toys.MODEL)}
    refit = {"where": {"B_PT": 7000}, "parameters": {"mean": 5279.0}}
    varied = {"refit": refit, "variations": {"width": {"parameters": {"sigma": 15.0}}}}
    study = ct.Study(datasets={"data": files}, measurements={"a": plain, "b": plain | varied})
    results = study.run().results
    before, after = (results[name]["data"]["nominal"] for name in "ab")
    np.testing.assert_array_equal(after.tos.value[0], before.tos.value[0])
    assert ["mean" in after.fit(i, 1).parameters for i in (0, 1)] == [True, False]
    assert not {"mean", "sigma"} & set(results["b"]["data"]["width"].fit(1, 0).parameters)
    with pytest.raises(ct.InputError, match="no bin of B_PT holds 7"):
        study.replace(measurements={"a": plain | {"refit": refit | {"where": {"B_PT": 7}}}})


@pytest.mark.parametrize("method", [toys.SIDEBANDS, ct.FitAndCount(toys.MODEL)])
def test_window_past_a_cut_on_the_mass_is_refused(events, method):
    with pytest.raises(ct.InputError, match=r"past a cut .* B_M from 51[05]0 to 51(69|70)"):
        measure(select(events, events["B_M"] > 5170), background=method)
    with pytest.raises(ct.InputError, match=r"past a cut .* B_M from 5170.* to 519[45]"):
        measure(events, cuts="not 5170 < B_M < 5195", background=method)


def test_tails_are_neither_a_cut_nor_a_curved_background():
    windows = ct.Sidebands("m", signal=(84, 98), sidebands=[(70, 82), (100, 112)])
    measurement = PROBES.replace(background=windows)
    shapes = lambda _: peak(low=1.5), lambda _: peak(low=0.9)
    simulation = measurement.fill(Case(2, 200_000, 0, *shapes).events(0))
    assert set(measurement.estimate(simulation).passing.status) == {"ok"}
    data = measurement.fill(Case(2, 200_000, 50_000, *shapes, lambda _: 1 + 0 * MASS).events(1))
    assert measurement.estimate(data).passing.total.status == "curved_background"
    assert measurement.estimate(data, simulation=simulation).passing.total.status == "ok"


@given(st.integers(0, 999), st.integers(300, 100_000))
def test_gaps_are_told_from_tails_and_from_rounding(seed, size):
    rng, axis = np.random.default_rng(seed), hist.axis.Variable([0, 100])

    def gaps(masses):
        return list(gaps_in(spectrum_of(masses, masses > -1, axis), axis, [(0, 100)]))

    assert not gaps(rng.normal(50, rng.uniform(0.1, 15), size))
    assert not gaps(50 + rng.standard_t(3, size))
    assert not gaps(rng.integers(0, 100, size))
    np.testing.assert_allclose(gaps(rng.uniform(20, 100, 5000 + size)), [(0, 20)], atol=0.3)
