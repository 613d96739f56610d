"""`Training`: from samples to validated k-fold BDTs."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, PositiveInt, model_validator

from ..errors import InputError, prefixed, unknown
from ..files import PathLike, protecting
from ..folders import Folder, holds
from ..settings import Axes, Definitions
from ..settings.base import (
    AsDict,
    Items,
    Many,
    Settings,
    Several,
    Style,
    Takes,
    Text,
    default,
    replacing,
)
from ..settings.look import Label
from ..settings.pairs import Candidates
from ..stats import Array
from . import variables as choosing
from .boosting import Boosting, Labelled, NegativeWeights, check_inputs, train
from .categories import Category, Sampled, VariableSets, check_complete, load_categories
from .classifier import Classifier, Classifiers, FoldModels, FoldRule, Transform, as_inputs
from .control import Control
from .judging import Judged, Questions, selections_of
from .outcome import KIND, CategoryOutcome, Scan, TrainingOutcome
from .parameters import by_names, constrained
from .report import save_training, write_training_report
from .reweighting import reweighted
from .rows import CLASSES, Classes, Rows
from .samples import Loader, Samples
from .working_points import SCORE, Fraction, Scored, WorkingPoint

UNWEIGHTED = "not reweighted"
WorkingPoints = Takes[Several[float | AsDict | object], Items[WorkingPoint]]


class _Prepared(NamedTuple):
    """A category's preselected candidates, those that the preselection rejects, and its tests."""

    data: Labelled
    rejected: Classes
    tests: dict[str, Classes]
    totals: dict[str, float]  # of the preselected weights, before any reweighting
    notes: list[str]


class Training(Settings):
    """A k-fold BDT training on `variables`. The manual's page on selections has every keyword.

    >>> Training(signal="mc.root", background="data.root", variables=["B_PT", "B_ETA"]).run("bdt")

    A sample is files, events in memory, or a dict of `files` or `events` with `cuts`, `weights` and
    a `cross_section`. `candidates` are as in `Measurement`. The `event_id` keeps them in one fold.
    Each of `categories` and of `variable_sets` gets its own model. `working_points` are signal
    efficiencies or figures of merit. `references` and `scores` are there to compare with, `tests`
    are other samples, and `mass` must not be sculpted. `xgboost` has XGBoost's parameters.
    """

    signal: Samples = default(())
    background: Samples = default(())
    variables: Many[str] = default(())
    candidates: Candidates = default(None)
    max_candidates: PositiveInt | None = None
    tests: Takes[Mapping[str, AsDict], dict[str, Sampled]] = default({})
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
    working_points: WorkingPoints = Field(default=(0.9,), validate_default=True)
    references: Mapping[str, str] = {}
    scores: Mapping[str, str] = {}
    against: Axes = default(())
    mass: str | None = None
    control: Takes[Control | AsDict | None, Control | None] = default(None)
    define: Definitions = default({})
    classifiers: Classifiers = default({})
    xgboost: Mapping[str, Any] = {}
    threads: PositiveInt | None = None
    title: Text = "BDT training"
    style: Style = "LHCb"
    label: Takes[Label | AsDict | str, Label] = default(Label.model_construct())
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
        if len({own.name for own in self.working_points}) < len(self.working_points):
            raise InputError("two working points are of the same kind, and would have one name")
        for name, own in self.tests.items():
            if name == UNWEIGHTED or not (own.signal or own.background):
                raise InputError(
                    f"the test {name} needs a signal or a background, and its own name"
                )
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
                    write_training_report(scratch, outcome, self.title, self.style, self.label)
        return outcome

    def _run(self) -> TrainingOutcome:
        categories = self._complete_categories()
        how = {name: self._boosting(own, categories) for name, own in categories.items()}
        prepared = self._prepare_all(categories)
        totals = {role: sum(own.totals[role] for own in prepared.values()) for role in CLASSES}
        trained = {
            n: self._train(categories[n], how[n], own, totals) for n, own in prepared.items()
        }
        outcome = TrainingOutcome(trained, candidates=self.candidates)
        if control := self.control:
            inputs = (name for own in trained.values() for name in own.main.models.variables)
            outcome.agreement = control.replace(
                variables=(*inputs, SCORE, *control.variables),
                categories={name: own.cut for name, own in self.categories.items()},
                candidates=control.candidates or self.candidates,
                define=self.define | control.define,
                classifiers=self.classifiers | control.classifiers | {SCORE: outcome.classifier},
            ).compare()
            for name, own in outcome.agreement.categories.items():
                trained[name].agreement = own
        return outcome

    def _boosting(self, category: Category, categories: Mapping[str, Category]) -> Boosting:
        check_complete(category)
        parameters = by_names(self.xgboost, category.variables)
        known = {name for own in categories.values() for name in own.all_inputs}
        for name in constrained(parameters) - known:
            raise unknown("input to constrain", name, known)
        if constrained(parameters) and set(self.transforms) - {"gaussian"}:
            raise InputError("an input cannot be constrained once a transform has mixed it")
        return Boosting(self.transforms, self.negative_weights, parameters, self.threads)

    def _prepare_all(self, categories: Mapping[str, Category]) -> dict[str, _Prepared]:
        """Every category is checked before any is trained."""
        exact = [*self.event_id, *(axis.name for axis in (*self.reweight, *self.against))]
        exact += filter(None, [self.mass, *(own.variable for own in self.working_points)])
        exact += self.scores.values()
        conditions, define = (
            [*self.preselection, *self.references.values()],
            self.classifiers | self.define,
        )
        loader = Loader(
            (), [*dict.fromkeys(exact)], conditions, define, self.candidates, self.max_candidates
        )
        loaded, tests, prepared = load_categories(categories, loader), {}, {}
        for test, samples in self.tests.items():
            with prefixed(f"test {test}"):
                each = {n: own.replace(**samples.part(Sampled)) for n, own in categories.items()}
                tests[test] = load_categories(each, loader)
        for name, category in categories.items():
            with prefixed(self.categories and f"category {name}"):
                others = {test: own[name] for test, own in tests.items()}
                prepared[name] = self._prepare(category, loaded.pop(name), others)
        return prepared

    def _split(self, classes: Classes) -> tuple[Classes, Classes]:
        """The preselected, and the rejected."""
        passes = {role: own.passing(self.preselection) for role, own in classes.items()}
        kept = {role: own[passes[role]] for role, own in classes.items()}
        return kept, {role: Rows.join([own[~passes[role]]]) for role, own in classes.items()}

    def _prepare(
        self, category: Category, classes: Classes, tests: dict[str, Classes]
    ) -> _Prepared:
        (kept, rejected), notes = self._split(classes), list[str]()
        totals = {role: own.weights.sum() for role, own in kept.items()}
        for role in (role for role, total in totals.items() if not total > 0):
            raise InputError(f"the {role} is empty after the cuts, or has no positive weight")
        if self.reweight:
            tests = {UNWEIGHTED: classes} | tests
            passes = {role: own.passing(self.preselection) for role, own in classes.items()}
            classes, notes = reweighted(classes, passes, self.reweight)
            kept, rejected = self._split(classes)
        rule = FoldRule(self.folds, list(self.event_id or category.all_inputs), bool(self.event_id))
        data = Labelled.of(kept["signal"], kept["background"], rule)
        check_inputs(data.table, category.all_inputs)
        return _Prepared(data, rejected, tests, totals, notes)

    def _train(
        self, category: Category, how: Boosting, prepared: _Prepared, totals: Mapping[str, float]
    ) -> CategoryOutcome:
        data, notes = prepared.data, prepared.notes
        notes += ["scale_pos_weight is ignored; both classes weigh the same."] * (
            "scale_pos_weight" in self.xgboost
        )
        once = partial(train, data, category.cut, how)
        trained, variables, classes = cache(once), category.variables, data.classes()
        if self.max_correlation:
            variables = choosing.prune(
                *classes.values(), variables=variables, limit=self.max_correlation
            )
        scans = {"remove": choosing.remove_each, "add": choosing.add_best}
        aucs = {n: scans[n](lambda v: once(v).performance.roc.auc, variables) for n in self.scans}
        main, sets = (
            trained(variables),
            {n: trained(own) for n, own in category.variable_sets.items()},
        )
        sample = Scored(
            classes, {role: main.scores[data.is_signal == x] for role, x in CLASSES.items()}
        )
        tested = {}
        for name, given in prepared.tests.items():
            kept, rejected = self._split(given)
            if not all(own.weights.sum() > 0 for own in kept.values()):
                notes.append(f"The test {name} has no candidates here.")
                continue
            scores = {role: _scores(main.models, own) for role, own in kept.items()}
            tested[name] = (
                Scored(classes | kept, {**sample.scores, **scores}),
                prepared.rejected | rejected,
            )
        asked = Questions(*(getattr(self, name) for name in Questions._fields))
        shares = {role: own / totals[role] for role, own in prepared.totals.items()}
        selections = selections_of(asked, sample, tested.get(UNWEIGHTED, [sample])[0], shares)
        judged = Judged(asked, selections, sample, prepared.rejected)
        tests = {name: Judged(asked, selections, *own) for name, own in tested.items()}
        pruned = [name for name in category.variables if name not in variables]
        return CategoryOutcome(data, main, judged, tests, sets, pruned, aucs, notes)


def _scores(models: FoldModels, table: Rows) -> Array:
    folds = models.rule.assign(table.values[key] for key in models.rule.keys)
    return models.score(as_inputs([table.values[name] for name in models.variables]), folds)
