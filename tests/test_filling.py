import pickle

import awkward as ak
import dask
import dask_awkward as dak
import hist
import numpy as np
import pandas as pd
import pytest
from coffea.analysis_tools import PackedSelection, Weights
from helpers import FIRED, OTHER_TIS, TIS, TOS, assert_same_counts, select, toy_measurement
from hypothesis import given, strategies as st

import coffea_tistos as ct
from coffea_tistos import toys
from coffea_tistos.counts.binning import bin_number
from coffea_tistos.counts.ledger import Loss, Step


def test_counts_equal_a_plain_hist_fill(events):
    measurement = toy_measurement(
        background=ct.FitAndCount(toys.MODEL), weights="nPVs", cuts="B_ETA < 4.5"
    )
    counts = measurement.fill(events)
    rows = (
        (events[TIS] | events[OTHER_TIS]) & ~events[TOS] & events[FIRED] & (events["B_ETA"] < 4.5)
    )
    expected = hist.Hist(*toys.AXES, measurement.recipe.mass, storage=hist.storage.Weight())
    expected.fill(*(events[n][rows] for n in ("B_PT", "B_ETA", "B_M")), weight=events["nPVs"][rows])
    np.testing.assert_allclose(counts.histogram["tis+trig", ...].values(), expected.values())
    np.testing.assert_allclose(counts.histogram["tis+trig", ...].variances(), expected.variances())
    assert counts.cells == ["none", "tis", "tis+tos+trig", "tis+trig", "tos+trig"]


@given(
    st.lists(st.integers(-4000, 4000), min_size=2, max_size=80, unique=True), st.floats(1e-3, 1e3)
)
def test_bins_include_their_lower_edge(numbers, scale):
    edges = np.sort(numbers) * scale
    values = np.concatenate(
        [edges, np.nextafter(edges, -np.inf), np.linspace(-5e3, 5e3, 99) * scale]
    )
    found = bin_number(hist.axis.Variable(edges), values)
    np.testing.assert_array_equal(found, np.searchsorted(edges, values, side="right"))


def test_integer_category_and_open_axes(events):
    axes = [
        hist.axis.IntCategory([3, 1], name="nPVs"),
        hist.axis.Variable([-np.inf, 5000, np.inf], name="B_PT"),
        hist.axis.Regular(10, 0, 1, name="0.3"),
        hist.axis.Boolean(name="isSignal"),
    ]
    counts = toy_measurement(axes=axes).fill(events)
    rows = (events["nPVs"] == 3) & (events["B_PT"] >= 5000) & events["isSignal"]
    assert counts.values[:, 0, 1, 3, 1].sum() == rows.sum()
    assert (
        counts.ledger.flow.lost[Step(Loss.OUTSIDE, "nPVs")]
        == (~np.isin(events["nPVs"], [1, 3])).sum()
    )


def test_every_candidate_is_accounted_for(events):
    damaged = events | {"B_PT": events["B_PT"].copy(), "w": np.ones(60_000)}
    damaged["B_PT"][:6], damaged["w"][6:9] = [np.nan, np.nan, np.inf, 1, 1e6, 25_000], np.nan
    measurement = toy_measurement(weights="w")
    counts = measurement.fill(damaged)
    assert {step: n for step, n in counts.ledger.flow.to_dict().items() if n} == {
        "read": 60_000,
        "NaN or infinite B_PT": 3,
        "NaN or infinite w": 3,
        "outside the range of B_PT": 3,
    }
    assert counts.values.sum() == 60_000 - 9
    assert "Left out 3 candidates with NaN or infinite w." in measurement.estimate(counts).notes


@pytest.mark.parametrize(
    "container", [pd.DataFrame, ak.Array, lambda e: pd.DataFrame(e).to_records()]
)
def test_containers_give_the_same_counts(events, container):
    measurement = toy_measurement(cuts=lambda events: events["B_ETA"] > 2.5)
    assert_same_counts(
        measurement.fill(container(events)), toy_measurement(cuts="B_ETA > 2.5").fill(events)
    )


def test_jagged_candidates_with_weights_and_selection(events):
    sizes = np.tile([2, 0, 1, 3], 10_000)
    per_event = np.random.default_rng(0).uniform(0.5, 2, len(sizes))
    weights, selection = Weights(len(sizes)), PackedSelection()
    weights.add("pile-up", per_event)
    selection.add("good", per_event > 0.7)
    flat = events | {"w": np.repeat(per_event, sizes)}
    expected = toy_measurement(weights="w", cuts="w > 0.7", background=toys.SIDEBANDS).fill(flat)
    measurement = toy_measurement(background=toys.SIDEBANDS)
    candidates = ak.unflatten(ak.Array(events), sizes)
    assert_same_counts(measurement.fill(candidates, weight=weights, selection=selection), expected)
    mixed = {name: candidates[name] for name in events} | {"w": per_event}
    named = measurement.replace(candidates="B", weights="w", cuts="w > 0.7")
    assert_same_counts(named.fill(mixed), expected)


@pytest.mark.parametrize("lazy", [False, True])
def test_all_variations_of_the_weights_in_one_call(events, lazy):
    array = dak.from_awkward(ak.Array(events), npartitions=2) if lazy else ak.Array(events)
    weights = Weights(None if lazy else 60_000)
    weights.add("pileup", 1.0 * array.nPVs, array.nPVs + 1.0, array.nPVs - 0.5)
    measurement = toy_measurement(background=toys.SIDEBANDS, weights="B_ETA")
    found = measurement.fill_variations(array, weights, selection=array.isSignal)
    (found,) = dask.compute(found, scheduler="sync")
    shifts = {"nominal": 0, "pileupDown": -0.5, "pileupUp": 1}
    assert list(found) == list(shifts)
    for name, shift in shifts.items():
        own = measurement.replace(weights=f"B_ETA * (nPVs + {shift})", cuts="isSignal")
        assert_same_counts(found[name], own.fill(events))


@given(st.lists(st.integers(0, 600), max_size=5), st.randoms())
def test_chunks_and_their_order_change_nothing_with_one_candidate_an_event(cuts, random):
    events = toys.Toy().generate(600, 2) | {"event": np.arange(600, dtype=np.uint64) // 5 + 2**63}
    measurement = toy_measurement(event_id="event", one_per_event=True, weights="nPVs")
    parts = [
        measurement.fill(select(events, rows)) for rows in np.split(np.arange(600), sorted(cuts))
    ]
    random.shuffle(parts)
    total, whole = sum(parts), measurement.fill(select(events, slice(None, None, -1)))
    occurring = [total.cells.index(cell) for cell in whole.cells]
    np.testing.assert_allclose(total.values[occurring], whole.values, atol=1e-9)
    assert total.entries.sum() == total.ledger.events == 120
    assert total.ledger.flow == whole.ledger.flow


def test_multiplicity_is_reported(events):
    measurement = toy_measurement(event_id="event")
    result = measurement.estimate(measurement.fill(events | {"event": np.arange(60_000) * 2 // 3}))
    assert result.record.candidates_per_event == 1.5


@pytest.mark.parametrize(
    "change", [{"cuts": "B_ETA > 3"}, {"axes": toys.AXES[0]}, {"background": toys.SIDEBANDS}]
)
def test_different_definitions_do_not_add(events, change):
    with pytest.raises(ct.InputError, match="cannot add counts whose"):
        toy_measurement().fill(events) + toy_measurement(**change).fill(events)


def test_functions_that_differ_only_in_a_captured_value_do_not_add(events):
    def counts(threshold):
        return toy_measurement(cuts=lambda events: events["B_ETA"] > threshold).fill(events)

    assert (counts(3) + counts(3)).values.sum() == 2 * (events["B_ETA"] > 3).sum()
    with pytest.raises(ct.InputError, match="cuts differ"):
        counts(3) + counts(4)


def test_merging_bins_equals_filling_them(events):
    fine = toy_measurement(background=toys.SIDEBANDS, weights="nPVs")
    coarse = fine.replace(axes=hist.axis.Variable([3000, 7000, 12_000], name="B_PT"))
    merged = fine.fill(events).rebin({"B_PT": [3000, 7000, 12_000], "B_ETA": None})
    assert_same_counts(merged, coarse.fill(events))
    with pytest.raises(ct.InputError, match="3500 is not an edge"):
        merged.rebin({"B_PT": [3500, 7000]})


def test_counts_are_small_and_survive_files_and_pickling(events, tmp_path):
    counts = toy_measurement(background=ct.SPlot(toys.MODEL), weights="nPVs").fill(
        select(events, slice(2000))
    )
    counts.save(tmp_path / "counts.npz")
    for copy in (ct.Counts.load(tmp_path / "counts.npz"), pickle.loads(pickle.dumps(counts))):
        assert_same_counts(copy + counts, counts + counts)
        assert copy.axes[0].label == "B pT [MeV]"
    assert len(pickle.dumps(counts)) < counts.values.nbytes / 4
    assert len(toy_measurement(background=toys.SIDEBANDS).recipe.mass) == 7


RUN_2 = [
    "Y_L0Global",
    "Y_L0MuonDecision",
    "Y_L0HadronDecision",
    "Y_Hlt1Phys",
    "Y_Hlt1Track_A_Decision",
]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("L0.*", "Y_L0HadronDecision_TOS || Y_L0MuonDecision_TOS"),
        (["L0Global"], "Y_L0Global_TOS"),
        (
            ["Hlt1Track_A_", "L0MuonDecision"],
            "(Y_L0MuonDecision_TOS) && (Y_Hlt1Track_A_Decision_TOS)",
        ),
    ],
)
def test_lines_resolve(lines, expected):
    names = [f"{stem}_{kind}" for stem in RUN_2 for kind in ("TIS", "TOS", "Dec")]
    conditions = ct.TisTos("Y", tis="L0Muon", tos=lines).resolve(names).conditions
    assert conditions["tos"] == expected
    assert conditions["trig"] == expected.replace("_TOS", "_Dec")


def test_tos_from_either_daughter():
    names = ["J_psi_L0MuonDecision_TIS", "mu_p_L0MuonDecision_TOS", "mu_m_L0MuonDecision_TOS"]
    trigger = ct.TisTos(
        "J_psi", tis="L0Muon", tos="L0Muon", trig=False, tos_particles=["mu_p", "mu_m"]
    )
    assert trigger.resolve(names).conditions == {"tis": names[0], "tos": " || ".join(names[1:])}


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_minus_one_means_not_fired(events, dtype):
    numeric = {name: np.where(events[name], 1, -1).astype(dtype) for name in (TOS, TIS, FIRED)}
    assert_same_counts(toy_measurement().fill(events | numeric), toy_measurement().fill(events))


hits = st.lists(st.integers(0, 12), max_size=10, unique=True)


@given(st.lists(st.tuples(st.lists(hits, max_size=2), st.lists(hits, max_size=3)), max_size=4))
def test_hit_classification_equals_a_loop(events):
    events = [([list(range(7))], [list(range(10)), [20]]), *events]
    expected = []
    for signals, triggers in events:
        overlaps = [[len(set(t) & set(s)) / len(t) for t in triggers if t] for s in signals]
        expected.append(
            [
                {
                    "tis": any(x < 0.01 for x in own),
                    "tos": any(x >= 0.7 for x in own),
                    "trig": bool(triggers),
                }
                for own in overlaps
            ]
        )
    assert ct.classify_hits(*map(list, zip(*events, strict=True))).tolist() == expected
    assert not ct.classify_hits([range(7)], [[range(10)]], tos_overlap=0.71).tos[0]


def test_equal_population_axes(events, files, monkeypatch):
    monkeypatch.setattr("coffea_tistos.quantiles.RESERVOIR", 4000)
    (axis,) = ct.equal_population_axes(toy_measurement(), files, {"B_PT": 5})
    tistos = toy_measurement(axes=axis).fill(events).histogram["tis+tos+trig", :].values()
    np.testing.assert_allclose(tistos, tistos.mean(), rtol=0.07)
    assert list(axis.edges[[0, -1]]) == [2000, 25_000]


def test_histograms_of_overlapping_categories(events):
    tis, tos = events[TIS], events[TOS]
    masks = {"tis": tis, "tos": tos, "tistos": tis & tos, "trig": events[FIRED]}
    histograms = {
        k: hist.Hist(*toys.AXES).fill(events["B_PT"][m], events["B_ETA"][m])
        for k, m in masks.items()
    }
    found = ct.estimate(ct.counts_from_histograms(histograms))
    measurement = toy_measurement(trigger=ct.TisTos("B", tis=toys.LINE, tos=toys.LINE))
    expected = measurement.estimate(measurement.fill(events))
    np.testing.assert_allclose(found.trig.low, expected.trig.low)
    with pytest.raises(ct.InputError, match="not nested"):
        ct.counts_from_histograms({"tis": histograms["tistos"], "tistos": histograms["tis"]})


@pytest.mark.parametrize(
    "settings", [{"sweight": "B_ETA - 3"}, {"event_id": "floor(B_PT)"}, {"weights": "nPVs"}]
)
def test_each_variation_equals_its_own_fill(events, settings):
    from coffea.analysis_tools import Weights

    own, weights = toy_measurement(**settings), Weights(60_000)
    weights.add(
        "a", events["B_ETA"], events["B_PT"] - 3000, np.where(events["nPVs"] > 3, np.nan, 1)
    )
    for name, found in own.fill_variations(events, weights).items():
        alone = own.fill(events, weight=weights.weight(None if name == "nominal" else name))
        assert_same_counts(found, alone)
        np.testing.assert_allclose(found.siblings.sums, alone.siblings.sums)
        assert found.ledger.flow == alone.ledger.flow
