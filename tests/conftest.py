import json
import os

import pytest
from helpers import SHARED, TOY_FLAGS
from hypothesis import settings

from coffea_tistos import toys
from coffea_tistos.cli import main
from coffea_tistos.fit import load_zfit

# For the processes that run the tests, which already fill the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the public data files are not at ../shared")
    return SHARED


@pytest.fixture(scope="session")
def zfit():
    load_zfit()
    import zfit

    return zfit


@pytest.fixture(scope="session", autouse=True)
def _no_screen():
    import matplotlib

    matplotlib.use("agg")
    matplotlib.rcParams["figure.max_open_warning"] = 0


@pytest.fixture(scope="session")
def events():
    return toys.Toy().generate(60_000, seed=1)


@pytest.fixture(scope="session")
def files(events, tmp_path_factory):
    """The same events in three files of different sizes."""
    folder, paths = tmp_path_factory.mktemp("toy"), []
    for i, rows in enumerate((slice(0, 9_000), slice(9_000, 35_000), slice(35_000, None))):
        paths.append(str(folder / f"part{i}.root"))
        toys.write_tree(paths[-1], {name: column[rows] for name, column in events.items()})
    return paths


class Shell:
    """Runs commands in a scratch folder that holds the toy's three settings files."""

    def __init__(self, capsys, folder):
        self.capsys, self.folder = capsys, folder
        binning = {"variables": ["B_PT", "B_ETA"], "bins": [[2e3, 5e3, 9e3, 25e3], [2, 3.5, 5]]}
        windows = toys.SIDEBANDS.model_dump(exclude={"method"})
        described = {"binning": binning, "sideband": windows, "model": toys.MODEL.describe()}
        for name, content in described.items():
            (folder / f"{name}.yaml").write_text(json.dumps(content))

    def run(self, *arguments):
        status = main([str(argument) for argument in arguments])
        printed = self.capsys.readouterr()
        assert status == 0, printed.err
        return printed.out

    def error(self, *arguments):
        """The one line that bad input gives. Nothing may have been written."""
        before = set(self.folder.rglob("*"))
        assert main([str(argument) for argument in arguments]) == 2
        (message,) = self.capsys.readouterr().err.splitlines()
        assert {path for path in self.folder.rglob("*") if path.is_file()} <= before
        return message

    def result(self, *arguments):
        self.run(*arguments, "--output", "result.json")
        return json.loads((self.folder / "result.json").read_text())

    def toy(self, command, paths, *more):
        return command, "--path", *paths, *TOY_FLAGS, *more


@pytest.fixture
def shell(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shell(capsys, tmp_path)
