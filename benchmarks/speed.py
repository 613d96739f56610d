"""Whole processes side by side with TriggerCalib and TMVA, on the same ROOT-written files."""

import json
import sys

import numpy as np
from harness import SAMPLES, TISTOS, Bench, in_turns, row, timed

from coffea_tistos import Result

PEER_COMMANDS = {"fit-count": "triggercalib.fit_and_count", "sweights": "triggercalib.sweights"}


def against_triggercalib(bench, name, method):
    paths, ours, theirs = (
        bench.toy_sample(name),
        bench.folder / "ours.json",
        bench.folder / "peer.root",
    )
    flags = bench.flags(method, paths)
    job = TISTOS, method, *flags, "--output", ours
    if method == "sideband":
        own, peer = in_turns([job, bench.peer_script("sideband", bench.folder, theirs, *paths)], 6)
    else:
        own = timed(*job, repeats=4)
        command = bench.peer(PEER_COMMANDS[method], *flags, "--output", theirs, "--min-entries", 0)
        runs = [timed(*command, "--threads", threads, cwd=bench.folder) for threads in (1, 2)]
        peer = min(runs, key=lambda run: run.seconds)
    timed(*bench.peer_script("dump", theirs))
    expected = json.loads(theirs.with_suffix(".json").read_text())["tos_efficiency_B_PT_B_ETA"][0]
    tos = Result.load(ours).tos
    distance = np.median(np.abs(tos.value.ravel() - expected) / tos.error.ravel())
    if distance > (1e-6 if method == "sideband" else 0.3):
        raise SystemExit(f"{name}, {method}: the answers differ by {distance:.2g} sigma")
    times = (f"{run.seconds:.2f} s, {run.gigabytes:.2f} GB" for run in (own, peer))
    row(name, method, *times, f"{peer.seconds / own.seconds:.1f}x", f"{distance:.2f}")


def showers(seed, n=100_000):
    """Twelve correlated inputs. The classes differ in means, in widths and in one interaction."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(12, n))
    if seed == 0:
        z[:4] += np.array([[0.7], [0.5], [0.3], [0.2]])
        z[4:7] *= 0.7
        z[7] = 0.8 * z[7] + 0.5 * z[8] * z[9]
    mixed = z + 0.3 * np.roll(z, 1, axis=0)
    return {f"x{i}": column.astype(np.float32) for i, column in enumerate(mixed)}


def against_tmva(bench):
    signal, background = bench.sample("showers", 2, showers)
    variables, output = [f"x{i}" for i in range(12)], bench.folder / "bdt"
    command = TISTOS, "train", "--signal", signal, "--background", background, "--output", output
    own = timed(*command, "--variables", *variables, "--no-report", repeats=4)
    with_report = timed(*command, "--variables", *variables, repeats=2)
    auc = json.loads((output / "metrics.json").read_text())["auc"]
    row(
        "tistos train",
        f"{own.seconds:.1f} s",
        f"AUC {auc:.4f}",
        f"{with_report.seconds:.1f} s with the report",
    )
    peer = timed(*bench.peer_script("tmva", signal, background, *variables), cwd=bench.folder)
    row(
        "TMVA",
        f"{peer.seconds:.0f} s",
        f"AUC {float(peer.output.split()[-1]):.4f}",
        f"{peer.seconds / own.seconds:.1f}x",
    )


if __name__ == "__main__":
    bench = Bench(__doc__)
    row("Work", "Method", "coffea-tistos", "TriggerCalib", "Ratio", "Median difference / sigma")
    for name in SAMPLES:
        for method in ["sideband"] if "wide" in name else ["sideband", *PEER_COMMANDS]:
            if bench.wants(f"{name} {method}"):
                against_triggercalib(bench, name, method)
    if bench.wants("floors"):
        row("tistos --help", f"{timed(TISTOS, '--help', repeats=5).seconds:.2f} s")
        loading = "import os; from coffea_tistos.fit import load_zfit; load_zfit(); os._exit(0)"
        row("importing zfit", f"{timed(sys.executable, '-c', loading, repeats=4).seconds:.2f} s")
    if bench.wants("tmva"):
        against_tmva(bench)
