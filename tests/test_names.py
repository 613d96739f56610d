"""What a name and a value are, and which rows belong together."""

import json
from pathlib import Path

import awkward as ak
import hist
import numpy as np
import pandas as pd
import pytest
import uproot
from helpers import ROOT, assert_same_counts, fail_and_pass, probes, select, write_table
from hypothesis import given, settings, strategies as st

import coffea_tistos as ct
from coffea_tistos import toys
from coffea_tistos.counts import Columns, Selector, roster
from coffea_tistos.inputs.chunks import as_source, scan

TREES = ROOT / "tests/from_root/trees.root"
ENTRY = np.arange(100)


def values(expression, source=f"{TREES}:main", candidates=None, **friends):
    selector = Selector(reads=(expression,), candidates=candidates)
    views = scan(as_source(source, **friends), selector)
    return np.concatenate([columns.values(expression) for columns in views])


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("pt", ENTRY),
        ("track.pt", 1000 + ENTRY),
        ("eta + vertex.hits + track.hits", 3.5),
        ("z + vertex.z", -2 * ENTRY),
        ("momentum + squared", ENTRY + ENTRY**2),
        ("doubled + 1", 2 * ENTRY + 1.5),
        ("Jet_ratio[1]", np.where(ENTRY % 3 == 2, 0.75, np.nan)),
    ],
)
def test_members_and_aliases_resolve_as_in_root(expression, expected):
    np.testing.assert_array_equal(values(expression), expected)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("hits", "track.hits or vertex.hits"),
        ("endless", "circular"),
    ],
)
def test_ambiguous_names_are_refused(expression, message):
    with pytest.raises(ct.InputError, match=message):
        values(expression)


def test_collections_go_by_the_schema_and_not_by_their_lengths():
    electrons = ak.zip({"pt": [[1.0, 2.0], [3.0]], "jetIdx": [[1, 0], [-1]]})
    nested = ak.Array({"Electron": electrons, "Jet": ak.zip({"pt": [[50.0, 20.0], [40.0]]})})
    flat = {f"{a}_{b}": nested[a][b] for a in nested.fields for b in nested[a].fields}
    for events in (nested, flat):
        found = values("Jet_pt[Electron_jetIdx] + Electron_pt[0]", events, "Electron")
        np.testing.assert_array_equal(found, [21, 51, np.nan])
        with pytest.raises(ct.InputError, match="pick an element"):
            values("Jet_pt > 30", events, "Electron")
    assert values("iso_value + Jet_ratio * Jet_pt", candidates="Jet")[:3].tolist() == [40, 40, 23.5]


@pytest.mark.parametrize("line", ["Hlt1A", "A"])
def test_particle_does_not_take_the_flags_of_a_longer_name(tmp_path, line):
    events = {f"B_{line}Decision_{role}": n > ENTRY for role, n in (("TIS", 40), ("TOS", 10))}
    events |= {
        f"B_s_{own}Decision_{role}": ENTRY >= 0
        for own in (line, "OtherA")
        for role in ("TIS", "TOS")
    }
    events["B_s_PT"] = ENTRY
    measurement = ct.Measurement(trigger=ct.TisTos("B", tis=".*A", tos=".*A", trig=False))
    for counts in (
        measurement.fill(events),
        measurement.read(write_table(tmp_path / "a.root", events)),
    ):
        assert counts.values.tolist() == [60, 30, 10]


def test_pattern_resolves_alike_in_all_that_is_summed_or_divided(shell, files, events):
    lacking = {name: own[:3000] for name, own in events.items() if toys.OTHER_LINE not in name}
    fileset = {"new": files[:1], "old": [write_table("old.root", lacking)]}
    measurement = ct.Measurement(
        trigger=ct.TisTos("B", tis="Hlt1.*", tos="Hlt1.*"), unfiltered=True
    )
    counts = measurement.read(fileset)
    for name, own in counts.items():
        measurement.estimate(own).save(f"{name}.json")
    datasets = {"data": files[0], "mc": {"files": "old.root", "simulation": True}}
    study = ct.Study(datasets=datasets, measurements={"m": measurement})
    for work in (
        lambda: measurement.estimate(counts),
        lambda: ct.scale_factor(*(ct.Result.load(f"{name}.json").tos.total for name in counts)),
        lambda: study.run("out"),
    ):
        with pytest.raises(ct.InputError, match=f"{toys.OTHER_LINE} is missing from"):
            work()
    assert not Path("out").exists()
    misspelt = toys.TRIGGER.replace(tis=["Hlt1Typo", toys.LINE], absent_lines_did_not_fire=True)
    lenient = measurement.replace(trigger=misspelt)
    for work in lambda: lenient.read(fileset), study.replace(measurements={"m": lenient}).run:
        with pytest.raises(ct.InputError, match="Hlt1Typo"):
            work()


@pytest.mark.parametrize("passes", ["ok", "!(!ok)", "ok != 0", "ok && x > 0 || x > 7", "alias"])
def test_missing_flag_is_left_out(tmp_path, passes):
    frame = pd.DataFrame({"x": [1.0] * 4, "ok": pd.array([True, None, False, True], "boolean")})
    as_floats = {"x": frame.x.to_numpy(), "ok": np.array([1, np.nan, 0, 1])}
    measurement = probes(passes, "x", [0, 2], define={"alias": "ok"})
    paths = [write_table(tmp_path / f"a.{suffix}", frame) for suffix in ("parquet", "csv")]
    paths.append(write_table(tmp_path / "a.root", as_floats))
    for counts in *map(measurement.read, paths), *map(measurement.fill, (frame, as_floats)):
        assert fail_and_pass(counts) == [1, 2]
        assert counts.ledger.flow.to_dict()["NaN or infinite pass flag"] == 1


def test_missing_event_id_is_refused():
    events = pd.DataFrame({"x": [1.0, 1.0], "event": pd.array([2**60, None], "Int64")})
    with pytest.raises(ct.InputError, match="event id event is missing"):
        probes("x", "x", [0, 2], event_id="event").fill(events)


def test_absent_element_or_a_flag_that_decides_nothing_is_not_missing():
    events = {"x": np.ones(3), "jets": ak.Array([[], [50.0], []]), "ok": np.array([0, np.nan, 1])}
    for passes in ("jets[0] > 30 || ok", "has_jet || ok"):
        measurement = probes(passes, "x", [0, 2], define={"has_jet": "jets[0] > 30"})
        assert fail_and_pass(measurement.fill(events)) == [1, 2]


RANGES = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 9)), max_size=6)


@settings(max_examples=40)
@given(RANGES)
def test_luminosity_mask_however_its_ranges_are_written(tmp_path_factory, ranges):
    path = tmp_path_factory.getbasetemp() / "mask.json"
    path.write_text(json.dumps({"8": [[1, 1]], "7": [[a, a + n] for a, n in ranges]}), "utf-8-sig")
    events = {"run": np.full(100, 7), "luminosityBlock": ENTRY}
    kept = np.flatnonzero(Columns(events).truth(ct.LumiMask(path)))
    assert set(kept) == {block for a, n in ranges for block in range(a, a + n + 1)}


def test_friend_is_joined_by_its_index(tmp_path):
    np.testing.assert_array_equal(values("score", friends=f"{TREES}:indexed"), ENTRY)
    events = np.array([5, 5, 129, 0])
    main = write_table(tmp_path / "a.parquet", {"run": np.full(4, 7), "event": events})
    np.testing.assert_array_equal(values("score", main, friends=f"{TREES}:indexed"), events)
    for tree, found in (("lacking", 0), ("repeating", 2)):
        with pytest.raises(ct.InputError, match=f"has {found} entries with that run and event"):
            values("score", friends=f"{TREES}:{tree}")


@pytest.mark.parametrize("name", ["eventNumber", "label"])
@pytest.mark.parametrize("swapped", [0, 4000])
def test_friend_in_another_order_is_refused(tmp_path, name, swapped):
    numbers = np.arange(5000) + 2**40
    main = write_table(tmp_path / "a.root", {name: numbers, "x": np.ones(5000)})
    measurement = probes("ok", "x", [0, 2], event_id=name if name == "label" else ())
    friend = {name: numbers.astype(np.int32), "ok": numbers % 5 == 0}
    counts = measurement.read(main, friends=write_table(tmp_path / "b.root", friend))
    assert fail_and_pass(counts) == [4000, 1000]
    friend[name][swapped : swapped + 2] = swapped + 1, swapped
    with pytest.raises(ct.InputError, match=f"do not match at entry {swapped:,}: {name} is"):
        measurement.read(main, friends=write_table(tmp_path / "b.root", friend))


def test_friends_stand_side_by_side_and_may_be_equal(tmp_path):
    main = [write_table(tmp_path / f"{i}.root", {"x": ENTRY + 100 * i}) for i in range(3)]
    halves = [write_table(tmp_path / f"w{i}.csv", {"w": np.ones(150)}) for i in range(2)]
    whole = write_table(tmp_path / "v.root", {"v": np.arange(300), "w2": np.ones(300)})
    assert (values("x + w - v", main, friends=[*halves, whole]) == 1).all()
    other = write_table(tmp_path / "u.root", {"v": np.zeros(300)})
    with pytest.raises(ct.InputError, match="both have v"):
        values("v", main, friends=[whole, other])


@pytest.fixture
def scattered(events, monkeypatch):
    """More events than are all listed, in no order."""
    monkeypatch.setattr(roster, "ALL_UP_TO", 2000)
    monkeypatch.setattr(roster, "SAMPLE", 2000)
    return select(events, np.arange(20_000).repeat(2).reshape(-1, 2).T.ravel()) | {
        "event": np.random.default_rng(0).permutation(20_000)[np.tile(np.arange(20_000), 2)],
        "B_PT": events["B_PT"][:40_000],
    }


@pytest.mark.parametrize("one_per_event", [False, True])
def test_candidates_of_an_event_may_lie_anywhere(scattered, tmp_path, one_per_event):
    own = {"event_id": "event", "one_per_event": one_per_event, "weights": "nPVs"}
    measurement = ct.Measurement(trigger=toys.TRIGGER, axes=toys.AXES[1], **own)
    parts = [select(scattered, rows) for rows in np.split(np.arange(40_000), [9000, 25_000])]
    paths = [write_table(tmp_path / f"{i}.root", part) for i, part in enumerate(parts)]
    found, whole = measurement.read(paths), measurement.fill(scattered)
    assert_same_counts(found, whole)
    assert (found.ledger.events, found.clustering) == (20_000, pytest.approx(whole.clustering))
    assert len(found.roster.rows) < 5000
    if one_per_event:
        with pytest.raises(ct.InputError, match="far apart"):
            sum(map(measurement.fill, parts))
    else:  # the sample of the events stands for all
        assert sum(map(measurement.fill, parts)).clustering == pytest.approx(2, abs=0.1)


def test_adjacent_candidates_add_in_any_number_and_through_files(scattered, tmp_path):
    events = select(scattered, np.argsort(scattered["event"]))
    measurement = probes("isSignal", "B_PT", [0, np.inf], event_id="event", one_per_event=True)
    for i, rows in enumerate(np.split(np.arange(40_000), [9001, 25_001])):
        measurement.fill(select(events, rows)).save(tmp_path / f"{i}.npz")
    total = sum(ct.Counts.load(tmp_path / f"{i}.npz") for i in (0, 2, 1))
    assert_same_counts(total, measurement.fill(events))


def test_sweights_of_one_candidate_an_event_sum_to_the_yield(events, zfit):
    clones = select(events | {"event": np.arange(60_000)}, np.arange(5000).repeat(2))
    own = {"event_id": "event", "one_per_event": True, "background": ct.SPlot(toys.MODEL)}
    measurement = probes("B_ETA > 3", "B_PT", [0, np.inf], **own)
    result = measurement.estimate(measurement.fill(clones))
    signal = sum(result.counts[cell]["value"].sum() for cell in ("pass", "fail"))
    assert np.nansum(measurement.sweights(clones, result)) == pytest.approx(signal)


def test_histograms_need_their_variances(tmp_path):
    def filled(rows, **weights):
        return hist.Hist.new.Reg(2, 0, 100, name="x").Double().fill(ENTRY[:rows], **weights)

    with uproot.recreate(tmp_path / "a.root") as file:
        file["efficiency"] = uproot.writing.identify.to_TEfficiency(
            "e", "", filled(70), filled(100)
        )
        file["weighted"] = filled(100, weight=np.full(100, 0.011))
    file = uproot.open(tmp_path / "a.root")
    counts = ct.counts_from_histograms(file["efficiency"], names="x")
    assert ct.estimate(counts).passing.value.tolist() == [1, 0.4]
    for weighted in (filled(100, weight=np.full(100, 100.0)), file["weighted"]):
        with pytest.raises(ct.InputError, match="no variances"):
            ct.counts_from_histograms({"pass": weighted, "fail": weighted})
