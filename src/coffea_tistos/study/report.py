"""The report of a study."""

from pathlib import Path
from typing import Any

import numpy as np

from coffea_tistos import plots
from coffea_tistos.efficiency.estimates import TITLES
from coffea_tistos.efficiency.systematics import RULE, Systematics, same_bins
from coffea_tistos.report import measurements as show
from coffea_tistos.report.measurements import titled
from coffea_tistos.report.page import Page, write_page
from coffea_tistos.result import Result
from coffea_tistos.study.outcome import Outcome
from coffea_tistos.study.settings import NOMINAL


def attention(outcome: Outcome) -> list[str]:
    """Each remark once, with the first result that it is about."""
    remarks: dict[tuple[str, str, str], str] = {}
    for measurement, samples in outcome.results.items():
        for sample, varied in samples.items():
            for name, result in varied.items():
                for remark in (*result.notes, *result.statuses()):
                    remarks.setdefault(
                        (measurement, sample, remark), "" if name == NOMINAL else name
                    )
    found = [f"{titled(*where[:2], name)}: {where[2]}" for where, name in remarks.items()]
    return found + outcome.corrections()[1]


def write_study_report(folder: Path, outcome: Outcome) -> None:
    study = outcome.study
    with write_page(folder / "report.html", study.title, study.style, folder) as page:
        page.attention += attention(outcome)
        page.chapter("Summary")
        page.table("Totals", *outcome.table())
        page.paragraph(f"{RULE} In plots, a ring or a star marks a status other than ok.")
        for measurement, samples in outcome.results.items():
            page.chapter(measurement)
            distinct = {sample: _distinct(varied) for sample, varied in samples.items()}
            for sample, varied in distinct.items():
                page.section(f"Efficiencies in {sample}")
                show.show_efficiencies(page, varied[NOMINAL], sample)
                _show_variations(page, varied, sample)
            for name, kind, sample in outcome.parts():
                if name == measurement:
                    _show_uncertainties(page, outcome, measurement, kind, sample)
            page.section("Fits, cut flow and settings")
            for sample, varied in distinct.items():
                for name, result in varied.items():
                    if name == NOMINAL or study.fit_plots == "all":
                        show.show_fits(page, result, titled(sample, name))
            for sample, varied in distinct.items():
                show.show_record(page, varied[NOMINAL], sample)


def _distinct(varied: dict[str, Result]) -> dict[str, Result]:
    return {name: r for name, r in varied.items() if name == NOMINAL or r is not varied[NOMINAL]}


def _show_variations(page: Page, varied: dict[str, Result], sample: str) -> None:
    kind, nominal = next(iter(varied[NOMINAL].efficiencies.items()))
    alike = {
        name: result[kind] for name, result in varied.items() if same_bins(result[kind], nominal)
    }
    for axis in nominal.axes if len(alike) > 1 else ():
        with page.figure(f"Methods and variations against {axis.name}, {sample}") as figure:
            show.overlay(
                figure.subplots(), {name: e.project(axis.name) for name, e in alike.items()}
            )


def _show_uncertainties(page: Page, outcome: Outcome, *part: str) -> None:
    measurement, kind, sample = part
    simulation = outcome.study.simulation_of(sample)
    efficiency, name = outcome.efficiency(*part), f"{TITLES[kind]}, {sample}"
    if simulation:
        page.section(f"Scale factors: {name} against {simulation}")
        ratios, simulated = (
            outcome.scale_factor(*part),
            outcome.efficiency(measurement, kind, simulation),
        )
        for view, ratio in ratios.items():
            if len(ratio.nominal.axes) == 1:
                curves = {sample: efficiency[view].nominal, simulation: simulated[view].nominal}
                caption = f"{name} and {simulation} against {ratio.nominal.axes[0].name}"
                with page.figure(f"{caption}; the band is systematic") as figure:
                    top, bottom = plots.ratio_panels(figure)
                    show.overlay(top, curves)
                    _draw_ratio(bottom, ratio)
                    top.set_xlabel("")
            show.show_map(page, ratio.nominal, f"Scale factor, {name}")
        _show_systematics(page, ratios, f"Scale factor, {name}")
    if efficiency["total"].sources and not sample.startswith("simulation"):
        page.section(f"Systematics: {name}")
        _show_systematics(page, efficiency, f"Efficiency, {name}")


def _draw_ratio(panel: Any, ratio: Systematics) -> None:
    value, edges = ratio.nominal.value, plots.drawn_edges(ratio.nominal.axes[0])
    heights = np.nan_to_num(2 * ratio.combined)
    panel.bar(edges[:-1], heights, np.diff(edges), value - heights / 2, align="edge", color="0.85")
    panel.use_sticky_edges = False
    ratio.nominal.plot(panel, color="black")
    panel.set_ylabel("Ratio", loc="center")


def _show_systematics(page: Page, views: dict[str, Systematics], caption: str) -> None:
    for systematics in views.values():
        if len(systematics.nominal.axes) != 1 or not systematics.sources:
            continue
        (axis,) = systematics.nominal.axes
        with page.figure(f"{caption}: uncertainties against {axis.name}") as figure:
            ax, edges = figure.subplots(), plots.drawn_edges(axis)
            ax.stairs(
                systematics.nominal.error, edges, fill=True, color="0.88", label="statistical"
            )
            for i, (source, shift) in enumerate(systematics.sources.items()):
                ax.stairs(
                    abs(shift),
                    edges,
                    baseline=None,
                    color=f"C{i}",
                    lw=1.4,
                    label=plots.literal(source),
                )
            ax.stairs(
                systematics.combined,
                edges,
                baseline=None,
                color="black",
                lw=1.6,
                ls="--",
                label="systematic",
            )
            ax.set(ylabel="Uncertainty", xlim=edges[[0, -1]], ylim=(0, 1.4 * ax.get_ylim()[1]))
            plots.label_axis(ax.xaxis, axis)
            ax.legend(ncols=2, loc="upper center")
    for view, systematics in views.items():
        show.show_numbers(page, f"{caption}, {view}", systematics)
