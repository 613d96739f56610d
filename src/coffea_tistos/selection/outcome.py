"""What a training found."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from ..efficiency.estimate import Efficiency, Estimate
from ..settings import Axis
from ..tables import Table, Tabular, number
from . import metrics, variables as choosing
from .boosting import Labelled, NegativeWeights, Trained
from .classifier import Classifier
from .control import Agreement
from .samples import CLASSES, Rows

Scan = Literal["remove", "add"]
FORMAT, KIND = 1, "training metrics"
SUSPICIOUS = 1e-3  # a p-value


class Questions(NamedTuple):
    """The settings of a `Training` that say how its models are judged."""

    preselection: Sequence[str]
    working_points: Sequence[float]
    references: Mapping[str, str]
    against: Sequence[Axis]
    mass: str | None
    negative_weights: NegativeWeights


@dataclass(repr=False)
class CategoryOutcome:
    """The `main` model of a category, those of its `sets`, the `pruned` inputs, and the `scans`."""

    asked: Questions
    data: Labelled
    rejected: dict[str, Rows]
    main: Trained
    sets: dict[str, Trained]
    pruned: list[str]
    scans: dict[Scan, dict[str, float]]

    @cached_property
    def classes(self) -> dict[str, Rows]:
        return self.data.classes()

    @cached_property
    def separation(self) -> dict[str, float]:
        return choosing.separations(*self.classes.values(), variables=self.main.models.variables)

    @cached_property
    def selections(self) -> dict[str, metrics.Selection]:
        scores = {role: self.main.scores[self.data.is_signal == x] for role, x in CLASSES.items()}
        targets, references = self.asked.working_points, self.asked.references
        return metrics.selections_of(self.classes, scores, targets, references)

    @cached_property
    def efficiencies(self) -> dict[str, dict[str, Estimate]]:
        """For each selection: of each class among the preselected, and with the preselection."""
        found: dict[str, dict[str, Estimate]] = {name: {} for name in self.selections}
        for name, selection in self.selections.items():
            for role, table in self.classes.items():
                found[name][role] = metrics.efficiency(table, selection.passes[role]).total
            for role, table in self.classes.items() if self.asked.preselection else ():
                passes = selection.passes[role]
                whole = metrics.with_preselection(table, passes, self.rejected[role])
                found[name][f"{role} with preselection"] = whole.total
        return found

    @cached_property
    def sculpting(self) -> dict[str, tuple[Efficiency, float]]:
        mass, background = self.asked.mass, self.classes["background"]
        passes = {name: own.passes["background"] for name, own in self.selections.items()}
        return {n: metrics.sculpting(background, p, mass) for n, p in passes.items() if mass}

    def summary_of(self, trained: Trained) -> dict[str, Any]:
        variables = trained.models.variables
        strongest = choosing.strongest_correlations(*self.classes.values(), variables=variables)
        return trained.summary() | {"largest_correlation": float(strongest.max())}

    def summary(self) -> dict[str, Any]:
        def numbers(estimate: Estimate) -> dict[str, Any]:
            return {key: getattr(estimate, key) for key in ("value", "low", "high", "status")}

        return self.summary_of(self.main) | {
            "candidates": {role: len(table) for role, table in self.classes.items()},
            "separation_power": self.separation,
            "pruned": self.pruned,
            "scans": self.scans,
            "sets": {name: self.summary_of(trained) for name, trained in self.sets.items()},
            "selections": {
                name: {"threshold": self.selections[name].threshold}
                | {role: numbers(estimate) for role, estimate in own.items()}
                for name, own in self.efficiencies.items()
            },
            "sculpting_p_values": {name: p_value for name, (_, p_value) in self.sculpting.items()},
        }

    def notes(self) -> list[str]:
        notes = [
            f"The models score the {role} that they have seen differently (p = {p:.1g}). Scores "
            "and figures are out of fold, so this biases none of them."
            for role, p in self.main.overtraining.items()
            if p < SUSPICIOUS
        ]
        for name, (_, p) in self.sculpting.items():
            if p < SUSPICIOUS:
                notes.append(f"{name} sculpts {self.asked.mass} in the background (p = {p:.1g}).")
        if negative := int((self.data.table.weights < 0).sum()):
            treatment = "left out" if self.asked.negative_weights == "ignore" else "made positive"
            notes.append(f"{negative:,} negative weights were {treatment} in the training only.")
        if missing := int(np.isnan(self.data.inputs(self.main.models.variables)).any(axis=1).sum()):
            notes.append(f"{missing:,} candidates have a NaN or infinite input, taken as missing.")
        return notes + [f"Pruned as correlated: {', '.join(self.pruned)}."] * bool(self.pruned)


@dataclass(repr=False)
class TrainingOutcome(Tabular):
    categories: dict[str, CategoryOutcome]
    agreement: Agreement = field(default_factory=Agreement)  # empty without a control sample

    @cached_property
    def classifier(self) -> Classifier:
        return Classifier({name: own.main.models for name, own in self.categories.items()})

    def classifier_of(self, variable_set: str) -> Classifier:
        having = {name: own for name, own in self.categories.items() if variable_set in own.sets}
        return Classifier({name: own.sets[variable_set].models for name, own in having.items()})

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
            "rescalings": {name: asdict(own) for name, own in self.agreement.rescalings.items()},
            "notes": self.notes(),
        }

    def notes(self) -> list[str]:
        named, parts = len(self.categories) > 1, self.categories.items()
        notes = [f"{name}: " * named + note for name, own in parts for note in own.notes()]
        return notes + self.agreement.notes

    def table(self) -> Table:
        header = ["category", "set", "inputs", "AUC", "rejection at 90%"]
        header += ["overtraining p, signal", "background", "largest correlation"]
        rows = []
        for category, main in self.metrics["categories"].items():
            for name, own in [("main", main), *main["sets"].items()]:
                row = [category, name, str(len(own["variables"]))]
                row += f"{own['auc']:.4f} ± {own['auc_spread']:.4f}", number(own["rejection_at_90"])
                row += [number(p, ".2g") for p in own["overtraining_p_values"].values()]
                rows.append([*row, number(own["largest_correlation"], ".2f")])
        return Table(header, rows, remarks=self.notes(), limit=None)
