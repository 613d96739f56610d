"""Every snippet of the manual and every example runs."""

import re
import runpy
import shlex
import subprocess
import sys

import pytest
from helpers import ROOT

import coffea_tistos as ct
from coffea_tistos.stats.status import Status

PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in page.read_text()
]


def snippets(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run_python(code, folder, names):
    path = folder / "snippet.py"
    path.write_text(code)
    return runpy.run_path(str(path), names)


@pytest.mark.filterwarnings("ignore::UserWarning:distributed")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, shell, zfit):
    for own in shell.folder.iterdir():
        own.unlink()
    names, ran = {}, 0
    for language, text in [*snippets(ROOT / "docs/index.md"), *snippets(page)]:
        if language == "python":
            names = run_python(text, shell.folder, names)
        elif language == "yaml":
            (shell.folder / re.match(r"# (\S+)", text)[1]).write_text(text)
        elif language == "bash":
            for line in text.replace("\\\n", " ").splitlines():
                if line.startswith("tistos "):
                    assert shell.run(*shlex.split(line, comments=True)[1:])
        ran += 1
    assert ran > 1


@pytest.mark.parametrize(
    ("example", "pattern", "expected", "tolerance"),
    [
        ("photon_identification", r"sieie in data is (\S+)", 1.01, 0.0012),
        ("variable_scan", r"Lb2JpsipK +vertex and pT +4 +(\S+)", 0.91, 0.02),
        ("lhcb_hlt1", r"TOS efficiency: (\S+)", 0.6173, 0.012),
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
    api, method = ((ROOT / f"docs/{name}.md").read_text() for name in ("api", "method"))
    assert [name for name in ct.__all__ if name not in api] == []
    assert [status for status in Status if f"`{status}`" not in method] == []
