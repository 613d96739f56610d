"""`adjust_for`, through every way in."""

import json

import numpy as np
import pytest
from coffea import processor
from coffea.nanoevents import BaseSchema
from helpers import assert_same_counts, pull, select
from many_variables import MEASUREMENT, OTHERS, generate, result_of, truth

import coffea_tistos as ct
from coffea_tistos import toys
from coffea_tistos.counts.cells import ADJUSTED


@pytest.fixture(scope="module")
def sample():
    return generate(150_000, 1)


@pytest.fixture(scope="module")
def learned(sample):
    return MEASUREMENT.replace(alternatives=ct.FitAndCount(toys.MODEL)).learn(sample)


def assert_same_sums(first, second):
    assert_same_counts(first, second)
    for layer in ADJUSTED:
        np.testing.assert_allclose(first.layer(layer), second.layer(layer), rtol=1e-4, atol=1e-3)


def test_totals_and_bins_cover():
    results = [result_of(30_000, seed) for seed in range(25)]
    totals = np.array([pull(own.tos.total, truth()[1]) for own in results])
    assert abs(totals.mean()) < 0.6 < totals.std() < 1.3
    assert np.mean([pull(own.plain.tos.total, truth()[1]) for own in results]) < -1.4
    inside = [(own.tos.low < truth()[0]) & (truth()[0] < own.tos.high) for own in results]
    assert 0.63 < np.mean(inside) < 0.76


def test_every_background_method_gives_the_adjusted_value_of_the_pure_signal(sample, learned):
    pure = learned.estimate(learned.replace(cuts="isSignal").fill(sample), ct.Count())
    counts = learned.fill(sample)
    for method in (toys.SIDEBANDS, ct.FitAndCount(toys.MODEL), ct.SPlot(toys.MODEL)):
        found = learned.estimate(counts, method)
        for kind in found:
            assert abs(pull(found[kind].total, pure[kind].total.value)) < 1.2
            assert 0.98 < found[kind].total.error / pure[kind].total.error < 1.3
        selected = found.counts["sel"]["value"].sum()
        assert selected == pytest.approx(sample["isSignal"].sum(), rel=0.02)


def test_weights_and_datasets(sample, learned):
    counts = learned.fill(sample)
    plain = learned.estimate(counts).tos.total
    scaled = learned.estimate(learned.replace(weights="1e-3").fill(sample)).tos.total
    np.testing.assert_allclose([scaled.value, scaled.error], [plain.value, plain.error])
    other = MEASUREMENT.replace(alternatives=learned.alternatives).learn(
        more := generate(150_000, 2)
    )
    with pytest.raises(ct.InputError, match="whose adjustment differ"):
        counts + other.fill(more)
    summed = learned.estimate({"a": counts, "b": other.fill(more)}).tos.total
    assert summed.error == pytest.approx(plain.error / np.sqrt(2), rel=0.1)
    assert abs(pull(summed, truth()[1])) < 3


def test_files_their_order_and_the_way_in_change_nothing(sample, learned, shell, monkeypatch):
    monkeypatch.setattr("coffea_tistos.counts.drawing.SIZE", 20_000)
    own = MEASUREMENT.learn(sample)
    expected, paths = own.fill(sample), ["a.root", "b.root"]
    for path, rows in zip(paths, np.s_[:40_000, 40_000:], strict=True):
        toys.write_tree(path, select(sample, rows))
    assert_same_sums(
        MEASUREMENT.read(paths[::-1], executor=processor.IterativeExecutor()), expected
    )
    runner = processor.Runner(processor.IterativeExecutor(), schema=BaseSchema, chunksize=50_000)
    fileset = {"data": {"files": paths, "treename": toys.TREE}}
    assert_same_sums(runner(fileset, ct.EfficiencyProcessor(own))["data"], expected)

    binning = {"variables": ["B_PT", "B_ETA"], "bins": [axis.edges.tolist() for axis in toys.AXES]}
    (shell.folder / "binning.yaml").write_text(json.dumps(binning))
    flags = "--particle", "B", "--tis", toys.LINE, "--tos", toys.LINE, "--no-trig"
    flags = "sideband", *flags, "--binning", "binning.yaml", "--sideband", "sideband.yaml"
    flags += "--adjust-for", *OTHERS
    shell.run(*flags, "--path", *paths, "--learn", "--output", "models.json")
    for i, path in enumerate(paths):
        shell.run(*flags, "--path", path, "--adjustment", "models.json", "--output", f"{i}.npz")
    shell.run("merge", "0.npz", "1.npz", "--output", "sum.npz")
    assert_same_sums(ct.Counts.load("sum.npz"), expected)
    shell.result(*flags, "--path", *paths)
    stored, result = ct.Result.load("result.json"), own.estimate(expected)
    assert stored.tos.total.value == pytest.approx(result.tos.total.value, abs=1e-6)
    assert stored.plain.tos.total.value == pytest.approx(result.plain.tos.total.value)
    assert stored.adjustment["shares"] == result.adjustment["shares"]


def test_text_missing_values_and_few_kinds_of_candidates(sample):
    kind = np.array(["quiet", "busy", "full"])[np.digitize(sample["nTracks"], [120, 200])]
    events = sample | {"kind": kind, "gaps": np.where(kind == "full", np.nan, kind == "busy")}
    own = MEASUREMENT.replace(axes=[], background=ct.Count(), cuts="isSignal")
    by_bins = own.replace(
        adjust_for=[], axes={"name": "kind", "categories": sorted(set(kind.tolist()))}
    )
    expected = by_bins.estimate(by_bins.fill(events)).tos.total
    for name in ("kind", "gaps"):
        learned = own.replace(adjust_for=name).learn(events)
        found = learned.estimate(learned.fill(events)).tos.total
        assert abs(pull(found, expected.value)) < 0.1
        assert found.error == pytest.approx(expected.error, rel=0.03)


def test_clones_neither_leak_between_folds_nor_add_precision():
    own, found = MEASUREMENT.replace(event_id="event"), []
    for seed in range(6):
        events = generate(8000, seed) | {"event": np.arange(8000)}
        cloned = select(events, np.arange(24_000) // 3)
        cloned["isolation"] += np.random.default_rng(seed).normal(0, 0.001, 24_000)
        found.append([own.estimate(own.learn(e).fill(e)).tos.total for e in (events, cloned)])
    assert abs(np.mean([pull(plain, cloned.value) for plain, cloned in found])) < 0.5
    assert 0.95 < np.mean([cloned.error / plain.error for plain, cloned in found]) < 1.4


def test_closure_shows_both(sample):
    own = MEASUREMENT.replace(background=ct.Count(), cuts="isSignal").learn(sample)
    found = ct.closure(own.fill(sample))
    assert abs(pull(found.adjusted["tos"], found.true_total["tos"])) < 3
    assert pull(found.totals[50]["tos"], found.true_total["tos"]) < -4


def test_mistakes_are_named(sample, learned):
    for work, message in (
        (lambda: MEASUREMENT.fill(sample), "needs its models first"),
        (lambda: learned.replace(adjust_for="nPVs").fill(sample), "was learned for nTracks"),
        (lambda: MEASUREMENT.replace(adjust_for="B_M"), "cannot adjust for B_M"),
        (lambda: MEASUREMENT.replace(trigger=ct.PassFail("x")), "is for TISTOS"),
    ):
        with pytest.raises(ct.InputError, match=message):
            work()


def test_learning_keeps_the_friends_of_a_fileset(shell):
    toys.write_tree("main.root", events := toys.Toy().generate(3000))
    toys.write_tree("friend.root", {"busy": events["nPVs"] > 2})
    fileset = {"data": {"files": ["main.root"], "friends": ["friend.root"]}}
    (shell.folder / "files.json").write_text(json.dumps(fileset))
    shell.run(
        *shell.toy("count", ["files.json"], "--adjust-for", "busy", "--learn", "--output", "a.json")
    )
    assert "busy" in json.loads((shell.folder / "a.json").read_text())["variables"]
