"""When two settings are the same, and the forms that they take."""

import json
import subprocess
import sys
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Literal

import awkward as ak
import dask_awkward as dak
import numpy as np
import pytest
from helpers import FIRED, OTHER_TIS, TIS, TOS, assert_same_counts, measure, toy_measurement

import coffea_tistos as ct
from coffea_tistos import toys
from coffea_tistos.background.method import Background, Needs
from coffea_tistos.background.yields import Extraction, Yields, flatten


class Above:
    def __init__(self, name, threshold):
        self.name, self.threshold = name, threshold

    def __call__(self, events):
        return events[self.name] > self.threshold

    def method(self, events):
        return self(events)


def above(events, threshold):
    return events["B_PT"] > threshold


def closure_over(cut):
    return lambda events: cut(events)


CUTS = {
    "instance": lambda threshold: Above("B_PT", threshold),
    "method": lambda threshold: Above("B_PT", threshold).method,
    "partial": lambda threshold: partial(above, threshold=threshold),
    "closure": lambda threshold: closure_over(Above("B_PT", threshold)),
    "array": lambda threshold: Above("B_PT", np.array([threshold])),
}


@pytest.mark.parametrize("make", CUTS.values(), ids=CUTS)
def test_functions_are_the_same_only_in_the_same_state(events, make):
    def counts(threshold):
        return toy_measurement(cuts=make(threshold)).fill(events)

    assert (counts(4000) + counts(4000)).values.sum() == 2 * (events["B_PT"] > 4000).sum()
    with pytest.raises(ct.InputError, match="cuts differ"):
        counts(4000) + counts(6000)


SCRIPT = """
import coffea_tistos as ct
LIMIT = 1
def label(cut): return ct.PassFail(cut).describe()["pass"]
def cut(events): return events["x"] > LIMIT
class Cut:
    def __call__(self, events): return events["x"] > 1
print(label(cut), label(Cut()), label(lambda events: cut(events)), sep="\\n")
LIMIT = 2
print(label(cut))
def cut(events): return events["x"] < LIMIT
class Cut:
    def __call__(self, events): return events["x"] < 1
print(label(cut), label(Cut()), sep="\\n")
"""


def test_functions_of_a_script_are_known_by_code_and_globals_in_every_run():
    first, second = (
        subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).splitlines()
        for _ in range(2)
    )
    assert first == second
    assert len(set(first)) == 6


def test_functions_of_one_kind_stay_apart_on_dask(events):
    measurement = toy_measurement(trigger=ct.TisTos(tis=itemgetter(TIS), tos=itemgetter(TOS)))
    lazy = measurement.fill(dak.from_awkward(ak.Array(events), npartitions=3))
    found = ct.estimate(lazy.compute(scheduler="sync")).tos.ratio_of_sums
    assert found.value == pytest.approx(events[TOS][events[TIS]].mean())


@pytest.mark.parametrize("kind", ["instance", "closure"])
def test_variation_of_a_functions_state_is_a_systematic(files, events, kind):
    nominal, varied = CUTS[kind](2000), CUTS[kind](6000)
    own = {"trigger": {"passes": TOS}, "cuts": nominal, "variations": {"pT": {"cuts": varied}}}
    outcome = ct.Study(datasets={"data": files}, measurements={"m": own}).run()
    expected = events[TOS][events["B_PT"] > 6000].mean() - events[TOS].mean()
    assert outcome.efficiency("m", "pass")["total"].combined == pytest.approx(expected)


def test_trig_given_as_the_tos_pattern_is_filled_again(events, tmp_path):
    only_decides = np.arange(60_000) % 3 == 0
    toys.write_tree(tmp_path / "data.root", events | {"Hlt1LumiDecision": only_decides})
    fired = events[FIRED] | events[f"{toys.OTHER_LINE}Decision"]
    for trig, expected in (({}, fired), ({"trig": "Hlt1.*"}, fired | only_decides)):
        measurement = ct.Measurement(trigger=ct.TisTos("B", tis="Hlt1.*", tos="Hlt1.*", **trig))
        study = ct.Study(datasets={"data": tmp_path / "data.root"}, measurements={"m": measurement})
        assert study.run(tmp_path).result("m").counts["trig"]["value"] == expected.sum()


RECIPES = [
    {"trigger": toys.TRIGGER.replace(trig=False), "weights": ["nPVs", "B_ETA"]},
    {"trigger": toys.TRIGGER.replace(tos="Hlt1.*", trig="Hlt1.*"), "given": "B_ETA > 3"},
    {"trigger": toys.TRIGGER.replace(tos={"expression": TOS}), "sweight": "B_ETA"},
    {"trigger": ct.TisTos(tis=TIS, tos=TOS, trig=TOS), "define": {"x": itemgetter(OTHER_TIS)}},
    {"trigger": ct.PassFail(TOS), "event_id": "nPVs", "background": toys.SIDEBANDS},
]


@pytest.mark.parametrize("settings", RECIPES)
def test_saved_counts_know_how_they_were_filled(events, tmp_path, settings):
    measurement = toy_measurement(**settings)
    measurement.fill(events).save(tmp_path / "counts.npz")
    loaded = ct.Counts.load(tmp_path / "counts.npz")
    assert loaded.recipe.identity == measurement.recipe.identity
    assert loaded.ledger == measurement.fill(events).ledger


def test_one_item_is_not_split_into_letters(events):
    tos = measure(events, axes=toys.AXES[0]).tos
    applied = ct.apply_map(tos, events, variables="B_PT", cuts="isSignal", weights="nPVs")
    assert applied.spectrum.sum() == events["nPVs"][events["isSignal"]].sum()
    assert list(ct.rank_variables(events, {"events": events, "cuts": "isSignal"}, "B_PT")) == [
        "B_PT"
    ]


def test_only_paths_are_relative_to_their_file(files, tmp_path):
    folder = tmp_path / "deep"
    folder.mkdir()
    (folder / "bins.yaml").write_text("variables: B_PT\nbins: [0, 1e5]")
    names = ("signal", "files", "model", "axes", "data", "datasets")
    content = {
        "signal": "a.root",
        "background": {"files": {"b.root": "tree"}, "friends": "c.root", "cuts": "files"},
        "categories": dict.fromkeys(names, "B_ETA > 3"),
        "references": {"signal": "B_PT"},
        "against": "bins.yaml",
    }
    (folder / "training.yaml").write_text(json.dumps(content))
    training = ct.Training.load(folder / "training.yaml")
    assert {category.cut for category in training.categories.values()} == {"B_ETA > 3"}
    (background,) = training.background
    paths = training.signal[0].files + background.files + background.friends
    assert [Path(source.folder, source.path) for source in paths] == [
        folder / f"{x}.root" for x in "abc"
    ]
    assert (background.cuts, training.against[0].name) == (("files",), "B_PT")
    assert ct.Training(signal="a.root").signal[0].files[0].path == "a.root"


def test_messages_name_arguments_in_python_and_flags_on_the_command_line(shell, events):
    filtered = {name: column[events[TOS]] for name, column in events.items()}
    assert "unfiltered=True" in repr(measure(filtered))
    assert "--" not in "".join(measure(filtered).notes)
    toys.write_tree("tos.root", filtered)
    printed = shell.run(*shell.toy("count", ["tos.root"], "--output", "r.json"))
    assert "--unfiltered" in printed
    with pytest.raises(ct.InputError, match=r"it; trig=False"):
        toy_measurement(trigger=toys.TRIGGER.replace(trig="Hlt1Muon")).fill(events)


def test_a_new_background_method_is_one_class(events):
    class UpperHalf(Background):
        method: Literal["upper half"] = "upper half"

        @property
        def needs(self):
            return Needs("B_M", ((5100, 5500),), helpful_edges=(5300,))

        def _extract(self, counts, samples):
            upper = (part[..., 1] for part in flatten(counts))
            return Extraction({"signal": Yields.independent(counts, *upper)}, np.array([0, 1]))

    found, expected = measure(events, background=UpperHalf()), measure(events, cuts="B_M >= 5300")
    np.testing.assert_array_equal(found.tos.value, expected.tos.value)
    assert "Method: upper half" in repr(found)


def test_a_new_layer_adds_scales_rebins_and_saves(events, tmp_path):
    from coffea_tistos.counts.cells import Layer

    counts, cubes = toy_measurement(background=toys.SIDEBANDS).fill(events), Layer("cubes", 3, True)
    counts.layers[cubes] = counts.values.copy()
    (2 * counts + counts).rebin({"B_ETA": None}).save(tmp_path / "counts.npz")
    loaded = ct.Counts.load(tmp_path / "counts.npz")
    np.testing.assert_array_equal(loaded.layer(cubes), 9 * counts.values.sum(axis=2))
    assert_same_counts(loaded, (counts + 2 * counts).rebin({"B_ETA": None}))
