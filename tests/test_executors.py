"""Every way in gives the same counts."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import awkward as ak
import dask
import dask_awkward as dak
import numpy as np
import pytest
from coffea import processor
from coffea.dataset_tools import apply_to_fileset, preprocess
from coffea.nanoevents import BaseSchema, NanoEventsFactory
from distributed import Client, LocalCluster
from helpers import assert_same_counts, select, toy_measurement

import coffea_tistos as ct
from coffea_tistos import toys

MEASUREMENT = toy_measurement(
    background=ct.FitAndCount(toys.MODEL), cuts="B_ETA < 4.8", weights="1 / nPVs"
)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(2, mp_context=get_context("spawn")) as pool:
        yield pool


@pytest.fixture
def fileset(files):
    return {
        "up": {"files": dict.fromkeys(files[:0:-1], toys.TREE)},
        "down": {"files": {files[0]: toys.TREE}},
    }


def check(output, events):
    assert_same_counts(output["down"], MEASUREMENT.fill(select(events, slice(9000))))
    assert_same_counts(output["up"] + output["down"], MEASUREMENT.fill(events))


@pytest.mark.parametrize(
    ("name", "chunksize"), [("iterative", 4321), ("futures", 10**6), ("dask", 9000)]
)
def test_runner(name, chunksize, fileset, events, request):
    if name == "futures":
        executor = processor.FuturesExecutor(pool=request.getfixturevalue("pool"), status=False)
    elif name == "dask":
        executor = processor.DaskExecutor(client=request.getfixturevalue("client"), status=False)
    else:
        executor = processor.IterativeExecutor(status=False)
    runner = processor.Runner(executor, schema=BaseSchema, chunksize=chunksize, metadata_cache={})
    own = ct.EfficiencyProcessor(MEASUREMENT)
    check(runner(fileset, own, uproot_options=own.uproot_options), events)


def test_runner_and_read_know_a_file_as_the_same(files):
    runner = processor.Runner(
        processor.IterativeExecutor(status=False), schema=BaseSchema, metadata_cache={}
    )
    found = runner({"data": files[:1]}, ct.EfficiencyProcessor(MEASUREMENT), treename=toys.TREE)
    with pytest.raises(ct.InputError, match="counted twice"):
        found["data"] + MEASUREMENT.read(files[0])


@pytest.mark.parametrize("steps", [1, 3])
def test_dask_awkward_knows_which_entries_it_read(files, tmp_path, steps):
    def counted(*paths):
        where = dict.fromkeys(map(str, paths), toys.TREE)
        options = {"schemaclass": BaseSchema, "mode": "dask", "steps_per_file": steps}
        events = NanoEventsFactory.from_root(where, **options).events()
        return ct.EfficiencyProcessor(MEASUREMENT).process(events).compute(scheduler="sync")

    ledgers = counted(*files).ledger, MEASUREMENT.read(files).ledger
    ours, theirs = ({key: own.ranges for key, own in each.inputs.items()} for each in ledgers)
    assert ours == theirs
    with pytest.raises(ct.InputError, match="counted twice"):
        counted(files[0], shutil.copy(files[0], tmp_path / "copy.root"))


def test_runner_refuses_a_file_that_is_listed_twice(files):
    runner = processor.Runner(
        processor.IterativeExecutor(status=False), schema=BaseSchema, metadata_cache={}
    )
    with pytest.raises(Exception, match="counted twice"):
        runner({"data": files[:1] * 2}, ct.EfficiencyProcessor(MEASUREMENT), treename=toys.TREE)


def test_apply_to_fileset(fileset, events):
    with dask.config.set(scheduler="sync"):
        ready, _ = preprocess(fileset, step_size=5000)
        lazy = apply_to_fileset(ct.EfficiencyProcessor(MEASUREMENT), ready, schemaclass=BaseSchema)
        check(*dask.compute(lazy), events)


def test_lazy_fill_with_functions_weights_and_only_the_needed_branches(files, events):
    read = []
    lazy = NanoEventsFactory.from_root(
        dict.fromkeys(files, toys.TREE), schemaclass=BaseSchema, mode="dask"
    ).events()
    measurement = MEASUREMENT.replace(cuts=lambda events: events.B_ETA < 4.8, weights=())
    counts = measurement.fill(lazy, weight=1 / lazy.nPVs, selection=lazy.B_M > 0)
    assert_same_counts(counts.compute(scheduler="sync"), MEASUREMENT.fill(events))
    virtual = NanoEventsFactory.from_root(
        {files[0]: toys.TREE}, schemaclass=BaseSchema, access_log=read
    )
    MEASUREMENT.fill(virtual.events())
    assert set(events) - {entry.branch for entry in read} == {"isSignal"}


def test_lazy_jagged_candidates(events):
    lazy = dak.from_awkward(ak.unflatten(ak.Array(events), 3), npartitions=3)
    assert_same_counts(MEASUREMENT.fill(lazy).compute(scheduler="sync"), MEASUREMENT.fill(events))


def test_own_reader_on_threads_and_on_a_client(fileset, events, client, zfit):
    check(MEASUREMENT.read(fileset, threads=1), events)
    peak = zfit.pdf.Gauss(5280, 10, obs=zfit.Space("B_M", limits=toys.MASS_RANGE))
    check(MEASUREMENT.replace(background=ct.FitAndCount(peak)).read(fileset, client=client), events)
    assert not any(client.run(lambda: "tensorflow" in sys.modules).values())


@pytest.fixture(params=["iterative", "processes", "dask", "parsl"])
def executor(request, tmp_path):
    if request.param == "parsl":
        parsl = pytest.importorskip("parsl")
        threads = parsl.ThreadPoolExecutor(max_threads=2)
        with parsl.load(parsl.Config([threads], run_dir=str(tmp_path), initialize_logging=False)):
            yield processor.ParslExecutor(status=False)
    elif request.param == "dask":
        yield processor.DaskExecutor(client=request.getfixturevalue("client"), status=False)
    elif request.param == "processes":
        yield processor.FuturesExecutor(pool=request.getfixturevalue("pool"), status=False)
    else:
        yield processor.IterativeExecutor(status=False)


def test_read_on_coffeas_executors(executor, files, events, tmp_path, capfd):
    toys.write_tree(tmp_path / "friend.root", {"w": 1 / events["nPVs"]})
    with_friend = MEASUREMENT.replace(weights="w", cuts=lambda events: events.B_ETA < 4.8)
    counts = with_friend.read(files, friends=tmp_path / "friend.root", executor=executor)
    assert_same_counts(counts, MEASUREMENT.fill(events))

    content = Path(files[1]).read_bytes()
    (tmp_path / "bad.root").write_bytes(content[:200_000] + bytes(30_000) + content[230_000:])
    with_bad = [tmp_path / "bad.root", *files]
    with pytest.raises(ct.InputError, match=r"cannot read .*bad\.root"):
        MEASUREMENT.read(with_bad, executor=executor)
    assert_same_counts(MEASUREMENT.read(with_bad, executor=executor, skip_bad_files=True), counts)
    assert capfd.readouterr() == ("", "")

    study = ct.Study(datasets={"data": files}, measurements={"m": toy_measurement()})
    assert repr(study.run(executor=executor)) == repr(study.run())


class Failing(processor.IterativeExecutor):
    """Loses its last task, as TaskVine does when it gives up, once it has been given `after`."""

    after, seen = 0, []

    def __call__(self, items, function, accumulator):
        self.seen.extend(items if self.desc == "Processing" else ())
        return super().__call__(
            items[: -1 if len(self.seen) > self.after else None], function, None
        )


def test_large_settings_reach_every_dask_worker(client, files, events):
    table = np.random.default_rng(0).random(50_000)
    weighted = MEASUREMENT.replace(weights=lambda events: table[events["nPVs"]])
    assert_same_counts(weighted.read(files, client=client), weighted.fill(events))


def test_job_on_an_executor_never_comes_up_short_and_resumes(events, tmp_path, monkeypatch):
    for i in range(9):
        toys.write_tree(tmp_path / f"{i}.root", select(events, slice(i, None, 9)))
    options = {"checkpoint": tmp_path / "saved", "checkpoint_seconds": 0, "executor": Failing()}
    monkeypatch.setattr(Failing, "after", 4)
    with pytest.raises(OSError, match="finished 4 of 5 tasks"):
        MEASUREMENT.read(tmp_path / "*.root", **options)
    monkeypatch.setattr(Failing, "after", 99)
    Failing.seen.clear()
    assert_same_counts(MEASUREMENT.read(tmp_path / "*.root", **options), MEASUREMENT.fill(events))
    assert len(Failing.seen) == 5


def test_many_measurements_in_one_pass(files, events):
    measurements = {
        line: MEASUREMENT.replace(trigger=ct.TisTos("B", tis="Hlt1.*", tos=line))
        for line in (toys.LINE, toys.OTHER_LINE)
    }
    measurements["other cut"] = MEASUREMENT.replace(cuts=lambda events: events.B_ETA < 3)
    for name, counts in ct.read_counts(measurements, files).items():
        assert_same_counts(counts, measurements[name].fill(ak.Array(events)))


def test_killing_a_worker_changes_nothing(events, tmp_path):
    for i, rows in enumerate(np.array_split(np.arange(60_000), 40)):
        toys.write_tree(tmp_path / f"{i}.root", select(events, rows))
    address = [
        "--scheduler-file",
        str(tmp_path / "scheduler.json"),
        "--host",
        "127.0.0.1",
        "--no-dashboard",
    ]
    commands = [["scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0"]]
    commands += [
        ["worker", "--nthreads", "1", "--no-nanny", "--dashboard-address", "127.0.0.1:0"]
    ] * 2
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *c, *address], cwd=tmp_path, stderr=subprocess.DEVNULL
        )
        for c in commands
    ]
    victim, calls = processes[1].pid, tmp_path / "calls"

    def cut_that_kills(events):
        time.sleep(0.03)
        if os.getpid() == victim:
            with calls.open("a") as file:
                file.write("x")
            if calls.stat().st_size == 5:
                os.kill(victim, signal.SIGKILL)
        return events.B_ETA < 4.8

    try:
        with Client(scheduler_file=address[1], timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            counts = MEASUREMENT.replace(cuts=cut_that_kills).read(
                tmp_path / "*.root", client=client
            )
        assert processes[1].poll() == -signal.SIGKILL
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert_same_counts(counts, MEASUREMENT.fill(events))


def test_command_line_on_a_scheduler_and_on_processes(shell, files, client):
    local = shell.result(*shell.toy("sideband", files))
    for flags in (("--scheduler", client.scheduler.address), ("--processes", 2)):
        elsewhere = shell.result(*shell.toy("sideband", files, *flags))
        assert elsewhere["efficiencies"] == local["efficiencies"]
