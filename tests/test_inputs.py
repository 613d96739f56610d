"""Files as analysts have them, and faults."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import awkward as ak
import hist
import numpy as np
import pytest
import uproot
from helpers import FIRED, SHARED, TIS, TOS, assert_same_counts, probes, select, toy_measurement
from hypothesis import given, settings, strategies as st

import coffea_tistos as ct
from coffea_tistos import toys
from coffea_tistos.inputs.root_trees import trees_in
from coffea_tistos.inputs.wide_trees import SelectiveClasses, skipped_branches
from coffea_tistos.processor import job
from coffea_tistos.processor.execution import Execution
from coffea_tistos.processor.job import Job
from coffea_tistos.settings import Dataset

MEASUREMENT = toy_measurement()
REAL_FILES = sorted(str(path.relative_to(SHARED)) for path in SHARED.glob("data/*/*.root"))


@pytest.mark.parametrize("path", REAL_FILES or ["absent"])
def test_selective_opening_equals_stock_uproot(shared, path):
    stock = uproot.open(shared / path)
    for name in trees_in(stock):
        if not isinstance(stock[name], uproot.TTree):
            continue
        names = stock[name].keys(recursive=False)
        for wanted in (set(names[-1:]), set(names[3::7]), set(names[1::50])):
            tree = uproot.open(shared / path, custom_classes=SelectiveClasses(wanted.__contains__))[
                name
            ]
            assert {*tree.keys(recursive=False), *skipped_branches(tree)} == set(names)
            assert len(skipped_branches(tree)) > len(names) - len(wanted) - 10
            # Stock uproot cannot read a split object whole.
            for branch in (name for name in wanted if not tree[name].branches):
                found, expected = tree[branch].array(), stock[name][branch].array()
                assert ak.array_equal(found, expected, equal_nan=True)


def test_formats_mix_in_one_job(events, tmp_path):
    parts = [select(events, np.arange(i, 60_000, 4)) for i in range(4)]
    toys.write_tree(tmp_path / "tree.root", parts[0])
    with uproot.recreate(tmp_path / "rntuple.root") as file:
        file.mkrntuple("Events", parts[1])
    ak.to_parquet(ak.Array(parts[2]), tmp_path / "table.parquet", row_group_size=4000)
    ak.to_dataframe(ak.Array(parts[3])).to_csv(tmp_path / "table.csv", index=False)
    assert_same_counts(MEASUREMENT.read(tmp_path / "*"), MEASUREMENT.fill(events))


def test_ways_to_list_files(files, events, tmp_path):
    shutil.copy(files[0], tmp_path / "copy.root")
    (tmp_path / "link.root").symlink_to(files[1])
    (tmp_path / "files.txt").write_text(
        "\r\n".join(["# 2018", "link.root", "", *files]), "utf-8-sig"
    )
    for listed in (
        Path(files[0]).with_name("part*.root"),
        [f"{path}:{toys.TREE}" for path in files],
        [*files, files[2], tmp_path / "copy.root"],
        tmp_path / "files.txt",
    ):
        counts = MEASUREMENT.read(listed)
        assert_same_counts(counts, MEASUREMENT.fill(events))
    assert "it is the same file as" in MEASUREMENT.estimate(counts).notes[0]


def test_fileset_on_the_command_line(shell, files):
    fileset = {
        "up": {"files": files[:2], "treename": toys.TREE},
        "down": {"files": {files[2]: toys.TREE}},
    }
    Path("fileset.json").write_text(json.dumps(fileset))
    result = shell.result(*shell.toy("count", ["fileset.json"]))
    assert result["datasets"]["down"]["record"]["flow"]["read"] == 25_000
    assert (
        result["counts"]["tis"]["value"]
        == shell.result(*shell.toy("count", files))["counts"]["tis"]["value"]
    )


def test_every_form_of_coffea_fileset(files, events):
    from coffea.dataset_tools import max_chunks, preprocess
    from coffea.dataset_tools.filespec import DataGroupSpec

    plain = {"data": {"files": dict.fromkeys(files, toys.TREE), "metadata": {"year": 2018}}}
    ready, _ = preprocess(DataGroupSpec(plain), step_size=3000, scheduler="sync")
    for fileset in (
        ready,
        ready.model_dump(),
        DataGroupSpec(plain),
        {"data": dict.fromkeys(files, toys.TREE)},
        {"data": {"files": files, "treename": toys.TREE, "preload": ["B_PT"]}},
    ):
        assert_same_counts(MEASUREMENT.read(fileset)["data"], MEASUREMENT.fill(events))
    assert_same_counts(MEASUREMENT.read(ready["data"]), MEASUREMENT.fill(events))
    first = MEASUREMENT.read(max_chunks(ready, 2))["data"]
    assert_same_counts(first, MEASUREMENT.fill(select(events, slice(6000))))


@given(st.lists(st.integers(0, 9500), unique=True, min_size=2, max_size=8), st.randoms())
@settings(max_examples=15)
def test_steps_of_a_fileset_are_what_is_read(files, events, ends, random):
    steps = np.sort(ends[: len(ends) // 2 * 2]).reshape(-1, 2).tolist()
    random.shuffle(steps)
    fileset = {"data": {"files": {files[0]: {"object_path": toys.TREE, "steps": steps}}}}
    rows = np.concatenate([np.arange(9000)[start:stop] for start, stop in steps])
    assert_same_counts(MEASUREMENT.read(fileset)["data"], MEASUREMENT.fill(select(events, rows)))


def test_steps_may_split_a_file_between_datasets_but_not_overlap(files):
    def dataset(*steps, key="steps"):
        return {"files": {files[0]: {"object_path": toys.TREE, key: steps}}}

    halves = {"early": dataset([0, 1000]), "late": dataset([1000, 2500])}
    assert ct.estimate(MEASUREMENT.read(halves)).record.flow.read == 2500
    outcome = ct.Study(datasets=halves, measurements={"m": MEASUREMENT}).run()
    assert outcome.result("m").datasets["late"].record.flow.read == 1500
    for bad, message in (
        (dataset([0, 1000], [999, 2000]), "counted twice"),
        (dataset([9, 1]), "ends before it starts"),
        (dataset([0, 1], key="step"), "nearest: steps"),
    ):
        with pytest.raises(ct.InputError, match=message):
            MEASUREMENT.read({"data": bad})


def test_only_our_own_reading_changes_uproots_decompressor(files):
    def library():
        return uproot.compression._decompress_ZLIB.library

    during = set()
    MEASUREMENT.replace(cuts=lambda events: during.add(library()) or True).read(files)
    assert (during, library()) == ({"deflate"}, "zlib")


def test_file_in_two_summed_datasets_is_refused(files):
    with pytest.raises(ct.InputError, match="counted twice"):
        ct.estimate(MEASUREMENT.read({"up": files[:2], "down": files[1:]}))


def test_dataset_that_a_fileset_names_twice_is_refused(shell):
    Path("fileset.json").write_text('{"up": ["a.root"], "up": ["b.root"]}')
    assert "up repeats" in shell.error(*shell.toy("count", ["fileset.json"], "--output", "r.json"))


def test_real_files(shared):
    data = shared / "data"
    jpsi = probes("PassingProbeTrackingMuon", "ProbeMuon_Pt", [0, np.inf])
    counts = jpsi.read(data / "cms_jpsi/*.root", tree="demo/AnalysisTree")
    assert counts.values.ravel().tolist() == [124, 7120]
    assert len(counts.ledger.inputs) == 80
    batches = [jpsi.read(path, tree="demo/AnalysisTree") for path in data.glob("cms_jpsi/*.root")]
    assert_same_counts(sum(batches), counts)

    codecs = [
        probes("Q1 > 0", "M", [0, 90, 200]).read(path) for path in data.glob("formats/*Zmumu*")
    ]
    assert [counts.values.sum() for counts in codecs] == [2304] * 5

    electrons = uproot.open(data / "egamma/electrons.root")["Events"]
    counts = probes("cutBased >= 4", "el_pt", [0, np.inf]).read(data / "egamma/electrons.root")
    assert counts.values[-1, 0] == ak.sum(electrons["cutBased >= 4"].array())

    muons = ["nano_dimuon.root:Events", "nano_dimuon_rntuple.root", "nano_dimuon.parquet"]
    jagged = probes("Muon_tightId", "Muon_pt", [0, 30, np.inf], candidates="Muon")
    first, *others = (jagged.read(f"{data}/nanoaod/{name}") for name in muons)
    assert first.values.sum() == ak.sum(uproot.open(f"{data}/nanoaod/{muons[0]}")["nMuon"].array())
    for other in others:
        assert_same_counts(other, first)


@pytest.mark.parametrize(
    ("path", "passes", "variable", "entries"),
    [
        ("formats/uproot-leaflist.root", "leaflist.y > 2", "leaflist.x", 5),
        ("formats/uproot-hepdata-example.root", "px > 0", "pz", 75_000),
        ("formats/uproot-nesteddirs.root:one/tree", "one > 2", "two", 4),
        ("formats/uproot-double32-float16.root", "float16_10 > 0", "array_30[1]", None),
        ("lhcb/zmumu.root", "muon2_ProbNNmu > 0.5", "Z_MM", None),
        ("lhcb/per_pv_arrays.root", "Dstar_ConsD_M[0] > 2010", "nPV", None),
    ],
)
def test_unusual_trees(shared, path, passes, variable, entries):
    counts = probes(passes, variable, [-np.inf, np.inf]).read(f"{shared}/data/{path}")
    assert counts.cells == ["fail", "pass"]
    assert counts.values.sum() == (entries or counts.ledger.flow.read)


@pytest.mark.parametrize(
    ("path", "variable", "message"),
    [
        ("lhcb/per_pv_arrays.root", "Dstar_ConsD_M", r"Dstar_ConsD_M\[0\]"),
        ("formats/uproot-histograms.root", "x", "has no tree"),
        ("formats/uproot-empty.root", "x", "no entries"),
        ("formats/uproot-nesteddirs.root", "x", "one/tree, three/tree; name one"),
        ("formats/uproot-Zmumu-zlib.root", "Type", "holds text"),
        ("formats", "x", "cannot read"),
    ],
)
def test_unusable_trees(shared, path, variable, message):
    with pytest.raises(ct.InputError, match=message):
        ct.estimate(probes("1", variable, [0, 1]).read(shared / "data" / path))


@pytest.mark.parametrize("splits", [[9000, 35_000], [], [100, 200, 40_000]])
def test_friends(files, events, tmp_path, splits):
    weights = np.random.default_rng(0).random(60_000)
    for i, part in enumerate(np.split(weights, splits)):
        toys.write_tree(tmp_path / f"{i}.root", {"w": part}, "extra")
    measurement = toy_measurement(weights="w")
    counts = measurement.read(files, friends=tmp_path / "*.root", friend_tree="extra")
    assert_same_counts(counts, measurement.fill(events | {"w": weights}))
    unused = toy_measurement().read(files, friends=tmp_path / "*.root")
    assert_same_counts(unused, toy_measurement().fill(events))
    with pytest.raises(ct.InputError, match="entries, but its friend"):
        measurement.read(
            files[::-1] if len(splits) == 2 else files[:2], friends=tmp_path / "*.root"
        )


@pytest.mark.parametrize("tis", [[toys.LINE, toys.OTHER_LINE], "Hlt1.*"])
def test_line_that_one_file_lacks(files, events, tmp_path, tis):
    lacking = {name: column for name, column in events.items() if toys.OTHER_LINE not in name}
    toys.write_tree(tmp_path / "old.root", lacking)
    trigger = toys.TRIGGER.replace(tis=tis)
    with pytest.raises(
        ct.InputError, match=r"Hlt1TwoTrackMVA is missing from .*old\.root, but is in .*part0"
    ):
        toy_measurement(trigger=trigger).read([files[0], tmp_path / "old.root"])
    lenient = toy_measurement(trigger=trigger.replace(absent_lines_did_not_fire=True))
    counts = lenient.read([files[0], tmp_path / "old.root"])
    unfired = lacking | dict.fromkeys(events.keys() - lacking.keys(), events[TOS] & False)
    assert_same_counts(counts, lenient.fill(select(events, slice(9000))) + lenient.fill(unfired))
    apart = lenient.read({"new": files[:1], "old": [tmp_path / "old.root"]})
    assert_same_counts(apart["new"] + apart["old"], counts)
    notes = ct.estimate(apart["old"]).notes
    assert any("No file has the line Hlt1Two" in note for note in notes) == isinstance(tis, list)
    with pytest.raises(ct.InputError, match="Hlt1Typo"):
        toy_measurement(trigger=lenient.trigger.replace(tis=["Hlt1Typo", toys.LINE])).read(files)


def test_absent_level_does_not_fire(events):
    trigger = ct.TisTos(
        "B", tis=toys.LINE, tos=["L0Muon", toys.LINE], absent_lines_did_not_fire=True
    )
    counts = toy_measurement(trigger=trigger).fill(
        {k: events[k] for k in (TIS, TOS, FIRED, "B_PT", "B_ETA")}
    )
    assert counts.cells == ["none", "tis"]


def damage(kind, path):
    content = Path(path).read_bytes()
    third = len(content) // 3
    return {
        "truncated": content[: 2 * third],
        "corrupt": content[:third] + bytes(range(256)) * 100 + content[third + 25_600 :],
        "empty": b"",
        "text": b"no ROOT file\n" * 99,
    }[kind]


@pytest.mark.parametrize("kind", ["missing", "truncated", "corrupt", "empty", "text"])
def test_bad_file_stops_the_job_unless_it_is_skipped_whole(shell, files, kind):
    if kind != "missing":
        Path("bad.root").write_bytes(damage(kind, files[1]))
    job = shell.toy("sideband", [*files, "bad.root"])
    assert f"cannot read {Path.cwd()}/bad.root" in shell.error(*job, "--output", "r.json")
    skipped = shell.result(*job, "--skip-bad-files")
    assert list(skipped["record"]["skipped"]) == [f"{Path.cwd()}/bad.root"]
    assert skipped["counts"] == shell.result(*shell.toy("sideband", files))["counts"]


def test_output_never_replaces_an_input_and_is_atomic(shell, files, monkeypatch):
    shutil.copy(files[0], "data.root")
    Path("alias.root").symlink_to("data.root")
    assert "also an input" in shell.error(
        *shell.toy("count", ["dat*.root"], "--output", "alias.root")
    )
    Path("old.root").write_text("old")
    monkeypatch.setattr("coffea_tistos.output.root.plain", lambda _: open("/nonexistent/x"))  # noqa: PTH123, SIM115
    shell.error(*shell.toy("count", files, "--output", "old.root"))
    assert Path("old.root").read_text() == "old"


def test_interrupted_job_resumes_unless_something_changed(events, tmp_path, monkeypatch):
    for i in range(6):
        toys.write_tree(tmp_path / f"{i}.root", select(events, slice(i, None, 6)))
    options = {"checkpoint": tmp_path / "saved", "checkpoint_seconds": 0, "threads": 1}
    measurement, run_task, calls = toy_measurement(weights="B_ETA"), job.run_task, []

    def read(measurement, stop_at=None):
        def spy(*arguments):
            calls.append(arguments[-1].file.path)
            if Path(calls[-1]).stem == stop_at:
                raise TimeoutError
            return run_task(*arguments)

        calls.clear()
        monkeypatch.setattr(job, "run_task", spy)
        if not stop_at:
            return measurement.read(tmp_path / "*.root", **options)
        with pytest.raises(TimeoutError):
            measurement.read(tmp_path / "*.root", **options)
        return None

    whole = measurement.read(tmp_path / "*.root")
    read(measurement, stop_at="4")
    np.testing.assert_array_equal(read(measurement).values, whole.values)
    assert len(calls) == 2
    read(measurement.replace(cuts="nPVs > 1"))
    assert len(calls) == 6
    read(measurement, stop_at="4")
    toys.write_tree(tmp_path / "0.root", select(events, slice(1, None, 6)))
    read(measurement)
    assert len(calls) == 6


LIMITED = """
import resource, sys, time
import coffea_tistos.cli.measure
from coffea_tistos.cli import main
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 3,) * 2)
sys.exit(main(sys.argv[1:]))
"""
LAUGHS = "l0: &l0 [1, 1, 1, 1, 1, 1, 1, 1, 1]\n" + "".join(
    f"l{i + 1}: &l{i + 1} [{f'*l{i},' * 9}]\n" for i in range(12)
)


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"variables": ["a", "b", "c", "d"], "bins": [list(range(300))] * 4}),
        "variables: [B_PT]\nbins: [{bins: 1e12, range: [0, 1]}]",
        "variables: [B_PT]\nbins: [{bins: 900000, range: [0, 1]}]",
        json.dumps({"variables": ["(" * 9000 + "B_PT" + ")" * 9000], "bins": [[0, 1]]}),
        "bins: [" + "1," * 2_100_000 + "]",
        "bins: " + "[" * 100_000,
        LAUGHS,
    ],
    ids=["bins", "one axis", "with mass", "depth", "size", "nesting", "aliases"],
)
def test_input_past_a_limit_is_refused_with_little_time_and_memory(shell, files, text):
    Path("binning.yaml").write_text(text)
    job = shell.toy("fit-count", files, "--output", "r.json", "--threads", "1")
    done = subprocess.run([sys.executable, "-c", LIMITED, *job], capture_output=True, text=True)
    assert done.returncode == 2
    assert "limit" in done.stderr
    assert len(done.stderr.splitlines()) == 1


def test_a_hundred_thousand_bins(events):
    axes = (
        hist.axis.Regular(1000, 2000, 25_000, name="B_PT"),
        hist.axis.Regular(100, 2, 5, name="B_ETA"),
    )
    measurement = toy_measurement(axes=axes, background=toys.SIDEBANDS)
    total = measurement.estimate(measurement.fill(events)).tos.total
    assert abs(total.value - toys.Toy().truth()["tos"]["total"]) < 3 * total.error


def test_maps_and_quantiles_take_a_fileset_of_one_dataset(files, events, tmp_path):
    measurement, fileset = toy_measurement(), {"data": {"files": dict.fromkeys(files, toys.TREE)}}
    (tmp_path / "set.json").write_text(json.dumps(fileset))
    efficiency = measurement.estimate(measurement.fill(events)).tos
    for source in (fileset, fileset["data"], tmp_path / "set.json"):
        np.testing.assert_array_equal(
            ct.apply_map(efficiency, source).efficiencies,
            ct.apply_map(efficiency, events).efficiencies,
        )
    with pytest.raises(ct.InputError, match="takes one dataset"):
        ct.equal_population_axes(measurement, {"a": files[:1], "b": files[1:]}, {"B_PT": 2})
    with pytest.raises(ct.InputError, match="must be the only input"):
        measurement.read([tmp_path / "set.json", files[0]])


def test_checkpoint_of_a_job_that_skipped_a_file_does_not_hide_it(files, tmp_path):
    def plan(skip):
        execution = Execution(skip_bad_files=skip, checkpoint=tmp_path / "saved")
        return Job.plan({"": toy_measurement().recipe}, Dataset(files[0]), execution)

    assert plan(True).tasks == plan(False).tasks
    assert plan(True).key != plan(False).key
