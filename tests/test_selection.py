import json
import pickle
from pathlib import Path

import hist
import numpy as np
import pandas as pd
import pytest
import uproot
from helpers import select
from scipy import stats
from sklearn.metrics import roc_auc_score

import coffea_tistos as ct
from coffea_tistos import toys
from coffea_tistos.selection import metrics
from coffea_tistos.selection.classifier import apply_transforms, fit_transforms

QUICK = {"xgboost": {"trees": 30, "learning_rate": 0.3, "max_depth": 3}}
BEST_AUC = stats.norm.cdf(np.hypot(1.5, 0.5) / np.sqrt(2))


def sample(n, is_signal, seed=0):
    rng = np.random.default_rng([seed, is_signal])
    x, y, noise = rng.normal(size=(3, n)) + is_signal * np.array([[1.5], [0.5], [0]])
    eta = rng.uniform(0, 2.5, n) if is_signal else 2.5 * np.sqrt(rng.random(n))
    event = np.uint64(2**63 + is_signal * 2**40) + np.arange(n, dtype=np.uint64) // np.uint64(2)
    twin = x + 0.1 * rng.normal(size=n)
    return {
        "x": x,
        "y": y,
        "noise": noise,
        "twin": twin,
        "eta": eta,
        "event": event,
        "mass": rng.random(n),
    }


SIGNAL, BACKGROUND = sample(6000, True), sample(6000, False)


def training(**changes):
    return ct.Training(
        **{"signal": SIGNAL, "background": BACKGROUND, "variables": ["x", "y", "noise"], **QUICK}
        | changes
    )


def test_magic_with_defaults(shell, shared):
    frame = pd.read_csv(shared / "data/magic/magic04.csv")
    for label, rows in frame.groupby("class"):
        toys.write_tree(
            f"{label}.root", {name: rows[name].to_numpy() for name in frame.columns[:-1]}, "tree"
        )
    shell.run(
        "train",
        "--signal",
        "g.root:tree",
        "--background",
        "h.root:tree",
        "--variables",
        *frame.columns[:-1],
        "--output",
        "out",
    )
    found = json.loads(Path("out/metrics.json").read_text())
    assert found["auc"] >= 0.935
    assert found["rejection_at_90"] > 0.8
    scores = ct.Classifier.load("out/model.json").score(frame)
    assert roc_auc_score(frame["class"] == "g", scores) == pytest.approx(found["auc"], abs=1e-9)
    assert Path("out/report.html").read_text().count("<img") == 3


@pytest.mark.parametrize("repeats", [1, 4])
def test_random_labels_give_one_half(repeats):
    classes = {
        role: select(sample(1500, False, seed), np.tile(np.arange(1500), repeats))
        for seed, role in enumerate(("signal", "background"))
    }
    assert ct.Training(**classes, variables=["x", "y", "noise"]).run().metrics[
        "auc"
    ] == pytest.approx(0.5, abs=0.035)


@pytest.mark.parametrize("transforms", [(), "decorrelate", "pca", ("gaussian", "decorrelate")])
def test_saved_model_reproduces_the_out_of_fold_scores(tmp_path, transforms):
    outcome = training(transforms=transforms, event_id="event").run(tmp_path, report=False)
    assert outcome.metrics["auc"] == pytest.approx(BEST_AUC, abs=0.012)
    own, classifier = outcome.categories["all"], ct.Classifier.load(tmp_path / "model.json")
    np.testing.assert_allclose(classifier.score(own.data.table.values), own.main.scores, atol=1e-6)
    assert pickle.loads(pickle.dumps(classifier)).fingerprint == outcome.classifier.fingerprint


def test_folds_follow_events_and_not_row_order():
    outcome = training(event_id="event", xgboost={"trees": 5}).run()
    shuffled = select(SIGNAL, np.random.default_rng(0).permutation(6000))
    again = training(signal=shuffled, event_id="event", xgboost={"trees": 5}, threads=1).run()
    assert again.classifier.fingerprint == outcome.classifier.fingerprint
    data = outcome.categories["all"].data
    assert pd.Series(data.folds).groupby(data.table.values["event"]).nunique().max() == 1
    halves = training(event_id="event", folds=2).run().categories["all"].data
    np.testing.assert_array_equal(halves.folds, halves.table.values["event"] % 2)


def test_a_candidate_has_no_influence_on_its_own_score():
    first = training(event_id="event", transforms="gaussian").run().categories["all"]
    in_fold = first.data.rule.assign([SIGNAL["event"]]) == 0
    changed = SIGNAL | {"x": np.where(in_fold, 9 * SIGNAL["y"], SIGNAL["x"])}
    second = (
        training(signal=changed, event_id="event", transforms="gaussian").run().categories["all"]
    )
    same = [
        a == b for a, b in zip(first.main.models.boosters, second.main.models.boosters, strict=True)
    ]
    assert same == [True, False, False, False, False]


def test_transforms_do_what_they_say():
    rng = np.random.default_rng(0)
    inputs, weights = (
        np.exp(rng.multivariate_normal([0, 1], [[1, 0.8], [0.8, 1]], 20_000)),
        np.ones(20_000),
    )

    def transformed(kind):
        return apply_transforms(fit_transforms([kind], inputs, weights), inputs)

    np.testing.assert_allclose(np.cov(transformed("decorrelate").T), np.eye(2), atol=1e-3)
    assert np.corrcoef(transformed("pca").T)[0, 1] == pytest.approx(0, abs=1e-9)
    assert stats.kstest(transformed("gaussian")[:, 0], "norm").statistic < 0.005


def test_weighted_metrics_equal_those_of_repeated_rows():
    rng = np.random.default_rng(0)
    labels, repeats = rng.random(3000) < 0.5, rng.integers(1, 4, 3000)
    scores = np.round(rng.normal(labels), 1)
    expected = roc_auc_score(np.repeat(labels, repeats), np.repeat(scores, repeats))
    assert metrics.Roc.of(scores, labels, repeats).auc == pytest.approx(expected)
    cancelling = (
        np.tile(scores, 2),
        np.tile(labels, 2),
        np.concatenate([repeats + 1, -np.ones(3000)]),
    )
    assert metrics.Roc.of(*cancelling).auc == pytest.approx(expected)
    first, second = rng.normal(size=(2, 4000))
    p_value = metrics.largest_gap(
        (first, np.full(4000, 0.01)), (second + 0.05, np.ones(4000))
    ).p_value
    assert p_value == pytest.approx(stats.ks_2samp(first, second + 0.05).pvalue, rel=0.05)


def test_cross_sections_negative_weights_and_reweighting():
    background = [
        {"events": BACKGROUND, "cross_section": 30, "cuts": "mass < 0.5"},
        {"events": sample(3000, False, 1), "cross_section": 10, "weights": "mass < 0.1 ? -1 : 1"},
    ]
    outcome = training(
        background=background, reweight=hist.axis.Regular(8, 0, 2.5, name="eta")
    ).run()
    signal, background = outcome.categories["all"].classes.values()
    assert background.weights.sum() == pytest.approx(30 * (BACKGROUND["mass"] < 0.5).mean() + 10)
    shapes = [
        np.histogram(t.values["eta"], 8, (0, 2.5), weights=t.weights, density=True)[0]
        for t in (signal, background)
    ]
    np.testing.assert_allclose(*shapes)
    assert any("negative weights were left out" in note for note in outcome.notes())


def test_choosing_inputs():
    settings = {
        "variables": ["noise", "twin", "y", "x"],
        "max_correlation": 0.9,
        "scans": ["remove", "add"],
    }
    own = (
        training(**settings, variable_sets={"weak": ["y", "noise"]})
        .run()
        .metrics["categories"]["all"]
    )
    (strong,) = {"x", "twin"} - set(own["pruned"])
    assert list(own["separation_power"]) == list(own["scans"]["add"]) == [strong, "y", "noise"]
    assert sorted(own["importance"], key=own["importance"].get) == ["noise", "y", strong]
    assert own["scans"]["remove"][strong] == pytest.approx(own["sets"]["weak"]["auc"], abs=0.005)
    assert own["sets"]["weak"]["auc"] == pytest.approx(stats.norm.cdf(0.5 / np.sqrt(2)), abs=0.02)


def test_categories_working_points_and_sculpting():
    categories = {
        "barrel": "eta < 1.4",
        "endcap": {"cut": "eta < 2.4", "variables": ["x", "y + 3 * (mass - 0.5)**2 * x"]},
    }
    outcome = training(
        categories=categories, preselection="y > -1", references={"cuts": "x > 0.7"}, mass="mass"
    ).run()
    barrel = outcome.categories["barrel"].efficiencies
    rows = SIGNAL["eta"] < 1.4
    assert barrel["cuts"]["signal with preselection"].value == pytest.approx(
        ((SIGNAL["x"] > 0.7) & (SIGNAL["y"] > -1))[rows].mean()
    )
    assert barrel["BDT at 90%"]["signal"].value == pytest.approx(0.9, abs=0.003)
    assert barrel["BDT matched to cuts"]["signal"].value == pytest.approx(
        barrel["cuts"]["signal"].value, abs=0.008
    )
    np.testing.assert_array_equal(np.isnan(outcome.classifier.score(SIGNAL)), SIGNAL["eta"] >= 2.4)
    assert outcome.categories["barrel"].sculpting["BDT at 90%"][1] > 0.01
    peaking = training(
        signal=SIGNAL | {"mass": SIGNAL["mass"] ** 3}, variables=["x", "mass"], mass="mass"
    ).run()
    assert any("sculpts mass" in note for note in peaking.notes())


def test_score_works_by_name_and_as_a_friend(shell):
    from coffea import processor
    from coffea.nanoevents import BaseSchema, NanoEventsFactory

    classifier = training(event_id="event").run("out", report=False).classifier
    toys.write_tree("signal.root", SIGNAL, "tree")
    Path("eta.yaml").write_text("variables: eta\nbins: [0, 2.5]")
    job = "count", "--path", "signal.root", "--binning", "eta.yaml", "--pass", "bdt > 0.5"
    shell.run("score", "out/model.json", "--path", "signal.root", "--output", "bdt.root")
    expected = (classifier.score(SIGNAL) > 0.5).sum()
    for flags in (("--bdt", "bdt=out/model.json"), ("--friend-path", "bdt.root")):
        assert shell.result(*job, *flags)["counts"]["pass"]["value"] == [expected]
    measurement = ct.Measurement(trigger=ct.PassFail("bdt > 0.5"), define={"bdt": classifier})
    own = ct.EfficiencyProcessor(measurement)
    runner = processor.Runner(
        processor.IterativeExecutor(status=False),
        schema=BaseSchema,
        chunksize=999,
        metadata_cache={},
    )
    assert (
        runner({"s": ["signal.root"]}, own, treename="tree", uproot_options=own.uproot_options)[
            "s"
        ].values[1]
        == expected
    )
    lazy = NanoEventsFactory.from_root(
        {"signal.root": "tree"}, schemaclass=BaseSchema, mode="dask"
    ).events()
    assert measurement.fill(lazy).compute(scheduler="sync").values[1] == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"signal": {"events": SIGNAL, "cuts": "x > 99"}}, "signal is empty"),
        ({"categories": {"far": "eta > 9"}}, "category far: the signal is empty"),
        ({"variables": ["x", "1 + 0 * y"]}, "is constant"),
        ({"variables": ["x", "sqrt(-1 - mass)"]}, "missing"),
        ({"variables": ["x", "nois"]}, "nearest: noise"),
        ({"variables": ["x", "x"]}, "twice"),
        ({"signal": select(SIGNAL, slice(3))}, "has no signal"),
        ({"xgboost": {"max_dept": 3}}, "nearest: max_depth"),
        ({"xgboost": {"max_depth": "deep"}}, "XGBoost refuses"),
        ({"folds": 1}, "folds"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_training(changes, message):
    with pytest.raises(ct.InputError, match=message):
        training(**changes).run()


def control(seed, n=40_000):
    """In data x is 3% larger, pile-up is higher and moves y, and a fifth is background."""
    rng, samples = np.random.default_rng(seed), {}
    for name, mean, scale, impurity in (("data", 22, 1.03, 0.2), ("simulation", 20, 1, 0)):
        fake, pileup = rng.random(n) < impurity, rng.poisson(mean, n)
        mass = np.where(fake, rng.uniform(60, 120, n), rng.normal(90, 2, n))
        x = np.where(fake, rng.uniform(5, 20, n), scale * rng.gamma(30, 1 / 3, n))
        samples[name] = {"x": x, "y": rng.normal(pileup / 5), "pileup": pileup, "mass": mass}
    sidebands = ct.Sidebands("mass", signal=(80, 100), sidebands=[(60, 80), (100, 120)])
    return ct.Control(**samples, variables="y", rescale="x", background=sidebands)


def test_pile_up_reweighting_and_background_subtraction():
    assert control(0).compare().comparisons["y"].chi2[0] > 500
    chi2, ndf = (
        control(0)
        .replace(pileup=hist.axis.Integer(5, 45, name="pileup"))
        .compare()
        .comparisons["y"]
        .chi2
    )
    assert stats.chi2.sf(chi2, ndf) > 0.005


@pytest.mark.parametrize("fit_shift", [True, False])
def test_rescaling_is_unbiased_with_the_right_error(fit_shift):
    fits = [
        control(seed).replace(fit_shift=fit_shift).compare().rescalings["x"] for seed in range(40)
    ]
    pulls = [(fit.scale - 1.03) / fit.scale_error for fit in fits]
    assert abs(np.mean(pulls)) < 0.5
    assert 0.7 < np.std(pulls) < 1.35


def test_comparison_of_real_photon_probes(shared):
    path = shared / "data/egamma/photons.root"
    halves = {
        "data": {"files": path, "cuts": "event % 2 == 0"},
        "simulation": {"files": path, "cuts": "event % 2 == 1"},
    }
    pileup = hist.axis.Regular(5, 0, 80, name="event_nPV")
    agreement = ct.Control(**halves, variables=["ph_r9", "ph_sieie"], pileup=pileup).compare()
    even = uproot.open(path)["fitter_tree/event"].array(library="np") % 2 == 0
    for comparison in agreement.comparisons.values():
        assert comparison.data.value.sum() == pytest.approx(even.sum(), rel=0.04)
        assert comparison.simulation.value.sum() == pytest.approx(comparison.data.value.sum())
        assert comparison.chi2[0] < 2 * comparison.chi2[1] + 5
        assert len(comparison.plot().axes) == 2
