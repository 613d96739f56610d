"""A category's selections, and how they do on the training's own samples or on a test."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..efficiency.estimate import Efficiency, Estimate
from ..errors import InputError
from ..settings import Axis
from ..stats import Array
from . import metrics
from .boosting import NegativeWeights
from .rows import Classes, Rows
from .working_points import SCORE, Cut, Scored, WorkingPoint, threshold_for

NEW, PRESELECTION = "BDT", "preselection"


class Questions(NamedTuple):
    """The settings of a `Training` that say how its models are judged."""

    preselection: Sequence[str]
    working_points: Sequence[WorkingPoint]
    references: Mapping[str, str]
    scores: Mapping[str, str]
    against: Sequence[Axis]
    mass: str | None
    negative_weights: NegativeWeights


class Selection(NamedTuple):
    """A reference's `text`, or a `cut` on the score that `text` names; on the new one if empty."""

    text: str
    cut: Cut | None = None

    @property
    def threshold(self) -> float | None:
        return float(self.cut.thresholds[0]) if self.cut and not self.cut.axis else None

    def expression(self, score: str = SCORE) -> str:
        return (
            self.cut.expression(f"({self.text})" if self.text else score) if self.cut else self.text
        )

    def passes(self, table: Rows, scores: Array) -> Array:
        if self.cut is None:
            return table.truths[self.text]
        return self.cut.passes(table, table.values[self.text] if self.text else scores)


def selections_of(
    asked: Questions, sample: Scored, physical: Scored, shares: Mapping[str, float]
) -> dict[str, Selection]:
    """Each working point of each score, and each reference with a cut that keeps as much.

    Figures of merit take the `physical` sample, which was not reweighted.
    """
    found, signal = {}, sample.classes["signal"]
    for point in asked.working_points:
        for name, text in {NEW: "", **asked.scores}.items():
            own = physical if point.merit else sample
            own = by_score(own, text) if text else own
            found[f"{name} at {point.name}"] = Selection(text, point.cut(own, shares))
    for name, text in asked.references.items():
        kept = np.average(signal.truths[text], weights=signal.weights)
        matched = Cut(np.array([threshold_for(sample.scores["signal"], signal.weights, kept)]))
        found |= {name: Selection(text), f"{NEW} matched to {name}": Selection("", matched)}
    return found


def by_score(sample: Scored, text: str) -> Scored:
    return Scored(sample.classes, {role: own.values[text] for role, own in sample.classes.items()})


@dataclass(frozen=True, repr=False)
class Judged:
    """The preselected `sample`, and the candidates that the preselection `rejected`."""

    asked: Questions
    selections: Mapping[str, Selection]
    sample: Scored
    rejected: Classes

    def passes(self, name: str, role: str) -> Array:
        return self.selections[name].passes(self.sample.classes[role], self.sample.scores[role])

    def roc_of(self, text: str = "") -> metrics.Roc:
        """Of the new score, or of another."""
        classes, scores = by_score(self.sample, text) if text else self.sample
        labels = np.concatenate(
            [np.full(len(own), role == "signal") for role, own in classes.items()]
        )
        weights = np.concatenate([own.weights for own in classes.values()])
        return metrics.Roc.of(np.concatenate([scores[role] for role in classes]), labels, weights)

    @cached_property
    def roc(self) -> metrics.Roc:
        return self.roc_of()

    @cached_property
    def efficiencies(self) -> dict[str, dict[str, Estimate]]:
        """For each selection: of each class among the preselected, and with the preselection."""
        found: dict[str, dict[str, Estimate]] = {name: {} for name in self.selections}
        for name, own in found.items():
            passes = {role: self.passes(name, role) for role in self.sample.classes}
            for role, table in self.sample.classes.items():
                own[role] = metrics.efficiency(table, passes[role]).total
            for role, table in self.sample.classes.items() if self.asked.preselection else ():
                whole = metrics.efficiency(table, passes[role], None, self.rejected[role])
                own[f"{role} with preselection"] = whole.total
        return found

    def against(self, axis: Axis, role: str) -> dict[str, Efficiency]:
        """Among all candidates: of the preselection, and of each selection on top of it."""
        table, found = self.sample.classes[role], {}
        passes = {PRESELECTION: np.ones(len(table), bool)} if self.asked.preselection else {}
        passes |= {name: self.passes(name, role) for name in self.selections}
        with suppress(InputError):  # this category lies outside the axis
            found = {
                n: metrics.efficiency(table, own, axis, self.rejected[role])
                for n, own in passes.items()
            }
        return found

    def summary(self) -> dict[str, object]:
        def numbers(estimate: Estimate) -> dict[str, object]:
            return {key: getattr(estimate, key) for key in ("value", "low", "high", "status")}

        return {
            name: {"threshold": (own := self.selections[name]).threshold, "cut": own.expression()}
            | {role: numbers(estimate) for role, estimate in found.items()}
            for name, found in self.efficiencies.items()
        }
