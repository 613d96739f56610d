"""A measurement on NanoAOD gives the same counts in every way, whichever schema reads it."""

import json
from pathlib import Path

import awkward as ak
import dask
import hist
import numpy as np
import pandas as pd
import pytest
import uproot
from coffea import processor
from coffea.dataset_tools import apply_to_fileset
from coffea.nanoevents import BaseSchema, NanoAODSchema, NanoEventsFactory
from helpers import assert_same_counts

import coffea_tistos as ct

pytestmark = pytest.mark.filterwarnings("ignore:Missing cross-reference")
N = 3000
PT = hist.axis.Variable([0, 30, 1000], name="MET_pt")


def collection(rng, **more):
    counts = rng.poisson(1.5, N)
    n = counts.sum()
    fields = {"pt": rng.exponential(30, n), "eta": rng.normal(size=n), "phi": rng.uniform(-3, 3, n)}
    fields |= {"mass": np.zeros(n)} | {name: rng.choice(own, n) for name, own in more.items()}
    return ak.unflatten(ak.zip(fields), counts)


@pytest.fixture(scope="module")
def nano():
    rng = np.random.default_rng(0)
    return {
        "run": rng.integers(1, 4, N).astype(np.uint32),
        "luminosityBlock": rng.integers(1, 100, N).astype(np.uint32),
        "event": np.arange(N),
        "MET_pt": rng.exponential(30, N),
        "MET_phi": rng.uniform(-3, 3, N),
        "HLT_IsoMu24": rng.random(N) < 0.4,
        "Jet": collection(rng),
        "Muon": collection(rng, charge=[-1, 1], tightId=[True, False]),
        "Electron": collection(rng, charge=[-1, 1], energy=[10.0, 90.0]),
    }


@pytest.fixture(scope="module")
def path(nano, tmp_path_factory):
    path = tmp_path_factory.mktemp("nano") / "nano.root"
    with uproot.recreate(path) as file:
        file.mktree("Events", {name: ak.type(own).content for name, own in nano.items()}).extend(
            nano
        )
        file.mktree("Runs", {"run": np.uint32})
    return str(path)


def every_way(measurement, path):
    own, fileset = ct.EfficiencyProcessor(measurement), {"data": {"files": {path: "Events"}}}
    yield "read", measurement.read(fileset)["data"]
    for schema in (NanoAODSchema, BaseSchema):
        executor = processor.IterativeExecutor(status=False, retries=0)
        runner = processor.Runner(executor, schema=schema, chunksize=2000, metadata_cache={})
        yield f"Runner {schema}", runner(fileset, own, uproot_options=own.uproot_options)["data"]
        lazy = apply_to_fileset(own, fileset, schemaclass=schema)
        yield f"dask {schema}", dask.compute(lazy, scheduler="sync")[0]["data"]
        options = {"schemaclass": schema, "mode": "eager", "metadata": {"dataset": "data"}}
        events = NanoEventsFactory.from_root({path: "Events"}, **options).events()
        yield f"eager {schema}", measurement.fill(events)


def hard_jets(nano):
    return ak.any(nano["Jet"].pt > 40, axis=1)


CUTS = {
    "counter": (
        "nMuon >= 1 && nJet < 3",
        lambda n: (ak.num(n["Muon"]) >= 1) & (ak.num(n["Jet"]) < 3),
    ),
    "renamed": (
        "Electron_energy[0] > 50",
        lambda n: ak.any(n["Electron"].energy[:, :1] > 50, axis=1),
    ),
    "collection": (lambda events: ak.any(events.Jet.pt > 40, axis=1), hard_jets),
    "branch": (lambda events: ak.any(events["Jet_pt"] > 40, axis=1) & (events.nJet > 0), hard_jets),
    "vector": (
        lambda events: ak.any(events.Jet.px > 20, axis=1) & (events.MET.pt > 5),
        lambda n: ak.any(n["Jet"].pt * np.cos(n["Jet"].phi) > 20, axis=1) & (n["MET_pt"] > 5),
    ),
    "NumPy only": (lambda events: np.isin(np.asarray(events.run), [1, 3]), lambda n: n["run"] != 2),
    "metadata": (
        lambda events: events.run > (events.metadata["dataset"] == "data") + hasattr(events, "Gen"),
        lambda n: n["run"] > 1,
    ),
}


@pytest.mark.parametrize("name", CUTS)
def test_cut_gives_the_same_counts_in_every_way(nano, path, name):
    cut, truth = CUTS[name]
    plain = ct.Measurement(trigger=ct.PassFail("HLT_IsoMu24"), axes=PT)
    expected = plain.fill(nano, selection=truth(nano))
    assert 0 < expected.values.sum() < N
    for way, counts in every_way(plain.replace(cuts=cut), path):
        np.testing.assert_array_equal(counts.values, expected.values, way)


def test_collection_and_pairs_in_every_way(nano, path):
    muons = ct.Measurement(trigger=ct.PassFail("HLT_IsoMu24"), candidates="Muon", cuts="nJet > 0")
    pairs = ct.Measurement(
        trigger=ct.PassFail("probe_tightId"),
        candidates=ct.Pairs("Muon", opposite_charge=False),
        cuts=lambda events: ak.num(events.Jet) > 0,
    )
    n = ak.num(nano["Muon"])[ak.num(nano["Jet"]) > 0]
    for measurement, expected in ((muons, ak.sum(n)), (pairs, ak.sum(n * (n - 1)))):
        assert {counts.values.sum() for _, counts in every_way(measurement, path)} == {expected}


COMPUTED = {
    "redefined": ({"define": {"MET_pt": "2 * MET.pt"}}, "MET_pt"),
    "redefined by a function": ({"define": {"MET_pt": lambda e: 2 * e["MET_pt"]}}, "MET_pt"),
    "of each candidate": ({"define": {"x": "Jet_pt + MET_pt"}, "candidates": "Jet"}, "x"),
    "of a pair": ({"candidates": ct.Pairs("Muon")}, "probe_pt"),
}


@pytest.mark.parametrize("case", COMPUTED)
def test_functions_see_what_expressions_see(nano, path, case):
    settings, name = COMPUTED[case]
    plain = ct.Measurement(trigger=ct.PassFail(f"{name} > 40"), **settings)
    expected = plain.read(path).values
    assert expected.min() > 100
    for function in (lambda events: events[name] > 40, lambda events: getattr(events, name) > 40):
        measurement = plain.replace(trigger=ct.PassFail(function))
        for way, counts in every_way(measurement, path):
            np.testing.assert_array_equal(counts.values, expected, way)


@pytest.mark.parametrize("kind", [dict, pd.DataFrame])
def test_functions_see_definitions_on_plain_columns(kind):
    def passes(events):
        return events["x"] > len(events["y"]) * ("y" in events)

    measurement = ct.Measurement(trigger=ct.PassFail(passes), define={"x": "2 * x"})
    counts = measurement.fill(kind({"x": np.arange(10), "y": np.zeros(10)}))
    assert counts.values.tolist() == [6, 4]


def test_functions_see_nanoevents_and_friends_in_read(nano, path, tmp_path):
    def cut(events):
        assert isinstance(events, ak.Array)
        return ak.any(events[events.run > 0].Jet.pt > 40, axis=1) & events.good

    ct.toys.write_tree(tmp_path / "friend.root", {"good": nano["event"] % 2 == 0})
    counts = ct.Measurement(trigger=ct.PassFail(cut)).read(path, friends=tmp_path / "friend.root")
    assert counts.values[1] == ak.sum(hard_jets(nano)[::2])


def test_damaged_branch_that_only_a_function_reads_is_a_bad_file(path, tmp_path):
    start = uproot.open(path)["Events/Jet_pt"].member("fBasketSeek")[0] + 200
    content = bytearray(Path(path).read_bytes())
    content[start : start + 500] = bytes(500)
    (tmp_path / "bad.root").write_bytes(content)
    measurement = ct.Measurement(trigger=ct.PassFail(CUTS["collection"][0]))
    counts = measurement.read([path, tmp_path / "bad.root"], skip_bad_files=True)
    assert (counts.values.sum(), list(counts.ledger.skipped)) == (N, [str(tmp_path / "bad.root")])


def test_luminosity_mask(nano, path, tmp_path):
    (tmp_path / "golden.json").write_text(json.dumps({"1": [[1, 20], [41, 60]], "3": [[99, 99]]}))
    run, block = nano["run"], nano["luminosityBlock"]
    good = (run == 1) & ((block <= 20) | (block > 40) & (block <= 60)) | (run == 3) & (block == 99)
    plain = ct.Measurement(trigger=ct.PassFail("HLT_IsoMu24"))
    masked = plain.replace(cuts=ct.LumiMask(tmp_path / "golden.json"))
    assert_same_counts(masked.read(path), plain.fill(nano, selection=good))
    datasets = {"data": {"files": path, "lumi_mask": "golden.json"}}
    content = {"datasets": datasets, "measurements": {"m": {"trigger": {"passes": "HLT_IsoMu24"}}}}
    (tmp_path / "study.yaml").write_text(json.dumps(content))
    assert ct.Study.load(tmp_path / "study.yaml").run().result("m").record.flow.left == good.sum()


@pytest.mark.parametrize(
    "name", ["nano_dy.root", "nano_dimuon_rntuple.root", "nano_dimuon.parquet"]
)
def test_real_files_need_no_tree_and_have_cross_references(shared, name):
    def near_a_hard_jet(events):
        return ak.fill_none(events.Muon.matched_jet.pt > 30, False)

    folder = shared / "data/nanoaod"
    arrays = uproot.open(folder / ("nano_dy.root" if "dy" in name else "nano_dimuon.root"))[
        "Events"
    ]
    jets, index = arrays["Jet_pt"].array(), arrays["Muon_jetIdx"].array()
    measurement = ct.Measurement(trigger=ct.PassFail(near_a_hard_jet), candidates="Muon")
    assert measurement.read(folder / name).values[1] == ak.sum(jets[index[index >= 0]] > 30)


def test_a_collection_that_was_slimmed_to_one_branch(tmp_path):
    events = ct.toys.nanoaod(N)
    ct.toys.write_tree(path := str(tmp_path / "slim.root"), events, "Events")
    own = ct.Measurement(trigger=ct.PassFail("PV_npvs > 25"))
    options = {"schemaclass": NanoAODSchema, "metadata": {"dataset": "data"}}
    for mode in ("virtual", "dask"):
        found = own.fill(
            NanoEventsFactory.from_root({path: "Events"}, mode=mode, **options).events()
        )
        assert_same_counts(dask.compute(found, scheduler="sync")[0], own.fill(events))
