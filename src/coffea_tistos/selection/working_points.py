"""Cuts on a score: for a signal efficiency, flat in a variable, or for a figure of merit."""

from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, PlainValidator, PositiveFloat, model_validator

from ..counts import flat_bin
from ..errors import InputError
from ..settings import Axis, is_category, to_axis
from ..settings.base import Settings
from ..stats import Array, effective_size
from .rows import Classes, Rows

SCORE = "bdt"
FLAT_BINS, MAX_FLAT_BINS = 10, 50
MIN_LEFT = 10  # background candidates, below which a figure of merit is mostly noise
Fraction = Annotated[float, Field(gt=0, le=1)]
_check = PlainValidator(lambda v: v if isinstance(v, str) else to_axis(v), str | dict[str, object])


class Scored(NamedTuple):
    """Candidates of both classes, each with its score."""

    classes: Classes
    scores: Mapping[str, Array]


class Cut(NamedTuple):
    """`score >= thresholds`, with one for each bin if there is an `axis`."""

    thresholds: Array
    axis: Axis | None = None
    note: str = ""

    def passes(self, table: Rows, scores: Array) -> Array:
        bins = flat_bin([self.axis], [table.values[self.axis.name]], clamp=True) if self.axis else 0
        return scores >= np.append(self.thresholds, np.inf)[bins]

    def expression(self, score: str) -> str:
        *others, last = map(repr, self.thresholds.tolist())
        if self.axis is None:
            return f"{score} >= {last}"
        x, axis = f"({self.axis.name})", self.axis
        tests = (
            [f"{x} == {own!r}" for own in axis]
            if is_category(axis)
            else [*(f"{x} < {own!r}" for own in axis.edges[1:-1].tolist()), f"{x} == {x}"]
        )
        steps = (f"{test} ? {own} : " for test, own in zip(tests, [*others, last], strict=True))
        return f"{score} >= ({''.join(steps)}2)"


class WorkingPoint(Settings):
    """A signal `efficiency`, which can be `flat_in` a variable; or the best figure of `merit`.

    `signal` and `background` are the yields that are expected of the preselected candidates.
    """

    efficiency: Fraction | None = None
    flat_in: Annotated[str | Axis, _check] | None = None
    merit: Literal["significance", "punzi"] | None = None
    signal: PositiveFloat | None = None
    background: PositiveFloat | None = None
    sigma: PositiveFloat = 3.0

    @classmethod
    def respell(cls, content: object) -> object:
        return {"efficiency": content} if isinstance(content, int | float) else content

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kinds = {
            None: "efficiency flat_in",
            "significance": "merit signal background",
            "punzi": "merit background sigma",
        }
        if self.model_fields_set - {*kinds[self.merit].split()} or not (
            self.merit or self.efficiency
        ):
            choices = "; ".join(own.replace(" ", ", ") for own in kinds.values())
            raise InputError(f"a working point has one of: {choices}")
        if not isinstance(self.flat_in, str | None) and len(self.flat_in) > MAX_FLAT_BINS:
            raise InputError(f"a cut can be flat in up to {MAX_FLAT_BINS} bins")
        return self

    @property
    def variable(self) -> str | None:
        return self.flat_in if isinstance(self.flat_in, str | None) else self.flat_in.name

    @property
    def name(self) -> str:
        if self.efficiency:
            return f"{100 * self.efficiency:g}%" + f", flat in {self.variable}" * bool(
                self.variable
            )
        return f"best Punzi, {self.sigma:g} sigma" if self.merit == "punzi" else "best S/sqrt(S+B)"

    def cut(self, sample: Scored, shares: Mapping[str, float]) -> Cut:
        """`shares` are those of this category in each class's yield."""
        signal, scores = sample.classes["signal"], sample.scores["signal"]
        if self.efficiency is None:
            return self._best(sample, shares)
        if self.flat_in is None:
            return Cut(np.array([threshold_for(scores, signal.weights, self.efficiency)]))
        values = signal.values[str(self.variable)]
        axis = (
            equally_full(self.flat_in, values, FLAT_BINS)
            if isinstance(self.flat_in, str)
            else self.flat_in
        )
        bins, found = flat_bin([axis], [values], clamp=True), []
        for rows in (bins == i for i in range(len(axis))):
            rows = rows if signal.weights[rows].sum() > 0 else bins >= 0
            found.append(threshold_for(scores[rows], signal.weights[rows], self.efficiency))
        return Cut(np.array(found), axis)

    def _best(self, sample: Scored, shares: Mapping[str, float]) -> Cut:
        tried = np.unique(
            np.nanquantile(sample.scores["signal"], np.linspace(0, 1, 2001), method="lower")
        )

        def above(role: str, power: int = 1) -> Array:
            bins = np.searchsorted(
                tried, np.nan_to_num(sample.scores[role], nan=-np.inf), side="right"
            )
            return np.bincount(bins, sample.classes[role].weights ** power, len(tried) + 1)[
                :0:-1
            ].cumsum()[::-1]

        def expected(role: str) -> Array:
            given, total = getattr(self, role), sample.classes[role].weights.sum()
            return above(role).clip(0) * (given * shares[role] / total if given else 1)

        s, b = expected("signal"), expected("background")
        merit = s / (
            self.sigma / 2 + np.sqrt(b) if self.merit == "punzi" else np.sqrt(s + b + 1e-300)
        )
        is_known = effective_size(above("background"), above("background", 2)) >= MIN_LEFT
        best = int(np.argmax(merit * is_known))
        is_at_end = not is_known[best + 1 : best + 2].all()
        note = f"is the tightest cut that leaves {MIN_LEFT} background candidates; it needs more"
        return Cut(tried[best : best + 1], note=note * is_at_end)


def threshold_for(scores: Array, weights: Array, efficiency: float) -> float:
    """The highest t for which score >= t keeps at least this share of the weight."""
    order = np.argsort(-scores)
    reached = weights[order].cumsum() >= (efficiency - 1e-12) * weights.sum()
    return float(np.fmax(scores[order][reached.argmax()], np.nanmin(scores)))


def equally_full(name: str, values: Array, n: int) -> Axis:
    edges = np.nanquantile(values.astype(float), np.linspace(0, 1, n + 1))
    edges[-1] = np.nextafter(edges[-1], np.inf)
    return to_axis({"name": name, "edges": np.unique(edges).tolist()})
