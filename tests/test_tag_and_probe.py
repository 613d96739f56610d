import json
import math
from itertools import permutations

import hist
import numpy as np
import pytest
import uproot
from coffea import processor
from coffea.nanoevents import NanoAODSchema, NanoEventsFactory
from helpers import assert_same_counts

import coffea_tistos as ct

PAIRS = ct.Pairs(
    "Electron",
    tag="tag_pt > 35 && tag_cutBased >= 4 && tag_ele30",
    probe="probe_cutBased >= 2",
    matches={"ele30": {"bits": [1], "min_pt": 30}},
)
EDGES = [5, 30, 40, 500]


def by_a_loop(path, good_blocks):
    def matched(event, i):
        online = zip(
            *(event[f"TrigObj_{x}"] for x in ("id", "pt", "eta", "phi", "filterBits")), strict=True
        )
        for kind, pt, eta, phi, bits in online:
            turn = math.remainder(phi - event["Electron_phi"][i], 2 * math.pi)
            if (
                abs(kind) == 11
                and pt > 30
                and bits & 2
                and math.hypot(eta - event["Electron_eta"][i], turn) < 0.1
            ):
                return True
        return False

    counts = np.zeros((2, len(EDGES) - 1))
    for event in (
        uproot.open(path)["Events"]
        .arrays(filter_name=["Electron_*", "TrigObj_*", "run", "lumi*"])
        .tolist()
    ):
        pt, eta, phi, charge, quality = (
            event[f"Electron_{x}"] for x in ("pt", "eta", "phi", "charge", "cutBased")
        )
        for tag, probe in permutations(range(len(pt)), 2):
            mass = math.sqrt(
                2
                * pt[tag]
                * pt[probe]
                * (math.cosh(eta[tag] - eta[probe]) - math.cos(phi[tag] - phi[probe]))
            )
            good = (
                pt[tag] > 35 and quality[tag] >= 4 and matched(event, tag) and quality[probe] >= 2
            )
            if good and charge[tag] != charge[probe] and 70 < mass < 110 and good_blocks(event):
                counts[
                    int(matched(event, probe)), np.searchsorted(EDGES, pt[probe], "right") - 1
                ] += 1
    return counts


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_pairs_equal_a_plain_loop_in_every_interface(shared, tmp_path):
    path = str(shared / "data/nanoaod/egamma_DYto2E.root")
    blocks = uproot.open(path)["Events"].arrays(["run", "luminosityBlock"], library="np")
    last = int(np.median(blocks["luminosityBlock"]))
    (tmp_path / "golden.json").write_text(
        json.dumps({str(run): [[1, last]] for run in set(blocks["run"].tolist())})
    )
    measurement = ct.Measurement(
        candidates=PAIRS,
        trigger=ct.PassFail("probe_ele30"),
        axes=hist.axis.Variable(EDGES, name="probe_pt"),
        cuts=["70 < pair_mass < 110", ct.LumiMask(tmp_path / "golden.json")],
    )
    counts = measurement.read(path, tree="Events")
    np.testing.assert_array_equal(
        counts.values, by_a_loop(path, lambda event: event["luminosityBlock"] <= last)
    )
    assert 100 < counts.values.sum() < by_a_loop(path, lambda _: True).sum()

    runner = processor.Runner(
        processor.IterativeExecutor(status=False), chunksize=400, metadata_cache={}
    )
    assert_same_counts(
        runner({"data": [path]}, ct.EfficiencyProcessor(measurement), treename="Events")["data"],
        counts,
    )
    lazy = NanoEventsFactory.from_root(
        {path: "Events"}, schemaclass=NanoAODSchema, mode="dask"
    ).events()
    assert_same_counts(measurement.fill(lazy).compute(scheduler="sync"), counts)


def test_flat_probes_on_the_command_line(shell, shared):
    path = shared / "data/egamma/photons.root"
    (shell.folder / "et.yaml").write_text("variables: [ph_et]\nbins: [[0, 40, 1e4]]")
    result = shell.result(
        "count", "--path", path, "--binning", "et.yaml", "--pass", "passingMVA122XV1wp80"
    )
    passed = uproot.open(path)["fitter_tree/passingMVA122XV1wp80"].array(library="np")
    assert result["efficiencies"]["pass"]["total"]["value"] == pytest.approx(passed.mean())
    assert sum(result["counts"]["fail"]["value"]) == (passed == 0).sum()
