"""Shapes on the mass bins, among them the templates that differ from fit to fit."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..counts import Cell
from ..settings import SIMULATION
from ..stats import Array, normalised, rebinned

Templates = Mapping[str, Array]  # for each sample, its effective candidates on a `Grid`
REACH = 0.25  # of the fit range: how far templates go past either end
MAX_STEPS = 500
# Data can lose candidates that simulation keeps, and those look like the ones that fired.
ADMIXTURE, FIRED = "admixture", "the simulation's cells that fired"


class Binned(ABC):
    """Called with rows of the parameters that it `names`, it gives the share of each mass bin."""

    names: list[str]
    widths: set[str]
    has_templates = False

    @abstractmethod
    def __call__(self, rows: Array, templates: Templates) -> Array: ...

    def sampled(self, rows: Array, templates: Templates) -> Iterator[tuple[Array, Array]]:
        """The shares that each template contributes, and the candidates that it was made of."""
        yield from ()


class Grid:
    """Equal steps across the fit range and past it, which a template needs in order to move."""

    def __init__(self, edges: Array) -> None:
        n = min(len(edges) - 1, MAX_STEPS)
        self.step, margin = np.ptp(edges) / n, round(REACH * n)
        self.edges = edges[0] + self.step * np.arange(-margin, n + margin + 1)
        self.inside = slice(margin, margin + n)
        self.around_zero = self.step * (np.arange(1 - n // 2, n // 2 + 1) - 0.5)


class Smeared(Binned):
    """A sample's template, with any shift and Gaussian smearing, and any other `resolution`.

    Done on the spectrum, a shift by part of a step does not widen the peak.
    """

    has_templates = True

    def __init__(
        self, sample: str, names: list[str], edges: Array, resolution: Binned | None
    ) -> None:
        self.sample, self.edges, self.resolution = sample, edges, resolution
        self.grid = grid = Grid(edges)
        self.names = names + (resolution.names if resolution else [])
        self.names += [ADMIXTURE] * (sample == SIMULATION)
        self.widths = set(names[1:]) | (resolution.widths if resolution else set())
        self._n_own = len(names)
        cycles = np.fft.rfftfreq(2 * len(grid.edges) - 2, grid.step)
        self._waves = 2 * np.pi * cycles
        # A resolution on bins has been smeared with their width already.
        phases = np.outer(grid.around_zero[1:] - grid.step / 2, self._waves)
        self._transform = np.exp(-1j * phases) / np.sinc(cycles * grid.step)

    def _contents(self, rows: Array, templates: Templates) -> Array:
        template = templates[self.sample]
        if self.sample == SIMULATION:
            rows, admixture = rows[..., :-1], rows[..., -1:]
            template = template + admixture * (templates[FIRED] - template)
        spectrum = np.fft.rfft(np.concatenate([template, template[..., ::-1]], axis=-1))
        if self._n_own:
            shift, sigma = rows[..., :1], rows[..., 1:2]
            spectrum = spectrum * np.exp(-1j * self._waves * shift - (self._waves * sigma) ** 2 / 2)
        if self.resolution:
            spectrum = spectrum * (self.resolution(rows[..., self._n_own :], {}) @ self._transform)
        moved = np.fft.irfft(spectrum)[..., : template.shape[-1]]
        return rebinned(moved.clip(0), self.grid.edges, self.edges)

    def __call__(self, rows: Array, templates: Templates) -> Array:
        return normalised(self._contents(rows, templates))

    def sampled(self, rows: Array, templates: Templates) -> Iterator[tuple[Array, Array]]:
        contents = self._contents(rows, templates)
        yield normalised(contents), contents.sum(axis=-1, keepdims=True)


class Mixture(Binned):
    """A `Sum` that holds a sample's template. The last term has what the `fractions` leave."""

    has_templates = True

    def __init__(self, fractions: list[str], terms: list[Binned]) -> None:
        self.terms = terms
        self.names = fractions + [name for term in terms for name in term.names]
        self.widths = {name for term in terms for name in term.widths}
        self._ends = np.cumsum([len(fractions), *(len(term.names) for term in terms[:-1])])

    def _each(self, rows: Array) -> Iterator[tuple[Array, Binned, Array]]:
        given, *own = np.split(rows, self._ends, axis=-1)
        fractions = *np.split(given, given.shape[-1], axis=-1), 1 - given.sum(-1, keepdims=True)
        return zip(fractions, self.terms, own, strict=True)

    def __call__(self, rows: Array, templates: Templates) -> Array:
        return np.sum([part * term(own, templates) for part, term, own in self._each(rows)], axis=0)

    def sampled(self, rows: Array, templates: Templates) -> Iterator[tuple[Array, Array]]:
        for fraction, term, own in self._each(rows):
            yield from ((fraction * shares, n) for shares, n in term.sampled(own, templates))


class Term(NamedTuple):
    """A shape, and the model's parameters that a cell gives it."""

    shape: Binned
    inputs: list[str]


class Change(NamedTuple):
    """The shapes of a group of cells, and the names of the parameters that are their own."""

    group: str
    shapes: Mapping[str, Binned]
    renamed: Mapping[str, str]


@dataclass(frozen=True)
class BinnedModel:
    """`limits` has each parameter's start value and its two limits."""

    edges: Array
    components: Sequence[str]
    signals: Sequence[str]
    limits: Mapping[str, tuple[float, float, float]]
    shapes: Mapping[str, Binned]
    changes: Sequence[Change]

    def terms_in(self, cell: Cell) -> dict[str, Term]:
        shapes, renamed = dict(self.shapes), dict[str, str]()
        for change in (change for change in self.changes if change.group in cell.groups):
            shapes |= change.shapes
            renamed |= change.renamed
        kept = {name: shapes[name] for name in self.components if name in shapes}
        return {name: Term(s, [renamed.get(p, p) for p in s.names]) for name, s in kept.items()}

    def floats(self, name: str) -> bool:
        return self.limits[name][1] < self.limits[name][2]

    def only_signal(self) -> "BinnedModel":
        return replace(self, components=self.signals)
