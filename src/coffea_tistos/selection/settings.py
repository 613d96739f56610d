"""The description of a training."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from coffea_tistos.config.axes import Axis
from coffea_tistos.config.quantity import Quantity
from coffea_tistos.config.settings import Many, Settings
from coffea_tistos.errors import InputError
from coffea_tistos.plots import Style
from coffea_tistos.selection.boosting import NegativeWeights
from coffea_tistos.selection.classifier import Classifiers
from coffea_tistos.selection.comparison import Control
from coffea_tistos.selection.samples import Candidates
from coffea_tistos.selection.transforms import Transform

Fraction = Annotated[float, Field(gt=0, le=1)]


class Category(Settings):
    """The candidates that get a model of their own. What is not given is the training's."""

    cut: str = "true"
    variables: Many[str] = ()
    variable_sets: dict[str, Many[str]] = Field(default_factory=dict)
    signal: Many[Candidates] = ()
    background: Many[Candidates] = ()

    @classmethod
    def respell(cls, content: Any) -> Any:
        return {"cut": content} if isinstance(content, str) else content


class TrainingSettings(Settings):
    """`Training` documents these."""

    path_keys = f"{Settings.path_keys} signal background data simulation"
    format: Literal[1] = 1
    title: str = "BDT training"
    style: Style = "LHCb"
    signal: Many[Candidates] = ()
    background: Many[Candidates] = ()
    variables: Many[str] = ()
    preselection: Many[str] = ()
    event_id: Many[str] = ()
    folds: int = Field(default=5, ge=2, le=100)
    categories: dict[str, Category] = Field(default_factory=dict)
    variable_sets: dict[str, Many[str]] = Field(default_factory=dict)
    transforms: Many[Transform] = ()
    negative_weights: NegativeWeights = "ignore"
    reweight: Many[Axis] = ()
    max_correlation: Fraction | None = None
    scans: Many[Literal["remove", "add"]] = ()
    working_points: Many[Fraction] = (0.9,)
    references: dict[str, str] = Field(default_factory=dict)
    against: Many[Axis] = ()
    mass: str | None = None
    control: Control | None = None
    define: dict[str, Quantity] = Field(default_factory=dict)
    classifiers: Classifiers = Field(default_factory=dict)
    xgboost: dict[str, int | float | str] = Field(default_factory=dict)
    threads: PositiveInt | None = None

    @model_validator(mode="after")
    def _no_repeats(self) -> Self:
        for category in self.complete_categories().values():
            for names in (category.variables, *category.variable_sets.values()):
                if repeated := [name for name in names if names.count(name) > 1]:
                    raise InputError(f"the input {repeated[0]} is listed twice")
            if not all(category.variable_sets.values()):
                raise InputError("a set of variables is empty")
        return self

    def complete_categories(self) -> dict[str, Category]:
        """Without `variables`, the main model takes those of all the sets."""
        complete = {}
        for name, own in (self.categories or {"all": Category()}).items():
            shared = ("variables", "variable_sets", "signal", "background")
            settings = {key: getattr(own, key) or getattr(self, key) for key in shared}
            in_sets = tuple(dict.fromkeys(v for s in settings["variable_sets"].values() for v in s))
            complete[name] = own.replace(
                **settings | {"variables": settings["variables"] or in_sets}
            )
        return complete
