import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import uproot
from helpers import TOS, measure, select

import coffea_tistos as ct
from coffea_tistos import toys
from coffea_tistos.files import plain
from coffea_tistos.output.results import to_dict
from coffea_tistos.tables import interval


def peer_job(shared, command):
    folder = shared / "reference/triggercalib"
    files = {
        "path": "toy.root",
        "binning": "binning.yaml",
        "sideband": "sideband.yaml",
        "fit-description": "model.yaml",
    }
    flags = [word for flag, name in files.items() for word in (f"--{flag}", folder / name)]
    lines = "--particle", "B", "--tos", toys.LINE, "--tis", toys.LINE, toys.OTHER_LINE
    expected = json.loads((folder / "results.json").read_text())[command]
    return (
        command,
        *flags,
        "--tree",
        toys.TREE,
        *lines,
        "--threads",
        2,
        "--min-entries",
        0,
    ), expected


def test_sidebands_equal_triggercalib(shell, shared):
    job, expected = peer_job(shared, "sideband")
    result = shell.result(*job)
    assert result["format"] == 1
    for name, values in expected["counts"].items():
        np.testing.assert_allclose(result["counts"][name]["value"], values, atol=1e-5)
    for kind, own in result["efficiencies"].items():
        np.testing.assert_allclose(
            own["bins"]["value"], expected["efficiencies"][kind]["bins"], atol=1e-6
        )
        assert own["total"]["status"] == "ok"
        assert len(own["projections"]["B_ETA"]["high"]) == 5
    naive = result["efficiencies"]["tos"]["ratio_of_sums"]["value"]
    assert naive == pytest.approx(expected["efficiencies"]["tos"]["total"])


@pytest.mark.parametrize("command", ["fit-count", "sweights"])
def test_fits_agree_with_triggercalib(shell, shared, command):
    job, expected = peer_job(shared, command)
    for kind, own in shell.result(*job, "--max-attempts", 3)["efficiencies"].items():
        value, low, high = (np.array(own["bins"][key]) for key in ("value", "low", "high"))
        distance = np.abs(value - expected["efficiencies"][kind]["bins"]) / ((high - low) / 2)
        assert np.median(distance) < 0.3


@pytest.mark.parametrize("command", ["sideband", "fit-count", "sweights"])
def test_root_output_has_the_names_of_triggercalib(shell, shared, command):
    job, expected = peer_job(shared, command)
    shell.run(*job, "--output", "out.root")
    file, result = uproot.open("out.root"), ct.Result.load("out.root")
    for folder, names in expected["root_objects"].items():
        assert set(names) <= set(file[folder].keys(cycle=False))
    name = "efficiencies/tos_efficiency_B_PT_B_ETA" + ("" if command == "sideband" else "_N_signal")
    np.testing.assert_array_equal(file[name].values(), result.tos.value)
    np.testing.assert_array_equal(file[f"{name}_low"].values(), result.tos.low)


@pytest.mark.parametrize(
    ("line", "counts", "status"),
    [
        ("L0Global", (243, 177, 185, 119), "ok"),
        ("L0Muon", (160, 50, 132, 22), "ok"),
        ("L0HadronDecision", (191, 114, 114, 37), "ok"),
        ("Hlt1Phys", (243, 58, 239, 54), "ok"),
        ("Hlt2CharmHadD02HH_D02KPi", (243, 5, 238, 0), "not_measurable"),
    ],
)
def test_real_run_1_ntuple(shell, shared, line, counts, status):
    (shell.folder / "pt.yaml").write_text("variables: [Y_PT]\nbins: [[0, .inf]]")
    data = "--path", shared / "data/lhcb/run1_B2DstMu.root", "--tree", "TupleB0/DecayTree"
    result = shell.result(
        "count", *data, "--binning", "pt.yaml", "--particle", "Y", "--tis", line, "--tos", line
    )
    assert (
        tuple(result["counts"][k]["value"][0] for k in ("trig", "tis", "tos", "tistos")) == counts
    )
    total = result["efficiencies"]["tos"]["total"]
    assert total["status"] == status
    tolerance = 0.01 if line == "Hlt1Phys" else 1e-9  # which is corrected for L0
    expected = pytest.approx(counts[3] / counts[1], abs=tolerance) if counts[3] else None
    assert total["value"] == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--cut", "B_Pt > 1"), "no branch 'B_Pt' in .*part0.root; nearest: B_PT"),
        (("--weight", "nPV"), "nearest: nPVs"),
        (("--tos", "Hlt1TrakMVA"), "'Hlt1TrakMVA'; nearest: Hlt1TrackMVA"),
        (("--trig", "Hlt1Muon"), "--no-trig"),
        (("--particle", "Bplus"), "particle 'Bplus'; nearest: B"),
        (("--tree", "DecayTree"), "nearest: Tuple/DecayTree"),
        (("--wieght", "nPVs"), "nearest: --weight"),
        (("--tis", "Hlt1(Track"), "no regular expression"),
        (("--pass", "isSignal"), "either --pass"),
        (("--sweight", "nPVs"), "removed the background already"),
        (("--confidence", "68"), "confidence"),
        (("--cut", "B_PT < 0"), "lost to: cut: B_PT < 0"),
        (("--cut", "B_PT^2 > 0"), "pow"),
        (("--weight", "1e200"), "mean weight is 1e.200"),
        (("--weight", "0"), "mean weight is 0"),
        (("--workspace", "w.root"), "--fit-description"),
        (("--output", "result.txt"), ".json or .root"),
        (("--output", "binning.yaml/result.json"), "cannot write"),
        (("--binning", "absent.yaml"), "absent.yaml"),
        (("--path", "nothing*.root"), "no file matches"),
    ],
    ids=str,
)
def test_bad_flags(shell, files, flags, message):
    assert re.search(
        message, shell.error(*shell.toy("sideband", files, "--output", "r.json", *flags))
    )


WINDOWS = "variable: B_M\nsignal: [5230, 5330]\n"
MODEL = """data: {variable: B_M, range: %s}
model: {components: {signal: {function: %s, parameters: {m: %s, s: 9}}}}"""


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("binning", "variables: [B_PT]\nbin: [[1, 2]]", "no key 'bin'; nearest: bins"),
        (
            "binning",
            "variables: [B_PT]\nbins: [[1, 2]]\nbins: [[1, 3]]",
            'line 3: found duplicate key "bins"',
        ),
        (
            "binning",
            '{"variables": ["x"], "variables": ["B_PT"], "bins": [[1, 2]]}',
            "duplicate key",
        ),
        ("binning", "variables: [B_PT]\nbins: [[1, 3, 2]]", "must increase, but 2 follows 3"),
        ("binning", "variables: [B_PT, B_ETA]\nbins: [[1, 2]]", "2 variables need as many"),
        ("binning", "variables: [B_PT]\nbins: [[1, two]]", "'two'"),
        ("binning", "variables: [B_PT]\nbins: [[2, 25]]", "check its units"),
        ("binning", "variables: [B_M]\nbins: [[5000, 6000]]", "discriminating variable"),
        ("binning", "", "is empty"),
        ("binning", "variables: x\nbins:\xa0[1, 2]\nlabels: y", r"bins:\xa0[1, 2]"),
        ("binning", "variables: !flag", "in quotes"),
        ("binning", "[1, 2]", "expected keys and values"),
        ("binning", "variables: !!python/object/apply:os.getcwd []", "constructor"),
        ("sideband", WINDOWS + "sidebands: [[5100, 5240]]", "overlap"),
        ("sideband", WINDOWS + "sidebands: [[5200, 5100]]", "lower edge must come first"),
        ("sideband", WINDOWS, "sidebands: this is required"),
        (
            "model",
            MODEL % ([5100, 5500], "Gaussian", [5400, 5200, 5300]),
            "m: the start value 5400 is outside",
        ),
        (
            "model",
            MODEL % ([5.1, 5.5], "Gaussian", 5.28),
            "B_M holds no triggered candidates; check its units",
        ),
        ("model", MODEL % ([5100, 5500], "Gauss", 5280), "nearest: Gaussian"),
        ("model", MODEL % ([5100, 5500], "CBShape", 5280), "(m0, sigma, alpha, n), but got 2"),
    ],
    ids=lambda text: text[:25],
)
def test_bad_settings_files(shell, files, name, text, message):
    (shell.folder / f"{name}.yaml").write_text(text)
    command = "fit-count" if name == "model" else "sideband"
    assert message in shell.error(*shell.toy(command, files, "--output", "r.json"))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("variables: [B_PT]\r\nbins:\r\n- [2e3, 5.0e+3, 25_000]  # µ\r\n", "utf-8-sig"),
        ("variables: B_PT\nbins: [2000, 5000, 25000]", "utf-16"),
        ('{\n\t"variables": ["B_PT"],\n\t"bins": [[2E3, 5000, "25000"]]\n}', "utf-8"),
    ],
)
def test_settings_as_people_save_them(tmp_path, text, encoding):
    (tmp_path / "b.yaml").write_bytes(text.encode(encoding))
    assert ct.load_binning(tmp_path / "b.yaml")[0].edges.tolist() == [2000, 5000, 25_000]


def test_repeated_flags_add_up_and_no_trig_omits_trig(shell, files, events):
    result = shell.result(
        *shell.toy("count", files, "--cut", "nPVs > 1", "--cut", "isSignal", "--no-trig")
    )
    assert (
        np.sum(result["counts"]["tos"]["value"])
        == (events[TOS] & (events["nPVs"] > 1) & events["isSignal"]).sum()
    )
    assert set(result["efficiencies"]) == {"tos", "tis"}
    assert [entry["entries"] for entry in result["record"]["inputs"]] == [9000, 26_000, 25_000]
    assert result["record"]["versions"]["uproot"] == uproot.__version__


def test_fix_constrain_and_reference(shell, files):
    shell.run(*shell.toy("count", files, "--output", "all.npz"))
    job = "fit-count", "--counts", "all.npz", "--fit-description", "model.yaml"

    def sigmas(*flags):
        return np.array(
            [fit["parameters"]["sigma"][0] for fit in shell.result(*job, *flags)["fits"]]
        )

    free = sigmas()
    stored = json.loads(Path("result.json").read_text())
    value, error = stored["fits"][0]["parameters"]["sigma"]
    stored["fits"][0]["parameters"]["sigma"] = [value + 0.2, error]
    Path("wider.json").write_text(json.dumps(stored))
    assert (
        np.ptp(sigmas("--fix", "sigma"))
        < 1e-3
        < np.ptp(sigmas("--constrain", "sigma"))
        < np.ptp(free) / 2
    )
    assert set(sigmas("--fix", "sigma", "--reference", "wider.json")) == {value + 0.2}
    halfway = sigmas("--constrain", "sigma", "--reference", "wider.json")
    np.testing.assert_allclose(halfway, value + 0.1, atol=0.02)
    for flag in ("--fix", "--share"):
        assert "nearest: sigma" in shell.error(*job, flag, "sigm", "--output", "r.json")


def test_batch_jobs_merge(shell, files):
    for i, path in enumerate(files):
        shell.run(*shell.toy("sideband", [path], "--output", f"{i}.npz"))
    shell.run("merge", "2.npz", "0.npz", "1.npz", "--output", "all.npz")
    for command, flags in {
        "sideband": ("--sideband", "sideband.yaml"),
        "sweights": ("--fit-description", "model.yaml"),
    }.items():
        merged, direct = (
            shell.result(command, "--counts", "all.npz", *flags),
            shell.result(*shell.toy(command, files)),
        )
        totals = [r["efficiencies"]["tos"]["total"]["value"] for r in (merged, direct)]
        assert totals[0] == pytest.approx(totals[1], abs=1e-12 if command == "sideband" else 1e-4)
    assert "counted twice" in shell.error("merge", "all.npz", "1.npz", "--output", "bad.npz")
    shell.run(*shell.toy("sideband", files[:1], "--cut", "nPVs > 1", "--output", "cut.npz"))
    assert "cuts differ" in shell.error("merge", "1.npz", "cut.npz", "--output", "bad.npz")
    assert "also an input" in shell.error("merge", "0.npz", "1.npz", "--output", "1.npz")
    assert "does not hold counts" in shell.error("merge", "binning.yaml", "--output", "bad.npz")
    assert "--cut cannot change" in shell.error(
        "count", "--counts", "all.npz", "--cut", "1", "--output", "r.json"
    )


@pytest.mark.parametrize("suffix", ["json", "root"])
def test_results_load_whole(events, tmp_path, suffix):
    result = measure(select(events, events["B_ETA"] < 4), background=ct.SPlot(toys.MODEL))
    result.save(tmp_path / f"result.{suffix}")
    loaded = ct.Result.load(tmp_path / f"result.{suffix}")
    assert plain(to_dict(loaded)) == plain(to_dict(result))
    assert repr(loaded) == repr(result)
    np.testing.assert_array_equal(loaded.tos.covariance(), result.tos.covariance())


def test_results_convert_print_and_plot(events):
    result = measure(events)
    frame = result.to_dataframe().query(
        "efficiency == 'tis' and B_PT_low == 3000 and B_ETA_high == 5"
    )
    assert (
        frame["value"].item() == result.tis.value[1, 4] == result.tis.to_hist()[3500j, 4.5j].value
    )
    assert interval(result.tos.total) in repr(result)
    assert "[2000, 3000)" in result._repr_html_()
    np.testing.assert_array_equal(
        result.tos.project("B_PT").plot().lines[0].get_ydata(), result.tos.project("B_PT").value
    )
    assert len(result.tos.plot(description=[]).texts) == 50


def test_help_and_sidebands_import_nothing_heavy(shell, files):
    script = "import sys; from coffea_tistos.cli import main\n"
    script += "try: main(sys.argv[1:])\nfinally: print(*sys.modules)"
    for arguments, banned in [
        (("--help",), {"numpy"}),
        (
            shell.toy("sideband", files, "--output", "r.json"),
            {"zfit", "tensorflow", "matplotlib", "scipy", "dask", "coffea"},
        ),
    ]:
        done = subprocess.run(
            [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
        )
        assert not banned & set(done.stdout.split())


def test_demo_is_quiet_and_right(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "coffea_tistos", "demo"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    truth = toys.Toy().truth()["tos"]["total"]
    assert f"{truth:.4f}" in done.stdout
    for name in ("sideband", "fit-count", "sweights"):
        total = ct.Result.load(tmp_path / f"tistos-demo/{name}.json").tos.total
        assert abs(total.value - truth) < 3 * total.error
    assert len(list(tmp_path.glob("tistos-demo/*.png"))) == 3


def test_fit_as_a_whole_process_equals_the_one_here(shell, files):
    job = shell.toy("fit-count", files)
    subprocess.run(
        [sys.executable, "-m", "coffea_tistos", *job, "--output", "own.json"], check=True
    )
    np.testing.assert_allclose(
        ct.Result.load("own.json").tos.value,
        shell.result(*job)["efficiencies"]["tos"]["bins"]["value"],
    )
