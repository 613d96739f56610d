"""What a file and a path are: copies, versions, spellings, URLs and their tokens."""

import gzip
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import traceback
import uuid
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import uproot
from helpers import assert_same_counts, fail_and_pass, probes, select, write_table
from hypothesis import given, settings, strategies as st

import coffea_tistos as ct
from coffea_tistos.inputs import data_files
from coffea_tistos.processor.execution import Execution
from coffea_tistos.processor.job import Job
from coffea_tistos.settings import Dataset

PROBES = probes("ok", "x", [0, 0.5, 1])
SUFFIXES = "root", "parquet", "csv"
TOKEN = "?authz=zteos64:it's SECRET"


def table(passing, rows=100):
    return {"x": np.linspace(0, 0.99, rows), "ok": (np.arange(rows) < passing).astype(np.int8)}


def with_uuid(path, columns, number):
    with uproot.recreate(
        path, uuid_function=lambda: uuid.UUID(int=number), compression=None
    ) as file:
        file.mktree("tree", {name: own.dtype for name, own in columns.items()}).extend(columns)
    return str(path)


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        path = Path(self.translate_path(self.path))
        if path.name == "stalls.root":
            self.server.asked.set()
            self.server.done.wait()
            return
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not asked or not path.exists():
            super().do_GET()
            return
        body = path.read_bytes()[int(asked[1]) : int(asked[2]) + 1]
        self.send_response(206)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def send_header(self, keyword, value):
        if keyword != "Last-Modified" or self.server.has_dates:
            super().send_header(keyword, value)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path):
    """It serves the test's folder."""
    own = type("Server", (ThreadingHTTPServer,), {"request_queue_size": 64, "has_dates": False})
    with own(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        server.url = f"http://localhost:{server.server_port}"
        server.asked, server.done = threading.Event(), threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.done.set()
        server.shutdown()


@pytest.fixture
def count(shell):
    Path("x.yaml").write_text("x: [0, 0.5, 1]")
    return "count", "--binning", "x.yaml", "--pass", "ok", "--path"


@pytest.mark.parametrize("suffix", [*SUFFIXES, "no uuid"])
def test_copy_counts_once_however_it_is_reached(shell, count, server, suffix):
    write = write_table if suffix in SUFFIXES else partial(with_uuid, number=0)
    path = write(f"a.{suffix if suffix in SUFFIXES else 'root'}", table(30))
    copy = shutil.copy(path, f"copy of {path}")
    assert fail_and_pass(PROBES.read([path, copy, f"{server.url}/{path}"])) == [70, 30]
    shell.run(*count, path, "--output", "0.npz")
    shell.run(*count, copy, "--output", "1.npz")
    assert "counted twice" in shell.error("merge", "0.npz", "1.npz", "--output", "sum.npz")


def test_copy_with_a_further_histogram_is_the_same_tree(tmp_path):
    path = write_table(tmp_path / "a.root", table(30))
    with uproot.update(shutil.copy(path, tmp_path / "b.root")) as file:
        file.update({"histogram": np.histogram([1, 2]), "note": "checked"})
    assert fail_and_pass(PROBES.read(tmp_path / "*.root")) == [70, 30]


def test_different_files_with_one_uuid_both_count(shell, count, server):
    from coffea.nanoevents import BaseSchema
    from coffea.processor import IterativeExecutor, Runner

    paths = [with_uuid(f"{passing}.root", table(passing), 5) for passing in (30, 60)]
    assert fail_and_pass(PROBES.read([f"{server.url}/{path}" for path in paths])) == [110, 90]
    for path in paths:
        shell.run(*count, path, "--output", f"{path}.npz")
    shell.run("merge", *(f"{path}.npz" for path in paths), "--output", "sum.npz")
    assert fail_and_pass(ct.Counts.load("sum.npz")) == [110, 90]
    runner = Runner(IterativeExecutor(status=False), schema=BaseSchema, metadata_cache={})
    counts = runner(
        {"data": {"files": dict.fromkeys(paths, "tree")}}, ct.EfficiencyProcessor(PROBES)
    )
    assert fail_and_pass(counts["data"]) == [110, 90]
    with pytest.raises(ct.InputError, match="counted twice"):
        counts["data"] + PROBES.read(paths[0])


def test_files_that_differ_in_one_byte_both_count(tmp_path):
    content = bytearray(Path(with_uuid(tmp_path / "a.root", table(0, 200_000), 5)).read_bytes())
    content[len(content) - 100_000] = 1
    (tmp_path / "b.root").write_bytes(content)
    assert fail_and_pass(PROBES.read(tmp_path / "*.root")) == [399_999, 1]


def test_stored_counts_that_know_only_a_uuid_still_overlap(tmp_path):
    counts, stored = (PROBES.read(with_uuid(tmp_path / "a.root", table(30), 5)) for _ in range(2))
    stored.ledger.inputs = {
        f"{uuid.UUID(int=5)}:tree": own for own in stored.ledger.inputs.values()
    }
    for first, second in ((counts, stored), (stored, counts)):
        with pytest.raises(ct.InputError, match="counted twice"):
            first + second


def kept(dataset, folder):
    """The counts of a study, without its report, and whether it has kept them."""
    plan = ct.Study(datasets={"d": dataset}, measurements={"m": PROBES}).plan(folder, Execution())
    return fail_and_pass(*plan.run().values()), plan.kept_counts()


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("is_remote", [False, True])
def test_replaced_friend_is_read_again(tmp_path, server, suffix, is_remote):
    main = write_table(tmp_path / "main.root", {"x": table(0)["x"]})
    friend = f"{server.url if is_remote else tmp_path}/friend.{suffix}"
    for passing in (90, 19):
        os.utime(write_table(tmp_path / f"friend.{suffix}", {"ok": table(passing)["ok"]}), (1, 1))
        assert kept({"files": main, "friends": friend}, tmp_path)[0] == [100 - passing, passing]


def test_nothing_is_reused_where_the_version_is_unknown(tmp_path, server):
    pd.DataFrame(table(90, 50_000)).to_parquet(tmp_path / "large.parquet")
    assert kept(f"{server.url}/large.parquet", tmp_path) == ([49_910, 90], [])
    server.has_dates = True
    assert len(kept(f"{server.url}/large.parquet", tmp_path)[1]) == 1


@pytest.mark.parametrize("size", [0, 200, -30])
def test_damaged_kept_counts_and_checkpoints_are_filled_again(tmp_path, size):
    data = write_table(tmp_path / "a.root", table(30))
    _, (path,) = kept(data, tmp_path)
    path.write_bytes(path.read_bytes()[:size])
    assert fail_and_pass(PROBES.read(data, checkpoint=shutil.copy(path, tmp_path))) == [70, 30]
    assert kept(data, tmp_path)[0] == [70, 30]
    with pytest.raises(ct.InputError, match="holds finished counts"):
        PROBES.read(data, checkpoint=path)


def test_file_of_which_no_branch_is_needed_is_no_bad_file(shell, count):
    write_table("other.root", {"y": np.ones(5)})
    job = *count, write_table("a.root", table(30)), "other.root", "--skip-bad-files"
    assert "no branch 'ok' in" in shell.error(*job, "--output", "r.json")


def test_folder_is_never_a_pattern(tmp_path):
    write_table(tmp_path / "run1/a.root", table(90))
    write_table(tmp_path / "run[1]/a.root", table(19))
    study = {"datasets": {"d": "*.root"}, "measurements": {"m": {"trigger": {"passes": "ok"}}}}
    (tmp_path / "run[1]/study.yaml").write_text(json.dumps(study))
    (tmp_path / "run[1]/FILES.TXT").write_text("*.root")
    assert ct.Study.load(tmp_path / "run[1]/study.yaml").run().result("m").passing.value == 0.19
    for path in ("run[1]/*.root", "run[1]/FILES.TXT", "run[1]/a.root"):
        assert fail_and_pass(PROBES.read(tmp_path / path)) == [81, 19]


def test_relative_paths_start_at_the_file_that_names_them(shell):
    write_table("a.root", table(90))
    write_table("set/a.root", table(19))
    write_table("only here.root", table(5))
    Path("set/set.JSON").write_text('{"beside": ["a.root"], "here": ["only here.root"]}', "utf-16")
    found = {name: fail_and_pass(own) for name, own in PROBES.read("set/set.JSON").items()}
    assert found == {"beside": [81, 19], "here": [95, 5]}
    # Workers have their own current folder.
    (task,) = Job.plan({"": PROBES.recipe}, Dataset("a.root"), Execution()).tasks
    assert Path(task.path).is_absolute()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [('"é.root"\r\nsub\\b.root\r\n', "utf-16"), ("'é.root',\n sub/b.root # B\n,\n", "cp1252")],
)
def test_lists_as_people_save_them(tmp_path, text, encoding):
    write_table(tmp_path / "é.root", table(30))
    write_table(tmp_path / "sub/b.root", table(10))
    (tmp_path / "FILES.TXT").write_bytes(text.encode(encoding))
    assert fail_and_pass(PROBES.read(tmp_path / "FILES.TXT")) == [160, 40]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_urls_are_read_and_their_tokens_go_nowhere(shell, count, server, suffix):
    shutil.copy(write_table(f"z.{suffix}", table(30)), "bare")
    address = server.url.replace("//", "//me:SECRET@")
    fileset = {"data": {f"{server.url}/bare": None}}
    assert fail_and_pass(PROBES.read(fileset)["data"]) == [70, 30]
    paths = [f"{address}/{name}.{suffix}{TOKEN}" for name in ("z", "z", "missing")]
    said = shell.error(*count, *paths, "--output", "r.json") + shell.run("inspect", paths[0])
    said += shell.run(*count, *paths, "--skip-bad-files", "--output", "r.json")
    assert ct.Result.load("r.json").passing.total.value == 0.3
    with pytest.raises(ct.InputError, match="missing") as caught:
        PROBES.read(paths[2])
    said += "".join(traceback.format_exception(caught.value)) + repr(Dataset(paths))
    assert "SECRET" not in said + Path("r.json").read_text() + Path("study.yaml").read_text()


@pytest.mark.parametrize("flags", [[], ["--processes", "1"]])
def test_ctrl_c_ends_a_job_whose_server_stalls(count, server, flags):
    job = *count, f"{server.url}/stalls.root", "--output", "r.json", *flags
    start = "import sys; from coffea_tistos.cli import main; sys.exit(main())"
    default = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen([sys.executable, "-c", start, *job], preexec_fn=default) as process:
        try:
            assert server.asked.wait(60)
            process.send_signal(signal.SIGINT)
            assert process.wait(15) == 130
        finally:
            process.kill()


CSV_FILES = {
    "semicolons": "x;ok\r\n0,25;1\r\n0,75;0\r\n0,8;1\r\n",
    "tabs": "x\tok\n0.25\tTRUE\n0.75\tFALSE\n0.8\tTRUE\n",
    "titles": "Run 3, µ probes\n\nfrom May,,\n,x,ok\n0,0.25,1\n,,\n1,0.75,0\n2,0.8,1\n\n",
    "NumPy": "# by savetxt, in May\n# x ok\n2.5e-01 1\n7.5e-01 0\n8e-01 1\n",
    "R": '"x","ok"\n"a","0,25",1\n"b","0,75",0\n"c","0,8",1\n',
    "trailing": "x,ok\n0.25,1,\n0.75,0,\n0.8,1,\n",
    "spaces": '"x", ok \n 0.25, 1\n0.75 , 0\n# checked\n8e-1, 1\n',
}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("form", CSV_FILES)
def test_csv_as_people_save_it(tmp_path, form, encoding):
    content = CSV_FILES[form].encode(encoding)
    (tmp_path / "A.CSV.gz").write_bytes(gzip.compress(content))
    counts = PROBES.read(tmp_path / "A.CSV.gz")
    assert (counts.values.tolist(), counts.ledger.flow.read) == ([[0, 1], [1, 1]], 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x\tok\n1,234\t1\n", "x holds text such as '1,234'"),
        ("x;ok\n987;1\n12.775;1\n", "x holds text such as '12.775'"),
        ("x,ok\n0.1,1\n0.2,maybe\n", "ok holds text such as 'maybe'"),
        ("x,ok,x\n0.1,1,0.7\n", "several columns named x"),
        ("x,ok\n0.1,1\n0.3,1\n0.2\n", "Expected 2 columns"),
    ],
)
def test_ambiguous_csv_is_refused(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(ct.InputError, match=message):
        PROBES.read(tmp_path / "a.csv")


def test_parquet_folder_with_partitions_and_categories(tmp_path):
    frame = pd.DataFrame(table(30) | {"year": [2017, 2018] * 50, "part": ["EB"] * 80 + ["EE"] * 20})
    frame.astype({"part": "category"}).to_parquet(tmp_path / "set", partition_cols=["year", "ok"])
    (tmp_path / "set/year=2018").symlink_to((tmp_path / "set/year=2018").rename(tmp_path / "else"))
    (tmp_path / "set/_SUCCESS").touch()
    axes = [{"name": "year", "categories": [2017, 2018]}, {"name": "part", "categories": ["EB"]}]
    counts = PROBES.replace(axes=axes).read(tmp_path / "set")
    assert counts.values.tolist() == [[[25], [25]], [[15], [15]]]


SPELLINGS = "{}/{}", "{}/./{}", "file://{}/{}", "{}/sub/../{}", "{}/link/{}", "{}/{}*"


@settings(max_examples=25)
@given(st.randoms(use_true_random=True), st.lists(st.integers(1, 299), unique=True, max_size=3))
def test_spelling_format_and_order_change_no_count(tmp_path_factory, random, splits):
    rng, folder = np.random.default_rng(len(splits)), tmp_path_factory.mktemp("any [folder]")
    (folder / "sub").mkdir(), (folder / "link").symlink_to(folder)
    events = {"x": rng.random(300), "ok": rng.choice([0, 1, np.nan], 300), "w": rng.random(300)}
    events["event"], files = rng.integers(0, 150, 300), {}
    for i, rows in enumerate(np.split(random.sample(range(300), 300), sorted(splits))):
        name = f"{i}.{random.choice(SUFFIXES)}"
        write_table(folder / name, select(events, rows))
        cut = random.randint(0, len(rows))
        steps = random.sample([[0, cut], [cut, len(rows)]], 2)
        files[random.choice(SPELLINGS).format(folder, name)] = {"steps": steps}
        files[random.choice(SPELLINGS).format(folder, name)] = None
    fileset = {"data": {"files": dict(random.sample(list(files.items()), len(files)))}}
    for one_per_event in (False, True):
        own = PROBES.replace(weights="w", event_id="event", one_per_event=one_per_event)
        found, expected = own.read(fileset)["data"], own.fill(events)
        assert_same_counts(found, expected)
        assert found.clustering == pytest.approx(expected.clustering)
        assert found.ledger.events == expected.ledger.events


def test_identity_does_not_depend_on_the_branches_that_are_read(files):
    source = Dataset(files[0]).files[0]
    keeps = None, "B_M".__eq__, "".__eq__
    assert len({data_files.look(source, keep).identity for keep in keeps}) == 1
