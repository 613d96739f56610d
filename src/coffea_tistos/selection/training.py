"""`Training`: from samples to validated k-fold BDTs."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from coffea_tistos.errors import InputError, prefixed
from coffea_tistos.files import PathLike, check_writable
from coffea_tistos.fill.binning import bin_number
from coffea_tistos.selection import inputs
from coffea_tistos.selection.boosting import CLASSES, Labelled, Trained, check_inputs, train
from coffea_tistos.selection.classifier import FoldRule
from coffea_tistos.selection.outcome import CategoryOutcome, TrainingOutcome
from coffea_tistos.selection.report import write_training_report
from coffea_tistos.selection.samples import Table, load
from coffea_tistos.selection.settings import Category, TrainingSettings
from coffea_tistos.stats import Array

SCORE = "bdt"


class Training(TrainingSettings):
    """A k-fold BDT training. `Training.load` reads these settings from a file.

    Parameters
    ----------
    signal, background
        One or more samples: files, events in memory, or a dict of `files` or `events` with `cuts`,
        `weights` and a `cross_section`.
    variables
        The inputs, as expressions.
    preselection
        Cuts on both classes. Efficiencies are given with and without them.
    event_id, folds
        What keeps candidates in one fold; without it, their inputs. Two folds are odd and even.
    categories
        A cut for each model, optionally with its own variables, sets and samples.
    variable_sets
        Further models for named groups of inputs, which are compared in one table.
    transforms
        "decorrelate", "pca" and "gaussian", in order, fitted on the training folds.
    negative_weights
        In the training, "ignore" them or take them "absolute". They count as they are elsewhere.
    reweight
        Axes in which the signal is reweighted to the background.
    max_correlation
        Drop an input that is more correlated than this with one that separates better.
    scans
        "remove" each input in turn, or "add" the best one at a time.
    working_points, references
        Target signal efficiencies, and named selections to compare with and to match.
    against, mass
        Axes for plots of the efficiencies, and the variable that the cuts must not sculpt.
    control
        A `Control` sample, on which the inputs and the score `bdt` are compared.
    define, classifiers
        Quantities and older models by name.
    xgboost
        XGBoost's parameters, and `trees` for their largest number.
    """

    def run(self, output: PathLike | None = None, *, report: bool = True) -> TrainingOutcome:
        """Train; with `output`, write the models, metrics.json and the report to that folder."""
        if output is not None:
            check_writable(Path(output, "metrics.json"))
        prepared = self._prepare()
        outcome = TrainingOutcome(
            self, {name: self._train(*part) for name, part in prepared.items()}
        )
        if self.control is not None:
            shown = dict.fromkeys(
                v for c in outcome.categories.values() for v in c.main.models.variables
            )
            outcome.agreement = self.control.replace(
                variables=(*shown, SCORE, *self.control.variables),
                define=self.define | self.control.define,
                classifiers={
                    **self.classifiers,
                    **self.control.classifiers,
                    SCORE: outcome.classifier,
                },
            ).compare()
        if output is not None:
            outcome.save(Path(output))
            if report:
                write_training_report(Path(output), outcome)
        return outcome

    def _prepare(self) -> dict[str, tuple[Category, Labelled, dict[str, Table]]]:
        """Load and check every category before any is trained. Shared samples are read once."""
        categories = self.complete_categories()
        parts: dict[str, dict[str, Table]] = {name: {} for name in categories}
        for role in CLASSES:
            sharing: dict[tuple[int, ...], dict[str, Category]] = {}
            for name, category in categories.items():
                if not (samples := getattr(category, role)) or not category.variables:
                    raise InputError("a training needs a signal, a background and variables")
                sharing.setdefault(tuple(map(id, samples)), {})[name] = category
            for group in sharing.values():
                table = load(
                    getattr(next(iter(group.values())), role),
                    role,
                    [x for category in group.values() for x in self._expressions(category)],
                    [
                        *(c.cut for c in group.values()),
                        *self.preselection,
                        *self.references.values(),
                    ],
                    self.classifiers | self.define,
                )
                for name, category in group.items():
                    inside = table.truths[category.cut]
                    own, table = table[inside], table[~inside]
                    values = {x: own.values[x] for x in self._expressions(category)}
                    truths = {
                        c: own.truths[c] for c in (*self.preselection, *self.references.values())
                    }
                    parts[name][role] = Table(values, truths, own.weights)
        prepared = {}
        for name, category in categories.items():
            with prefixed(self.categories and f"category {name}"):
                prepared[name] = (category, *self._label(category, parts[name]))
        return prepared

    def _expressions(self, category: Category) -> list[str]:
        watched = [axis.name for axis in (*self.reweight, *self.against)] + [self.mass] * bool(
            self.mass
        )
        return [*_all_inputs(category), *self.event_id, *map(str, watched)]

    def _label(
        self, category: Category, classes: dict[str, Table]
    ) -> tuple[Labelled, dict[str, Table]]:
        """The preselected candidates, and those of each class that the preselection rejects."""
        passes = {role: table.passing(self.preselection) for role, table in classes.items()}
        for role, table in classes.items():
            if not table.weights[passes[role]].sum() > 0:
                raise InputError(
                    f"the {role} is empty after the cuts, or its weights sum to zero or less"
                )
        if self.reweight:
            classes = classes | {"signal": self._reweighted(classes, passes)}
        rule = FoldRule(
            self.folds, list(self.event_id or _all_inputs(category)), bool(self.event_id)
        )
        kept = [table[passes[role]] for role, table in classes.items()]
        check_inputs(Table.join(kept), _all_inputs(category))
        rejected = {role: table[~passes[role]] for role, table in classes.items()}
        return Labelled.of(kept[0], kept[1], rule), rejected

    def _reweighted(self, classes: dict[str, Table], passes: dict[str, Array]) -> Table:
        """Candidates beyond an axis's ends form bins of their own."""
        shape = [len(axis) + 2 for axis in self.reweight]
        bins, sums = {}, {}
        for role, table in classes.items():
            numbers = [bin_number(axis, table.values[axis.name]) for axis in self.reweight]
            bins[role] = np.ravel_multi_index(numbers, shape)
            sums[role] = np.bincount(bins[role], table.weights * passes[role], np.prod(shape)).clip(
                0
            )
        own, wanted = (sums[role] / sums[role].sum() for role in CLASSES)
        factors = np.divide(wanted, own, out=np.ones_like(own), where=own > 0)
        signal = classes["signal"]
        return Table(signal.values, signal.truths, signal.weights * factors[bins["signal"]])

    def _train(
        self, category: Category, data: Labelled, rejected: dict[str, Table]
    ) -> CategoryOutcome:
        @cache
        def trained(*variables: str) -> Trained:
            return train(
                data,
                variables,
                category.cut,
                transforms=self.transforms,
                negative_weights=self.negative_weights,
                parameters=self.xgboost,
                threads=self.threads,
            )

        def auc_of(variables: list[str]) -> float:
            return trained.__wrapped__(*variables).performance.roc.auc

        variables: Sequence[str] = category.variables
        if self.max_correlation:
            classes = data.classes().values()
            variables = inputs.prune(
                *classes, variables=variables, max_correlation=self.max_correlation
            )
        scans = {"remove": inputs.remove_each, "add": inputs.add_best}
        return CategoryOutcome(
            self,
            data,
            rejected,
            trained(*variables),
            {name: trained(*own) for name, own in category.variable_sets.items()},
            [name for name in category.variables if name not in variables],
            {name: scans[name](auc_of, variables) for name in self.scans},
        )


def _all_inputs(category: Category) -> list[str]:
    in_sets = (name for names in category.variable_sets.values() for name in names)
    return list(dict.fromkeys([*category.variables, *in_sets]))
