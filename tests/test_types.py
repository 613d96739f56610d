"""What editors, type checkers and `help` see."""

import inspect
import pydoc
import re
import subprocess
import sys
from importlib.metadata import version

import pytest
from helpers import ROOT, python_of, user_pages

import coffea_tistos as ct

START = """\
import coffea_tistos as ct
from coffea_tistos import toys
measurement = ct.Measurement(trigger=toys.TRIGGER)
result = measurement.estimate(measurement.read("data.root"))
"""
MISTAKES = [
    "ct.Measurment",
    "ct.Measurement(trigger=toys.TRIGGER, cut='x')",
    "ct.Measurement(trigger=toys.TRIGGER, interval='wilsen')",
    "ct.Measurement(trigger='B')",
    "ct.TisTos('B', tis='a', tos='b', trigg=False)",
    "ct.Sidebands('m', signal=(1, 2), sideband=(3, 4))",
    "ct.FitAndCount('model.yaml', fixed='a')",
    "ct.SPlot('model.yaml').model.rang",
    "ct.Training(variable='x')",
    "ct.Study.load('s.yaml').run(thread=2)",
    "ct.Study.lod",
    "ct.estimate(measurement.read('a'), confidense=0.9)",
    "ct.Status.OKAY",
    "measurement.cut",
    "measurement.replace(cut='x')",
    "measurement.read('a', trees='b')",
    "measurement.read('a').histogramm",
    "measurement.read({'a': ['b']})['a'].histogramm",
    "result.toss",
    "result.tos.total.valu",
    "result.tos[0].valu",
    "result.fit().chisquare",
    "result.record.flow.red",
    "result.counts['tos']['values']",
]


@pytest.fixture(scope="module")
def complaints(tmp_path_factory):
    """mypy's on the manual's pages and on a script of mistakes, by script and line."""
    folder = tmp_path_factory.mktemp("scripts")
    for page in user_pages():
        (folder / f"page_{page.stem}.py").write_text(python_of(page))
    (folder / "mistakes.py").write_text(START + "\n".join(MISTAKES))
    flags = "--config-file=", "--ignore-missing-imports", f"--cache-dir={ROOT}/.mypy_cache/user"
    command = sys.executable, "-m", "mypy", *flags, "."
    printed = subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout
    return re.findall(r"^(\S+)\.py:(\d+): error: (.*)", printed, re.MULTILINE)


def test_mypy_passes_the_manual(complaints):
    assert [found for found in complaints if found[0] != "mistakes"] == []


def test_mypy_catches_each_mistake(complaints):
    caught = {int(line) for script, line, _ in complaints if script == "mistakes"}
    lines = enumerate(MISTAKES, START.count("\n") + 1)
    assert [mistake for number, mistake in lines if number not in caught] == []
    assert min(caught) > START.count("\n")


@pytest.mark.parametrize("name", sorted(set(ct.__all__) - {"toys"}))
def test_help_is_short_and_has_an_example(name):
    thing = getattr(ct, name)
    text = pydoc.render_doc(thing, renderer=pydoc.plaintext)
    assert ">>> " in thing.__doc__
    assert "model_dump" not in text
    if name not in ("InputError", "Status"):  # whose help is mostly that of Python's own classes
        assert len(text.splitlines()) < 210
        kinds = {parameter.kind for parameter in inspect.signature(thing).parameters.values()}
        assert not kinds & {inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL}


def test_signature_is_the_constructors():
    parameters = inspect.signature(ct.TisTos).parameters
    assert list(parameters)[:3] == ["particle", "tis", "tos"]
    assert parameters["tis"].default is inspect.Parameter.empty
    assert parameters["trig"].default is True


def test_names_load_on_first_use():
    script = "import sys, coffea_tistos as ct; print(ct.__version__, 'numpy' in sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert printed.split() == [version("coffea-tistos"), "False"]
