"""Samples on which TIS and TOS are not independent, or candidates are not."""

import awkward as ak
import dask_awkward as dak
import hist
import numpy as np
import pytest
from helpers import OTHER_TIS, TIS, TOS, measure, pull, select, toy_measurement
from hypothesis import given, strategies as st

import coffea_tistos as ct
from coffea_tistos import toys
from coffea_tistos.toys import Toy

OTHER_TOS = OTHER_TIS.replace("_TIS", "_TOS")
HLT1 = ct.TisTos("B", tos="Hlt1TrackMVA", tis="Hlt1TrackMVA", trig=False)


def hidden(size, seed=0):
    """TIS rises and TOS falls with nPVs. The TOS efficiency is 0.6."""
    rng = np.random.default_rng(seed)
    pvs = rng.integers(1, 6, size)
    flags = {TIS: rng.random(size) < 0.05 * pvs, TOS: rng.random(size) < 0.75 - 0.05 * pvs}
    return flags | {"nPVs": pvs, "nTracks": rng.poisson(100, size), "B_PT": rng.uniform(0, 2, size)}


def test_hidden_variable_is_named_and_then_adjusted_for():
    events = hidden(300_000)
    own = ct.Measurement(trigger=HLT1, axes=hist.axis.Regular(2, 0, 2, name="B_PT"))
    plain = own.estimate(own.fill(events))
    assert pull(plain.tos.total, 0.6) < -10
    assert {plain.tos.total.status.item(), *plain.tos.status} == {"correlated_tis_tos"}
    assert "both depend on nPVs." in str(plain)
    lazy = own.fill(dak.from_awkward(ak.Array(events), npartitions=2)).compute(scheduler="sync")
    assert own.estimate(lazy).tos.total.status == "correlated_tis_tos"
    learned = own.replace(adjust_for=["nPVs", "nTracks"]).learn(events)
    result = learned.estimate(learned.fill(events))
    assert abs(pull(result.tos.total, 0.6)) < 2.5
    assert result.tos.total.status == "ok"
    assert result.plain.tos.total.value == plain.tos.total.value
    assert result.adjustment["shares"]["nPVs"] == pytest.approx(1, abs=0.05)


def test_clean_samples_raise_no_alarm():
    for seed in range(30):
        result = measure(Toy().generate(50_000, seed), background=toys.SIDEBANDS)
        assert {own.total.status.item() for own in result.values()} <= {"ok", "curved_background"}
        assert "correlated_tis_tos" not in result.tos.status


def two_levels(size, neither=0.0, others=0.0):
    """Events that pass L0 as TIS or TOS, on a line or on `others` that the file lacks."""
    rng = np.random.default_rng(0)
    tis, tos = rng.random((2, size)) < [[0.3], [0.5]]
    on_line = rng.random((2, size)) >= others
    events = {"B_L0MuonDecision_TIS": tis & on_line[0], "B_L0MuonDecision_TOS": tos & on_line[1]}
    events[TIS] = rng.random(size) < np.where(tis, 0.5, 0.1)
    events[TOS] = rng.random(size) < np.where(tos, 0.85, 0.3)
    events["B_M"] = rng.normal(5279.4, 11, size)
    return select(events, tis | tos | (rng.random(size) < neither))


@pytest.mark.parametrize(
    ("neither", "settings"),
    [
        (0, {}),
        (0.06, {"background": toys.SIDEBANDS}),
        (0, {"background": ct.FitAndCount(toys.MODEL)}),
        (0, {"given": "B_L0MuonDecision_TIS || B_L0MuonDecision_TOS", "weights": "B_M / 5000"}),
        (0, {"adjust_for": "B_L0MuonDecision_TIS"}),
    ],
)
def test_filter_at_an_earlier_level_is_corrected_for(neither, settings, tmp_path):
    events = two_levels(100_000, neither)
    own = ct.Measurement(trigger=HLT1, **settings)
    own = own.learn(events) if own.adjust_for else own
    halves = (own.fill(select(events, slice(i, None, 2))) for i in range(2))
    sum(halves).save(tmp_path / "counts.npz")
    found = own.estimate(ct.Counts.load(tmp_path / "counts.npz")).tos
    assert found.total.status == "ok"
    assert abs(pull(found.total, events[TOS].mean())) < 3
    assert abs(pull(found, events[TOS].mean())) < 3
    assert pull(found.ratio_of_sums, events[TOS].mean()) < -10


def test_filter_by_lines_that_the_file_lacks_is_flagged_and_a_cut_on_tis_is_not():
    own, events = ct.Measurement(trigger=HLT1), two_levels(100_000, others=0.4)
    assert own.estimate(own.fill(events)).tos.total.status == "upstream_filter"
    events = select(events := two_levels(100_000), events["B_L0MuonDecision_TIS"])
    total = own.estimate(own.fill(events)).tos.total
    assert total.status == "ok"
    assert abs(pull(total, events[TOS].mean())) < 3


def test_shared_prescale_and_preselection_are_caught():
    events = Toy(purity=1).generate(60_000)
    passed = np.random.default_rng(1).random(60_000) < 0.5
    prescaled = events | {flag: events[flag] & passed for flag in (TIS, TOS)}
    result = measure(prescaled)
    assert (np.isnan(result.tos.total.value), result.tos.total.status) == (True, "tags_disagree")
    assert "where Hlt1TrackMVA gave the TIS" in str(result)
    other = measure(prescaled, trigger=toys.TRIGGER.replace(tis=toys.OTHER_LINE)).tos.total
    assert abs(pull(other, prescaled[TOS].mean())) < 3
    preselected = measure(select(events, events[TOS] | events[OTHER_TOS])).tos
    assert set(preselected.status.ravel()) <= {"filtered_sample", "empty"}


def test_samples_are_divided_only_under_equal_conditions(tmp_path):
    events = Toy(purity=1).generate(20_000)
    events["Hlt2TopoDecision"] = np.random.default_rng(1).random(20_000) < 0.4 + 0.3 * events[TOS]
    measure(select(events, events["Hlt2TopoDecision"])).save(tmp_path / "data.json")
    data = ct.Result.load(tmp_path / "data.json")
    assert "Conditional on Hlt2" in str(data)
    assert ct.scale_factor(data.tos.total, measure(events).tos.total).status == "unequal_conditions"
    unknown = measure({name: own for name, own in events.items() if "Hlt2" not in name}).tos.total
    assert ct.scale_factor(data.tos.total, unknown).status == "unequal_conditions"
    equal = ct.scale_factor(data.tos.total, measure(events, given="Hlt2TopoDecision").tos.total)
    assert (equal.value, equal.status) == (pytest.approx(1), "ok")


def electron_pairs(size, efficiency, seed):
    rng = np.random.default_rng(seed)
    fields = {"pt": rng.uniform(20, 60, (size, 2)), "good": rng.random((size, 2)) < efficiency}
    fields |= {"phi": rng.uniform(-3, 3, (size, 2)), "charge": np.tile([1, -1], (size, 1))}
    lists = {f"Electron_{name}": ak.from_regular(own) for name, own in fields.items()}
    return lists | {"event": np.arange(size)}


PAIRS = ct.Measurement(
    trigger=ct.PassFail("probe_good"),
    candidates=ct.Pairs("Electron", tag="tag_good"),
    axes=hist.axis.Regular(12, 20, 60, name="probe_pt"),
)


def test_one_pair_of_an_event_is_unbiased():
    own = PAIRS.replace(event_id="event", one_per_event=True)
    assert abs(pull(own.estimate(own.fill(electron_pairs(20_000, 0.9, 0))).passing.total, 0.9)) < 3


def test_both_orderings_of_a_pair_share_their_error():
    """With k events that pass twice and f that pass once, the efficiency is 2k / (2k + f)."""
    events = electron_pairs(50_000, 0.3, 0)
    f, k = np.bincount(ak.sum(events["Electron_good"], axis=1))[1:]
    expected = 2 * np.sqrt(k * f * (k + f)) / (2 * k + f) ** 2
    counts = PAIRS.fill(events)
    for own in (
        counts,
        3 * counts.rebin({"probe_pt": [20, 40, 60]}),
        counts.rebin({"probe_pt": None}),
    ):
        assert ct.estimate(own).passing.total.error == pytest.approx(expected, rel=0.01)


@given(st.lists(st.integers(0, 3000), max_size=4))
def test_clones_add_no_precision_in_any_chunks(cuts):
    events = Toy().generate(1500) | {"event": np.arange(1500)}
    own = toy_measurement(event_id="event", axes=toys.AXES[1], background=toys.SIDEBANDS)
    rows = np.split(np.arange(3000) // 2, sorted(cuts))
    cloned, plain = (
        own.estimate(c) for c in (sum(own.fill(select(events, r)) for r in rows), own.fill(events))
    )
    np.testing.assert_allclose(cloned.tos.own_variance, plain.tos.own_variance)


def test_small_period_leaves_the_sum_defined():
    own = toy_measurement()
    large, small = (own.fill(Toy(purity=1).generate(n, n)) for n in (40_000, 300))
    summed, alone = ct.estimate({"large": large, "small": small}), ct.estimate(large)
    for kind in summed:
        assert set(summed[kind].status.ravel()) == {"ok"}
        assert abs(pull(summed[kind], alone[kind].value)).max() < 1
    assert np.isfinite(summed.counts["sel"]["value"]).all()


def test_luminosity_of_a_study_weights_only_simulation(files):
    def total(**settings):
        datasets = {"a": {"files": files[0], "luminosity": 5}, "b": {"files": files[1]}}
        datasets = {name: own | settings for name, own in datasets.items()}
        outcome = ct.Study(datasets=datasets, measurements={"m": toy_measurement()}).run()
        (sample,) = outcome.results["m"].values()
        return sample["nominal"].counts["tos"]["value"].sum()

    first, second = (toy_measurement().read(path) for path in files[:2])
    a, b = (own.values[own.holds("tos")].sum() for own in (first, second))
    assert (total(), total(simulation=True)) == pytest.approx((a + b, 5 * a + b))


def test_tiny_period_without_tistos_does_not_spoil_the_sum(events):
    own, is_tistos = toy_measurement(), events[TOS] & (events[TIS] | events[OTHER_TIS])
    tiny = own.fill(select(events, np.flatnonzero(~is_tistos)[:14]))
    assert ct.estimate({"large": own.fill(events), "tiny": tiny}).tos.total.status == "ok"


def test_missing_flags_of_an_earlier_level_are_done_without_or_flagged():
    own, events = ct.Measurement(trigger=HLT1), two_levels(100_000)
    plain = {name: events[name] for name in (TIS, TOS)}
    with_tos = own.estimate(own.fill(plain | {(n := "B_L0MuonDecision_TOS"): events[n]})).tos.total
    assert abs(pull(with_tos, events[TOS].mean())) < 3
    for counts in (
        own.fill(plain | {"L0MuonDecision": np.ones(len(events[TOS]))}),
        own.fill(events) + own.fill(select(plain, slice(500))),
    ):
        assert own.estimate(counts).tos.total.status == "upstream_filter"


def test_tags_that_differ_through_an_adjusted_variable_agree():
    events = hidden(200_000)
    events[TOS] = np.random.default_rng(1).random(200_000) < 1.05 - 0.15 * events["nPVs"]
    events[OTHER_TIS] = np.random.default_rng(2).random(200_000) < 0.15
    own = ct.Measurement(trigger=toys.TRIGGER.replace(trig=False))
    assert own.estimate(own.fill(events)).tos.total.status == "tags_disagree"
    learned = own.replace(adjust_for="nPVs").learn(events)
    assert abs(pull(learned.estimate(learned.fill(events)).tos.total, 0.6)) < 3
