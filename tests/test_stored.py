"""Files that earlier releases wrote. They are never regenerated; a new format adds a new sample."""

import json

import correctionlib
import numpy as np
import pytest
from helpers import ROOT

import coffea_tistos as ct
from coffea_tistos.files import plain
from coffea_tistos.output.results import to_dict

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
    assert json.loads((STORED / "metrics_1.json").read_text())["format"] == 1


def test_study_1():
    assert list(ct.Study.load(STORED / "study_1.yaml").samples) == ["data", "simulation"]
    summary = json.loads((STORED / "summary_1.json").read_text())["measurements"]["hlt1"]
    ratio = summary["samples"]["data"]["tos"]["scale_factor"]["bins"]["value"][0]
    correction = correctionlib.CorrectionSet.from_file(str(STORED / "scale_factors_1.json"))
    assert correction["hlt1_tos"].evaluate("nominal", 3000.0) == ratio


def test_a_later_format_is_refused_with_advice(tmp_path):
    (tmp_path / "new.json").write_text('{"kind": "a result", "format": 2}')
    with pytest.raises(ct.InputError, match="upgrade coffea-tistos"):
        ct.Result.load(tmp_path / "new.json")
