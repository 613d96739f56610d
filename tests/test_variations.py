"""What a study can vary, and how its shifts are told from noise."""

import json

import correctionlib
import numpy as np
import pytest
from helpers import TOS, pull, select

import coffea_tistos as ct
from coffea_tistos import toys

AXES = [{"name": "B_PT", "edges": [2e3, 25e3]}, {"name": "B_ETA", "bins": 6, "range": [2, 5]}]
COUNTED = {"simulation": True, "cuts": "isSignal", "background": {"method": "count"}}


def test_noise_is_no_systematic_and_each_shift_has_its_error():
    own = ct.Measurement(
        trigger=toys.TRIGGER, axes=toys.AXES, background=toys.SIDEBANDS, subsamples=True
    )
    variations = (
        own.replace(cuts="nPVs < 3"),
        own.replace(trigger=toys.TRIGGER.replace(tis=toys.LINE)),
    )
    pulls, sizes = [], []
    for seed in range(6):
        events = toys.Toy().generate(100_000, seed)
        nominal, *varied = (each.estimate(each.fill(events)).tos for each in (own, *variations))
        found = ct.Systematics.of(nominal, dict(zip("ab", varied, strict=True)))
        pulls += [found.variations[name] / found.errors[name] for name in "ab"]
        sizes.append(np.nanmean(found.combined / nominal.error))
    assert np.nanstd(pulls) == pytest.approx(1, abs=0.12)
    assert np.median(sizes) < 0.1


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("variations")
    for seed, (name, plateau) in enumerate({"data": 0.81, "mc": 0.9, "other": 0.7}.items()):
        toys.write_tree(folder / f"{name}.root", toys.Toy(plateau=plateau).generate(150_000, seed))
    variations = {
        "generator": {"simulation": "other"},
        "tag": {"tis": toys.OTHER_LINE},
        "line": {"tos": toys.OTHER_LINE},
        "closure": {"closure": True},
        "defined": {"define": {"B_ETA": "7 - B_ETA"}, "applies_to": "data"},
    }
    trigger = {"particle": "B", "tos": toys.LINE, "tis": "Hlt1.*", "trig": False}
    own = {"trigger": trigger, "axes": AXES, "background": toys.SIDEBANDS.describe()}
    datasets = {name: {"files": f"{name}.root"} | COUNTED for name in ("mc", "other")}
    study = {
        "datasets": datasets | {"data": "data.root"},
        "measurements": {"hlt1": own | {"variations": variations}},
    }
    (folder / "study.yaml").write_text(json.dumps(study))
    return folder


@pytest.fixture(scope="module")
def outcome(folder):
    return ct.Study.load(folder / "study.yaml").run(folder / "out")


def test_another_simulation_is_a_variation_and_not_a_part_of_the_nominal(outcome):
    ratio = outcome.scale_factor("hlt1", "tos")["total"]
    assert abs(pull(ratio.nominal, 0.9)) < 3
    assert ratio.sources["generator"] == pytest.approx(0.81 / 0.7 - 0.9, abs=0.03)
    data = outcome.efficiency("hlt1", "tos")["total"]
    assert data.sources["line"] == pytest.approx(-0.4 * data.nominal.value, abs=0.02)
    assert abs(data.variations["tag"]) < 3 * data.errors["tag"]


def test_closure_is_a_source_that_cancels_in_the_ratio(outcome, folder, shell):
    events = toys.Toy().generate(150_000, 1)
    simulated, truth = (
        outcome.result("hlt1", "simulation").tos.total,
        events[TOS][events["isSignal"]].mean(),
    )
    data = outcome.efficiency("hlt1", "tos")["total"]
    relative = data.sources["closure"] / data.nominal.value
    assert relative == pytest.approx(truth / simulated.value - 1, abs=0.002)
    assert relative < -0.03  # one bin in pT is too few
    assert outcome.scale_factor("hlt1", "tos")["total"].sources["closure"] == pytest.approx(
        0, abs=1e-9
    )
    assert "Closure in mc" in (folder / "out/report.html").read_text()
    flags = "--particle", "B", "--tos", toys.LINE, "--tis", "Hlt1.*", "--binning", "binning.yaml"
    found = shell.result(
        "closure", "--path", folder / "mc.root", *flags, "--cut", "isSignal", "--report", "c.html"
    )
    assert found["true_total"]["tos"] == pytest.approx(truth)
    assert "unfiltered" in shell.error(
        "closure", "--path", folder / "mc.root", *flags, "--cut", TOS
    )


def test_efficiencies_and_statuses_are_exported_beside_their_ratio(outcome, folder):
    found = correctionlib.CorrectionSet.from_file(str(folder / "out/scale_factors.json"))
    ratio, data, simulated, status = (
        found[f"hlt1_tos{part}"].evaluate("nominal", 5e3, 2.1)
        for part in ("", "_data", "_simulation", "_status")
    )
    assert ratio == pytest.approx(data / simulated)
    assert (
        f"{status:.0f} = {outcome.scale_factor('hlt1', 'tos')['bins'].nominal.status[0, 0]},"
        in found["hlt1_tos_status"].description
    )


def test_a_studys_folder_and_its_export_give_the_same_weight(outcome, folder, shell):
    def applied(own):
        how = {"legs": [["B_PT", "B_ETA"], ["B_PT", "7 - B_ETA"]], "combine": "any"}
        return ct.apply_map(own, folder / "mc.root", **how).average

    fresh = applied(outcome.scale_factor("hlt1", "tos"))
    loaded = applied(ct.Outcome.load(folder / "out").scale_factor("hlt1", "tos"))
    assert loaded.sources == pytest.approx(fresh.sources)
    assert (loaded / fresh).error == pytest.approx(0, abs=1e-9)
    exported = applied(f"{folder}/out/scale_factors.json:hlt1_tos")
    np.testing.assert_allclose([exported.value, exported.error], [fresh.value, fresh.error], 0.01)
    assert exported.sources["generator"] == pytest.approx(fresh.sources["generator"], rel=0.05)
    printed = shell.run(
        "apply",
        folder / "out",
        "--scale-factor",
        "--path",
        folder / "mc.root",
        "--output",
        "w.root",
    )
    assert "(syst)" in printed


@pytest.mark.parametrize(
    ("variation", "cause"),
    [
        ({"simulation": "data"}, "no simulated dataset 'data'"),
        ({"simulation": "mc"}, "none is the nominal one"),
        ({"tag": "x > 1"}, "the cuts of pairs"),
        ({"passes": "x"}, "no key 'passes'"),
        ({"closure": True, "cuts": "x"}, "stands alone"),
    ],
)
def test_variations_that_cannot_work_are_refused(variation, cause):
    datasets = {"data": "a.root", "mc": {"files": "b.root", "simulation": True}}
    with pytest.raises(ct.InputError, match=cause):
        ct.Study(
            datasets=datasets,
            measurements={"m": {"trigger": toys.TRIGGER, "variations": {"v": variation}}},
        )


def test_other_bins_and_a_moved_threshold_reach_what_is_applied(tmp_path):
    toys.write_tree(tmp_path / "data.root", toys.lepton_pairs(60_000, simulated=True))
    coarse, fine = (
        {"name": "L1_PT", "edges": [0, *own, 1e5]} for own in ([1000, 2000], range(500, 3000, 250))
    )
    probes = {"trigger": {"passes": "L1_L0MuonDecision_TOS"}}
    measurements = {
        "coarse": probes | {"axes": coarse, "variations": {"bins": {"axes": fine}}},
        "fine": probes
        | {"axes": fine, "variations": {"scale": {"define": {"L1_PT": "L1_PT + 300"}}}},
    }
    outcome = ct.Study(datasets={"data": tmp_path / "data.root"}, measurements=measurements).run()
    maps, sample = (
        [outcome.efficiency(name, "pass")["bins"] for name in measurements],
        {"L1_PT": np.linspace(1000, 1400, 99)},
    )
    rough, exact = (ct.apply_map(own, sample).average for own in maps)
    assert rough.sources["bins"] == pytest.approx(exact.value - rough.value)
    assert rough.error == pytest.approx(maps[0].nominal.error[1], rel=0.01)
    curve = ct.fit_turn_on(maps[1], "logistic")
    found = ct.apply_map(curve, sample).average
    assert found.sources["scale"] == pytest.approx(
        curve(sample["L1_PT"] - 300).mean() - found.value, rel=0.05
    )
    back = ct.apply_map(ct.to_correction("leg", curve), sample).average
    assert back.error == pytest.approx(found.error, rel=0.05)


def test_a_product_of_totals_is_flagged_where_a_later_level_filtered():
    events = toys.lepton_pairs(20_000, simulated=True)
    tis, tos = np.random.default_rng(0).random((2, 20_000)) < [[0.2], [0.8]]
    events |= {
        "B_Hlt1Phys_TIS": tis,
        "B_Hlt1Phys_TOS": tos,
        "B_L0Global_TOS": events["L1_L0MuonDecision_TOS"],
    }
    del events["B_PT"]
    first = ct.Measurement(trigger=ct.TisTos("B", tis="L0Global", tos="L0Global", trig=False))
    second = ct.Measurement(
        trigger=ct.TisTos("B", tis="Hlt1Phys", tos="Hlt1Phys", trig=False), given="B_L0Global_TOS"
    )
    for sample, status in ((events, "ok"), (select(events, tis | tos), "conditional_total")):
        a, b = (own.estimate(own.fill(sample)).tos.total for own in (first, second))
        assert (a * b).status == (b * a).status == status
