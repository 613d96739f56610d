"""What a training found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, Literal

import numpy as np

from ..efficiency.estimate import Efficiency, Estimate
from ..errors import unknown
from ..settings.pairs import Pairs, Particles
from ..tables import Table, Tabular, number
from . import metrics, variables as choosing
from .boosting import BLOCK, Labelled, Trained
from .classifier import Classifier
from .control import Agreement
from .judging import Judged, Questions, Selection
from .rows import Classes
from .working_points import SCORE

Scan = Literal["remove", "add"]
FORMAT, KIND = 1, "training metrics"
SUSPICIOUS = 1e-3  # a p-value


@dataclass(repr=False)
class CategoryOutcome:
    """The `main` model of a category, those of its `sets`, the `pruned` inputs, and the `scans`.

    Each of `tests` has its `roc` and `efficiencies`. `agreement` is that of the control sample.
    """

    data: Labelled
    main: Trained
    judged: Judged
    tests: dict[str, Judged]
    sets: dict[str, Trained]
    pruned: list[str]
    scans: dict[Scan, dict[str, float]]
    remarks: list[str]
    agreement: Agreement = field(default_factory=Agreement)

    @property
    def asked(self) -> Questions:
        return self.judged.asked

    @property
    def classes(self) -> Classes:
        return self.judged.sample.classes

    @property
    def selections(self) -> Mapping[str, Selection]:
        return self.judged.selections

    @property
    def efficiencies(self) -> dict[str, dict[str, Estimate]]:
        """For each selection: of each class among the preselected, and with the preselection."""
        return self.judged.efficiencies

    @cached_property
    def separation(self) -> dict[str, float]:
        some = (own[np.arange(len(own)) < BLOCK] for own in self.classes.values())
        return choosing.separations(*some, variables=self.main.models.variables)

    @cached_property
    def sculpting(self) -> dict[str, tuple[Efficiency, float]]:
        mass, background = self.asked.mass, self.classes["background"]
        passes = {name: self.judged.passes(name, "background") for name in self.selections}
        return {n: metrics.sculpting(background, p, mass) for n, p in passes.items() if mass}

    def summary_of(self, trained: Trained) -> dict[str, Any]:
        variables = trained.models.variables
        strongest = choosing.strongest_correlations(*self.classes.values(), variables=variables)
        return trained.summary() | {"largest_correlation": float(strongest.max())}

    def summary(self) -> dict[str, Any]:
        return self.summary_of(self.main) | {
            "candidates": {role: len(table) for role, table in self.classes.items()},
            "separation_power": self.separation,
            "pruned": self.pruned,
            "scans": self.scans,
            "sets": {name: self.summary_of(trained) for name, trained in self.sets.items()},
            "selections": self.judged.summary(),
            "tests": {
                n: {"auc": own.roc.auc, "selections": own.summary()}
                for n, own in self.tests.items()
            },
            "rescalings": {name: own.summary() for name, own in self.agreement.rescalings.items()},
            "sculpting_p_values": {name: p_value for name, (_, p_value) in self.sculpting.items()},
        }

    def notes(self) -> list[str]:
        notes = self.remarks + [
            f"{n} {own.cut.note}." for n, own in self.selections.items() if own.cut and own.cut.note
        ]
        if np.ptp(self.main.scores[self.data.folds == 0]) == 0:
            notes.append("The score is constant; XGBoost's settings allow no split.")
        spread = np.std([own.auc for own in self.main.performance.folds])
        if (lost := self.main.auc_lost) > max(spread / 2, 0.001):
            notes.append(f"Overtraining costs {lost:.3f} of the AUC; use fewer or smaller trees.")
        for name, (_, p) in self.sculpting.items():
            if p < SUSPICIOUS:
                notes.append(f"{name} sculpts {self.asked.mass} in the background (p = {p:.1g}).")
        if negative := int((self.data.table.weights < 0).sum()):
            treatment = "left out" if self.asked.negative_weights == "ignore" else "made positive"
            notes.append(f"{negative:,} negative weights were {treatment} in the training only.")
        lacking = (
            ~np.isfinite(self.data.table.values[name]) for name in self.main.models.variables
        )
        if missing := int(reduce(np.logical_or, lacking).sum()):
            notes.append(f"{missing:,} candidates have a NaN or infinite input, taken as missing.")
        return notes + [f"Pruned as correlated: {', '.join(self.pruned)}."] * bool(self.pruned)


@dataclass(repr=False)
class TrainingOutcome(Tabular):
    categories: dict[str, CategoryOutcome]
    agreement: Agreement = field(default_factory=Agreement)  # empty without a control sample
    candidates: str | Pairs | Particles | None = None

    @cached_property
    def classifier(self) -> Classifier:
        models = {name: own.main.models for name, own in self.categories.items()}
        return Classifier(models, candidates=self.candidates)

    def cut(self, selection: str, score: str = SCORE) -> str:
        """One of the selections as an expression, for all categories and with the preselection."""
        first, steps = next(iter(self.categories.values())), []
        if selection not in first.selections:
            raise unknown("selection", selection, first.selections)
        for own in self.categories.values():
            steps.append(
                f"({own.main.models.cut}) ? ({own.selections[selection].expression(score)}) : "
            )
        return " && ".join(
            f"({own})" for own in (*first.asked.preselection, "".join(steps) + "false")
        )

    def classifier_of(self, variable_set: str) -> Classifier:
        having = {name: own for name, own in self.categories.items() if variable_set in own.sets}
        models = {name: own.sets[variable_set].models for name, own in having.items()}
        return Classifier(models, candidates=self.candidates)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """Out of fold, over all categories together and for each."""
        own = list(self.categories.values())
        parts = [(c.main.scores, c.data.is_signal, c.data.table.weights, c.data.folds) for c in own]
        overall = own[0].main.performance
        if len(parts) > 1:
            overall = metrics.Performance.of(*map(np.concatenate, zip(*parts, strict=True)))
        return {
            "format": FORMAT,
            "kind": KIND,
            **overall.summary(),
            "categories": {name: own.summary() for name, own in self.categories.items()},
            "rescalings": {name: own.summary() for name, own in self.agreement.rescalings.items()},
            "notes": self.notes(),
        }

    def notes(self) -> list[str]:
        named, parts = len(self.categories) > 1, self.categories.items()
        notes = [f"{name}: " * named + note for name, own in parts for note in own.notes()]
        return notes + self.agreement.notes

    def table(self) -> Table:
        header = ["category", "set", "inputs", "AUC", "rejection at 90%"]
        header += ["AUC lost to overtraining", "largest correlation"]
        rows = []
        for category, main in self.metrics["categories"].items():
            for name, own in [("main", main), *main["sets"].items()]:
                row = [category, name, str(len(own["variables"]))]
                row += f"{own['auc']:.4f} ± {own['auc_spread']:.4f}", number(own["rejection_at_90"])
                row += [number(own["auc_lost"])]
                rows.append([*row, number(own["largest_correlation"], ".2f")])
        return Table(header, rows, remarks=self.notes(), limit=None)
