"""A training's models, metrics and report as files."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from .. import plots
from ..files import slug, write_json
from ..markup import for_plot
from ..report.page import Concern, Page, write_page
from ..settings.look import Label
from ..tables import Table, note_cell, number
from . import figures
from .control import Agreement
from .outcome import CategoryOutcome, TrainingOutcome
from .rows import CLASSES


def save_training(folder: Path, outcome: TrainingOutcome) -> None:
    """metrics.json, model.json, and the models of single categories and of sets."""
    outcome.classifier.save(folder / "model.json")
    for name, own in outcome.categories.items() if len(outcome.categories) > 1 else ():
        alone = replace(outcome.classifier, categories={name: own.main.models})
        alone.save(folder / "categories" / f"{slug(name)}.json")
    for name in {name for own in outcome.categories.values() for name in own.sets}:
        outcome.classifier_of(name).save(folder / "sets" / f"{slug(name)}.json")
    write_json(folder / "metrics.json", outcome.metrics)


def write_training_report(
    folder: Path, outcome: TrainingOutcome, title: str, style: str, label: Label
) -> None:
    label = label.of(style)
    with write_page(folder / "report.html", title, style, folder) as page:
        page.chapter("Summary")
        page.table("Models, out of fold; ± is the spread over the folds", outcome.table())
        _show_working_points(page, outcome)
        page.attention([*map(Concern, outcome.notes())])
        for name, category in outcome.categories.items():
            page.chapter(f"Category {name}")
            with page.axes("ROC, out of fold; thin lines are the folds") as ax:
                figures.draw_rocs(ax, category)
                plots.add_label(ax, label)
            _show_inputs(page, category)
            _show_efficiencies(
                page, category, plots.Frame(label, [f"Category {name}"] * (name != "all"))
            )
            page.section("Sets of inputs")
            page.figures("Sets of inputs", _set_figures(category))
            if category.agreement.comparisons and len(outcome.categories) > 1:
                page.section("Data against simulation")
                _show_agreement(page, category.agreement, label)
        if outcome.agreement.comparisons and len(outcome.categories) == 1:
            page.chapter("Data against simulation")
            _show_agreement(page, outcome.agreement, label)


def _set_figures(category: CategoryOutcome) -> Iterator[tuple[str, "plots.Figure"]]:
    for name, trained in [("main", category.main), *category.sets.items()]:
        figures.draw_set(figure := plots.file_figure(figsize=(12, 8)), category, trained)
        figure.suptitle(for_plot(name))
        yield f"{name}: correlations, ROC curve and overtraining", figure


def _show_working_points(page: Page, outcome: TrainingOutcome) -> None:
    rows, roles = [], []
    for category, own in outcome.categories.items():
        for test, judged in [("training", own.judged), *own.tests.items()]:
            for name, efficiencies in judged.efficiencies.items():
                threshold, roles = own.selections[name].threshold, list(efficiencies)
                cut = "" if threshold is None else f"score >= {threshold:.6g}"
                rows.append([category, test, name, cut, *map(note_cell, efficiencies.values())])
    header = ["category", "sample", "selection", "cut", *roles]
    page.table("Efficiencies of the selections", Table(header, rows))


def _show_inputs(page: Page, category: CategoryOutcome) -> None:
    with page.figure("Signal against background in each input") as figure:
        figures.draw_inputs(figure, category)
    titles = {"remove": "AUC without it", "add": "AUC once added"}
    columns = {"separation power": category.separation, "importance": category.main.importance}
    columns |= {titles[name]: scan for name, scan in category.scans.items()}
    order = category.scans.get("add", category.separation)
    rows = [[name, *(number(column[name]) for column in columns.values())] for name in order]
    page.table("Inputs", Table(["input", *columns], rows))


def _show_efficiencies(page: Page, category: CategoryOutcome, frame: "plots.Frame") -> None:
    for axis in category.asked.against:
        for role in CLASSES:
            if curves := category.judged.against(axis, role):
                with page.axes(f"Efficiency of the {role} against {axis.name}") as ax:
                    plots.overlay(ax, curves, frame, quantity=f"{role.capitalize()} efficiency")
    if category.sculpting:
        curves = {f"{n} (flat: p = {p:.2g})": found for n, (found, p) in category.sculpting.items()}
        with page.axes("Sculpting of the mass") as ax:
            plots.overlay(ax, curves, frame, quantity="Background efficiency")


def _show_agreement(page: Page, agreement: Agreement, label: Label) -> None:
    if agreement.rescalings:
        rows = [
            [name, f"{r.scale:.5f} ± {r.scale_error:.5f}", f"{r.shift:.3g} ± {r.shift_error:.2g}"]
            for name, r in agreement.rescalings.items()
        ]
        page.table("Rescalings of the simulation", Table(["input", "scale", "shift"], rows))
    for name, comparison in agreement.comparisons.items():
        with page.axes(name) as ax:
            comparison.plot(ax=ax, experiment=label)
