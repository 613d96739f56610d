"""One sideband job through each interface, and from a server."""

import asyncio
import contextlib
import io
import sys
import threading
from functools import partial
from pathlib import Path

import numpy as np
from harness import TISTOS, Bench, best_time, in_turns, row
from runner_job import INTERFACES, counted

import coffea_tistos as ct
from coffea_tistos import cli

JOB = Path(__file__).with_name("runner_job.py")
LATENCY = 0.02


def processes(bench):
    for sample in ("0.1 M", "1 M", "20 M in 8 files", "2 M in 40 wide files"):
        paths, output = bench.toy_sample(sample), bench.folder / "ours.json"
        command = TISTOS, "sideband", *bench.flags("sideband", paths), "--output", output
        jobs = [(sys.executable, JOB, name, *paths) for name in INTERFACES]
        base, *runs = in_turns([command, *jobs], 8)
        cells = [f"command line {base.seconds:.2f} s"]
        for name, run in zip(INTERFACES, runs, strict=True):
            np.testing.assert_allclose(
                float(run.output.split()[-1]), ct.Result.load(output).tos.total.value
            )
            cells.append(f"{name} {run.seconds:.2f} s ({run.seconds / base.seconds:.2f}x)")
        others = [(*command, "--processes", 2), (sys.executable, JOB, "only reading", *paths)]
        pooled, alone = (f"{run.seconds:.2f} s" for run in in_turns(others, 3))
        row(sample, *cells, f"--processes 2 {pooled}", f"a Runner that only reads {alone}")


def warm(bench):
    paths = bench.toy_sample("20 M in 8 files")
    flags = *bench.flags("sideband", paths), "--output", bench.folder / "ours.json"
    ways = {"command line": lambda: cli.main(["sideband", *map(str, flags)])}
    ways |= {name: partial(counted, name, paths) for name in INTERFACES}
    with contextlib.redirect_stdout(io.StringIO()):
        rounds = [[best_time(way, 1) for way in ways.values()] for _ in range(7)]
    best = np.min(rounds, axis=0)
    cells = (f"{name} {s:.2f} s ({s / best[0]:.1f}x)" for name, s in zip(ways, best, strict=True))
    row("20 M in a warm process", *cells)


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
    url, outputs = (
        serve(bench.folder),
        [bench.folder / name for name in ("ours.json", "served.json")],
    )
    for name in ("1 M", "20 M in 8 files", "2 M in 40 wide files"):
        paths = bench.toy_sample(name)
        places = paths, [f"{url}/{path.relative_to(bench.folder)}" for path in paths]
        commands = [
            (TISTOS, "sideband", *bench.flags("sideband", own), "--output", output)
            for own, output in zip(places, outputs, strict=True)
        ]
        local, served = (run.seconds for run in in_turns(commands, 6))
        np.testing.assert_allclose(*(ct.Result.load(own).tos.total.value for own in outputs))
        row(name, f"local {local:.2f} s", f"served {served:.2f} s ({served / local:.1f}x)")


if __name__ == "__main__":
    bench = Bench(__doc__)
    for part in (processes, warm, remote):
        if bench.wants(part.__name__):
            part(bench)
