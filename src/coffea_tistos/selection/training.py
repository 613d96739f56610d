"""`Training`: from samples to validated k-fold BDTs."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from ..errors import InputError, prefixed
from ..files import PathLike, check_writable
from ..settings import AsDict, Axes, Definitions, Many, Settings, Takes, default, replacing
from ..settings.base import Style
from . import variables as choosing
from .boosting import Labelled, NegativeWeights, check_inputs, train
from .categories import Category, VariableSets, load_categories, reweighted
from .classifier import Classifiers, FoldRule
from .control import Control
from .outcome import CategoryOutcome, Questions, TrainingOutcome
from .report import save_training, write_training_report
from .samples import Rows, Samples
from .transforms import Transform

SCORE = "bdt"
Fraction = Annotated[float, Field(gt=0, le=1)]


class Training(Settings):
    """A k-fold BDT training.

    >>> Training(signal="mc.root", background="data.root", variables=["B_PT", "B_ETA"]).run("bdt")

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
    scans: Many[Literal["remove", "add"]] = default(())
    working_points: Many[Fraction] = default((0.9,))
    references: Mapping[str, str] = {}
    against: Axes = default(())
    mass: str | None = None
    control: Takes[Control | AsDict | None, Control | None] = default(None)
    define: Definitions = default({})
    classifiers: Classifiers = default({})
    xgboost: Mapping[str, int | float | str] = {}
    threads: PositiveInt | None = None
    title: str = "BDT training"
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
        if output is not None:
            check_writable(Path(output, "metrics.json"))
        categories, labelled = self._complete_categories(), {}
        watched = [*self.event_id, *(axis.name for axis in (*self.reweight, *self.against))]
        watched += filter(None, [self.mass])
        conditions, define = (
            [*self.preselection, *self.references.values()],
            self.classifiers | self.define,
        )
        # Every category is checked before any is trained.
        for name, classes in load_categories(categories, watched, conditions, define).items():
            with prefixed(self.categories and f"category {name}"):
                labelled[name] = self._label(categories[name], classes)
        outcome = TrainingOutcome(
            {n: self._train(categories[n], *own) for n, own in labelled.items()}
        )
        if self.control is not None:
            inputs = (
                name for own in outcome.categories.values() for name in own.main.models.variables
            )
            outcome.agreement = self.control.replace(
                variables=(*inputs, SCORE, *self.control.variables),
                define=self.define | self.control.define,
                classifiers=self.classifiers
                | self.control.classifiers
                | {SCORE: outcome.classifier},
            ).compare()
        if output is not None:
            save_training(Path(output), outcome)
            if report:
                write_training_report(Path(output), outcome, self.title, self.style)
        return outcome

    def _label(
        self, category: Category, classes: dict[str, Rows]
    ) -> tuple[Labelled, dict[str, Rows]]:
        """The preselected candidates, and those of each class that the preselection rejects."""
        passes = {role: rows.passing(self.preselection) for role, rows in classes.items()}
        for role, rows in classes.items():
            if not rows.weights[passes[role]].sum() > 0:
                raise InputError(
                    f"the {role} is empty after the cuts, or its weights' sum is not positive"
                )
        if self.reweight:
            classes = classes | {"signal": reweighted(classes, passes, self.reweight)}
        rule = FoldRule(self.folds, list(self.event_id or category.all_inputs), bool(self.event_id))
        kept = [rows[passes[role]] for role, rows in classes.items()]
        check_inputs(Rows.join(kept), category.all_inputs)
        rejected = {role: rows[~passes[role]] for role, rows in classes.items()}
        return Labelled.of(kept[0], kept[1], rule), rejected

    def _train(
        self, category: Category, data: Labelled, rejected: dict[str, Rows]
    ) -> CategoryOutcome:
        once = partial(
            train,
            data,
            cut=category.cut,
            transforms=self.transforms,
            negative_weights=self.negative_weights,
            parameters=self.xgboost,
            threads=self.threads,
        )
        trained, variables = cache(once), category.variables
        if self.max_correlation:
            classes = data.classes().values()
            variables = choosing.prune(*classes, variables=variables, limit=self.max_correlation)
        scans = {"remove": choosing.remove_each, "add": choosing.add_best}
        return CategoryOutcome(
            Questions(*(getattr(self, name) for name in Questions._fields)),
            data,
            rejected,
            trained(variables),
            {name: trained(own) for name, own in category.variable_sets.items()},
            [name for name in category.variables if name not in variables],
            {
                n: scans[n](lambda some: once(some).performance.roc.auc, variables)
                for n in self.scans
            },
        )
