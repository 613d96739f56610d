"""Which parameter belongs to which cell, in a fit over several cells together.

A fit's vector holds a yield for each cell and component, then the shape parameters. The signal's
exist once, and have offsets. Every other parameter exists once for each cell.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..counts import Cell
from ..stats import Array
from .binned import ADMIXTURE, Binned, BinnedModel, Templates
from .offsets import offsets_of


class _Call(NamedTuple):
    """A shape that some `cells` have. It is evaluated in the `first` of each that are alike."""

    component: int
    shape: Binned
    slots: slice
    cells: Array
    first: Array
    same_as: Array

    def own(self, templates: Templates) -> Templates:
        return {name: part[:, self.first, None] for name, part in templates.items()}


class Layout:
    """Each shape parameter has one of `names` here, and one of `origins` in the model.

    A cell's local parameters are those of each component in turn, which is their `owner`.
    """

    def __init__(self, model: BinnedModel, cells: Sequence[Cell], shared: Collection[str]) -> None:
        self.model, self.cells, self.components = model, list(cells), list(model.components)
        self.n_yields = len(cells) * len(self.components)
        self.is_signal = np.isin(self.components, model.signals)
        terms = {cell: model.terms_in(cell) for cell in cells}
        self.has = np.array([[name in terms[c] for name in self.components] for c in cells])
        self.of_signal: dict[str, list[Cell]] = {}
        self.widths: set[str] = set()
        for cell, term in ((c, terms[c][n]) for c in cells for n in model.signals if n in terms[c]):
            self.widths |= term.shape.widths
            for name in (n for n in term.inputs if model.floats(n) or n == ADMIXTURE):
                self.of_signal.setdefault(name, []).append(cell)
        apart = {name: own for name, own in self.of_signal.items() if name not in shared}
        self.offsets = list(offsets_of(model, apart, self.widths))

        sizes = [
            max((len(own[name].inputs) for own in terms.values() if name in own), default=0)
            for name in self.components
        ]
        self.owner, starts = np.repeat(np.arange(len(sizes)), sizes), np.cumsum([0, *sizes])
        inputs = np.full((len(cells), len(self.owner)), "", object)
        users: dict[tuple[int, Binned], list[int]] = {}
        for c, i in np.argwhere(self.has).tolist():
            term = terms[cells[c]][self.components[i]]
            inputs[c, starts[i] : starts[i] + len(term.inputs)] = term.inputs
            users.setdefault((i, term.shape), []).append(c)
        self._name_parameters(inputs)
        self._calls = [self._call(i, s, starts[i], np.array(c)) for (i, s), c in users.items()]

    def _name_parameters(self, inputs: Array) -> None:
        """`inputs` are cells x local parameters, as the model names them."""
        model = self.model

        def own(name: str, cell: Cell) -> str:
            is_unique = name in self.of_signal or len(self.cells) == 1 or name.endswith(f"[{cell}]")
            return name if is_unique else f"{name}[{cell}]"

        places = {
            (own(name, self.cells[c]), name, c, slot)
            for (c, slot), name in np.ndenumerate(inputs)
            if name and model.floats(name)
        }
        order = list(model.limits)
        ranked = sorted(places, key=lambda place: (order.index(place[1]), place[2]))
        origins = {name: origin for name, origin, _, _ in ranked}
        limits = [model.limits[name] for name in origins.values()]
        limits += [offset.limits for offset in self.offsets]
        self.is_offset = np.arange(len(limits)) >= len(origins)
        self.is_log = self.is_offset.copy()
        self.is_log[self.is_offset] = [offset.kind != "shift" for offset in self.offsets]
        origins |= {offset.name: offset.name for offset in self.offsets}
        self.names, self.origins = list(origins), list(origins.values())
        self.start, self.low, self.high = np.array(limits, float).reshape(-1, 3).T
        size = np.where(self.start != 0, 10 * np.abs(self.start), np.inf)
        self.step = 1e-7 * np.nan_to_num(np.minimum(size, self.high - self.low), posinf=1.0)

        self._reads = np.full(inputs.shape, -1)
        for name, _, c, slot in places:
            self._reads[c, slot] = self.names.index(name)
        self._steps = np.append(self.step, 0)[self._reads] + 1e-7 * (inputs == ADMIXTURE)
        self._high = np.append(self.high, np.inf)[self._reads]
        values = [model.limits[name][0] if name else 0.0 for name in inputs.flat]
        self._constants = np.where(self._reads < 0, np.reshape(values, inputs.shape), 0)
        self._moves = [
            np.array([[offset.group in cell.groups] for cell in self.cells])
            & np.isin(inputs, offset.parameters)
            for offset in self.offsets
        ]

    def _call(self, component: int, shape: Binned, start: int, cells: Array) -> _Call:
        slots = slice(start, start + len(shape.names))
        keys = [part[cells, slots] for part in (self._reads, self._constants, *self._moves)]
        keys.append(cells[:, None] * shape.has_templates)
        _, first, same_as = np.unique(np.hstack(keys), True, True, axis=0)
        return _Call(component, shape, slots, cells, cells[first], same_as)

    def yields(self, vectors: Array) -> Array:
        """Fits x cells x components."""
        return vectors[:, : self.n_yields].reshape(len(vectors), len(self.cells), -1)

    def _local(self, values: Array) -> Array:
        """From ... x shape parameters to ... x cells x local parameters."""
        padded = np.concatenate([values, np.zeros((*values.shape[:-1], 1))], axis=-1)
        local = padded[..., self._reads] + self._constants
        for i, (offset, moves) in enumerate(zip(self.offsets, self._moves, strict=True)):
            by = values[..., i - len(self.offsets), None]  # the offsets come last
            local[..., moves] = offset.apply(local[..., moves], by)
        return local

    def spread(self, vectors: Array) -> Array:
        """For each fit and cell, how its yields and local parameters follow the vector."""
        n, k = self.n_yields, len(self.components)
        found = np.zeros((len(vectors), len(self.cells), k + len(self.owner), vectors.shape[1]))
        found[:, :, :k, :n] = np.eye(n).reshape(len(self.cells), k, n)
        # A complex step gives exact derivatives.
        stepped = self._local(vectors[:, None, n:] + 1e-30j * np.eye(len(self.names)))
        found[:, :, k:, n:] = 1e30 * stepped.imag.transpose(0, 2, 3, 1)
        return found

    def shapes(self, vectors: Array, templates: Templates) -> tuple[Array, Array]:
        """Shares (fits x cells x components x mass bins), and their derivatives likewise."""
        local = self._local(vectors[:, self.n_yields :])
        steps = np.where(local + self._steps > self._high, -self._steps, self._steps)
        k, n_bins = len(self.components), len(self.model.edges) - 1
        shares, slopes = (np.zeros((*local.shape[:2], n, n_bins)) for n in (k, len(self.owner)))
        for call in self._calls:
            values, step = (part[:, call.first, call.slots] for part in (local, steps))
            n = values.shape[-1]
            rows = values[:, :, None] + np.eye(n + 1, n, -1) * step[:, :, None]
            found = call.shape(rows, call.own(templates))
            with np.errstate(invalid="ignore"):
                slope = (found[:, :, 1:] - found[:, :, :1]) / (step + (step == 0))[..., None]
            shares[:, call.cells, call.component] = found[:, call.same_as, 0]
            slopes[:, call.cells, call.slots] = slope[:, call.same_as]
        return shares, slopes

    def sampled(self, vectors: Array, templates: Templates) -> Iterator[tuple[Array, Array]]:
        """Each template's part of the expected counts, and one over the candidates behind it."""
        local, yields = self._local(vectors[:, self.n_yields :]), self.yields(vectors)
        for call in self._calls:
            rows = local[:, call.first, None, call.slots]
            for shares, size in call.shape.sampled(rows, call.own(templates)):
                part, noise = (np.zeros((*local.shape[:2], n)) for n in (shares.shape[-1], 1))
                part[:, call.first] = yields[:, call.first, call.component, None] * shares[:, :, 0]
                noise[:, call.first] = 1 / np.maximum(size[:, :, 0], 1)
                yield np.nan_to_num(part), np.nan_to_num(noise)

    def unit_information(self, values: Array, templates: Templates) -> Array:
        """What one candidate of a pure component tells about each shape parameter."""
        vector, k = np.concatenate([np.zeros(self.n_yields), values])[None], len(self.components)
        (shares,), (slopes,) = self.shapes(vector, templates)
        spread, owns = self.spread(vector)[0, :, k:, self.n_yields :], np.eye(k)[self.owner]
        by_vector = np.einsum(
            "clm,clp,lk->ckpm", np.nan_to_num(slopes), spread, owns, optimize=True
        )
        each = (by_vector**2 / np.maximum(shares, 1e-6)[:, :, None]).sum(axis=-1)
        return np.nan_to_num(each).max(axis=(0, 1), initial=0)
