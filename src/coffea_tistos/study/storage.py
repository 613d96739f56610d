"""Where a study's folder keeps its results, and reading them again."""

from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import PathLike, read_json, slug
from ..result import Result
from .parts import NOMINAL, StudySample

FORMAT, KIND = 1, "a study summary"


def result_path(folder: PathLike, measurement: str, sample: str, *variation: str) -> Path:
    """A closure variation has one more name, for the kind of efficiency."""
    parts = map(slug, (measurement, sample.replace(" ", "_", 1), *variation))
    return Path(folder, "results", *parts).with_suffix(".json")


def load_study(folder: PathLike) -> dict[str, Any]:
    """The fields of its `Outcome`."""
    summary = read_json(Path(folder, "summary.json"), KIND, FORMAT)
    if "samples" not in summary:
        raise InputError(
            f"{folder} does not say which variations form a source; run the study again"
        )
    samples = {
        n: StudySample(**own | {"simulation": None}) for n, own in summary["samples"].items()
    }
    for name, own in summary["samples"].items():
        samples[name].simulation = samples.get(own["simulation"])
    found: dict[str, Any] = {"results": {}, "truths": {}, "sources": {}, "samples": samples}
    for name, own in summary["measurements"].items():
        found["sources"][name], closures = own["sources"], own["closures"]
        varied = [
            NOMINAL,
            *(variation for variation in own["sources"] if variation not in closures),
        ]
        found["results"][name] = {
            sample: {v: Result.load(result_path(folder, name, sample, v)) for v in varied}
            for sample in samples
        }
        found["truths"][name] = {
            sample: {
                v: {kind: Result.load(result_path(folder, name, sample, v, kind)) for kind in kinds}
                for v in closures
            }
            for sample, kinds in own["samples"].items()
            if samples[sample].simulated
        }
    return found | summary["policies"]
