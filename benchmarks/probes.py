"""Tag and probe as whole processes, beside RooFit, RDataFrame and egamma-tnp."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
from harness import TISTOS, Bench, best_time, in_turns, row, timed
from peer_probes import ETA_EDGES, PT_EDGES

import coffea_tistos as ct

PEER = Path(__file__).with_name("peer_probes.py")
EXAMPLE = Path(__file__).parents[1] / "examples/z_scale_factors.yaml"
AXES = [{"name": "pt", "edges": PT_EDGES}, {"name": "eta", "edges": ETA_EDGES}]


def printed(run):
    return np.array(json.loads(run.output.splitlines()[-1]))


def nanoaod(bench, n_files=4):
    paths = [bench.folder / f"nano{i}.root" for i in range(n_files)]
    for seed, path in ((seed, path) for seed, path in enumerate(paths) if not path.exists()):
        events = ct.toys.nanoaod(500_000, seed)
        events["HLT_Ele30_WPTight_Gsf"] = events.pop("HLT_Ele30")
        ct.toys.write_tree(first := path.with_suffix(".first.root"), events, "Events")
        timed(*bench.peer("python", PEER, "rewrite", first))
        first.unlink()
    return paths


def electron_pairs(bench):
    paths = nanoaod(bench)
    peers = {"RDataFrame": bench.peer("python", PEER, "rdataframe")}
    if folder := bench.options.egamma:
        peers["egamma-tnp"] = "env", f"PYTHONPATH={folder}", sys.executable, PEER, "egamma"
    commands = (sys.executable, PEER.with_name("pairs_job.py")), *peers.values()
    own, *runs = in_turns([(*command, *paths) for command in commands], 8)
    row("Electron pairs of 2 M events", f"{own.seconds:.2f} s")
    for name, peer in zip(peers, runs, strict=True):
        np.testing.assert_allclose(printed(peer), printed(own), rtol=1e-3)
        row(name, f"{peer.seconds:.2f} s", f"{peer.seconds / own.seconds:.1f}x")


def z_files(bench):
    def make(seed):
        events = ct.toys.z_probes(1_000_000, simulated=bool(seed))
        return events | {"nPV": events["nPV"].astype(np.int32)}

    return bench.sample("z", 2, make)


def z_study(bench):
    from coffea_tistos.settings.loading import read_settings

    study = read_settings(EXAMPLE)
    for dataset, path in zip(study["datasets"].values(), z_files(bench), strict=True):
        dataset["files"] = str(path)
    study["measurements"]["identification"]["axes"] = AXES
    return study


def templates(bench):
    (data, simulation), folder = z_files(bench), bench.folder
    model = z_study(bench)["measurements"]["identification"]["background"]["model"]
    (folder / "z_model.yaml").write_text(json.dumps(model))
    (folder / "z_bins.yaml").write_text(
        json.dumps({"variables": ["pt", "eta"], "bins": [PT_EDGES, ETA_EDGES]})
    )
    flags = (
        "--path",
        data,
        "--simulation",
        simulation,
        "--data-cut",
        "!sameSign",
        "--pass",
        "passes",
    )
    flags += "--binning", folder / "z_bins.yaml", "--fit-description", folder / "z_model.yaml"
    own = timed(TISTOS, "fit-count", *flags, "--output", folder / "z.json", repeats=4)
    peer = timed(*bench.peer("python", PEER, "roofit", data, simulation), repeats=2)
    found = ct.Result.load(folder / "z.json").passing
    if (distance := np.nanmedian(abs(found.value.ravel() - printed(peer)))) > 0.02:
        raise SystemExit(f"the answers differ by {distance:.3f}")
    times = f"{own.seconds:.2f} s", f"RooFit {peer.seconds:.1f} s"
    row(
        "45 bins of templates",
        *times,
        f"{peer.seconds / own.seconds:.1f}x",
        f"{distance:.4f} apart",
    )
    measurement = ct.Measurement(
        trigger=ct.PassFail("passes"), axes=AXES, background=ct.FitAndCount(model), cuts="!sameSign"
    )
    warm = best_time(
        lambda: measurement.estimate(
            measurement.read(data), simulation=measurement.read(simulation)
        )
    )
    row("once zfit is loaded", f"{warm:.2f} s", f"{peer.seconds / warm:.0f}x")


def cms_study(bench):
    study = z_study(bench)
    own = study["measurements"]["identification"]
    own["axes"] = [{"name": "pt", "edges": [*PT_EDGES[:-1], 80, 200]}, AXES[1]]
    own["variations"]["tag"] = {"more_cuts": "nPV < 38"}
    (path := bench.folder / "cms.yaml").write_text(json.dumps(study))
    runs = []
    for _ in range(3):
        shutil.rmtree(bench.folder / "cms-results", ignore_errors=True)
        runs.append(timed(TISTOS, "run", path).seconds)
    row("A CMS study: 50 bins, four variations, with its report", f"{min(runs):.1f} s")


if __name__ == "__main__":
    bench = Bench(__doc__, egamma="")
    for part in (electron_pairs, cms_study, templates):
        if bench.wants(part.__name__):
            part(bench)
