import csv
import json
import os
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import correctionlib
import hist
import jsonschema
import numpy as np
import pytest
import uproot
from coffea.analysis_tools import Weights
from helpers import ROOT, TOS, from_cells, measure, pull, select, snippets

import coffea_tistos as ct
from coffea_tistos import toys
from coffea_tistos.processor import job
from coffea_tistos.processor.execution import Execution
from coffea_tistos.settings.loading import read_settings
from coffea_tistos.toys import Toy

HOSTILE = "=<script>alert(1)</script> $\\frac{ 5% ../x"
INJECTED = 0.81 / 0.9


def study_file(**changes):
    return {
        "title": HOSTILE,
        "datasets": {
            "low": {"files": "data.root", "cuts": "nPVs < 3"},
            "high": {"files": "data.root", "cuts": "nPVs >= 3"},
            "mc": {
                "files": ["mc*.root"],
                "simulation": True,
                "cuts": "isSignal",
                "background": {"method": "count"},
            },
        },
        "defaults": {
            "axes": [{"name": "B_PT", "label": HOSTILE, "edges": [2e3, 4e3, 6e3, 9e3, 25e3]}]
        },
        "measurements": {
            "hlt1": {
                "trigger": {"particle": "B", "tos": toys.LINE, "tis": "Hlt1.*"},
                "background": {"method": "fit-count", "model": toys.MODEL.describe()},
                "variations": {
                    HOSTILE: {"source": "method", "background": toys.SIDEBANDS.describe()},
                    "splot": {"source": "method", "method": "sweights"},
                    "shape": {
                        "components": {
                            "background": {"function": "Chebyshev", "parameters": {"c": [-1, 1]}}
                        }
                    },
                    "range": {"range": [5180, 5420], "applies_to": "data"},
                    "binning": {"axes": [{"name": "B_PT", "bins": 12, "range": [2e3, 25e3]}]},
                    "cut": {"more_cuts": "B_ETA < 4.5"},
                    "pile-up": {"more_weights": "1 + 0.1 * nPVs", "applies_to": "simulation"},
                },
            }
        },
        "fit_plots": "nominal",
    } | changes


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    toys.write_tree(folder / "data.root", Toy(plateau=0.81).generate(300_000, 1))
    toys.write_tree(folder / "mc.root", Toy().generate(300_000, 2))
    (folder / "study.yaml").write_text(json.dumps(study_file()))
    return folder


@pytest.fixture(scope="module")
def outcome(folder):
    return ct.Study.load(folder / "study.yaml").run(folder / "out")


def test_injected_scale_factor_is_recovered(outcome):
    ratio = outcome.scale_factor("hlt1", "tos")
    assert abs(pull(ratio["total"].nominal, INJECTED)) < 2.5
    assert np.abs(pull(ratio["bins"].nominal, INJECTED)).max() < 3
    assert ratio["total"].nominal.error < 0.01


def test_systematics_follow_the_rule(outcome):
    views, varied = outcome.efficiency("hlt1", "tos"), outcome.results["hlt1"]["data"]
    shifts = {
        name: result.tos.value - varied["nominal"].tos.value
        for name, result in varied.items()
        if name not in ("nominal", "binning")
    }
    for name, shift in shifts.items():
        np.testing.assert_allclose(views["bins"].variations[name], shift)
    sources = views["bins"].sources
    assert sources.keys() == {"method", "shape", "range", "binning", "cut", "pile-up"}
    np.testing.assert_allclose(views["bins"].combined, np.linalg.norm([*sources.values()], axis=0))
    relative = views["total"].sources["binning"] / views["total"].nominal.value
    np.testing.assert_allclose(sources["binning"], relative * views["bins"].nominal.value)
    assert (views["bins"].errors["cut"] < 0.7 * views["bins"].nominal.error).all()
    assert not views["bins"].sources["pile-up"].any()
    assert outcome.scale_factor("hlt1", "tos")["bins"].variations["pile-up"].all()


def test_scale_factors_go_into_coffea_weights(outcome, folder):
    correction = correctionlib.CorrectionSet.from_file(str(folder / "out/scale_factors.json"))[
        "hlt1_tos"
    ]
    ratio, pt = outcome.scale_factor("hlt1", "tos")["bins"], np.array([10.0, 4000, 1e6])
    weights = Weights(3)
    weights.add(
        "trigger",
        *(correction.evaluate(key, pt) for key in ("nominal", "method_up", "method_down")),
    )
    np.testing.assert_allclose(weights.weight(), ratio.nominal.value[[0, 1, 3]])
    np.testing.assert_allclose(
        weights.weight("triggerUp") - weights.weight(), ratio.sources["method"][[0, 1, 3]]
    )
    total = correction.evaluate("total_up", 5000.0) - ratio.nominal.value[1]
    assert total == pytest.approx(np.hypot(ratio.nominal.error, ratio.combined)[1], rel=0.02)


def test_policies_for_empty_bins_and_values_out_of_range(events):
    axes = (
        hist.axis.Variable([0, 2000, np.inf], name="B_PT"),
        hist.axis.IntCategory([1, 2], name="nPVs"),
    )
    ratio = ct.scale_factor(
        *(measure(select(events, slice(i, None, 2)), axes=axes).tos for i in (0, 1))
    )
    correction = ct.to_correction("sf", ratio, out_of_range="error").to_evaluator()
    assert [correction.evaluate(key, 1.0, 1) for key in ("nominal", "stat_up", "stat_down")] == [
        1,
        2,
        0,
    ]
    assert correction.evaluate("nominal", 1e9, 2) == ratio.value[1, 1]
    with pytest.raises((RuntimeError, IndexError), match="below bounds"):
        correction.evaluate("nominal", -1.0, 1)
    with pytest.raises(ct.InputError, match="undefined in 2 of 4"):
        ct.to_correction("sf", ratio, empty_bins="error")


def test_each_file_is_read_once_and_a_new_model_reads_none(folder, tmp_path, monkeypatch):
    run_task, read = job.run_task, []

    def spy(*arguments):
        read.extend(
            (Path(arguments[-1].file.path).name, stop - start)
            for start, stop in arguments[-1].steps
        )
        return run_task(*arguments)

    monkeypatch.setattr(job, "run_task", spy)
    monkeypatch.chdir(folder)
    content = study_file()
    study = ct.Study.parse(content)
    study.plan(tmp_path, Execution()).run()
    assert sorted(read) == [("data.root", 300_000), ("mc.root", 300_000)]
    content["defaults"]["axes"][0]["label"] = "new"
    content["measurements"]["hlt1"]["background"]["model"]["components"]["signal"] = {
        "function": "BreitWigner",
        "parameters": {"m": 5280, "w": [9, 30]},
    }
    counts = ct.Study.parse(content).plan(tmp_path, Execution()).run()
    assert len(read) == 2
    assert counts["hlt1", "nominal", "mc", ""].axes[0].label == "new"


class Elements(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.sources, self.text = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.sources += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data.strip())


def test_report_is_self_contained_and_labels_stay_text(outcome, folder):
    out = folder / "out"
    page = Elements((out / "report.html").read_text())
    assert "script" not in page.tags
    assert all(source.startswith(("data:image/png", "#")) for source in page.sources)
    assert page.text.index("Data / simulation") < page.text.index("Needs attention")
    assert HOSTILE in page.text
    assert sum(text.startswith(("low, B_PT [", "high, B_PT [")) for text in page.text) == 2 * 4
    assert all(path.read_bytes().startswith(b"%PDF") for path in out.glob("figures/*"))
    assert {path.name for path in folder.iterdir()} == {"data.root", "mc.root", "study.yaml", "out"}
    rows = list(csv.DictReader((out / "tables/hlt1_bins.csv").read_text().splitlines()))
    assert float(rows[0]["Data / simulation"]) == pytest.approx(
        outcome.scale_factor("hlt1", "tos")["bins"].nominal.value[0], abs=1e-5
    )


def test_tables_escape_text():
    from coffea_tistos.latex import to_latex
    from coffea_tistos.report.page import to_csv

    assert to_csv([["=1+1", "-0.5", "-x"]]) == "'=1+1,-0.5,'-x\n"
    assert r"a\_b \& 5\% {\textbackslash}input & $0.5^{+0.1}_{-0.2}$" in to_latex(
        ["a_b & 5% \\input", "0.5 +0.1 -0.2"], []
    )


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_report_opens_in_a_browser(outcome, folder, tmp_path):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom"
    command = [
        "chromium",
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path}/profile",
    ]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command += [
        f"--screenshot={tmp_path}/page.png",
        "--window-size=1400,2400",
        (folder / "out/report.html").as_uri(),
    ]
    page = Elements(
        subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    )
    assert "script" not in page.tags
    assert page.tags.count("svg") == 2 * 5
    assert (tmp_path / "page.png").stat().st_size > 50_000


def test_fit_to_data_takes_parameters_from_simulation(folder, monkeypatch):
    monkeypatch.chdir(folder)
    content = study_file()
    content["datasets"] = {"data": "data.root", "mc": {"files": "mc.root", "simulation": True}}
    own = content["measurements"]["hlt1"]
    own |= {"variations": {}, "reference_from_simulation": True}
    own["background"]["fix"] = "sigma"
    outcome = ct.Study.parse(content).run()
    assert (
        outcome.result("hlt1").parameters["sigma"][0]
        == outcome.result("hlt1", "simulation").parameters["sigma"][0]
    )


def test_reference_comes_from_several_counted_simulations(folder, monkeypatch):
    monkeypatch.chdir(folder)
    content = study_file()
    mc = content["datasets"].pop("mc")
    content["datasets"] |= {
        "up": mc | {"cuts": "isSignal && B_ETA < 3"},
        "down": mc | {"cuts": "isSignal && B_ETA >= 3", "weights": "1 + 0 * nPVs"},
    }
    own = content["measurements"]["hlt1"]
    own |= {"variations": {}, "reference_from_simulation": True}
    own["background"]["fix"] = "sigma"
    study = ct.Study.parse(content)
    simulated = ct.Measurement(**study.measurements["hlt1"].part(ct.Measurement)).replace(
        cuts="isSignal"
    )
    expected, error = simulated.estimate(simulated.read("mc.root")).parameters["sigma"]
    outcome = study.run()
    assert outcome.result("hlt1", "simulation").record.background["method"] == "count"
    for part in outcome.result("hlt1").datasets.values():
        assert part.parameters["sigma"][0] == pytest.approx(expected, abs=0.05 * error)


@pytest.mark.parametrize(
    ("background", "variation"),
    [
        ({"method": "fit-count", "model": toys.MODEL.describe()}, {"range": [5203, 5391]}),
        (toys.SIDEBANDS.describe(), {"sidebands": [[5100, 5200], [5360, 5500]]}),
    ],
)
def test_a_variation_never_changes_the_nominal_result(events, tmp_path, background, variation):
    toys.write_tree(tmp_path / "data.root", events | {"id": np.arange(len(events["B_M"])) // 3})
    nominal = {"trigger": toys.TRIGGER, "background": background}
    nominal |= {"event_id": "id", "one_per_event": True}
    alone, beside = (
        ct.Study(datasets={"data": tmp_path / "data.root"}, measurements={"m": nominal | more})
        .run()
        .result("m")
        for more in ({}, {"variations": {"other": variation}})
    )
    assert alone.tos.value == beside.tos.value


def test_signal_tails_cancel_in_a_scale_factor_from_sidebands(tmp_path):
    rng, n = np.random.default_rng(0), 100_000
    passes = rng.random(n) < 0.8
    tail = (rng.random(n) < np.where(passes, 0.1, 0.35)) * rng.exponential(50, n)
    signal = {"B_M": rng.normal(5280, 11, n) - tail, "passes": passes}
    flat = {"B_M": rng.uniform(5100, 5500, n), "passes": rng.random(n) < 0.3}
    toys.write_tree(tmp_path / "mc.root", signal)
    toys.write_tree(tmp_path / "data.root", {k: np.append(signal[k], flat[k]) for k in flat})
    simulated = {"files": tmp_path / "mc.root", "simulation": True}
    outcome = ct.Study(
        datasets={"data": tmp_path / "data.root", "mc": simulated | {"background": ct.Count()}},
        measurements={"m": {"trigger": ct.PassFail("passes"), "background": toys.SIDEBANDS}},
    ).run()
    assert outcome.result("m").passing.value > 0.82
    assert outcome.result("m", "simulation").passing.status == "ok"
    assert abs(pull(outcome.scale_factor("m", "pass")["total"].nominal, 1)) < 2


def keys_of(schema):
    """At every depth. pydantic's releases differ in the rest."""
    parts = {"": schema} | schema["$defs"]
    return {name: (set(own["properties"]), own.get("required")) for name, own in parts.items()}


def test_schema_is_current_and_accepts_studies(shell):
    schema = json.loads(shell.run("schema"))
    published = json.loads((ROOT / "docs/study.schema.json").read_text())
    assert keys_of(schema) == keys_of(published)
    (in_manual,) = (text for kind, text in snippets(ROOT / "docs/studies.md") if kind == "yaml")
    Path("manual.yaml").write_text(in_manual)
    paths = "manual.yaml", ROOT / "examples/cms_jpsi.yaml", ROOT / "tests/stored/study_1.yaml"
    for content in (json.loads(json.dumps(study_file())), *map(read_settings, paths)):
        jsonschema.validate(content, schema)
        jsonschema.validate(content, published)


@pytest.mark.parametrize(
    "place",
    [
        "defaults",
        "defaults.axes.0",
        "datasets.mc",
        "datasets.mc.background",
        "measurements.hlt1.trigger",
        "measurements.hlt1.background",
        "measurements.hlt1.variations.shape.components.background",
    ],
)
def test_schema_and_validation_both_refuse_an_unknown_key(place):
    part = content = json.loads(json.dumps(study_file()))
    for key in place.split("."):
        part = part[int(key) if key.isdigit() else key]
    part["misspelt"] = 1
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(content, json.loads((ROOT / "docs/study.schema.json").read_text()))
    with pytest.raises(ct.InputError, match="no key 'misspelt'"):
        ct.Study.parse(content)


def test_misspelt_key_is_named_with_its_place(shell):
    content = study_file()
    content["measurements"]["hlt1"]["variations"]["cut"] = {"more_cut": "1"}
    Path("s.yaml").write_text(json.dumps(content))
    assert "measurements.hlt1.variations.cut: no key 'more_cut'; nearest: more_cuts" in shell.error(
        "run", "s.yaml"
    )


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        ("lhcb/run1_B2DstMu.root", "L0Muon 160 50 132 22"),
        ("lhcb/zmumu.root", "Tuple/DecayTree"),
        ("cms_jpsi/data_histo69.root:demo/AnalysisTree", "6 branches"),
        ("egamma/electrons.root", "1,178 entries"),
        ("nanoaod/egamma_DYto2E.root", "1,000 entries"),
        ("nanoaod/nano_dimuon.parquet", "40 entries"),
    ],
)
def test_inspect_writes_a_study_that_runs(shell, shared, path, shown):
    assert shown in " ".join(shell.run("inspect", f"{shared}/data/{path}").split())
    shell.run("run", "study.yaml")
    result = ct.Result.load("study-results/results/first/data/nominal.json")
    assert 0 < next(iter(result.efficiencies.values())).total.value <= 1
    assert "exists already" in shell.error(
        "inspect", f"{shared}/data/{path}", "--output", "study.yaml"
    )


def test_real_cms_jpsi_from_files_to_a_report(shell, shared):
    shutil.copy(ROOT / "examples/cms_jpsi.yaml", ".")
    Path("cms_jpsi").symlink_to(shared / "data/cms_jpsi")
    shell.run("run", "cms_jpsi.yaml", "--output", "out")
    results = [
        ct.Result.load(f"out/results/tracking/data/{name}.json")
        for name in ("nominal", "sidebands", "splot")
    ]
    fitted, *others = (result.passing for result in results)
    assert fitted.total.status == "ok"
    for other in others:
        assert abs(pull(fitted.total, other.total.value)) < 1
        assert np.abs(pull(fitted, other.value)).max() < 2


def test_applied_map_counts_a_bins_error_once():
    tos = from_cells((300, 1, 100), (100, 1, 300), (0, 5, 0)).tos
    applied = ct.apply_map(tos, {"x": np.repeat([0, 1, 2, 7], [3000, 1000, 5, 9])})
    assert applied.average.value == pytest.approx(0.375)
    statistical = np.hypot(0.75, 0.25) * np.sqrt(0.25 * 0.75 / 400)
    assert applied.average.error == pytest.approx(statistical + 14 / 4014 / 2, rel=2e-3)
    assert (
        applied.candidates["lie in undefined bins"],
        applied.candidates["lie outside the map"],
    ) == (5, 9)
    assert ct.apply_map(
        tos, {"y": np.array([-3.0])}, variables=["y"], clamp=True
    ).efficiencies.tolist() == [0.25]


def test_applied_map_as_a_friend_tree(shell, files, events):
    value = shell.result(*shell.toy("sideband", files))["efficiencies"]["tos"]["bins"]["value"]
    printed = shell.run(
        "apply", "result.json", "--path", *files, "--cut", "isSignal", "--output", "eff.root"
    )
    expected = np.array(value)[
        np.digitize(events["B_PT"], [5e3, 9e3]), np.digitize(events["B_ETA"], [3.5])
    ]
    np.testing.assert_array_equal(uproot.open("eff.root")["friend/efficiency"].array(), expected)
    assert f"Average: {expected[events['isSignal']].mean():.4f}" in printed
    corrected = shell.result(
        *shell.toy("count", files, "--friend-path", "eff.root", "--weight", "1 / efficiency")
    )
    assert np.sum(corrected["counts"]["tos"]["value"]) == pytest.approx(
        (1 / expected)[events[TOS]].sum()
    )


def test_inspect_finds_the_head_its_peak_and_a_decision(shell, shared):
    def proposed(path, *flags):
        printed = shell.run("inspect", f"{shared}/data/{path}", *flags)
        own = ct.Study.load("study.yaml").measurements["first"]
        Path("study.yaml").unlink()
        return printed, own

    printed, own = proposed("lhcb/run1_B2DstMu.root")
    assert (own.trigger.particle, own.trigger.tos, own.axes[0].name) == ("Y", ("L0Muon",), "Y_PT")
    assert len(printed.splitlines()) < 25
    printed, own = proposed(
        "lhcb/run1_B2DstMu.root", "--particle", "muplus", "--lines", "l0*n", "--branches", "D0_M"
    )
    assert ("L0Muon" in printed, "Hlt1" in printed, "D0_MMERR" in printed) == (True, False, True)
    _, own = proposed("lhcb/zmumu.root")
    assert own.trigger.passes.startswith("muon1_PIDmu")
    assert (own.background.variable, np.mean(own.background.signal)) == (
        "Z_MM",
        pytest.approx(91e3, abs=1500),
    )
