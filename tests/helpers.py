import re
from pathlib import Path

import hist
import numpy as np
import pandas as pd

from coffea_tistos import Measurement, PassFail, TisTos, toys
from coffea_tistos.counts.cells import TALLIES, VALUES, VARIANCES

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
TOS, TIS, FIRED = (
    f"B_{toys.LINE}Decision_TOS",
    f"B_{toys.LINE}Decision_TIS",
    f"{toys.LINE}Decision",
)
OTHER_TIS = f"B_{toys.OTHER_LINE}Decision_TIS"
TOY_FLAGS = (
    *(
        "--binning",
        "binning.yaml",
        "--sideband",
        "sideband.yaml",
        "--fit-description",
        "model.yaml",
    ),
    *("--particle", "B", "--tos", toys.LINE, "--tis", toys.LINE, toys.OTHER_LINE),
)


def user_pages():
    pages = ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))
    return [page for page in pages if "```python" in page.read_text()]


def snippets(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def python_of(page):
    return "\n".join(text for language, text in snippets(page) if language == "python")


def toy_measurement(**changes):
    return Measurement(**{"trigger": toys.TRIGGER, "axes": toys.AXES} | changes)


def measure(events, **changes):
    measurement = toy_measurement(**changes)
    return measurement.estimate(measurement.fill(events))


def select(events, rows):
    return {name: column[rows] for name, column in events.items()}


def from_cells(*bins, **options):
    """The result for bins with these numbers of TIS only, TOS only, TISTOS, and Trig only."""
    flags = np.array([[1, 0, 1], [0, 1, 1], [1, 1, 1], [0, 0, 1]], bool)
    rows = [np.repeat(flags[: len(cells)], cells, axis=0) for cells in bins]
    events = dict(zip(("tis", "tos", "trig"), np.concatenate(rows).T, strict=True))
    events["x"] = np.repeat(np.arange(len(bins)), [len(own) for own in rows])
    trigger = TisTos(tis="tis", tos="tos", trig="trig")
    axis = hist.axis.Integer(0, len(bins), name="x")
    return measure(events, trigger=trigger, axes=axis, **{"unfiltered": True} | options)


def assert_same_counts(first, second):
    assert first.cells == second.cells
    for layer in (VALUES, VARIANCES, *TALLIES):
        np.testing.assert_allclose(first.layer(layer), second.layer(layer), atol=1e-9)


def pull(estimate, truth):
    return (estimate.value - truth) / estimate.error


def gaussian(mean, sigma, tag=""):
    return {"function": "Gaussian", "parameters": {f"m{tag}": mean, f"s{tag}": sigma}}


def probes(passes, name, edges, **options):
    axis = hist.axis.Variable(edges, name=name)
    return Measurement(trigger=PassFail(passes), axes=axis, **options)


def fail_and_pass(counts):
    return [counts.values[counts.holds(cell)].sum() for cell in ("fail", "pass")]


def write_table(path, columns):
    """In the format of its suffix. Text files keep every digit."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if ".root" in Path(path).suffixes:
        toys.write_tree(path, columns)
    elif ".parquet" in Path(path).suffixes:
        pd.DataFrame(columns).to_parquet(path, row_group_size=100)
    else:
        pd.DataFrame(columns).to_csv(path, index=False)
    return str(path)
