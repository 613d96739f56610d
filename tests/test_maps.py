"""Applying maps, against closed forms and plain loops."""

import json
import pickle
import tracemalloc
from itertools import product

import awkward as ak
import correctionlib
import dask
import hist
import numpy as np
import pytest
import uproot
from coffea.analysis_tools import Weights
from coffea.nanoevents import NanoAODSchema, NanoEventsFactory
from helpers import probes
from hypothesis import given, strategies as st
from maps import scores, sparse_bins

import coffea_tistos as ct
from coffea_tistos import toys
from coffea_tistos.maps.exports import write_corrections
from coffea_tistos.maps.weighed import combined

pytestmark = pytest.mark.filterwarnings("ignore:Missing cross-reference")
EDGES = [0, 20, 30, 45, 1e4]
TWO = {"legs": [["a"], ["b"]]}
PAIRS = {"a": np.array([10.0, 25, 25, 50]), "b": np.array([50.0, 25, 35, 10])}
A, B = [0, 1, 1, 3], [3, 1, 2, 0]


def measured(chances, n=400, edges=EDGES):
    """A map with exactly these efficiencies, from n probes in each bin; NaN for an empty one."""
    rows = [
        (x, k < round(p * n))
        for x, p in zip(edges, chances, strict=False)
        if p == p
        for k in range(n)
    ]
    own = probes("passes", "probe_pt", edges)
    x, passes = np.transpose(rows)
    return own.estimate(own.fill({"probe_pt": x, "passes": passes > 0})).passing


DATA, SIMULATED = measured([0.2, 0.5, 0.8, 0.9]), measured([0.3, 0.6, 0.85, 0.95])
LOW = measured([0.6, 0.85, 0.9, 0.92])


def either(own):
    return 1 - (1 - own[..., A]) * (1 - own[..., B])


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)).map(sorted), max_size=4))
def test_combinations_equal_the_sum_over_all_outcomes(legs):
    expected = dict.fromkeys(("any", "all", "asymmetric"), 0)
    for levels in product(range(3), repeat=len(legs)):  # nothing, only the low leg, or both
        chance = np.prod([(1 - b, b - a, a)[i] for (a, b), i in zip(legs, levels, strict=True)])
        fires = (
            2 in levels,
            levels.count(2) == len(legs),
            2 in levels and levels.count(0) < len(legs) - 1,
        )
        for how, does in zip(expected, fires, strict=True):
            expected[how] += chance * does
    assert {how: combined(how, legs) for how in expected} == pytest.approx(expected, abs=1e-12)


def test_two_legs_share_the_errors_of_their_bins():
    applied = ct.apply_map(DATA, PAIRS, **TWO, combine="any")
    np.testing.assert_allclose(applied.efficiencies, either(DATA.value))
    scatter = either(DATA.replicas(20_000, seed=1)).mean(axis=1).std()
    assert applied.average.error == pytest.approx(scatter, rel=0.02)


def test_a_weight_for_two_legs_is_the_ratio_of_the_combined_efficiencies():
    ratio = ct.scale_factor(DATA, SIMULATED)
    found = {how: ct.apply_map(ratio, PAIRS, **TWO, combine=how) for how in ("any", "all")}
    np.testing.assert_allclose(
        found["any"].efficiencies, either(DATA.value) / either(SIMULATED.value)
    )
    np.testing.assert_allclose(found["all"].efficiencies, ratio.value[A] * ratio.value[B])
    drawn = either(DATA.replicas(20_000)) / either(SIMULATED.replicas(20_000))
    assert found["any"].average.error == pytest.approx(drawn.mean(axis=1).std(), rel=0.03)


def test_asymmetric_legs_and_factors():
    h, low = DATA.value, LOW.value
    trigger = {"map": [DATA, LOW], "combine": "asymmetric"} | TWO
    expected = h[A] * low[B] + h[B] * low[A] - h[A] * h[B]
    found = ct.apply_map([trigger, SIMULATED], PAIRS, variables="a").efficiencies
    np.testing.assert_allclose(found, expected * SIMULATED.value[A])
    each = ct.apply_map([DATA, LOW], PAIRS, **TWO, combine="all").efficiencies
    np.testing.assert_allclose(each, h[A] * low[B])


@pytest.mark.parametrize(
    ("maps", "how", "cause"),
    [
        (DATA, TWO, "say how to `combine`"),
        ([LOW, DATA], TWO | {"combine": "asymmetric"}, "the high leg, then the low"),
        (DATA, TWO | {"combine": "asymmetric"}, "needs two maps"),
        ((DATA / LOW * 2).to_hist(), TWO | {"combine": "any"}, "needs its two"),
        ([DATA] * 3, TWO | {"combine": "all"}, "need one map or 2"),
        (DATA, {"variables": ["a", "b"]}, "1 axes .* 2 variables"),
        (DATA.total, {}, "single number"),
    ],
)
def test_ambiguous_applications_are_refused(maps, how, cause):
    with pytest.raises(ct.InputError, match=cause):
        ct.apply_map(maps, PAIRS, **how)


def test_candidates_without_a_value_widen_the_interval():
    sample = {"probe_pt": np.repeat([10.0, 25, 50], [200, 400, 400])}
    average = ct.apply_map(measured([np.nan, 0.5, 0.8, 0.9], 4000), sample).average
    assert average.status == "incomplete_map"
    assert average.low < 0.56 < 0.76 < average.high < 0.77


def test_a_spectrum_on_other_edges_is_refused():
    with pytest.raises(ct.InputError, match="other bins"):
        DATA.average(hist.Hist(hist.axis.Regular(4, 0, 100, name="probe_pt")).fill([5.0]))


def test_ratios_know_what_they_share(tmp_path):
    spectra = np.array([[1, 2, 3, 4], [1.2, 2, 3, 3.8]]) / 10
    a, b = map(DATA.average, spectra)
    drawn = DATA.replicas(40_000) @ spectra.T
    assert (a / b).error == pytest.approx((drawn[:, 0] / drawn[:, 1]).std(), rel=0.03)
    assert (a / b).error < a.error / 5
    double = (a / b) / (SIMULATED.average(spectra[0]) / SIMULATED.average(spectra[1]))
    assert (a / b).error < double.error < 2 * (a / b).error
    assert (a / pickle.loads(pickle.dumps(a.taken((), np.array(0))))).error == pytest.approx(
        0, abs=1e-9
    )
    chain = a * LOW.average(spectra[0])
    relative = np.hypot(a.error / a.value, LOW.average(spectra[0]).error / (chain.value / a.value))
    assert chain.error / chain.value == pytest.approx(relative, rel=1e-3)


def test_average_over_noisy_bins_is_unbiased():
    for _, covered, bias in scores(map(sparse_bins, range(80))):
        assert abs(bias) < 0.35
        assert 0.55 < covered < 0.82


def test_interpolation_is_linear_between_centres():
    axes = hist.axis.Regular(4, 0, 4, name="x"), hist.axis.Regular(3, 0, 3, name="y")
    plane = hist.Hist(*axes)
    plane[...] = 0.1 * plane.axes.centers[0] + 0.2 * plane.axes.centers[1]
    points = {"x": np.array([0.7, 3.1, 0.1, 9]), "y": np.array([2.2, 0.5, 0.1, 1])}
    found = ct.apply_map(plane, points, interpolate=True).efficiencies
    np.testing.assert_allclose(found, [0.51, 0.41, 0.15, np.nan])


def test_exported_modes_give_the_error_of_a_yield_and_of_an_asymmetry(tmp_path):
    edges = np.arange(51.0)
    ratio = ct.scale_factor(*(measured(np.full(50, p), 100, edges) for p in (0.8, 0.85)))
    evaluate = ct.to_correction("sf", ratio).to_evaluator().evaluate
    shifts = np.array([evaluate(f"stat_{i}_up", edges[:-1]) for i in range(50)]) - ratio.value
    for signs in (np.ones(50), np.repeat([1, -1], 25)):
        assert np.linalg.norm(shifts @ signs) == pytest.approx(
            np.linalg.norm(ratio.error), rel=1e-3
        )
    write_corrections(tmp_path / "sf.json", [ct.to_correction("sf", ratio)])
    back, own = (
        ct.apply_map(m, {"probe_pt": edges[:-1]}).average for m in (tmp_path / "sf.json", ratio)
    )
    assert back.error == pytest.approx(own.error, rel=5e-3)


def test_an_exported_efficiency_is_nan_where_it_is_undefined():
    correction = ct.to_correction("eff", measured([np.nan, 0.5, 0.8, 1]))
    assert correction.description.startswith("Efficiency.")
    evaluate = correction.to_evaluator().evaluate
    np.testing.assert_equal(evaluate("nominal", np.array([5.0, 25])), [np.nan, 0.5])
    assert evaluate("total_up", 99.0) == 1


def category(name, content):
    items = [{"key": key, "value": value} for key, value in content.items()]
    return {"nodetype": "category", "input": name, "content": items}


@pytest.fixture
def foreign(tmp_path):
    def bins(shift):
        content = [0.9 + shift, 1.1 + 2 * shift]
        return {
            "nodetype": "binning",
            "input": "pt",
            "edges": [0.0, 30.0, 99.0],
            "content": content,
            "flow": "clamp",
        }

    kinds = category("ValType", {"sf": bins(0), "sfup": bins(0.01), "sfdown": bins(-0.01)})
    inputs = [
        {"name": n, "type": t}
        for n, t in (("year", "string"), ("ValType", "string"), ("pt", "real"))
    ]
    own = {
        "name": "ID",
        "version": 1,
        "inputs": inputs,
        "output": {"name": "weight", "type": "real"},
    }
    whole = {
        "schema_version": 2,
        "corrections": [own | {"data": category("year", {"2018": kinds})}],
    }
    (tmp_path / "pog.json").write_text(json.dumps(whole))
    return tmp_path / "pog.json"


def test_a_correction_from_elsewhere_brings_its_variations(foreign):
    loaded = correctionlib.CorrectionSet.from_file(str(foreign))["ID"]
    for own in (f"{foreign}:ID", loaded):
        applied = ct.apply_map(own, PAIRS, **TWO, combine="all", inputs={"year": 2018})
        np.testing.assert_allclose(applied.efficiencies, [0.99, 0.81, 0.99, 0.99])
        assert applied.average.sources["ID"] == pytest.approx((3 * 0.0292 + 0.0181) / 4)
    with pytest.raises(ct.InputError, match="needs `inputs` for year, one of 2018"):
        ct.apply_map(foreign, PAIRS, variables="a")


def test_corrections_and_pile_up_in_expressions(foreign):
    axis, rng = hist.axis.Regular(30, 0, 60), np.random.default_rng(0)
    simulated, real = rng.poisson(30, 50_000), rng.poisson(33, 50_000)
    pile_up = ct.PileUp(
        data=hist.Hist(hist.axis.Regular(70, 0, 70)).fill(real),
        simulation=hist.Hist(axis).fill(simulated),
    )
    define = {"pu": pile_up, "id": {"correction": str(foreign)}}
    own = probes("n > 32", "n", [0, 60], define=define, weights="pu(n) / id('2018', 'sf', 5)")
    counts = own.fill({"n": simulated})
    assert counts.values.sum() == pytest.approx(50_000 / 0.9, rel=0.002)
    assert own.replace(trigger=ct.PassFail("n > 31")).fill({"n": simulated}).values[
        1
    ].sum() * 0.9 == pytest.approx((real > 31).sum(), rel=0.005)
    assert (
        own.recipe.identity
        != own.replace(
            define=define | {"pu": pile_up.replace(data=pile_up.simulation)}
        ).recipe.identity
    )


@pytest.fixture(scope="module")
def nano(tmp_path_factory):
    path = tmp_path_factory.mktemp("maps") / "nano.root"
    toys.write_tree(path, toys.nanoaod(3000, simulated=True), "Events")
    return str(path)


def events_of(path, mode):
    return NanoEventsFactory.from_root(
        {path: "Events"}, schemaclass=NanoAODSchema, mode=mode
    ).events()


def test_collections_feed_weights_in_every_mode(nano):
    ratio, how = (
        ct.scale_factor(DATA, SIMULATED),
        {"candidates": "Electron", "cuts": "Electron_cutBased == 4"},
    )
    electrons = events_of(nano, "eager").Electron
    bins = [np.digitize(own, EDGES) - 1 for own in electrons.pt[electrons.cutBased == 4].tolist()]
    fires = np.array([[1 - np.prod(1 - m.value[own]) for own in bins] for m in (DATA, SIMULATED)])
    expected = np.divide(*fires, out=np.ones(3000), where=fires[1] > 0)
    from_file = ct.apply_map(ratio, nano, combine="any", **how)
    np.testing.assert_allclose(from_file.efficiencies, expected)
    for mode in ("virtual", "dask"):
        events = events_of(nano, mode)
        good = events.Electron[events.Electron.cutBased == 4]
        for applied in (
            ct.apply_map(ratio, events, combine="any", **how),
            ct.apply_map(ratio, good, combine="any"),
        ):
            weights = Weights(None if mode == "dask" else 3000)
            applied.add_to(weights, "trigger")
            names = [None, *sorted(own for own in weights.variations if own.endswith("Up"))]
            (nominal, *varied), average = dask.compute(
                [*map(weights.weight, names)], applied.average, scheduler="sync"
            )
            np.testing.assert_allclose(nominal, expected)
            error = np.linalg.norm([np.sum(own - nominal) for own in varied]) / (fires[1] > 0).sum()
            assert error == pytest.approx(average.error, rel=0.02)
            assert average.value == pytest.approx(from_file.average.value)
    jagged = ct.apply_map(DATA, electrons).efficiencies
    assert ak.array_equal(ak.num(jagged), ak.num(electrons))


def test_chunks_add_up_and_travel_without_their_events(nano):
    electrons = events_of(nano, "eager").Electron
    parts = [
        ct.apply_map(DATA, electrons[rows], combine="any")
        for rows in (slice(0), slice(900), slice(900, None))
    ]
    whole, total = (
        ct.apply_map(DATA, electrons, combine="any").average,
        (parts[0] + parts[1] + parts[2]).average,
    )
    np.testing.assert_allclose(
        *([own.value, own.error, own.sample_error] for own in (total, whole))
    )


def test_friends_are_named_and_stand_side_by_side(shell, nano):
    toys.write_tree("pairs.root", {"L1_pt": PAIRS["a"], "L2_pt": PAIRS["b"]})
    with uproot.recreate("maps.root") as file:
        file["data"], file["mc"] = DATA.to_hist(), SIMULATED.to_hist()
    legs = "--leg", "L1_pt", "--leg", "L2_pt"
    assert "give `variables`" in shell.error("apply", "maps.root:data", "--path", "pairs.root")
    common = "--path", "pairs.root", "--combine", "any"
    shell.run(
        "apply",
        "maps.root:data",
        *common,
        *legs,
        "--name",
        "l0",
        "--replicas",
        500,
        "--output",
        "a.root",
    )
    shell.run(
        "apply",
        "maps.root:data",
        "--relative-to",
        "maps.root:mc",
        *common,
        *legs,
        "--name",
        "sf",
        "--output",
        "b.root",
    )
    own = probes("true", "l0 / sf", [0, 1])
    counts = own.replace(weights="l0 / sf").read("pairs.root", friends=["a.root", "b.root"])
    assert counts.values.sum() == pytest.approx(either(SIMULATED.value).sum())
    friend = uproot.open("a.root:friend").arrays(library="np")
    np.testing.assert_allclose(
        friend["l0_replicas"].std(axis=1), friend["l0_high"] - friend["l0"], rtol=0.1
    )
    ct.apply_map(DATA, nano, candidates="Electron", friend="c.root")
    jagged = uproot.open("c.root:friend")["efficiency"].array()
    assert ak.array_equal(ak.num(jagged), ak.num(events_of(nano, "eager").Electron))


def test_what_cannot_fire_has_the_weight_one_and_no_error():
    high = [measured([0, 0, p, p]) for p in (0.8, 0.9)]
    ratios = [ct.scale_factor(*high), ct.scale_factor(LOW, SIMULATED)]
    events = ak.zip({"pt": [[33.0], [47.0], [10.0, 25.0], [], [50.0, 50.0]]})
    applied = ct.apply_map(ratios, events, combine="asymmetric")
    np.testing.assert_array_equal(applied.efficiencies[:4], 1)
    alone = ct.apply_map(ratios, events[4:], combine="asymmetric").average
    assert applied.average.error == pytest.approx(alone.error / 4)


def test_a_large_shift_of_a_ratio_is_not_taken_for_linear():
    other = measured([0.1, 0.2, 0.5, 0.9])
    ratio = ct.scale_factor(DATA, ct.Systematics.of(SIMULATED, {"other": other}))
    expected = either(DATA.value) / either(other.value) - either(DATA.value) / either(
        SIMULATED.value
    )
    found = ct.apply_map(ratio, PAIRS, **TWO, combine="any").average
    assert found.sources["other"] == pytest.approx(expected.mean())


def test_a_processor_can_return_a_map_on_dask(nano):
    lazy, eager = (ct.apply_map(DATA, events_of(nano, mode).Electron) for mode in ("dask", "eager"))
    (found,) = dask.compute({"trigger": lazy}, scheduler="sync")
    assert found["trigger"].average.value == pytest.approx(eager.average.value)


@pytest.mark.parametrize("combine", [None, "any"])
def test_blocks_of_rows_change_nothing(nano, tmp_path, monkeypatch, combine):
    ratio = ct.scale_factor(measured([0.2, np.nan, 0.8, 0.9]), SIMULATED)
    how = {"candidates": "Electron", "cuts": "Electron_cutBased > 1", "weights": "PV_npvs"}
    found = []
    for rows in (10**6, 101):
        monkeypatch.setattr("coffea_tistos.maps.blocks.ROWS", rows)
        applied = ct.apply_map(ratio, nano, combine=combine, friend=tmp_path / "f.root", **how)
        found.append((repr(applied), uproot.open(tmp_path / "f.root")["friend"].arrays()))
    assert found[0][0] == found[1][0]
    assert ak.array_equal(found[0][1], found[1][1], equal_nan=True)


@pytest.mark.parametrize("combine", ["any", "all", "asymmetric"])
def test_the_interval_of_a_weight_is_the_scatter_of_its_replicas(tmp_path, combine):
    chances = (
        [0.2, 0.5, 0.8, 0.9],
        [0.3, 0.6, 0.85, 0.95],
        [0.6, 0.85, 0.9, 0.92],
        [0.7] + [0.96] * 3,
    )
    each = [measured(own, 20_000) for own in chances]
    ratios = ct.scale_factor(*each[:2]), ct.scale_factor(*each[2:])
    trigger = {"map": [*ratios] if combine == "asymmetric" else ratios[0], "combine": combine} | TWO
    path = tmp_path / "friend.root"
    ct.apply_map([trigger, each[0]], PAIRS, variables="a", friend=path, name="w", replicas=1000)
    found = uproot.open(path)["friend"].arrays(library="np")
    halves = (found["w_high"] - found["w_low"]) / 2
    np.testing.assert_allclose(halves, found["w_replicas"].std(axis=1), rtol=0.07)


@pytest.mark.parametrize("combine", ["any", "all", "asymmetric"])
def test_events_of_very_different_lengths_equal_as_many_legs(tmp_path, combine):
    rng, maps = np.random.default_rng(0), [DATA, LOW] if combine == "asymmetric" else DATA
    lists = [rng.uniform(0, 60, n).tolist() for n in (2, 0, 40, 1, 3, 0, 5, 1, 2, 9)]
    events = ak.zip({"pt": lists})

    def written(source, **how):
        ct.apply_map(maps, source, combine=combine, friend=tmp_path / "f.root", **how)
        found = uproot.open(tmp_path / "f.root")["friend"].arrays(library="np")
        return np.transpose([found[f"efficiency{end}"] for end in ("", "_low", "_high")])

    for own, found in zip(lists, written(events), strict=True):
        legs = {f"leg{i}": np.array([pt]) for i, pt in enumerate(own)}
        expected = written(legs, legs=[*legs])[0] if own else [combine == "all"] * 3
        np.testing.assert_allclose(found, expected, atol=1e-12)


def test_one_long_event_pads_no_others():
    counts = np.append(np.full(20_000, 2), 300)
    events = ak.unflatten(ak.zip({"pt": np.full(counts.sum(), 25.0)}), counts)
    tracemalloc.start()
    found = ct.apply_map(DATA, events, combine="any").efficiencies
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(found, 1 - 0.5**counts)
    assert peak < 8 * counts.max() * len(counts) / 2


def test_integers_keep_their_bins_values_when_interpolated():
    counted = measured([0.9, 0.6, 0.3], edges=[0, 1, 2, 3])
    found = ct.apply_map(counted, {"probe_pt": np.arange(3)}, interpolate=True).efficiencies
    np.testing.assert_allclose(found, [0.9, 0.6, 0.3])
    chances = 0.9 / (1 + np.exp((6 - np.arange(15)) / 1.5))
    curve = ct.fit_turn_on(measured(chances, 4000, range(16)), "logistic")
    found = ct.apply_map(curve, {"probe_pt": np.arange(15)}).efficiencies
    np.testing.assert_allclose(found, chances, atol=0.005)
