"""What every way to remove background does, and `Count`, which removes none."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Literal, NamedTuple, Self

import hist
import numpy as np
from pydantic import Field, model_validator

from ..counts import Counts, edge_positions
from ..errors import InputError, unknown
from ..settings import SIMULATION, AsDict, Axis, Quantity, Span, check_size, even_edges, label_of
from ..settings.axes import same_bins
from ..settings.base import Settings, SpanLike, Takes, default, replacing
from .yields import Extraction, Yields, flatten

Samples = Mapping[str, Counts]  # the simulation, and control samples by name


class Needs(NamedTuple):
    """What must be filled for a method."""

    variable: str | None = None  # the discriminating one
    windows: tuple[Span, ...] = ()  # whose ends must be edges
    label: str = ""
    bin_width: float = 0.0  # the widest mass bins that it can use, if that matters
    reach: float = 0.0  # how far these must go past the windows
    helpful_edges: tuple[float, ...] = ()  # for which fine mass bins will also do
    cuts: tuple[Quantity, ...] = ()  # that the candidates must have passed
    categories: tuple[Axis, ...] = ()  # beside the measurement's axes
    samples: frozenset[str] = frozenset()  # that fill templates
    takes_reference: bool = False  # from a simulation, if there is one
    takes_tails: bool = False  # of the signal, likewise

    @property
    def span(self) -> Span:
        return min(low for low, _ in self.windows), max(high for _, high in self.windows)


class Part(NamedTuple):
    """Candidates whose background one method removes."""

    method: Background
    counts: Counts
    samples: Samples

    def extract(self) -> Extraction:
        return self.method.extract(self.counts, self.samples)


class Background(Settings):
    method: str = ""

    @property
    def subtracts(self) -> bool:
        """If so, ready-made sWeights would remove the background twice."""
        return True

    @property
    def fits(self) -> bool:
        """If so, it loads zfit."""
        return False

    @property
    @abstractmethod
    def needs(self) -> Needs: ...

    @abstractmethod
    def _extract(self, counts: Counts, samples: Samples) -> Extraction: ...

    def split(self, counts: Counts, samples: Samples) -> dict[str, Part]:
        return {"": Part(self, counts, samples)}

    def for_each(self, change: Callable[[Background], Background]) -> Background:
        """With the method of each of its parts changed."""
        return change(self)

    def extract(self, counts: Counts, samples: Samples) -> Extraction:
        """Each component's yields in these counts."""
        recipe = counts.recipe
        filled = recipe.mass.name if recipe.mass else "no discriminating variable"
        if (needed := self.needs.variable) not in (None, filled):
            raise InputError(f"the counts were filled with {filled}, but the method needs {needed}")
        if recipe.sweight and self.subtracts:
            raise InputError("sWeights have removed the background already; use them with `count`")
        for cut in set(map(label_of, self.needs.cuts)) - set(recipe.cuts):
            raise InputError(f"the model has the cut {cut}, but the counts were filled without it")
        for name, own in samples.items():
            if not same_bins(own.axes, counts.axes) or not own.recipe.mass:
                raise InputError(f"the sample {name} needs the bins of the data, and their mass")
            if own.recipe.trigger.kinds != recipe.trigger.kinds:
                raise InputError(f"the sample {name} was filled with another kind of trigger")
        return self._extract(counts, samples)

    def varied(self, changes: AsDict) -> Background:
        """With the changes that a study's variation names."""
        for key in changes.keys() - type(self).model_fields.keys():
            raise InputError(f"{self.method} has no {key} to vary; give a whole `background`")
        return self.replace(**changes)

    def counted(self, *, is_simulated: bool) -> Background:
        """What a sample without background needs, to lose the same signal as this method does."""
        needs = self.needs
        return Count(needs.variable, window=needs.span if needs.windows else None)

    def describe(self) -> dict[str, object]:
        """For a result's record."""
        return self.model_dump()


def one_of(kinds: Sequence[type[Background]]) -> Callable[[object], Background]:
    """The function that reads any of these methods."""
    by_name = {kind.model_fields["method"].default: kind for kind in kinds}

    def to_method(value: object) -> Background:
        if isinstance(value, Background):
            return value
        parts = (value, *value.values()) if isinstance(value, Mapping) else ()
        if any(isinstance(own, Mapping) and "sidebands" in own for own in parts):
            value = {"method": "sideband", **parts[0]}
        if not isinstance(value, Mapping) or "method" not in value:
            raise InputError(f"expected a `method`, one of {', '.join(by_name)}, with its settings")
        if str(value["method"]) not in by_name:
            raise unknown("method", str(value["method"]), by_name)
        return by_name[value["method"]].parse(value)

    return to_method


def check_samples(methods: Sequence[Background], given: Collection[str]) -> None:
    """That these samples fill every template, and that each has a use."""
    needs = [method.needs for method in methods]
    wanted = {name for own in needs for name in own.samples}
    for name in wanted.difference(given):
        kind = "`simulation`" if name == SIMULATION else f"the control sample {name}"
        raise InputError(f"a Template without a histogram needs {kind}, which was not given")
    if any(own.takes_reference or own.takes_tails for own in needs):
        wanted.add(SIMULATION)
    for name in set(given) - wanted:
        uses = "a Template without a histogram, or a fit that fixes or constrains parameters"
        how = uses if name == SIMULATION else f"a Template with `control: {name}`"
        raise InputError(f"nothing uses the sample {name}; that takes {how}")


def past_a_cut(what: str, variable: str, empty: Span, sample: str = "the sample") -> InputError:
    gap = f"no candidate has {variable} from {empty[0]:.5g} to {empty[1]:.5g}"
    return InputError(f"{what} reaches past a cut on {sample}: {gap}")


def mass_axis(needs: Sequence[Needs]) -> Axis | None:
    """An axis that serves all these methods, if any needs one."""
    variables = sorted({own.variable for own in needs if own.variable})
    if not variables:
        return None
    if len(variables) > 1:
        listed = " and ".join(variables)
        raise InputError(f"one pass fills one discriminating variable, not {listed}")
    edges = np.unique([window for own in needs for window in own.windows])
    extra, width = np.array([edge for own in needs for edge in own.helpful_edges]), 0.0
    if fine := [own for own in needs if own.bin_width]:
        low, high = min(own.span[0] for own in fine), max(own.span[1] for own in fine)
        width = min(own.bin_width for own in fine)
        check_size([], round((high - low) / width))
        step = (high - low) / (n := round((high - low) / width))
        more = round(max(own.reach for own in fine) / step)
        low, high = low - more * step, high + more * step
        grid = even_edges(low, high, n + 2 * more)
        extra = np.concatenate([grid, extra[(extra < low) | (extra > high)]])
    edges = np.union1d(edges, extra[np.abs(extra[:, None] - edges).min(axis=1) > width / 4])
    label = next((own.label for own in needs if own.label), "")
    return hist.axis.Variable(edges, name=variables[0], label=label, flow=False)


class Count(Background):
    """No background treatment; optionally only within a `window` of a `variable`.

    >>> Count("B_M", window=(5230, 5330))
    """

    variable: str | None = Field(default=None, kw_only=False)
    window: Takes[SpanLike | None, Span | None] = default(None)
    method: Literal["count"] = "count"
    replace = replacing(lambda: Count)

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if (self.variable is None) != (self.window is None):
            raise InputError("a window needs its variable, and a variable its window")
        return self

    @property
    def subtracts(self) -> bool:
        return False

    @property
    def needs(self) -> Needs:
        return Needs(self.variable, (self.window,) if self.window else ())

    def _extract(self, counts: Counts, samples: Samples) -> Extraction:
        inside = slice(*edge_positions(counts.mass, self.window)) if self.window else slice(None)
        weights = np.zeros(counts.recipe.mass_bins)
        weights[inside] = 1
        values, variances = (part[..., inside].sum(axis=-1) for part in flatten(counts))
        return Extraction({"signal": Yields.independent(counts, values, variances)}, weights)
