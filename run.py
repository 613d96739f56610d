"""Set up .venv in this folder if need be, then: `python3 run.py demo`, `test`, or only `setup`."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
PYTHON = HOME / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
COMMANDS = {
    "demo": ["-m", "coffea_tistos", "demo"],
    "test": ["-m", "pytest", "-n", "2"],
    "setup": ["-c", ""],
}


def set_up() -> None:
    wanted, installed = (ROOT / "pyproject.toml").read_bytes(), HOME / "installed.toml"
    if installed.exists() and installed.read_bytes() == wanted:
        return
    print(f"Installing into {HOME}; the first time takes a few minutes.", flush=True)
    if not PYTHON.exists():
        venv.create(HOME, with_pip=True, symlinks=os.name != "nt")
    if subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", "--editable", f"{ROOT}[dev]"]):
        sys.exit("The installation failed. It needs Python 3.11, 3.12 or 3.13.")
    installed.write_bytes(wanted)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in COMMANDS:
        sys.exit(__doc__)
    set_up()
    folder = ROOT if sys.argv[1] == "test" else None
    sys.exit(subprocess.call([PYTHON, *COMMANDS[sys.argv[1]], *sys.argv[2:]], cwd=folder))
