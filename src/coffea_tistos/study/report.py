"""A study's report, with the figures and tables of a note."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from .. import plots
from ..efficiency.estimate import Estimate
from ..efficiency.shifts import RULE
from ..markup import for_plot
from ..report import concerns, measurements as show
from ..report.fits import fit_figures, fits_of, show_fits, titled
from ..report.note import write_note
from ..report.page import Concern, Link, Page, write_page
from ..result import Result
from ..settings.axes import same_bins
from ..settings.base import AsDict, Items, Many, Settings, Several, Style, Takes, Text, default
from ..settings.look import Label
from ..stats import Status
from ..tables import TITLES, Table, note_table, number
from . import summaries
from .outcome import Outcome
from .parts import NOMINAL, StudySample


class Looks(Settings):
    """Those settings of a `Study` that only its report follows."""

    title: Text = "Efficiency study"
    style: Style = "LHCb"
    label: Takes[Label | AsDict | str, Label] = default(Label.model_construct())
    log_axes: Many[str] = default(())
    chain: Takes[Several[str], Items[Text] | None] = default(None)
    outputs: Literal["note", "all"] = "note"
    fit_plots: Literal["all", "nominal"] = "nominal"


def concerns_of(outcome: Outcome, chain: Sequence[str], page: Page | None = None) -> list[Concern]:
    found, page = [], page or Page(Path(), False)
    for name, samples in outcome.results.items():
        for sample, varied in samples.items():
            place = Link(titled(name, sample), page.anchor(name, sample))
            found += (nominal := concerns.in_result(varied[NOMINAL], place))
            for variation, own in _distinct(varied).items():
                where = place._replace(text=titled(place.text, f"variation {variation}"))
                new = concerns.in_estimates(own.efficiencies.values(), where, is_variation=True)
                found += [
                    each for each in new if each.cause not in {seen.cause for seen in nominal}
                ]
    for each_sample in outcome.samples.values() if len(chain) > 1 else ():
        if summaries.products(outcome, chain, each_sample).status == Status.CONDITIONAL:
            found.append(
                concerns.Found(
                    Status.CONDITIONAL, 3, Link(f"Product, {each_sample.name}", "chapter-0")
                )
            )
    for name, sample, cause, note in outcome.export_notes():
        found.append(
            concerns.Found(
                cause,
                1 + (cause != "unity"),
                Link(titled(name, sample), page.anchor(name, sample)),
                note,
            )
        )
    return concerns.grouped(found)


def _distinct(varied: dict[str, Result]) -> dict[str, Result]:
    return {name: own for name, own in varied.items() if own is not varied[NOMINAL]}


def write_report(folder: Path, outcome: Outcome, looks: Looks, chain: Sequence[str]) -> None:
    everything = looks.outputs == "all"
    with write_page(
        folder / "report.html", looks.title, looks.style, folder, everything=everything
    ) as page:
        page.chapter("Results", names_files=False)
        errors = "; errors are statistical, then systematic" * any(outcome.sources.values())
        page.table(f"Total efficiencies{errors}", summaries.levels(outcome, chain), "levels")
        page.attention(concerns_of(outcome, chain, page))
        for name in outcome.results:
            page.chapter(name)
            _Chapter(page, outcome, looks, name).write()
        page.chapter("Method", names_files=False)
        page.paragraph(f"{RULE} A ring or a star marks a status other than ok.")
    write_note(folder / "note.tex", looks.title, page)


@dataclass
class _Chapter:
    """That of one measurement."""

    page: Page
    outcome: Outcome
    looks: Looks
    name: str

    def write(self) -> None:
        page, outcome, samples = self.page, self.outcome, self.outcome.samples.values()
        compared = {own.simulation.name for own in samples if own.simulation}
        main = summaries.main_kind(outcome, self.name)
        for sample in samples:
            page.section(
                sample.name[0].upper() + sample.name[1:], page.anchor(self.name, sample.name)
            )
            for kind in outcome.result(self.name, sample.name):
                if (kind == main and sample.name not in compared) or (
                    page.everything and sample.simulation
                ):
                    self._results(sample, kind, for_note=kind == main)
            self._details(sample)
        if outcome.sources[self.name]:
            page.section("Systematics")
            caption = f"{self.name}: uncertainties of the totals, by source"
            page.table(caption, summaries.systematics(outcome, self.name), "systematics")
            for sample in (own for own in samples if own.name not in compared):
                self._systematics(sample, main)
        for dataset, found in outcome.closures.get(self.name, {}).items():
            with page.folded(f"Closure in {dataset}"):
                show.show_closure(page, found, dataset)
        fits = (
            own
            for s in samples
            if s.name not in compared
            for own in fits_of(outcome.result(self.name, s.name), s.name)
        )
        if whole := [own for own in fits if own[1].bin is None]:
            page.save(
                f"{self.name}: the fit of the whole sample",
                fit_figures(whole, self.looks.label.of(self.looks.style)),
                "fit",
            )

    def _look(self, sample: StudySample, *, compared: bool = False) -> show.Look:
        label = self.looks.label.of(self.looks.style, sample.period, simulated=sample.simulated)
        shown = (
            f"{sample.name} and {sample.simulation.name}"
            if compared and sample.simulation
            else sample.name
        )
        return show.Look(label, f"{self.name}, {shown}", self.looks.log_axes)

    def _views(self, sample: StudySample, kind: str) -> dict[str, Estimate]:
        find = self.outcome.scale_factor if sample.simulation else self.outcome.efficiency
        return {view: own.nominal for view, own in find(self.name, kind, sample.name).items()}

    def _results(self, sample: StudySample, kind: str, *, for_note: bool) -> None:
        if (bins := (views := self._views(sample, kind)).get("bins")) is None:
            return
        stem = f"{'simulation' * sample.simulated} {sample.period} {kind * (not for_note)}"
        caption, projections = (
            titled(self.name, sample.period),
            [own for view, own in views.items() if view.startswith("projection")],
        )
        show.show_main_figures(
            self.page, bins, self._look(sample, compared=True), caption, stem, projections
        )
        columns = dict(zip(("Data", "Simulation"), bins.parts, strict=False)) | {bins.label: bins}
        show.show_bins(
            self.page, titled(caption, f"{TITLES[kind]} in bins"), columns, f"{stem} bins"
        )

    def _details(self, sample: StudySample) -> None:
        page, varied = self.page, self.outcome.results[self.name][sample.name]
        nominal = varied[NOMINAL]
        if len(nominal) > 1:
            totals = {
                TITLES[k]: self.outcome.efficiency(self.name, k, sample.name)["total"].nominal
                for k in nominal
            }
            page.table(titled("Totals", sample.name), note_table(totals))
        if page.everything:
            show.show_efficiencies(page, nominal, self._look(sample))
            self._variations(varied, self._look(sample))
        show_fits(page, nominal, sample.name, self.name, sample.name)
        for name, own in _distinct(varied).items() if self.looks.fit_plots == "all" else ():
            show_fits(page, own, titled(sample.name, name), self.name, sample.name, name)
        show.show_record(page, nominal, sample.name)

    def _variations(self, varied: dict[str, Result], look: show.Look) -> None:
        kind, nominal = next(iter(varied[NOMINAL].items()))
        each = ((name, own[kind]) for name, own in _distinct(varied).items() if kind in own)
        alike = {name: own for name, own in each if same_bins(own.axes, nominal.axes)}
        for axis in nominal.axes if alike else ():
            curves = {
                name: own.project(axis.name) for name, own in ({NOMINAL: nominal} | alike).items()
            }
            with self.page.axes(f"Methods and variations against {axis.name}, {look.sample}") as ax:
                plots.overlay(ax, curves, look.frame(nominal, axis))

    def _systematics(self, sample: StudySample, kind: str) -> None:
        views, page = self._views(sample, kind), self.page
        caption = titled(views["total"].label, sample.name)
        rows = (
            [
                name,
                own.source,
                *(number(x, ".5f") for x in (own.value, own.variance**0.5, own.kept)),
            ]
            for name, own in views["total"].shifts.items()
        )
        header = ["variation", "source", "shift", "its error", "beyond noise"]
        page.table(f"{caption}: variations of the total", Table(header, rows))
        for own in (own for own in views.values() if len(own.axes) == 1 and page.everything):
            with page.axes(f"{caption}: uncertainties against {own.axes[0].name}") as ax:
                _draw_sources(ax, own, self._look(sample, compared=True).frame(own))


def _draw_sources(ax: "plots.Axes", own: Estimate, frame: "plots.Frame") -> None:
    edges = plots.drawn_edges(own.axes[0])
    ax.stairs(own.error, edges, fill=True, color="0.88", label="statistical")
    line = partial(ax.stairs, edges=edges, baseline=None)
    for i, (source, shift) in enumerate(own.sources.items()):
        line(abs(shift), color=f"C{i}", lw=1.4, label=for_plot(source))
    line(own.systematic, color="black", lw=1.6, ls="--", label="systematic")
    ax.set(ylabel="Uncertainty", xlim=edges[[0, -1]])
    plots.label_axis(ax.xaxis, own.axes[0])
    plots.add_legend(ax, frame.description or ())
    plots.add_label(ax, frame.experiment)
