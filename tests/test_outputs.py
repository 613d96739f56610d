"""What we may write, and what is refused before the work."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import uproot
from helpers import ROOT, probes, write_table

import coffea_tistos as ct
from coffea_tistos import toys
from coffea_tistos.folders import MANIFEST, Folder

EVENTS = {"x": np.linspace(0, 1, 100), "ok": np.arange(100) % 4 > 0}
PLAIN = {"trigger": {"passes": "ok"}}


def names_in(folder):
    return {str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("output", ["shapes.root", "friend.root", "mask.json", "list.json"])
def test_no_input_is_overwritten(shell, files, output):
    with uproot.recreate("shapes.root") as file:
        file["peak"] = np.histogram([5200, 5280, 5290], 20, (5000, 5600))
    model = toys.MODEL.describe()
    model["components"]["signal"] = {"function": "Template", "histogram": "shapes.root:peak"}
    Path("model.yaml").write_text(json.dumps(model))
    Path("mask.json").symlink_to("model.yaml")
    Path("files.txt").write_text(files[0])
    Path("list.json").hardlink_to("files.txt")
    friend = "--friend-path", write_table("friend.root", {"w": np.ones(9000)})
    job = shell.toy("fit-count", ["files.txt"], *friend, "--output", output)
    assert "also an input" in shell.error(*job)


def test_ntuple_is_not_overwritten_even_if_it_is_no_input(shell, files):
    job = shell.toy("count", files, "--output", write_table("other.root", EVENTS))
    assert "holds trees of data" in shell.error(*job)


@pytest.mark.parametrize("more", [{}, {"event_id": "x"}])
def test_datasets_that_share_a_file_must_exclude_each_other(tmp_path, more):
    def run(cut):
        datasets = {"a": {"files": path, "cuts": "x < 0.5"}, "b": {"files": path, "cuts": cut}}
        return ct.Study(datasets=datasets, measurements={"m": PLAIN | more}).run()

    path = write_table(tmp_path / "a.root", EVENTS)
    assert run("x >= 0.5").result("m").passing.value == 0.75
    with pytest.raises(ct.InputError, match="a and b would count 10 candidates twice"):
        run("x >= 0.4")


def test_result_knows_its_friends(tmp_path):
    main, friend = (write_table(tmp_path / f"{name}.root", {name: EVENTS[name]}) for name in EVENTS)
    result = ct.estimate(probes("ok", "x", [0, 2]).read(main, friends=friend))
    with pytest.raises(ct.InputError, match="also an input"):
        result.save(friend)


def test_training_keeps_the_classifier_that_it_reads(tmp_path):
    (model := tmp_path / "model.json").write_bytes(
        (ROOT / "tests/stored/model_1.json").read_bytes()
    )
    (tmp_path / MANIFEST).write_text(
        '{"kind": "a manifest", "format": 1, "files": {"model.json": ""}}'
    )
    training = ct.Training(
        signal=EVENTS, background=EVENTS, variables="x", classifiers={"a": model}
    )
    with pytest.raises(ct.InputError, match="also an input"):
        training.run(tmp_path)


def test_pipes_and_urls_are_no_outputs(shell, files):
    os.mkfifo("pipe.json")
    assert "a pipe or a device" in shell.error(*shell.toy("count", files, "--output", "pipe.json"))
    assert "local files" in shell.error(*shell.toy("count", files, "--output", "memory://r.json"))


def test_study_replaces_and_removes_only_its_own_files(shell):
    data, mc = write_table("a.root", EVENTS), write_table("b.root", EVENTS)
    alone = ct.Study(datasets={"data": data}, measurements={"m": PLAIN})
    both = {"data": data, "mc": {"files": mc, "simulation": True}}
    full = ct.Study(datasets=both, measurements={"m": PLAIN, "dropped": PLAIN})
    Path("theirs").mkdir()
    Path("theirs/scale_factors.json").write_text("theirs")
    alone.run("theirs")
    with pytest.raises(ct.InputError, match="is not ours"):
        full.run("theirs")
    assert Path("theirs/scale_factors.json").read_text() == "theirs"
    full.run("out")
    Path("out/results/dropped/data/nominal.json").write_text("edited")
    alone.run("out")
    expected = names_in("theirs") - {"scale_factors.json"} | {"results/dropped/data/nominal.json"}
    assert names_in("out") == expected
    Path("out", MANIFEST).unlink()  # as an earlier release left it
    full.run("out")
    assert Path("out/scale_factors.json").exists()


def test_folder_is_rewritten_whole_or_not_at_all(tmp_path):
    def rewrite(*names):
        with Folder(tmp_path).rewritten() as scratch:
            for name in names:
                (scratch / name).write_text(str(len(names)))

    rewrite("a")
    (tmp_path / "b").write_text("theirs")
    with pytest.raises(ct.InputError, match="is not ours"):
        rewrite("a", "b")
    assert [(tmp_path / name).read_text() for name in "ab"] == ["1", "theirs"]


@pytest.mark.parametrize(
    ("measurements", "message"),
    [
        ({"id": PLAIN, "id_2018": PLAIN}, "would both export id_2018"),
        ({"id": PLAIN | {"axes": {"variation": [0, 1]}}}, r"\(variation\)"),
        ({"id": PLAIN | {"axes": {"name": "x", "categories": [99999999999]}}}, "32 bits"),
    ],
)
def test_study_that_cannot_finish_does_not_start(measurements, message):
    datasets = {"a": "a.root", "b": {"files": "b.root", "period": 2018}}
    datasets["mc"] = {"files": "c.root", "simulation": True}
    with pytest.raises(ct.InputError, match=message):
        ct.Study(datasets=datasets, measurements=measurements)


@pytest.mark.parametrize(
    "flags", ["--min-entries inf", "--fix x", "--max-attempts 3", "--friend-tree t"]
)
def test_flag_that_would_be_ignored_is_refused(shell, files, flags):
    job = shell.toy("count", files, *flags.split(), "--output", "r.json")
    assert flags.split()[0] in shell.error(*job)


def test_saving_the_counts_changes_no_result(shell, files):
    job = shell.toy("count", files[:1])
    assert shell.result(*job)["counts"] == shell.result(*job, "--save-counts", "c.npz")["counts"]


@pytest.mark.parametrize(
    ("text", "suffix"),
    [
        ('{"K": {"P": [3, 5, 9]}}', ""),
        ('{"Pi": {"P": [1, 2]}, "K": {"P": {"bin_edges": [3, 5, 9]}}}', ":K"),
        ("P: {bins: [3, 5, 9], label: 2018-13-45}  # ±", ""),
        ("{variables: P, bins: [3, 5, 9], labels: 2018}", ""),
    ],
)
def test_binning_files_of_other_tools(tmp_path, text, suffix):
    (tmp_path / "b.json").write_text(text, "cp1252")
    (axis,) = ct.load_binning(f"{tmp_path}/b.json{suffix}")
    assert (axis.name, axis.edges.tolist()) == ("P", [3, 5, 9])
    if suffix:
        with pytest.raises(ct.InputError, match="name one of Pi, K"):
            ct.load_binning(tmp_path / "b.json")


def test_python_dicts_of_triggercalib():
    windows = {"signal": [5230, 5330], "sidebands": [[5130, 5200], [5360, 5430]]}
    expected = ct.Sidebands("B_M", **windows)
    assert ct.Sidebands({"B_M": windows}) == expected
    for axes, background in (
        ({"B_PT": {"bins": np.array([2e3, 5e3]), "label": "pT"}}, {"B_M": windows}),
        ({"variables": ["B_PT"], "bins": [np.array([2e3, 5e3])]}, {"variable": "B_M", **windows}),
    ):
        measurement = ct.Measurement(trigger=toys.TRIGGER, axes=axes, background=background)
        assert (measurement.axes[0].edges.tolist(), measurement.background) == (
            [2e3, 5e3],
            expected,
        )


def test_root_file_has_graphs_fits_and_each_components_counts(shell, files):
    shell.run(*shell.toy("fit-count", files, "--output", "r.root"))
    file, result = uproot.open("r.root"), ct.Result.load("r.root")
    graph, turn_on = file["graphs/tos_efficiency_B_PT_N_signal"], result.tos.project("B_PT")
    np.testing.assert_array_equal(graph.values(), [[3500, 7000, 17_000], turn_on.value])
    np.testing.assert_array_equal(graph.errors("low")[1], turn_on.value - turn_on.low)
    fits = file["fit_results/all"].arrays(library="np")
    (row,) = np.flatnonzero((fits["bin_x"] == 3) & (fits["bin_y"] == 1))
    assert (fits["mean_value"][row], fits["mean_error"][row]) == result.fit(2, 0).parameters["mean"]
    parts = (file[f"counts/tis_count_B_PT_N_{name}"].values() for name in ("signal", "background"))
    plain = shell.result(*shell.toy("count", files))["counts"]["tis"]["projections"]["B_PT"]
    np.testing.assert_allclose(sum(parts), plain["value"], rtol=0.002)
