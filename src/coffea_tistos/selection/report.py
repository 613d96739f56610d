"""A training's models, metrics and report as files."""

from functools import partial
from pathlib import Path

import numpy as np

from .. import plots
from ..files import slug, write_json
from ..report.page import Page, write_page
from ..stats import Array
from ..tables import Table, interval, number
from . import metrics
from .classifier import Classifier
from .control import Agreement
from .outcome import CategoryOutcome, TrainingOutcome
from .samples import CLASSES
from .variables import correlations


def save_training(folder: Path, outcome: TrainingOutcome) -> None:
    """metrics.json, model.json, and the models of single categories and of sets."""
    outcome.classifier.save(folder / "model.json")
    for name, own in outcome.categories.items() if len(outcome.categories) > 1 else ():
        Classifier({name: own.main.models}).save(folder / "categories" / f"{slug(name)}.json")
    for name in {name for own in outcome.categories.values() for name in own.sets}:
        outcome.classifier_of(name).save(folder / "sets" / f"{slug(name)}.json")
    write_json(folder / "metrics.json", outcome.metrics)


def write_training_report(folder: Path, outcome: TrainingOutcome, title: str, style: str) -> None:
    with write_page(folder / "report.html", title, style, folder) as page:
        page.attention += outcome.notes()
        page.chapter("Summary")
        page.table("Models, out of fold; ± is the spread over the folds", outcome.table())
        _show_working_points(page, outcome)
        for name, category in outcome.categories.items():
            page.chapter(f"Category {name}")
            with page.axes("ROC, out of fold; thin lines are the folds") as ax:
                _draw_roc(ax, category)
            with page.axes("Overtraining of the first fold's model") as ax:
                _draw_overtraining(ax, category)
            _show_inputs(page, category)
            _show_efficiencies(page, category)
        if outcome.agreement.comparisons:
            _show_agreement(page, outcome.agreement)


def _show_working_points(page: Page, outcome: TrainingOutcome) -> None:
    rows, roles = [], []
    for category, own in outcome.categories.items():
        for name, efficiencies in own.efficiencies.items():
            threshold, roles = own.selections[name].threshold, list(efficiencies)
            cut = "" if threshold is None else f"score >= {threshold:.6g}"
            rows.append([category, name, cut, *map(interval, efficiencies.values())])
    header = ["category", "selection", "cut", *roles]
    page.table("Efficiencies of the selections", Table(header, rows))


def _draw_roc(ax: "plots.Axes", category: CategoryOutcome) -> None:
    grid = np.linspace(0, 1, 401)
    for fold in category.main.performance.folds:
        ax.plot(grid, fold.rejection(grid), color="black", lw=0.4, alpha=0.5)
    for i, (name, trained) in enumerate([("main", category.main), *category.sets.items()]):
        roc = trained.performance.roc
        look = f"C{i - 1}{['-', '--', ':'][i // 7 % 3]}" if i else "k-"
        ax.plot(grid, roc.rejection(grid), look, label=plots.literal(f"{name}: {roc.auc:.4f}"))
    for name in category.asked.references:
        signal, background = (category.efficiencies[name][role].value for role in CLASSES)
        ax.plot(signal, 1 - background, "*", markersize=12, label=plots.literal(name))
    ax.set(xlabel="Signal efficiency", ylabel="Background rejection", xlim=(0, 1), ylim=(0, 1.03))
    ax.legend(title="AUC", loc="lower left", ncols=1 + len(category.sets) // 8, fontsize=10)


def _draw_overtraining(ax: "plots.Axes", category: CategoryOutcome) -> None:
    data, main, edges = category.data, category.main, np.linspace(0, 1, 31)

    def density(scores: Array, rows: Array) -> tuple[Array, Array]:
        weights = data.table.weights[rows] / data.table.weights[rows].sum()
        sums, squares = (np.histogram(scores[rows], edges, weights=weights**n)[0] for n in (1, 2))
        return sums, np.sqrt(squares)

    for i, (role, label) in enumerate(CLASSES.items()):
        in_class = data.is_signal == label
        seen, _ = density(main.seen_scores, np.isfinite(main.seen_scores) & in_class)
        ax.stairs(seen, edges, fill=True, alpha=0.3, color=f"C{i}", label=f"{role}, training")
        text = f"{role}, unseen (KS p = {main.overtraining[role]:.2g})"
        unseen, error = density(main.scores, (data.folds == 0) & in_class)
        ax.errorbar(edges[1:] - edges[1] / 2, unseen, error, fmt=f"C{i}o", ms=3.5, label=text)
    ax.set(xlabel="Score", ylabel="Share of the class", xlim=(0, 1))
    ax.set_ylim(0, 1.3 * ax.get_ylim()[1])
    ax.legend(loc="upper center")


def _show_inputs(page: Page, category: CategoryOutcome) -> None:
    variables = list(category.main.models.variables)
    for role, table in category.classes.items():
        with page.figure(f"Correlations in the {role}", figsize=(6.4, 5.4)) as figure:
            ax, matrix = figure.subplots(), correlations(table, variables)
            figure.colorbar(ax.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto"), ax=ax)
            labels = [plots.literal(name[:28]) for name in variables]
            size = min(10, 170 / len(variables))
            ax.set_xticks(range(len(labels)), labels, rotation=45, ha="right", size=size)
            ax.set_yticks(range(len(labels)), labels, size=size)
            ax.minorticks_off()
            ax.tick_params(length=0)
            write = partial(ax.text, ha="center", va="center", size=8, in_layout=False)
            for (i, j), value in np.ndenumerate(matrix) if len(variables) <= 14 else ():
                write(j, i, f"{value:.2f}", color="white" if abs(value) > 0.6 else "black")
    titles = {"remove": "AUC without it", "add": "AUC once added"}
    columns = {"separation power": category.separation, "importance": category.main.importance}
    columns |= {titles[name]: scan for name, scan in category.scans.items()}
    order = category.scans.get("add", category.separation)
    rows = [[name, *(number(column[name]) for column in columns.values())] for name in order]
    page.table("Inputs", Table(["input", *columns], rows))


def _show_efficiencies(page: Page, category: CategoryOutcome) -> None:
    for axis in category.asked.against:
        for role, table in category.classes.items():
            passes = {name: own.passes[role] for name, own in category.selections.items()}
            curves = {n: metrics.efficiency(table, own, axis) for n, own in passes.items()}
            with page.axes(f"Efficiency of the {role} against {axis.name}") as ax:
                plots.overlay(ax, curves, quantity=f"{role.capitalize()} efficiency")
    if category.sculpting:
        curves = {f"{n} (flat: p = {p:.2g})": found for n, (found, p) in category.sculpting.items()}
        with page.axes("Sculpting of the mass") as ax:
            plots.overlay(ax, curves, quantity="Background efficiency")


def _show_agreement(page: Page, agreement: Agreement) -> None:
    page.chapter("Data against simulation")
    if agreement.rescalings:
        rows = [
            [name, f"{r.scale:.5f} ± {r.scale_error:.5f}", f"{r.shift:.3g} ± {r.shift_error:.2g}"]
            for name, r in agreement.rescalings.items()
        ]
        page.table("Rescalings of the simulation", Table(["input", "scale", "shift"], rows))
    for name, comparison in agreement.comparisons.items():
        with page.figure(name) as figure:
            comparison.plot(figure)
