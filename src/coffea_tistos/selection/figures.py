"""The figures of a training's report."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from .. import plots
from ..markup import for_plot
from ..stats import Array
from .boosting import STAGES, Trained
from .control import axis_for
from .outcome import CategoryOutcome
from .rows import CLASSES, Rows
from .variables import correlations

GRID = np.linspace(0, 1, 401)


def draw_rocs(ax: "plots.Axes", category: CategoryOutcome) -> None:
    others = {name: own.performance.roc for name, own in category.sets.items()}
    others |= {name: category.judged.roc_of(text) for name, text in category.asked.scores.items()}
    others |= {f"test: {name}": own.roc for name, own in category.tests.items()}
    draw_roc(ax, category.main, "main")
    for i, (name, roc) in enumerate(others.items()):
        look = f"C{i}{['-', '--', ':'][i // 7 % 3]}"
        ax.plot(GRID, roc.rejection(GRID), look, label=for_plot(f"{name}: {roc.auc:.4f}"))
    for name in category.asked.references:
        signal, background = (category.efficiencies[name][role].value for role in CLASSES)
        ax.plot(signal, 1 - background, "*", markersize=12, label=for_plot(name))
    ax.legend(title="AUC", loc="lower left", ncols=1 + len(others) // 8, fontsize=10)


def draw_roc(ax: "plots.Axes", trained: Trained, name: str) -> None:
    for fold in trained.performance.folds:
        ax.plot(GRID, fold.rejection(GRID), color="black", lw=0.4, alpha=0.5)
    roc = trained.performance.roc
    ax.plot(GRID, roc.rejection(GRID), "k-", label=for_plot(f"{name}: {roc.auc:.4f}"))
    ax.set(xlabel="Signal efficiency", ylabel="Background rejection", xlim=(0, 1), ylim=(0, 1.03))


def draw_set(figure: "plots.Figure", category: CategoryOutcome, trained: Trained) -> None:
    panels = figure.subplot_mosaic("SSSBBB;aabbcc", height_ratios=[4, 3])
    for role, table in category.classes.items():
        _draw_correlations(panels[role[0].upper()], table, trained.models.variables)
        panels[role[0].upper()].set_title(f"Correlations in the {role}")
    draw_roc(panels["a"], trained, "AUC")
    panels["a"].legend(loc="lower left")
    _draw_overtraining(panels["b"], category, trained)
    panels["c"].plot(100 * STAGES, trained.learning, "ko-")
    panels["c"].set(xlabel="Share of the trees [%]", ylabel="AUC, out of fold", xlim=(0, 105))


def _draw_correlations(ax: "plots.Axes", table: Rows, variables: Sequence[str]) -> None:
    matrix, size = correlations(table, variables), min(10, 170 / len(variables))
    ax.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
    labels = [for_plot(name[:28]) for name in variables]
    ax.set_xticks(range(len(labels)), labels, rotation=30, ha="right", size=size)
    ax.set_yticks(range(len(labels)), labels, size=size)
    ax.minorticks_off()
    ax.tick_params(length=0)
    write = partial(
        ax.text, ha="center", va="center", size=min(10, 80 / len(labels)), in_layout=False
    )
    for (i, j), value in np.ndenumerate(matrix) if len(variables) <= 14 else ():
        write(j, i, f"{value:.2f}", color="white" if abs(value) > 0.6 else "black")


def _shares(values: Array, weights: Array, edges: Array) -> tuple[Array, Array]:
    weights = weights / weights.sum()
    sums, squares = (np.histogram(values, edges, weights=weights**n)[0] for n in (1, 2))
    return sums, np.sqrt(squares)


def _draw_overtraining(ax: "plots.Axes", category: CategoryOutcome, trained: Trained) -> None:
    data, edges = category.data, np.linspace(0, 1, 26)
    for i, (role, label) in enumerate(CLASSES.items()):
        seen, unseen = (
            (data.is_signal == label) & own
            for own in (np.isfinite(trained.seen_scores), data.folds == 0)
        )
        shares, _ = _shares(trained.seen_scores[seen], data.table.weights[seen], edges)
        ax.stairs(shares, edges, fill=True, alpha=0.3, color=f"C{i}", label=f"{role}, seen")
        found = _shares(trained.scores[unseen], data.table.weights[unseen], edges)
        ax.errorbar(edges[1:] - edges[1] / 2, *found, fmt=f"C{i}o", ms=3, label="unseen")
    ax.set(xlabel="Score of the first model", ylabel="Share of the class", xlim=(0, 1))
    ax.set_ylim(0, 1.5 * ax.get_ylim()[1])
    ax.legend(loc="upper center", fontsize=9)


def draw_inputs(figure: "plots.Figure", category: CategoryOutcome) -> None:
    """Signal against background, for the inputs of every set."""
    models = category.main, *category.sets.values()
    names = list(dict.fromkeys(name for own in models for name in own.models.variables))
    rows = -(-len(names) // (columns := min(len(names), 4)))
    figure.set_size_inches(max(3 * columns, 5), 2.5 * rows + 0.4)
    for i, name in enumerate(names):
        ax = figure.add_subplot(rows, columns, i + 1)
        edges = axis_for(name, category.data.table.values[name]).edges
        for role, table in category.classes.items():
            shares, _ = _shares(table.values[name], table.weights, edges)
            ax.stairs(
                shares,
                edges,
                fill=role == "signal",
                alpha=0.4 if role == "signal" else 1,
                lw=1.4,
                label=role,
            )
        ax.set(yticks=[], xlim=edges[[0, -1]])
        ax.set_xlabel(for_plot(name), size=11)
        ax.locator_params("x", nbins=3)
        ax.minorticks_off()
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
