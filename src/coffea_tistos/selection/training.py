"""`Training`: from samples to validated k-fold BDTs."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from ..errors import InputError, prefixed
from ..files import PathLike, protecting
from ..folders import Folder, holds
from ..settings import Axes, Definitions
from ..settings.base import AsDict, Many, Settings, Style, Takes, Text, default, replacing
from . import variables as choosing
from .boosting import Boosting, Labelled, NegativeWeights, check_inputs, train
from .classifier import Classifier, Classifiers, FoldRule, Transform
from .control import Control
from .outcome import KIND, CategoryOutcome, Questions, Scan, TrainingOutcome
from .report import save_training, write_training_report
from .samples import Category, Classes, Rows, Samples, VariableSets, load_categories, reweighted

SCORE = "bdt"
Fraction = Annotated[float, Field(gt=0, le=1)]


class Training(Settings):
    """A k-fold BDT training on `variables`. The manual's page on selections has every keyword.

    >>> Training(signal="mc.root", background="data.root", variables=["B_PT", "B_ETA"]).run("bdt")

    A sample is files, events in memory, or a dict of `files` or `events` with `cuts`, `weights` and
    a `cross_section`. The `event_id` keeps candidates in one fold. Each of `categories` and of
    `variable_sets` gets its own model. `working_points` are signal efficiencies, `references` are
    cuts to compare with, and `mass` must not be sculpted. `xgboost` has XGBoost's parameters.
    """

    signal: Samples = default(())
    background: Samples = default(())
    variables: Many[str] = default(())
    preselection: Many[str] = default(())
    event_id: Many[str] = default(())
    folds: int = Field(default=5, ge=2, le=100)
    categories: Takes[Mapping[str, str | AsDict | object], dict[str, Category]] = default({})
    variable_sets: VariableSets = default({})
    transforms: Many[Transform] = default(())
    negative_weights: NegativeWeights = "ignore"
    reweight: Axes = default(())
    max_correlation: Fraction | None = None
    scans: Many[Scan] = default(())
    working_points: Many[Fraction] = default((0.9,))
    references: Mapping[str, str] = {}
    against: Axes = default(())
    mass: str | None = None
    control: Takes[Control | AsDict | None, Control | None] = default(None)
    define: Definitions = default({})
    classifiers: Classifiers = default({})
    xgboost: Mapping[str, int | float | str] = {}
    threads: PositiveInt | None = None
    title: Text = "BDT training"
    style: Style = "LHCb"
    format: Literal[1] = 1
    replace = replacing(lambda: Training)

    @model_validator(mode="after")
    def _no_repeats(self) -> Self:
        for category in self._complete_categories().values():
            for names in (category.variables, *category.variable_sets.values()):
                if repeated := [name for name in names if names.count(name) > 1]:
                    raise InputError(f"the input {repeated[0]} is listed twice")
            if not all(category.variable_sets.values()):
                raise InputError("a set of variables is empty")
        return self

    def _complete_categories(self) -> dict[str, Category]:
        """Without `variables`, the main model takes those of all the sets."""
        complete, shared = {}, ("variables", "variable_sets", "signal", "background")
        for name, own in (self.categories or {"all": Category()}).items():
            whole = own.replace(**{key: getattr(own, key) or getattr(self, key) for key in shared})
            complete[name] = whole.replace(variables=whole.variables or whole.all_inputs)
        return complete

    def run(self, output: PathLike | None = None, *, report: bool = True) -> TrainingOutcome:
        """Train; with `output`, write the models, metrics.json and the report to that folder."""
        used = self.classifiers | self.define | (self.control.classifiers if self.control else {})
        with protecting(*(own.path for own in used.values() if isinstance(own, Classifier))):
            if output is None:
                return self._run()
            folder = Folder(output, ours=holds(Path(output, "metrics.json"), KIND))
            folder.check("model.json", "metrics.json", *["report.html"] * report)
            outcome = self._run()
            with folder.rewritten() as scratch:
                save_training(scratch, outcome)
                if report:
                    write_training_report(scratch, outcome, self.title, self.style)
        return outcome

    def _run(self) -> TrainingOutcome:
        categories, labelled = self._complete_categories(), {}
        watched = [*self.event_id, *(axis.name for axis in (*self.reweight, *self.against))]
        watched += filter(None, [self.mass])
        conditions = [*self.preselection, *self.references.values()]
        define = self.classifiers | self.define
        # Every category is checked before any is trained.
        for name, classes in load_categories(categories, watched, conditions, define).items():
            with prefixed(self.categories and f"category {name}"):
                labelled[name] = self._label(categories[name], classes)
        trained = {name: self._train(categories[name], *own) for name, own in labelled.items()}
        outcome = TrainingOutcome(trained)
        if control := self.control:
            inputs = (name for own in trained.values() for name in own.main.models.variables)
            outcome.agreement = control.replace(
                variables=(*inputs, SCORE, *control.variables),
                define=self.define | control.define,
                classifiers=self.classifiers | control.classifiers | {SCORE: outcome.classifier},
            ).compare()
        return outcome

    def _label(self, category: Category, classes: Classes) -> tuple[Labelled, Classes]:
        """The preselected candidates, and those of each class that the preselection rejects."""
        passes = {role: rows.passing(self.preselection) for role, rows in classes.items()}
        for role, rows in classes.items():
            if not rows.weights[passes[role]].sum() > 0:
                raise InputError(f"the {role} is empty after the cuts, or has no positive weight")
        if self.reweight:
            classes = classes | {"signal": reweighted(classes, passes, self.reweight)}
        rule = FoldRule(self.folds, list(self.event_id or category.all_inputs), bool(self.event_id))
        kept = [rows[passes[role]] for role, rows in classes.items()]
        check_inputs(Rows.join(kept), category.all_inputs)
        rejected = {role: rows[~passes[role]] for role, rows in classes.items()}
        return Labelled.of(kept[0], kept[1], rule), rejected

    def _train(self, category: Category, data: Labelled, rejected: Classes) -> CategoryOutcome:
        how = Boosting(self.transforms, self.negative_weights, self.xgboost, self.threads)
        once = partial(train, data, category.cut, how)
        trained, variables = cache(once), category.variables
        if self.max_correlation:
            classes = data.classes().values()
            variables = choosing.prune(*classes, variables=variables, limit=self.max_correlation)
        scans = {"remove": choosing.remove_each, "add": choosing.add_best}
        aucs = {n: scans[n](lambda v: once(v).performance.roc.auc, variables) for n in self.scans}
        asked = Questions(*(getattr(self, name) for name in Questions._fields))
        sets = {name: trained(own) for name, own in category.variable_sets.items()}
        pruned = [name for name in category.variables if name not in variables]
        return CategoryOutcome(asked, data, rejected, trained(variables), sets, pruned, aucs)
