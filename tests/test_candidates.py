"""Several particles in one map, pairs of two collections, and sums over collections."""

import awkward as ak
import numpy as np
import pytest
from helpers import assert_same_counts, fail_and_pass, probes
from maps import MUONS
from test_nanoaod import every_way

import coffea_tistos as ct
from coffea_tistos import toys
from coffea_tistos.counts import Columns

pytestmark = pytest.mark.filterwarnings("ignore:Missing cross-reference")
JETS = {
    "Jet_pt": ak.Array([[50.0, 20, 35], [], [10.0]]),
    "Jet_eta": ak.Array([[0.0, 1, -3], [], [0.0]]),
    "Muon_jetIdx": ak.Array([[2, -1], [0], [0, 5]]),
    "limit": np.array([40, 0, 5]),
}
DEFINED = {"good": "Jet_pt > 30 && abs(Jet_eta) < 2.4", "hard": "Jet_pt[Jet_pt > 30]"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sum(Jet_pt)", [105, 0, 10]),
        ("sum(Jet_pt[Jet_pt > 30 && abs(Jet_eta) < 2.4])", [50, 0, 0]),
        ("sum(Jet_pt * good) + count(good)", [51, 0, 0]),
        ("count(Jet_eta)", [3, 0, 1]),
        ("count(Jet_pt > limit)", [1, 0, 1]),
        ("min(hard)", [35, np.inf, np.inf]),
        ("hard[1]", [35, np.nan, np.nan]),
        ("max(Jet_pt) < 30", [0, 1, 1]),
        ("max(sum(Jet_pt / max(Jet_pt)), 2)", [2.1, 2, 2]),
        ("any(Jet_eta) + 2 * all(Jet_pt > 15)", [3, 2, 0]),
        ("sum(Jet_pt[Muon_jetIdx])", [35, 0, 10]),
    ],
)
def test_sums_over_a_collection(text, expected):
    np.testing.assert_allclose(Columns(JETS, DEFINED).values(text), expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sum(Jet_pt * Muon_jetIdx)", "differ in length"),
        ("sum(limit)", "needs lists"),
        ("Sum$(Jet_pt)", "write sum"),
    ],
)
def test_sums_of_what_is_no_collection_are_refused(text, cause):
    with pytest.raises(ct.InputError, match=cause):
        Columns(JETS).values(text)


def test_both_muons_fill_one_map(tmp_path):
    events = toys.lepton_pairs(20_000)
    toys.write_tree(tmp_path / "data.root", events)
    both = MUONS.read(tmp_path / "data.root")
    each = [
        MUONS.replace(
            candidates=None,
            trigger=MUONS.trigger.replace(tos_particles=own),
            define={"probe_PT": f"{own}_PT"},
        )
        .fill(events)
        .values
        for own in ("L1", "L2")
    ]
    np.testing.assert_allclose(both.values, sum(each))
    both.save(tmp_path / "counts.npz")
    assert_same_counts(
        ct.Counts.load(tmp_path / "counts.npz") + MUONS.fill(events), both + MUONS.fill(events)
    )
    tagged = probes(
        "probe_L0MuonDecision_TOS",
        "probe_PT",
        [0, np.inf],
        candidates=["L1", "L2"],
        cuts="tag_L0MuonDecision_TOS",
    )
    first, second = (events[f"{own}_L0MuonDecision_TOS"] for own in ("L1", "L2"))
    assert fail_and_pass(tagged.fill(events)) == [
        (first ^ second).sum(),
        2 * (first & second).sum(),
    ]


def test_electron_tags_with_photon_probes_in_every_interface(tmp_path):
    events = toys.nanoaod(1500, simulated=True)
    events["GenPart"]["statusFlags"] = 1 * (events["GenPart"].eta > 0)
    toys.write_tree(tmp_path / "nano.root", events, "Events")
    expected = [0, 0]
    for electrons, photons, online in zip(
        *(events[x].tolist() for x in ("Electron", "Photon", "TrigObj")), strict=True
    ):
        for tag, probe in ((a, b) for a in electrons for b in photons if a["phi"] != b["phi"]):
            is_seeded = any(own["phi"] == tag["phi"] and own["l1pt"] >= 40 for own in online)
            expected[probe["pt"] > tag["pt"]] += is_seeded and probe["eta"] > 0
    pairs = ct.Pairs(
        "Electron", probes="Photon", tag="tag_seeded", probe="probe_prompt",
        matches={"seeded": {"min_l1_pt": 40}}, gen_matches={"prompt": {}},
    )  # fmt: skip
    own = probes(lambda e: e.probe.pt > e.tag.pt, "sum(Photon_pt)", [0, np.inf], candidates=pairs)
    for way, counts in every_way(own, str(tmp_path / "nano.root")):
        assert fail_and_pass(counts) == expected, way
