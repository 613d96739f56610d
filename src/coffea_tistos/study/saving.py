"""A study's results as files."""

import zipfile
from pathlib import Path
from typing import Any

from ..efficiency.shifts import RULE
from ..files import PathLike, write_json
from ..folders import Folder, holds
from ..maps.exports import write_corrections
from ..maps.systematics import Systematics
from ..settings.axes import describe_axis
from .loading import FORMAT, KIND, PACKED, result_path
from .outcome import Outcome
from .parts import NOMINAL

MAX_LOOSE = 24  # results


def folder_of(output: PathLike, *, exports: bool) -> Folder:
    folder = Folder(output, ours=holds(Path(output, "summary.json"), KIND))
    folder.check("report.html", "summary.json", *["scale_factors.json"] * exports)
    return folder


def save_study(folder: Path, outcome: Outcome) -> None:
    """Each result, summary.json with the systematics, and scale_factors.json."""
    summary: dict[str, Any] = {}
    for measurement, kind, sample in outcome.parts():
        axes = [describe_axis(axis) for axis in outcome.result(measurement, sample.name).axes]
        own = summary.setdefault(measurement, {"axes": axes, "samples": {}})["samples"]
        found = {"efficiency": outcome.efficiency(measurement, kind, sample.name)}
        if sample.simulation:
            found["scale_factor"] = outcome.scale_factor(measurement, kind, sample.name)
        stored = {what: {v: _stored(views[v]) for v in views} for what, views in found.items()}
        own.setdefault(sample.name, {})[kind] = stored
    for measurement, samples in outcome.results.items():
        for name, varied in samples.items():
            for variation, result in varied.items():
                result.save(result_path(folder, measurement, name, variation))
        closures: dict[str, None] = {}
        for name, truths in outcome.truths.get(measurement, {}).items():
            for variation, kind in (
                (variation, kind) for variation, own in truths.items() for kind in own
            ):
                truths[variation][kind].save(
                    result_path(folder, measurement, name, variation, kind)
                )
                closures[variation] = None
        summary[measurement] |= {"sources": outcome.sources[measurement], "closures": [*closures]}
    described = {
        name: vars(own) | {"simulation": own.simulation and own.simulation.name}
        for name, own in outcome.samples.items()
    }
    policies = {"empty_bins": outcome.empty_bins, "out_of_range": outcome.out_of_range}
    header = {
        "format": FORMAT,
        "kind": KIND,
        "rule": RULE,
        "samples": described,
        "policies": policies,
    }
    write_json(folder / "summary.json", header | {"measurements": summary})
    if corrections := outcome.corrections()[0]:
        write_corrections(folder / "scale_factors.json", corrections)


def _stored(found: Systematics) -> dict[str, object]:
    shown = {name: getattr(found.nominal, name) for name in ("value", "low", "high", "status")}
    shifts = {"variations": found.variations, "errors": found.errors, "sources": found.sources}
    return shown | shifts | {"systematic": found.combined}


def pack_variations(folder: Path) -> None:
    """Into one archive, if they are many."""
    paths = sorted(folder.glob("results/**/*.json"))
    if len(paths) <= MAX_LOOSE:
        return
    with zipfile.ZipFile(folder / PACKED, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in (
            own for own in paths if own.relative_to(folder).parts[3:] != (f"{NOMINAL}.json",)
        ):
            archive.write(path, path.relative_to(folder))
            path.unlink()
