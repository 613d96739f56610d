"""Every snippet of the manual and every example runs."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from itertools import pairwise
from types import SimpleNamespace

import pytest
from helpers import ROOT, snippets, user_pages
from test_figures import compiled

import coffea_tistos as ct
from coffea_tistos import toys

OUTPUT_FLAGS = ("--output", "--report", "--save-counts")
TRUE_TOS = toys.Toy(plateau=0.81).truth()["tos"]["total"]
OF_RESULT = (lambda result: result.tos.total, TRUE_TOS)
OF_COUNTS = (lambda counts: ct.estimate(counts, toys.SIDEBANDS).tos.total, TRUE_TOS)
ANSWERS = {
    "README.md": {"result": OF_RESULT},
    "measuring.md": {"result": OF_RESULT, "counts": OF_COUNTS},
    "fits.md": {"result": OF_RESULT},
    "templates.md": {"result": (lambda result: result.passing.total, 0.8105)},
    "assumptions.md": {"result": OF_RESULT},
    "embedding.md": {"counts": OF_COUNTS},
    "clusters.md": {"counts": OF_COUNTS},
    "tutorial_lhcb.md": {
        "signal": (lambda signal: signal, 0.678),
        "in_data": (lambda own: own["total"].nominal, TRUE_TOS),
    },
    "tutorial_cms.md": {
        "correction": (lambda own: SimpleNamespace(value=own, error=0.001), 0.9916)
    },
    "maps.md": {"ratio": (lambda ratio: ratio, 0.7713)},
    "studies.md": {"total": (lambda systematics: systematics.nominal, 0.81 / 0.9)},
}


def run_python(code, folder, names):
    path = folder / "snippet.py"
    path.write_text(code)
    return runpy.run_path(str(path), names)


@pytest.mark.filterwarnings("ignore::UserWarning:distributed")
@pytest.mark.parametrize("page", user_pages(), ids=lambda page: page.name)
def test_page(page, shell, zfit):
    for own in shell.folder.iterdir():
        own.unlink()
    names = {}
    for language, text in [*snippets(ROOT / "docs/index.md"), *snippets(page)]:
        if language == "python":
            names = run_python(text, shell.folder, names)
        elif language == "yaml":
            (shell.folder / re.match(r"# (\S+)", text)[1]).write_text(text)
        elif language == "bash":
            for line in text.replace("\\\n", " ").splitlines():
                if line.startswith("tistos "):
                    words = shlex.split(line, comments=True)[1:]
                    shell.run(*words)
                    outputs = [b for a, b in pairwise(words) if a in OUTPUT_FLAGS]
                    assert all((shell.folder / name).exists() for name in outputs)
                elif (note := re.fullmatch(r"cd (\S+) && pdflatex (\S+)", line)) and shutil.which(
                    "pdflatex"
                ):
                    assert compiled(*note.groups()) <= 2
        else:
            pytest.fail(f"a snippet in {language} is not run")
    # What the pages measure on the manual's sample agrees with its truth.
    for name, (find, truth) in ANSWERS.get(page.name, {}).items():
        found = find(names[name])
        assert abs(found.value - truth) < 3 * found.error < 0.07


@pytest.mark.parametrize(
    ("example", "pattern", "expected", "tolerance"),
    [
        ("photon_identification", r"endcap: sieie in data is (\S+)", 1.03, 0.003),
        ("variable_scan", r"Lb2JpsipK +vertex and pT +4 +(\S+)", 0.91, 0.02),
        ("lhcb_hlt1", r"TOS efficiency: (\S+)", 0.6173, 0.012),
        ("z_scale_factors", r"mean scale factor: (\S+)", 0.96, 0.008),
        ("rare_over_control", r"Ratio: (\S+)", 0.7713, 0.002),
        ("dilepton_weight", r"Efficiency in data: (\S+)", 0.8422, 0.003),
        ("embedded_on_dask", r"after the correction: (\S+)", 1, 0.03),
    ],
)
def test_example(example, pattern, expected, tolerance, tmp_path):
    command = [sys.executable, ROOT / f"examples/{example}.py"]
    printed = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert float(re.search(pattern, printed)[1]) == pytest.approx(expected, abs=tolerance)


def test_every_public_name_and_status_is_documented():
    api, method = ((ROOT / f"docs/{name}.md").read_text() for name in ("api", "recipes"))
    assert [name for name in ct.__all__ if not re.search(rf"[`.]{name}\b", api)] == []
    assert [status for status in ct.Status if f"`{status}`" not in method] == []


def test_reference_is_current():
    made = runpy.run_path(str(ROOT / "docs/make_reference.py"))["reference"]()
    assert made == (ROOT / "docs/reference.md").read_text(encoding="utf-8")
