"""Files that earlier releases wrote. They are never regenerated; a new format adds a new sample."""

import json
import math
import shutil
import struct

import correctionlib
import numpy as np
import pytest
from helpers import ROOT
from hypothesis import given, strategies as st

import coffea_tistos as ct
from coffea_tistos import toys
from coffea_tistos.files import plain
from coffea_tistos.output.results import to_dict
from coffea_tistos.stats import hash_rows

STORED = ROOT / "tests/stored"


def test_counts_1():
    counts = ct.Counts.load(STORED / "counts_1.npz")
    assert counts.cells == ["none", "tis", "tis+tos+trig", "tis+trig", "tos+trig"]
    assert counts.ledger.flow.read == 3000
    assert counts.entries.sum() == 3000
    assert counts.values.sum() == pytest.approx(7463)
    assert (counts.axes[0].edges[-1], counts.mass.name) == (np.inf, "B_M")


def test_result_1():
    result = ct.Result.load(STORED / "result_1.json")
    assert plain(to_dict(result)) == json.loads((STORED / "result_1.json").read_text())
    assert result.tos.total.value == pytest.approx(0.6316547, abs=1e-6)
    assert result.fit().converged
    assert list(result.components) == ["signal", "background"]


def test_result_1_in_root():
    assert ct.Result.load(STORED / "result_1.root").counts["pass"]["value"].tolist() == [844, 989]


def test_classifier_1():
    events = {"B_PT": np.array([3000.0, 9000, 15_000]), "B_ETA": np.array([2.5, 3, 4])}
    scores = ct.Classifier.load(STORED / "model_1.json").score(events)
    np.testing.assert_allclose(scores, [0.397737, 0.607478, 0.793764], atol=1e-5)


def test_training_still_writes_the_metrics_of_format_1(events, tmp_path):
    classes = {"signal": {"events": events, "cuts": "isSignal"}, "background": events}
    ct.Training(**classes, variables=["B_PT", "B_ETA"], xgboost={"trees": 2}).run(
        tmp_path, report=False
    )
    written, stored = tmp_path / "metrics.json", STORED / "metrics_1.json"
    assert keeps(*(layout(json.loads(own.read_text())) for own in (written, stored)))


def layout(stored):
    """The keys of JSON at every depth."""
    if isinstance(stored, dict):
        return {key: layout(part) for key, part in stored.items()}
    return [own for own in map(layout, stored) if own][:1] if isinstance(stored, list) else None


def keeps(new, old):
    """Whether a layout has all the keys of an earlier one."""
    if isinstance(old, dict):
        return all(key in new and keeps(new[key], part) for key, part in old.items())
    return all(map(keeps, new, old)) and len(new) == len(old) if old else new == old


def test_study_1_still_writes_the_summary_and_scale_factors_of_its_format(tmp_path):
    shutil.copy(STORED / "study_1.yaml", tmp_path)
    for seed, name in enumerate(("data", "mc"), 1):
        toys.write_tree(tmp_path / f"{name}.root", toys.Toy().generate(3000, seed))
    ct.Study.load(tmp_path / "study_1.yaml").run(tmp_path)
    for name in ("summary", "scale_factors"):
        written, stored = tmp_path / f"{name}.json", STORED / f"{name}_1.json"
        assert keeps(*(layout(json.loads(own.read_text())) for own in (written, stored)))
    old, new = (
        correctionlib.CorrectionSet.from_file(str(path))["hlt1_tos"]
        for path in (STORED / "scale_factors_1.json", tmp_path / "scale_factors.json")
    )
    for variation in ("nominal", "cut_up", "total_down"):
        assert new.evaluate(variation, 9e3) == pytest.approx(old.evaluate(variation, 9e3), abs=0.15)


def test_counts_1_give_result_1_and_add_to_new_counts():
    counts, stored = (
        ct.Counts.load(STORED / "counts_1.npz"),
        ct.Result.load(STORED / "result_1.json"),
    )
    measurement = ct.Study.load(STORED / "study_1.yaml").measurements["hlt1"]
    again = measurement.estimate(counts)
    for kind in stored:
        assert np.all(abs(again[kind].low - stored[kind].low) < 0.05 * stored[kind].error)
    assert keeps(*(layout(plain(to_dict(own))["efficiencies"]) for own in (again, stored)))
    assert (counts + measurement.fill(toys.Toy().generate(500))).ledger.flow.read == 3500


def test_a_later_format_is_refused_with_advice(tmp_path):
    (tmp_path / "new.json").write_text('{"kind": "a result", "format": 2}')
    with pytest.raises(ct.InputError, match="upgrade coffea-tistos"):
        ct.Result.load(tmp_path / "new.json")


def test_adjustment_1():
    own = ct.Measurement(trigger=ct.TisTos(tis="i", tos="t", trig=False), adjust_for="x")
    events = {"x": np.arange(40) % 2, "i": np.arange(40) % 3 == 0, "t": np.arange(40) % 5 > 1}
    result = own.estimate(own.replace(adjustment=STORED / "adjustment_1.json").fill(events))
    assert result.tos.total.value == pytest.approx(0.533184, abs=1e-5)


@given(st.lists(st.floats() | st.integers(-(2**53), 2**53).map(float), min_size=1, max_size=3))
def test_the_hash_that_gives_stored_models_their_folds_is_splitmix64(row):
    state = 0
    for value in row:
        is_whole = value.is_integer() and abs(value) < 2**63
        packed = struct.pack("<d", math.nan if math.isnan(value) else value)
        bits = int(value) if is_whole else int.from_bytes(packed, "little")
        state = (state + bits + 0x9E3779B97F4A7C15) % 2**64
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
        state ^= state >> 31
    assert hash_rows(np.array([row]).T).tolist() == [state]
