"""The costs of coffea-tistos alone: variations, many lines, many bins, many files, and reports."""

import json
import pickle
import shutil
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import hist
import numpy as np
import uproot
from harness import TISTOS, Bench, best_time, row, timed, write_settings
from runner_job import BRANCHES, MEASUREMENT

import coffea_tistos as ct
from coffea_tistos import toys
from coffea_tistos.inputs.wide_trees import fast_zlib

PEAK = {
    "mean": [5279, 5260, 5300],
    "sigma": [10, 4, 30],
    "aL": [1.5, 0.5, 5],
    "nL": [3, 1, 30],
    "aR": [2, 0.5, 5],
    "nR": [5, 1, 30],
}


def only_reading(paths, branches):
    """Stock uproot, a file at a time so that nothing unpacks twice."""
    for path in paths:
        uproot.open(path, array_cache=None)[toys.TREE].arrays(filter_name=branches, library="np")


def filling(bench):
    paths = bench.toy_sample("20 M in 8 files")
    for method in (toys.SIDEBANDS, ct.FitAndCount(toys.MODEL)):
        measurement = MEASUREMENT.replace(background=method)
        times = [best_time(lambda n=n, m=measurement: m.read(paths, threads=n)) for n in (1, 2)]
        row(
            f"filling for {method.method}",
            f"{times[0]:.2f} s on one thread",
            f"{times[1]:.2f} s on two",
        )
    stock = best_time(lambda: only_reading(paths, BRANCHES))
    with fast_zlib():
        fast = best_time(lambda: only_reading(paths, BRANCHES))
    row("only reading", f"{fast:.2f} s", f"with uproot's default zlib {stock:.2f} s")


def warm(bench):
    for name in ("0.1 M", "1 M", "20 M in 8 files"):
        paths, cells = bench.toy_sample(name), []
        for method in (toys.SIDEBANDS, ct.FitAndCount(toys.MODEL), ct.SPlot(toys.MODEL)):
            own = MEASUREMENT.replace(background=method)
            cells.append(
                f"{method.method} {best_time(lambda m=own, p=paths: m.estimate(m.read(p))):.2f} s"
            )
        row(f"{name} in a warm process", *cells)


def fill_variations(n, path):
    """Prints the times of a fill from memory, and from a file as in a processor."""
    from coffea.analysis_tools import Weights
    from coffea.nanoevents import BaseSchema, NanoEventsFactory

    events, weights = toys.Toy().generate(1_000_000), Weights(1_000_000)
    nominal, varied = 1 + 0.1 * events["nPVs"], 1 + 0.2 * events["nPVs"]
    weights.add("pile-up", nominal)
    weights._modifiers = dict.fromkeys((f"v{i}Up" for i in range(n)), varied)  # one array for all

    def from_file():
        options = {
            "schemaclass": BaseSchema,
            "uproot_options": ct.EfficiencyProcessor(MEASUREMENT).uproot_options,
        }
        MEASUREMENT.fill_variations(
            NanoEventsFactory.from_root({path: toys.TREE}, **options).events(), weights
        )

    print(best_time(lambda: MEASUREMENT.fill_variations(events, weights)), best_time(from_file))


def variations(bench):
    (path,) = bench.toy_sample("1 M")
    runs = {n: timed(sys.executable, __file__, "--variations", n, path) for n in (0, 10, 100)}
    first, _, last = (np.array(own.output.split()[-2:], float) for own in runs.values())
    memory = (f"{n} in {own.gigabytes:.2f} GB" for n, own in runs.items())
    shares = "each {:.0%} of a fill from memory, {:.0%} from a file".format(
        *(last - first) / 100 / first
    )
    row("Weight variations of 1 M", *memory, shares)


def many_lines(bench):
    def make(seed):
        events, rng = toys.Toy().generate(2_000_000, seed), np.random.default_rng(seed)
        for i in range(50):
            tis, tos = rng.random((2, 2_000_000)) < [[0.2], [0.5]]
            events |= {
                f"B_L{i}xDecision_TIS": tis,
                f"B_L{i}xDecision_TOS": tos,
                f"L{i}xDecision": tis | tos,
            }
        return events

    paths = bench.sample("lines", 1, make)
    lines = {
        f"L{i}x": MEASUREMENT.replace(trigger=ct.TisTos("B", tis=f"L{i}x", tos=f"L{i}x"))
        for i in range(50)
    }
    branches = ["*xDecision*", "B_M", "B_PT", "B_ETA"]
    own, reading = (
        best_time(lambda: ct.read_counts(lines, paths, threads=1)),
        best_time(fast_zlib()(lambda: only_reading(paths, branches))),
    )
    row(
        "50 lines on one thread",
        f"{own:.2f} s",
        f"only reading {reading:.2f} s",
        f"{own / reading:.1f}x",
    )


def adjusting(bench):
    from many_variables import MEASUREMENT as ADJUSTED, generate

    paths = [bench.folder / f"seven{i}.root" for i in range(8)]
    for seed, path in enumerate(paths):
        if not path.exists():
            toys.write_tree(path, generate(2_500_000, seed))
    branches = ["B_*", *ADJUSTED.adjust_for]
    with ThreadPoolExecutor(2) as pool, fast_zlib():
        reading = best_time(lambda: [*pool.map(lambda path: only_reading([path], branches), paths)])
    own = best_time(lambda: ADJUSTED.read(paths))
    row("20 M, adjusted for seven variables", f"{own:.2f} s", f"only reading {reading:.2f} s")
    plain = ADJUSTED.replace(adjust_for=())
    checked = best_time(lambda: plain.read(paths[0]), 7)
    with mock.patch("coffea_tistos.processor.tasks.MAX_CHECKED_FILES", 0):
        row("the default checks", f"{checked - best_time(lambda: plain.read(paths[0]), 7):.2f} s")


def many_fits(bench):
    rng = np.random.default_rng(0)
    events = toys.Toy().generate(10_000_000)
    tail = events["isSignal"] & (rng.random(10_000_000) < 0.1)
    events["B_M"] += tail * (rng.exponential(8, 10_000_000) - rng.exponential(20, 10_000_000))
    components = toys.MODEL.components | {"signal": {"function": "CrystalBall", "parameters": PEAK}}
    axes = (
        hist.axis.Regular(100, 2000, 20_000, name="B_PT"),
        hist.axis.Regular(20, 2, 5, name="B_ETA"),
    )
    measurement = MEASUREMENT.replace(
        axes=axes, background=ct.FitAndCount(toys.MODEL.replace(components=components))
    )
    counts, results = measurement.fill(events), []
    ct.estimate(counts.rebin({"B_PT": None, "B_ETA": None}), ct.SPlot(toys.MODEL))  # loads zfit
    seconds = best_time(lambda: results.append(measurement.estimate(counts)), 1)
    fits = results[0].fits
    converged, retried = np.sum([(fit.converged, fit.minimiser == "zfit") for fit in fits], axis=0)
    outcome = f"{converged} of {len(fits)} converged, {retried} by zfit"
    row("2,000 bins, double-sided Crystal Ball", f"{seconds:.1f} s", outcome)
    chunk = measurement.fill({name: column[:400_000] for name, column in events.items()})
    sizes = (f"{len(pickle.dumps(part)) / 1e6:.1f} MB" for part in (chunk, counts))
    row(
        "their counts on the wire, of 0.4 M and of 10 M",
        *sizes,
        f"adding takes {best_time(lambda: counts + chunk):.3f} s",
    )


def copies(paths, folder, times):
    """Another UUID makes each copy count as a file of its own."""
    folder.mkdir(exist_ok=True)
    for i, path in enumerate(paths * times):
        with uproot.open(path) as file:
            own = file.file.uuid.bytes
        (folder / f"{i}.root").write_bytes(path.read_bytes().replace(own, uuid.uuid4().bytes, 1))
    return [folder / "*.root"]


def growth(bench):
    def measure(label, paths, methods=("sideband", "fit-count")):
        runs = [
            timed(TISTOS, m, *bench.flags(m, paths), "--output", bench.folder / "ours.json")
            for m in methods
        ]
        if json.loads((bench.folder / "ours.json").read_text())["record"]["skipped"]:
            raise SystemExit("the copies were taken for the same file")
        row(
            label,
            *(
                f"{m} {run.seconds:.1f} s, {run.gigabytes:.2f} GB"
                for m, run in zip(methods, runs, strict=True)
            ),
        )

    paths, scratch = bench.toy_sample("20 M in 8 files"), bench.folder / "copies"
    measure("20 M", paths)
    measure("200 M in 80 files", copies(paths, scratch, 10))
    shutil.rmtree(scratch)
    measure("20 M in 400 wide files", copies(bench.toy_sample("2 M in 40 wide files"), scratch, 10))
    shutil.rmtree(scratch)
    for n_pt, n_eta, methods in ((50, 10, ("sideband", "fit-count")), (1000, 100, ("sideband",))):
        axes = (
            hist.axis.Regular(n_pt, 2000, 25_000, name="B_PT"),
            hist.axis.Regular(n_eta, 2, 5, name="B_ETA"),
        )
        write_settings(bench.folder, axes)
        measure(f"20 M in {n_pt * n_eta:,} bins", paths, methods)
    write_settings(bench.folder, toys.AXES)


def report(bench):
    flags = (
        *bench.flags("fit-count", bench.toy_sample("1 M")),
        "--output",
        bench.folder / "ours.json",
    )
    plain, shown = (
        timed(TISTOS, "fit-count", *flags, *more, repeats=3).seconds
        for more in ((), ("--report", bench.folder / "report.html"))
    )
    row("50 fits", f"{plain:.2f} s", f"with --report {shown:.2f} s ({shown / plain - 1:+.0%})")
    axes = (
        hist.axis.Regular(15, 2000, 17_000, name="B_PT"),
        hist.axis.Regular(10, 2, 5, name="B_ETA"),
    )
    measurement = MEASUREMENT.replace(axes=axes, background=ct.FitAndCount(toys.MODEL))
    result = measurement.estimate(measurement.read(bench.toy_sample("1 M")))
    seconds = best_time(lambda: result.report(bench.folder / "report.html"), 1)
    row(f"a report with {len(result.fits)} fit plots of 4 cells", f"{seconds:.1f} s")


def cluster(bench):
    from distributed import Client, LocalCluster

    paths = bench.toy_sample("20 M in 8 files")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    measurement = MEASUREMENT.replace(background=ct.FitAndCount(toys.MODEL))
    with LocalCluster(n_workers=2, **options) as own, Client(own) as client:
        row(
            "20 M on two dask workers",
            f"{best_time(lambda: measurement.read(paths, client=client)):.2f} s",
        )
        wide = bench.toy_sample("2 M in 40 wide files")
        row(
            "40 wide files on two dask workers",
            f"{best_time(lambda: measurement.read(wide, client=client)):.2f} s",
        )
        many = copies(bench.toy_sample("0.1 M"), bench.folder / "many", 1000)
        seconds = best_time(lambda: measurement.read(many, client=client), 1)
        row("100 M in 1,000 files on two dask workers", f"{seconds:.1f} s")
        shutil.rmtree(bench.folder / "many")


if __name__ == "__main__":
    if sys.argv[1] == "--variations":
        fill_variations(int(sys.argv[2]), sys.argv[3])
    else:
        bench = Bench(__doc__)
        for part in (
            filling,
            warm,
            variations,
            many_lines,
            adjusting,
            growth,
            cluster,
            many_fits,
            report,
        ):
            if bench.wants(part.__name__):
                part(bench)
