"""A study's results as files."""

from pathlib import Path
from typing import Any

from ..files import slug, write_json
from ..maps.corrections import write_corrections
from ..maps.systematics import RULE, Systematics
from ..settings.axes import describe_axis
from .outcome import Outcome

FORMAT = 1


def save_study(folder: Path, outcome: Outcome) -> None:
    """Each result, summary.json with the systematics, and scale_factors.json."""
    summary: dict[str, Any] = {}
    for measurement, kind, sample in outcome.parts():
        axes = [describe_axis(axis) for axis in outcome.result(measurement, sample.name).axes]
        own = summary.setdefault(measurement, {"axes": axes, "samples": {}})["samples"]
        found = {"efficiency": outcome.efficiency(measurement, kind, sample.name)}
        if sample.simulation:
            found["scale_factor"] = outcome.scale_factor(measurement, kind, sample.name)
        own.setdefault(sample.name, {})[kind] = {
            what: {view: _stored(part) for view, part in views.items()}
            for what, views in found.items()
        }
    for measurement, samples in outcome.results.items():
        for name, varied in samples.items():
            for variation, result in varied.items():
                parts = map(slug, (measurement, name.replace(" ", "_", 1), variation))
                result.save(folder.joinpath("results", *parts).with_suffix(".json"))
    header = {"format": FORMAT, "kind": "a study summary", "rule": RULE}
    write_json(folder / "summary.json", header | {"measurements": summary})
    if corrections := outcome.corrections()[0]:
        write_corrections(folder / "scale_factors.json", corrections)
    else:
        (folder / "scale_factors.json").unlink(missing_ok=True)


def _stored(found: Systematics) -> dict[str, object]:
    shown = {name: getattr(found.nominal, name) for name in ("value", "low", "high", "status")}
    shifts = {"variations": found.variations, "sources": found.sources}
    return shown | shifts | {"systematic": found.combined}
