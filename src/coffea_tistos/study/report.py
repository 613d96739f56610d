"""A study's results and its report as files."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .. import plots
from ..efficiency.shifts import RULE
from ..files import PathLike, write_json
from ..folders import Folder, holds
from ..maps.exports import write_corrections
from ..maps.systematics import Systematics
from ..output.printing import remarks
from ..report import measurements as show
from ..report.measurements import titled
from ..report.page import Page, write_page
from ..result import Result
from ..settings.axes import describe_axis, same_bins
from ..tables import TITLES, Table, number
from .outcome import Outcome
from .parts import NOMINAL, StudySample
from .storage import FORMAT, KIND, result_path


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


def attention(outcome: Outcome) -> list[str]:
    """Each remark once, with the first result that it is about."""
    first: dict[tuple[str, str, str], str] = {}
    for measurement, samples in outcome.results.items():
        for sample, varied in samples.items():
            for name, result in varied.items():
                for remark in remarks(result):
                    first.setdefault((measurement, sample, remark), name * (name != NOMINAL))
    found = [f"{titled(*where[:2], name)}: {where[2]}" for where, name in first.items()]
    return found + outcome.export_notes()


def write_report(folder: Path, outcome: Outcome, title: str, style: str, all_fits: bool) -> None:
    with write_page(folder / "report.html", title, style, folder) as page:
        page.attention += attention(outcome)
        page.chapter("Summary")
        page.table("Totals", outcome.table())
        page.paragraph(f"{RULE} In plots, a ring or a star marks a status other than ok.")
        for measurement, samples in outcome.results.items():
            page.chapter(measurement)
            distinct = {sample: _distinct(varied) for sample, varied in samples.items()}
            for sample, varied in distinct.items():
                page.section(f"Efficiencies in {sample}")
                show.show_efficiencies(page, varied[NOMINAL], sample)
                _show_variations(page, varied, sample)
            for dataset, found in outcome.closures.get(measurement, {}).items():
                page.section(f"Closure in {dataset}")
                show.show_closure(page, found, dataset)
            for part in (part for part in outcome.parts() if part[0] == measurement):
                _show_uncertainties(page, outcome, *part)
            page.section("Fits, cut flow and settings")
            for sample, varied in distinct.items():
                for name in varied if all_fits else [NOMINAL]:
                    show.show_fits(page, varied[name], titled(sample, name))
            for sample, varied in distinct.items():
                show.show_record(page, varied[NOMINAL], sample)


def _distinct(varied: dict[str, Result]) -> dict[str, Result]:
    return {name: r for name, r in varied.items() if name == NOMINAL or r is not varied[NOMINAL]}


def _show_variations(page: Page, varied: dict[str, Result], sample: str) -> None:
    kind, nominal = next(iter(varied[NOMINAL].items()))
    alike = {
        name: own[kind]
        for name, own in varied.items()
        if kind in own and same_bins(own.axes, nominal.axes)
    }
    for axis in nominal.axes if len(alike) > 1 else ():
        with page.axes(f"Methods and variations against {axis.name}, {sample}") as ax:
            plots.overlay(ax, {name: own.project(axis.name) for name, own in alike.items()})


def _show_uncertainties(
    page: Page, outcome: Outcome, measurement: str, kind: str, sample: StudySample
) -> None:
    efficiency = outcome.efficiency(measurement, kind, sample.name)
    name = f"{TITLES[kind]}, {sample.name}"
    if simulation := sample.simulation and sample.simulation.name:
        page.section(f"Scale factors: {name} against {simulation}")
        ratios = outcome.scale_factor(measurement, kind, sample.name)
        both = {n: outcome.efficiency(measurement, kind, n) for n in (sample.name, simulation)}
        for view, ratio in ratios.items():
            if len(ratio.nominal.axes) == 1:
                curves = {name: own[view].nominal for name, own in both.items()}
                caption = f"{name} and {simulation} against {ratio.nominal.axes[0].name}"
                with page.figure(f"{caption}; the band is systematic") as figure:
                    top, bottom = plots.ratio_panels(figure)
                    plots.overlay(top, curves)
                    _draw_ratio(bottom, ratio)
                    top.set_xlabel("")
            show.show_map(page, ratio.nominal, f"Scale factor, {name}")
        _show_systematics(page, ratios, f"Scale factor, {name}")
    if efficiency["total"].sources and not sample.simulated:
        page.section(f"Systematics: {name}")
        _show_systematics(page, efficiency, f"Efficiency, {name}")


def _draw_ratio(panel: "plots.Axes", ratio: Systematics) -> None:
    value, edges = ratio.nominal.value, plots.drawn_edges(ratio.nominal.axes[0])
    heights = np.nan_to_num(2 * ratio.combined)
    panel.bar(edges[:-1], heights, np.diff(edges), value - heights / 2, align="edge", color="0.85")
    panel.use_sticky_edges = False
    ratio.nominal.plot(panel, color="black")
    panel.set_ylabel("Ratio", loc="center")


def _show_systematics(page: Page, views: dict[str, Systematics], caption: str) -> None:
    for found in (own for own in views.values() if len(own.nominal.axes) == 1 and own.sources):
        (axis,) = found.nominal.axes
        with page.figure(f"{caption}: uncertainties against {axis.name}") as figure:
            ax, edges = figure.subplots(), plots.drawn_edges(axis)
            ax.stairs(found.nominal.error, edges, fill=True, color="0.88", label="statistical")
            line = partial(ax.stairs, edges=edges, baseline=None)
            for i, (source, shift) in enumerate(found.sources.items()):
                line(abs(shift), color=f"C{i}", lw=1.4, label=plots.literal(source))
            line(found.combined, color="black", lw=1.6, ls="--", label="systematic")
            ax.set(ylabel="Uncertainty", xlim=edges[[0, -1]], ylim=(0, 1.4 * ax.get_ylim()[1]))
            plots.label_axis(ax.xaxis, axis)
            ax.legend(ncols=2, loc="upper center")
    for view, found in views.items():
        shifts = found.sources | ({"systematic": found.combined} if found.sources else {})
        show.show_numbers(page, f"{caption}, {view}", found.nominal, shifts)
    if shifts_by_name := views["total"].nominal.shifts:
        rows = (
            [
                name,
                own.source,
                *(number(x, ".5f") for x in (own.value, own.variance**0.5, own.kept)),
            ]
            for name, own in shifts_by_name.items()
        )
        header = ["variation", "source", "shift", "its error", "beyond noise"]
        page.table(f"{caption}: variations of the total", Table(header, rows))
