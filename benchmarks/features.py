"""Each feature against the reading of its branches; reports, variations, and servers."""

import asyncio
import sys
import threading

import hist
import numpy as np
import uproot
from harness import TISTOS, Bench, best_time, row, timed
from pairs_job import PAIRS
from probes import nanoaod
from scaling import MEASUREMENT

import coffea_tistos as ct
from coffea_tistos import toys
from coffea_tistos.inputs import chunks
from coffea_tistos.inputs.wide_trees import fast_zlib

LATENCY = 0.02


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


def serve(folder):
    """On the loopback interface, with ranges. Returns its URL."""
    from aiohttp import web

    async def answer(request):
        await asyncio.sleep(LATENCY)
        return web.FileResponse(folder / request.match_info["path"])

    async def start():
        application = web.Application()
        application.router.add_get("/{path:.*}", answer)
        await (runner := web.AppRunner(application)).setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}"

    url = (loop := asyncio.new_event_loop()).run_until_complete(start())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return url


def remote(bench):
    url, output = serve(bench.folder), bench.folder / "ours.json"
    for name in ("1 M", "20 M in 8 files", "2 M in 40 wide files"):
        paths, found = bench.toy_sample(name), []
        for own in (paths, [f"{url}/{path.relative_to(bench.folder)}" for path in paths]):
            run = timed(
                TISTOS, "sideband", *bench.flags("sideband", own), "--output", output, repeats=3
            )
            found.append((run.seconds, ct.Result.load(output).tos.total.value))
        (local, first), (served, second) = found
        np.testing.assert_allclose(first, second)
        row(name, f"local {local:.2f} s", f"served {served:.2f} s ({served / local:.1f}x)")


def against_reading(name, work, small, large):
    """The reading is stock uproot's with libdeflate, of the branches that the work asked for."""
    asked, read, cells = set(), chunks.Chunk._read, []

    def only_reading(paths):
        for path in paths:
            with uproot.open(path, array_cache=None) as file, fast_zlib():
                tree = file["Events" if "Events" in file else toys.TREE]
                for _ in tree.iterate(sorted(asked), step_size=500_000):
                    pass

    chunks.Chunk._read = lambda self, branch: asked.add(branch) or read(self, branch)
    work(small)
    chunks.Chunk._read = read
    for paths in (small, large):
        own, reading = (best_time(lambda f=f, p=paths: f(p), 2) for f in (work, only_reading))
        cells.append(f"{own:.2f} s ({own / reading:.1f}x)")
    row(name, *cells)


def features(bench):
    flat, events = (
        (bench.toy_sample("1 M"), bench.toy_sample("20 M in 8 files")[:4]),
        nanoaod(bench, 10),
    )
    nano, result = (events[:1], events), MEASUREMENT.estimate(MEASUREMENT.read(flat[0]))
    legs = {"legs": [["B_PT", "B_ETA"], ["B_PT", "7 - B_ETA"]], "combine": "any"}
    ratio = ct.scale_factor(result.tos, MEASUREMENT.estimate(MEASUREMENT.read(flat[1][0])).tos)
    curve, friend = ct.fit_turn_on(result.tos, "logistic"), bench.folder / "friend.root"
    photons = {
        name: {"files": events[0], "cuts": f"Photon_cutBased == {x}"}
        for name, x in (("signal", 2), ("background", 0))
    }
    inputs = ["Photon_sieie", "Photon_r9", "Photon_hoe", "Photon_pfChargedIso"]
    model = (
        ct.Training(
            **photons,
            candidates="Photon",
            variables=inputs,
            max_candidates=20_000,
            xgboost={"trees": 50},
        )
        .run()
        .classifier
    )
    axis = hist.axis.Regular(20, 0, 200, name="sum(Photon_pt[Photon_pt > 20])")
    jobs = {
        "Sidebands": (MEASUREMENT.read, flat),
        "With subsamples": (MEASUREMENT.replace(subsamples=True).read, flat),
        "With an event id": (MEASUREMENT.replace(event_id="floor(1e9 * B_ETA)").read, flat),
        "With adjust_for": (MEASUREMENT.replace(adjust_for="nPVs").read, flat),
        "Applying a map": (lambda p: ct.apply_map(result.tos, p).average, flat),
        "A two-leg weight": (lambda p: ct.apply_map(ratio, p, **legs).average, flat),
        "Writing it as a friend": (lambda p: ct.apply_map(ratio, p, **legs, friend=friend), flat),
        "Applying a curve": (lambda p: ct.apply_map(curve, p).average, flat),
        "Pairs with trigger matching": (PAIRS.read, nano),
        "A sum over a collection": (
            ct.Measurement(trigger=ct.PassFail("PV_npvs > 25"), axes=axis).read,
            nano,
        ),
        "Scoring photons with 50 trees": (model.score, nano),
    }
    row("Work", "1 M candidates, or 0.5 M events", "Ten times that")
    for name, (work, sizes) in jobs.items():
        against_reading(name, work, *sizes)


if __name__ == "__main__":
    if sys.argv[1] == "--variations":
        fill_variations(int(sys.argv[2]), sys.argv[3])
    else:
        bench = Bench(__doc__)
        for part in (report, variations, remote, features):
            if bench.wants(part.__name__):
                part(bench)
