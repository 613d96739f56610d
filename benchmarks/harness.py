"""Samples, settings files and whole-process timing for the benchmarks."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import psutil

from coffea_tistos import toys

TISTOS = str(Path(sys.executable).with_name("tistos"))
PEER_SCRIPT = Path(__file__).with_name("peer.py")


@dataclass(frozen=True)
class Run:
    seconds: float
    gigabytes: float
    output: str


def timed(*command, repeats=1, cwd=None):
    return in_turns([command], repeats, cwd)[0]


def in_turns(commands, repeats, cwd=None):
    """The best time of each, and the peak memory of its process and that one's children.

    Taking turns, they all meet the machine's slow spells. Watching the memory takes from the two
    cores, so only the first round does.
    """
    rounds = [[once(own, cwd, watched=not i) for own in commands] for i in range(repeats)]
    each = zip(*rounds, strict=True)
    return [replace(runs[0], seconds=min(run.seconds for run in runs)) for runs in each]


def once(command, cwd, *, watched):
    with tempfile.TemporaryFile("w+") as log:
        start, peak = time.perf_counter(), 0
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, cwd=cwd)
        while watched and process.poll() is None:
            peak = max(peak, resident(psutil.Process(process.pid)))
            time.sleep(0.05)
        process.wait()
        seconds = time.perf_counter() - start
        log.seek(0)
        run = Run(seconds, peak / 1e9, log.read())
    if process.returncode:
        raise SystemExit(f"{command[:3]} failed:\n{run.output[-2000:]}")
    return run


def resident(process):
    try:
        return sum(own.memory_info().rss for own in (process, *process.children()))
    except psutil.NoSuchProcess:
        return 0


def best_time(work, repeats=3):
    def seconds():
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(seconds() for _ in range(repeats))


class Bench:
    def __init__(self, description, **more):
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--peer", type=Path, help="the environment of ROOT and TriggerCalib")
        parser.add_argument("--data", type=Path, required=True, help="a scratch folder")
        parser.add_argument("only", nargs="*", help="run only the parts whose names contain these")
        for name, default in more.items():
            parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default)
        self.options = parser.parse_args()
        self.folder = self.options.data.resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        write_settings(self.folder, toys.AXES)

    def wants(self, name):
        return not self.options.only or any(part in name for part in self.options.only)

    def peer(self, program, *arguments):
        prefix = self.options.peer
        activated = f"PATH={prefix}/bin:{os.environ['PATH']}", f"CONDA_PREFIX={prefix}"
        return "env", *activated, prefix / "bin" / program, *arguments

    def peer_script(self, *arguments):
        return self.peer("python", PEER_SCRIPT, *arguments)

    def sample(self, name, n_files, make, padding=0):
        """ROOT-written files of `make(seed)`, which are kept for the next run."""
        paths = [self.folder / name / f"{i}.root" for i in range(n_files)]
        paths[0].parent.mkdir(exist_ok=True)
        if missing := [path.with_suffix(".npz") for path in paths if not path.exists()]:
            for path in missing:
                np.savez(path, **make(int(path.stem)))
            timed(*self.peer_script("write", padding, *missing))
        return paths

    def toy_sample(self, name):
        n_files, size, padding = SAMPLES[name]
        folder = "".join(filter(str.isalnum, name))
        return self.sample(
            folder, n_files, lambda seed: toys.Toy().generate(size, [size, seed]), padding
        )

    def flags(self, method, paths):
        """The same for both programs."""
        described = (
            ("--sideband", "sideband.yaml")
            if method == "sideband"
            else ("--fit-description", "model.yaml")
        )
        lines = "--particle", "B", "--tos", toys.LINE, "--tis", toys.LINE, toys.OTHER_LINE
        data = "--path", *paths, "--tree", toys.TREE, "--binning", self.folder / "binning.yaml"
        return *data, *lines, described[0], self.folder / described[1]


SAMPLES = {
    "0.1 M": (1, 100_000, 0),
    "1 M": (1, 1_000_000, 0),
    "20 M in 8 files": (8, 2_500_000, 0),
    "2 M in 40 wide files": (40, 50_000, 1000),
}


def write_settings(folder, axes, sidebands=toys.SIDEBANDS):
    components = {
        name: {
            "function": shape.function,
            "parameters": {k: [p.start, p.low, p.high] for k, p in shape.parameters.items()},
        }
        for name, shape in toys.MODEL.components.items()
    }
    files = {
        "binning": {"variables": [a.name for a in axes], "bins": [a.edges.tolist() for a in axes]},
        "sideband": sidebands.model_dump(include={"variable", "signal", "sidebands"}),
        "model": {
            "data": {"variable": "B_M", "range": toys.MASS_RANGE},
            "model": {"components": components},
        },
    }
    for name, content in files.items():
        (folder / f"{name}.yaml").write_text(json.dumps(content))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
