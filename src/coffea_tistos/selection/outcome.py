"""What a training found."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from coffea_tistos.efficiency.estimates import Efficiency, Estimate
from coffea_tistos.files import slug, write_json
from coffea_tistos.report.page import number
from coffea_tistos.selection import inputs, working_points
from coffea_tistos.selection.boosting import CLASSES, Labelled, Trained
from coffea_tistos.selection.classifier import Classifier
from coffea_tistos.selection.comparison import Agreement
from coffea_tistos.selection.metrics import Performance
from coffea_tistos.selection.samples import Table
from coffea_tistos.selection.settings import TrainingSettings
from coffea_tistos.tables import html_table, text_table

FORMAT = 1
SUSPICIOUS = 1e-3  # a p-value


@dataclass(repr=False)
class CategoryOutcome:
    """The `main` model of a category, those of its `sets`, the `pruned` inputs, and the `scans`."""

    settings: TrainingSettings
    data: Labelled
    rejected: dict[str, Table]
    main: Trained
    sets: dict[str, Trained]
    pruned: list[str]
    scans: dict[str, dict[str, float]]

    @cached_property
    def classes(self) -> dict[str, Table]:
        return self.data.classes()

    @cached_property
    def separation(self) -> dict[str, float]:
        return inputs.separations(*self.classes.values(), variables=self.main.models.variables)

    @cached_property
    def selections(self) -> dict[str, working_points.Selection]:
        scores = {role: self.main.scores[self.data.is_signal == x] for role, x in CLASSES.items()}
        targets, references = self.settings.working_points, self.settings.references
        return working_points.selections_of(self.classes, scores, targets, references)

    @cached_property
    def efficiencies(self) -> dict[str, dict[str, Estimate]]:
        """For each selection: of each class among the preselected, and with the preselection."""
        found: dict[str, dict[str, Estimate]] = {name: {} for name in self.selections}
        for name, selection in self.selections.items():
            for role, table in self.classes.items():
                found[name][role] = working_points.efficiency(table, selection.passes[role]).total
            for role, table in self.classes.items() if self.settings.preselection else ():
                whole = working_points.with_preselection(
                    table, selection.passes[role], self.rejected[role]
                )
                found[name][f"{role} with preselection"] = whole.total
        return found

    @cached_property
    def sculpting(self) -> dict[str, tuple[Efficiency, float]]:
        mass, background = self.settings.mass, self.classes["background"]
        return {
            name: working_points.sculpting(background, selection.passes["background"], mass)
            for name, selection in self.selections.items()
            if mass
        }

    def summary_of(self, trained: Trained) -> dict[str, Any]:
        variables = trained.models.variables
        strongest = inputs.strongest_correlations(*self.classes.values(), variables=variables)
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
        notes += [
            f"{name} sculpts {self.settings.mass} in the background (p = {p:.1g})."
            for name, (_, p) in self.sculpting.items()
            if p < SUSPICIOUS
        ]
        if negative := int((self.data.table.weights < 0).sum()):
            treatment = {"ignore": "left out", "absolute": "made positive"}[
                self.settings.negative_weights
            ]
            notes.append(f"{negative:,} negative weights were {treatment} in the training only.")
        if missing := int(np.isnan(self.data.inputs(self.main.models.variables)).any(axis=1).sum()):
            notes.append(f"{missing:,} candidates have a NaN or infinite input, taken as missing.")
        return notes + [f"Pruned as correlated: {', '.join(self.pruned)}."] * bool(self.pruned)


@dataclass(repr=False)
class TrainingOutcome:
    settings: TrainingSettings
    categories: dict[str, CategoryOutcome]
    agreement: Agreement | None = None

    @cached_property
    def classifier(self) -> Classifier:
        return Classifier({name: own.main.models for name, own in self.categories.items()})

    def classifier_of(self, variable_set: str) -> Classifier:
        having = {name: own for name, own in self.categories.items() if variable_set in own.sets}
        return Classifier({name: own.sets[variable_set].models for name, own in having.items()})

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """Out of fold, over all categories together and for each."""
        parts = [
            (c.main.scores, c.data.is_signal, c.data.table.weights, c.data.folds)
            for c in self.categories.values()
        ]
        overall = next(iter(self.categories.values())).main.performance
        if len(parts) > 1:
            overall = Performance.of(*map(np.concatenate, zip(*parts, strict=True)))
        rescalings = self.agreement.rescalings if self.agreement else {}
        return {
            "format": FORMAT,
            "kind": "training metrics",
            **overall.summary(),
            "categories": {name: own.summary() for name, own in self.categories.items()},
            "rescalings": {name: asdict(rescaling) for name, rescaling in rescalings.items()},
            "notes": self.notes(),
        }

    def notes(self) -> list[str]:
        named = len(self.categories) > 1
        notes = [
            f"{name}: " * named + x for name, own in self.categories.items() for x in own.notes()
        ]
        return notes + (self.agreement.notes if self.agreement else [])

    def save(self, folder: Path) -> None:
        """metrics.json, model.json, and the models of single categories and of sets."""
        self.classifier.save(folder / "model.json")
        for name, own in self.categories.items() if len(self.categories) > 1 else ():
            Classifier({name: own.main.models}).save(folder / "categories" / f"{slug(name)}.json")
        for name in dict.fromkeys(name for own in self.categories.values() for name in own.sets):
            self.classifier_of(name).save(folder / "sets" / f"{slug(name)}.json")
        write_json(folder / "metrics.json", self.metrics)

    def table(self) -> tuple[list[str], list[list[str]]]:
        header = ["category", "set", "inputs", "AUC", "rejection at 90%"]
        header += ["overtraining p, signal", "background", "largest correlation"]
        rows = [
            [
                category,
                name,
                str(len(own["variables"])),
                f"{own['auc']:.4f} ± {own['auc_spread']:.4f}",
                number(own["rejection_at_90"]),
                *(number(p, ".2g") for p in own["overtraining_p_values"].values()),
                number(own["largest_correlation"], ".2f"),
            ]
            for category, main in self.metrics["categories"].items()
            for name, own in [("main", main), *main["sets"].items()]
        ]
        return header, rows

    def __repr__(self) -> str:
        return "\n".join([text_table(*self.table(), limit=None), *(f"* {x}" for x in self.notes())])

    def _repr_html_(self) -> str:
        return html_table(*self.table())
