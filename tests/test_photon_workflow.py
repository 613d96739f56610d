"""Trainings on collections, with tests, working points, reweighting and control samples."""

import json
import tracemalloc

import awkward as ak
import hist
import numpy as np
import pytest
import uproot
from helpers import select
from scipy import stats
from test_maps import events_of
from test_selection import BACKGROUND, QUICK, SIGNAL, sample, training

import coffea_tistos as ct
from coffea_tistos import toys
from coffea_tistos.counts import Columns

pytestmark = pytest.mark.filterwarnings("ignore:Missing cross-reference")
INPUTS = ["Photon_sieie", "Photon_r9", "Photon_pfChargedIso"]


@pytest.fixture(scope="module")
def nano(tmp_path_factory):
    path = tmp_path_factory.mktemp("photons") / "nano.root"
    toys.write_tree(path, toys.nanoaod(3000, process="jets", simulated=True), "Events")
    return str(path)


def photons(**source):
    cuts = {"signal": "Photon_genPartFlav == 1", "background": "Photon_genPartFlav == 0"}
    classes = {role: source | {"cuts": cut, "cross_section": 3000} for role, cut in cuts.items()}
    return ct.Training(**classes, candidates="Photon", variables=INPUTS, event_id="event", **QUICK)


def test_a_collection_is_trained_and_scored_in_every_mode(nano, shell):
    outcome, whole = photons(files=nano).run("out", report=False), events_of(nano, "eager")
    classifier = ct.Classifier.load("out/model.json")
    assert outcome.categories["all"].classes["signal"].weights.sum() == ak.sum(
        whole.Photon.genPartFlav == 1
    )
    flat = {name: np.asarray(ak.flatten(whole.Photon[name[7:]])) for name in INPUTS}
    flat["event"] = np.repeat(np.asarray(whole.event), ak.num(whole.Photon))
    expected = ak.unflatten(ct.Classifier(classifier.categories).score(flat), ak.num(whole.Photon))
    assert ak.array_equal(classifier.score(nano), expected)
    for mode in ("virtual", "dask"):
        events = events_of(nano, mode)
        assert photons(events=events).run().classifier.fingerprint == classifier.fingerprint
        found = classifier.score(events)
        assert ak.array_equal(
            found.compute(scheduler="sync") if mode == "dask" else found, expected
        )
    shell.run("score", "out/model.json", "--path", nano, "--output", "bdt.root")
    assert ak.array_equal(uproot.open("bdt.root:friend")["bdt"].array(), expected)
    pairs = ct.Measurement(
        trigger=ct.PassFail("bdt > 0.5"), candidates=ct.Pairs("Photon"), define={"bdt": classifier}
    )
    assert pairs.read(nano).values[1] == ak.sum(expected[ak.num(expected) == 2] > 0.5)
    # Whichever name a definition has, the model sees it.
    moved = [
        pairs.replace(define={"bdt": classifier, name: f"2 * {name}"}).read(nano).values[1]
        for name in ("probe_sieie", "Photon_sieie")
    ]
    assert moved[0] == moved[1] < pairs.read(nano).values[1] / 2


def test_a_model_of_probes_scores_the_collection(nano):
    classes = {
        role: {"files": nano, "cuts": f"probe_genPartFlav == {x}"}
        for role, x in (("signal", 1), ("background", 0))
    }
    classifier = (
        ct.Training(**classes, candidates=ct.Pairs("Photon"), variables="probe_sieie", **QUICK)
        .run()
        .classifier
    )
    events = events_of(nano, "eager")
    each = classifier.score(events, candidates="Photon")
    assert ak.array_equal(classifier.score(events.Photon), each)
    assert ak.array_equal(
        ak.flatten(classifier.score(events)), ak.flatten(each[ak.num(each) == 2][:, ::-1])
    )


def test_training_on_real_nanoaod(shared):
    path = shared / "data/nanoaod/egamma_DYto2E.root"
    cuts = {"signal": "Photon_cutBased >= 1", "background": "Photon_cutBased == 0"}
    classes = {role: {"files": path, "cuts": cut} for role, cut in cuts.items()}
    outcome = ct.Training(
        **classes,
        candidates="Photon",
        variables=["Photon_sieie", "Photon_r9", "Photon_hoe"],
        event_id="event",
    ).run()
    assert outcome.metrics["auc"] > 0.75


def test_working_points_tests_and_an_older_score():
    points = [
        {"efficiency": 0.8, "flat_in": "y"},
        {"merit": "significance", "signal": 100, "background": 2000},
        {"merit": "punzi", "background": 400},
    ]
    easier = SIGNAL | {"x": SIGNAL["x"] + 1}
    axis = hist.axis.Variable([-9, 0, 0.5, 1, 9], name="y")
    outcome = training(
        working_points=points,
        tests={"heavy": {"signal": easier}},
        scores={"old": "x"},
        preselection="noise < 1",
        against=axis,
        categories={"a": "eta < 1", "b": "true"},
    ).run()
    signal, background = (Columns(own, {"bdt": outcome.classifier}) for own in (SIGNAL, BACKGROUND))
    own, flat = outcome.categories["b"], "BDT at 80%, flat in y"
    curves = own.judged.against(axis, "signal")
    assert curves["preselection"].total.value == pytest.approx(stats.norm.cdf(1), abs=0.02)
    np.testing.assert_allclose(curves[flat].value / curves["preselection"].value, 0.8, atol=0.04)
    assert signal.truth(outcome.cut(flat))[SIGNAL["eta"] >= 1].mean() == pytest.approx(
        curves[flat].total.value
    )
    assert own.tests["heavy"].efficiencies[flat]["signal"].value > 0.95
    assert own.tests["heavy"].roc.auc == pytest.approx(stats.norm.cdf(2.5 / np.sqrt(2)), abs=0.015)

    x, shares = (
        np.linspace(0, 4, 400),
        [(e["eta"] >= 1)[e["noise"] < 1].mean() for e in (SIGNAL, BACKGROUND)],
    )
    s, b = shares[0] * stats.norm.sf(x - 1.5), shares[1] * stats.norm.sf(x)
    merits = {
        "best S/sqrt(S+B)": s / np.sqrt(100 * s + 2000 * b),
        "best Punzi, 3 sigma": s / (1.5 + np.sqrt(400 * b)),
    }
    for name, merit in merits.items():
        assert np.interp(own.selections[f"old at {name}"].threshold, x, merit) > 0.98 * merit.max()
    assert 0 < background.truth(outcome.cut("old at best S/sqrt(S+B)")).mean() < 0.2


@pytest.mark.parametrize("edges", [[0, 20], [0, 5, 10, 20], np.linspace(0, 20, 21)])
def test_reweighting_never_leaves_the_variable_as_a_discriminant(edges):
    rng = np.random.default_rng(0)
    classes = {
        "signal": SIGNAL | {"pt": rng.uniform(5, 20, 6000)},
        "background": BACKGROUND | {"pt": 8 * rng.random(6000) ** 1.5},
    }
    own = training(**classes, variables="pt", reweight=hist.axis.Variable(edges, name="pt"))
    outcome = own.run()
    assert outcome.metrics["auc"] == pytest.approx(0.5, abs=0.035)
    assert any("left out 8" in note or "left out 79" in note for note in outcome.notes())
    assert len(outcome.categories["all"].tests["not reweighted"].sample.classes["signal"]) == 6000
    with pytest.raises(ct.InputError, match="do not overlap in pt"):
        own.replace(signal=SIGNAL | {"pt": rng.uniform(9, 20, 6000)}).run()


def test_each_category_has_its_own_rescaling():
    probes = ct.Pairs("Electron", probes="Photon")
    made = {"data": toys.nanoaod(20_000), "simulation": toys.nanoaod(20_000, simulated=True)}
    agreement = ct.Control(
        **{name: ak.zip(own, depth_limit=1) for name, own in made.items()},
        candidates=probes,
        background=ct.Sidebands("pair_mass", signal=(85, 97), sidebands=[(75, 83), (99, 107)]),
        categories={"barrel": "probe_isScEtaEB", "endcap": "true", "nowhere": "true"},
        rescale="probe_sieie",
        fit_shift=False,
    ).compare()
    for name, truth in (("barrel", 1.01), ("endcap", 1.03)):
        found = agreement.categories[name].rescalings["probe_sieie"]
        assert abs(found.scale - truth) < 3.5 * found.scale_error < 0.007
    columns = Columns({"probe_sieie": np.ones(2), "probe_isScEtaEB": np.array([True, False])})
    np.testing.assert_allclose(
        columns.values(agreement.rescalings["probe_sieie"].expression), [1.01, 1.03], atol=0.007
    )
    assert "The control sample has nothing in nowhere." in agreement.notes


def test_a_cap_draws_evenly_from_all_files(tmp_path):
    paths = [tmp_path / f"{i}.root" for i in range(3)]
    for i, path in enumerate(paths):
        toys.write_tree(
            path, select(SIGNAL, np.arange(6000) % 3 == i) | {"noise": np.full(2000, i)}
        )
    outcomes = [training(signal=own, max_candidates=900).run() for own in (paths, paths[::-1])]
    drawn = outcomes[0].categories["all"].classes["signal"]
    np.testing.assert_allclose(np.bincount(drawn.values["noise"].astype(int)), 300, atol=45)
    assert (len(drawn), drawn.weights.sum()) == (900, pytest.approx(6000))
    assert outcomes[0].classifier.fingerprint == outcomes[1].classifier.fingerprint


def test_a_training_keeps_its_inputs_once():
    rng = np.random.default_rng(0)
    classes = [{f"x{i}": rng.normal(size=40_000) for i in range(30)} for _ in range(2)]
    own = ct.Training(
        signal=classes[0],
        background=classes[1],
        variables=[*classes[0]],
        xgboost={"trees": 1},
        folds=2,
    )
    tracemalloc.start()
    outcome = own.run()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert outcome.categories
    assert held < 1.8 * 80_000 * 30 * 4


def test_overtraining_is_judged_out_of_fold():
    few = {"signal": sample(40, True), "background": sample(3000, False)}
    assert not ct.Training(signal=SIGNAL, background=BACKGROUND, variables=["x", "y"]).run().notes()
    wild = training(
        **few, xgboost={"trees": 200, "eta": 1, "max_depth": 2, "min_child_weight": 0}
    ).run()
    assert wild.metrics["categories"]["all"]["auc_lost"] > 0.01


@pytest.mark.parametrize("constraints", ["(0, 0, -1)", [0, 0, -1], {"noise": -1}])
def test_xgboost_parameters_as_people_write_them(constraints):
    own = {
        "eta": 0.3,
        "seed": 2,
        "scale_pos_weight": 50,
        "early_stopping_rounds": "5",
        "n_estimators": 20,
        "tree_method": "exact",
        "monotone_constraints": constraints,
    }
    outcome = training(xgboost=own, variable_sets={"two": ["noise", "x"]}, event_id="event").run()
    assert outcome.metrics["auc"] > 0.85
    line = {"noise": np.linspace(-3, 3, 50)} | dict.fromkeys(("x", "y", "event"), np.zeros(50))
    for classifier in (outcome.classifier, outcome.classifier_of("two")):
        assert (np.diff(classifier.score(line)) <= 0).all()


def test_base_score_is_read_in_either_spelling(tmp_path):
    training(xgboost={"trees": 2, "base_score": 0.2}).run(tmp_path, report=False)
    text = (tmp_path / "model.json").read_text()
    (tmp_path / "older.json").write_text(text.replace('"[2E-1]"', '"2E-1"'))
    scores = [
        ct.Classifier.load(tmp_path / name).score(SIGNAL) for name in ("model.json", "older.json")
    ]
    np.testing.assert_array_equal(*scores)
    assert scores[0].mean() < 0.3
    assert json.loads(text)["format"] == 1
