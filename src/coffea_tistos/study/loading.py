"""Where a study's folder keeps its results, and reading them again."""

import json
import zipfile
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import PathLike, check_format, note_input, read_json, slug
from ..output import results
from ..result import Result
from .parts import NOMINAL, StudySample

FORMAT, KIND = 1, "a study summary"
PACKED = "variations.zip"


def result_path(folder: PathLike, measurement: str, sample: str, *variation: str) -> Path:
    """A closure variation has one more name, for the kind of efficiency."""
    parts = map(slug, (measurement, sample.replace(" ", "_", 1), *variation))
    return Path(folder, "results", *parts).with_suffix(".json")


def load_study(folder: PathLike) -> dict[str, Any]:
    """The fields of its `Outcome`."""
    summary = read_json(Path(folder, "summary.json"), KIND, FORMAT)

    def load(*place: str) -> Result:
        if (path := result_path(folder, *place)).exists() or not Path(folder, PACKED).exists():
            return Result.load(path)
        try:
            with zipfile.ZipFile(note_input(Path(folder, PACKED))) as archive:
                stored = json.loads(archive.read(result_path("", *place).as_posix()))
        except (zipfile.BadZipFile, KeyError, ValueError) as error:
            raise InputError(f"cannot read {Path(folder, PACKED)}: {error}") from None
        return results.from_dict(check_format(stored, results.KIND, results.FORMAT, path), Result)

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
            sample: {v: load(name, sample, v) for v in varied} for sample in samples
        }
        found["truths"][name] = {
            sample: {v: {kind: load(name, sample, v, kind) for kind in kinds} for v in closures}
            for sample, kinds in own["samples"].items()
            if samples[sample].simulated
        }
    return found | summary["policies"]
