"""`Counts`: the mergeable histogram from which every efficiency follows."""

import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import hist
import lz4.frame
import numpy as np

from ..errors import InputError, unknown
from ..files import PathLike
from ..settings import Span
from ..settings.axes import Axis, is_category, position_of, to_axis
from ..stats import Array
from . import storage
from .adjustment import Marks
from .binning import edge_positions
from .cells import (
    ADJUSTED,
    BY_SUBSAMPLE,
    ENTRIES,
    UNWEIGHTED,
    VALUES,
    VARIANCES,
    Cell,
    Layer,
    by_stratum,
    contributions,
)
from .ledger import Ledger, Loss, Step
from .recipe import Recipe
from .roster import Roster, Shared, is_chosen
from .siblings import CELLS, Siblings
from .spectrum import gaps_in


@dataclass(eq=False, repr=False)
class Counts:
    """Candidates in disjoint cells x bins x mass. They add, and scale by a luminosity weight.

    >>> total = measurement.read("2024.root") + 2.5 * Counts.load("2025.npz")
    >>> total.rebin({"B_ETA": None}).histogram["tis+tos+trig", ...]

    `recipe` says how they were filled, and `ledger` has the cut flow, the inputs and the lines.
    """

    recipe: Recipe
    cells: list[Cell]
    layers: dict[Layer, Array]
    ledger: Ledger = field(default_factory=Ledger)
    siblings: Siblings = field(default_factory=Siblings)
    roster: Roster = field(default_factory=Roster)

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.recipe.axes

    @property
    def mass(self) -> Axis:
        if self.recipe.mass is None:
            raise unknown("axis", "mass", [axis.name for axis in self.axes], "these counts")
        return self.recipe.mass

    def layer(self, layer: Layer) -> Array:
        return self.layers[layer if layer in self.layers else UNWEIGHTED[layer]]

    def has(self, layer: Layer) -> bool:
        return layer in self.layers or UNWEIGHTED.get(layer) in self.layers

    @property
    def values(self) -> Array:
        return self.layer(VALUES)

    @property
    def variances(self) -> Array:
        return self.layer(VARIANCES)

    @property
    def entries(self) -> Array:
        return self.layer(ENTRIES)

    @cached_property
    def histogram(self) -> "hist.Hist[hist.storage.Weight | hist.storage.Double]":
        """Its axes are the cells that occur, such as "tis+trig", the bins, and any mass."""
        names = list(map(str, self.cells))
        axes = hist.axis.StrCategory(names, name="tistos_cell", label="cell", growth=True)
        weighted = VARIANCES in self.layers
        kind = hist.storage.Weight() if weighted else hist.storage.Double()
        histogram = hist.Hist(axes, *self.recipe.all_axes, storage=kind)
        histogram[...] = np.stack([self.values, self.variances], -1) if weighted else self.values
        return histogram

    def holds(self, *roles: str) -> Array:
        """Which cells have all these flags."""
        return np.array([set(roles) <= cell.roles for cell in self.cells], bool)

    @property
    def clustering(self) -> float:
        """By how much the candidates that share an event raise a count's variance."""
        own = self.siblings.sums @ np.equal(*self.siblings.places.T)
        return float(1 + max(own, 0) / self.variances.sum()) if own else 1.0

    def gaps(self, *windows: Span) -> list[Span]:
        """The parts of these windows of the mass that were cut out of the sample."""
        return list(gaps_in(self.ledger.spectrum, self.mass, windows, self.clustering))

    def __repr__(self) -> str:
        shape = " x ".join(f"{len(axis)} {axis.name}" for axis in self.recipe.all_axes)
        return f"<Counts of {self.entries.sum():,.0f} candidates in {shape or 1} bins>"

    def __add__(self, other: "Counts") -> "Counts":
        if not isinstance(other, Counts):
            return NotImplemented
        self.check_compatible(other)
        ledger = self.ledger.merge(other.ledger, same_lines=self.recipe.needs_same_lines)
        cells = sorted({*self.cells, *other.cells})
        parts = [own for own in (self, other) if own.cells] or [self]

        def added(layer: Layer) -> Array:
            if self.cells == other.cells == cells and cells:
                return self.layer(layer) + other.layer(layer)
            total = np.zeros((len(cells), *parts[0].layer(layer).shape[1:]))
            for part in parts:
                total[[cells.index(cell) for cell in part.cells]] += part.layer(layer)
            return total

        def is_in_all(layer: Layer) -> bool:
            shapes = {own.layer(layer).shape[1:] if own.has(layer) else None for own in parts}
            return len(shapes) == 1 and None not in shapes

        layers = {layer: added(layer) for layer in self.layers | other.layers if is_in_all(layer)}
        total = Counts(self.recipe, cells, layers, ledger, self.siblings + other.siblings)
        if self.recipe.event_id:
            if len((shared := self.roster.shared_with(other.roster)).rows):
                total._unite(shared)
            one_each = self.recipe.one_per_event
            total.roster = self.roster.joined(other.roster, ledger.events, one_each=one_each)
        return total

    def __radd__(self, other: int) -> "Counts":
        return self if other == 0 else NotImplemented  # for sum()

    def __mul__(self, scale: float) -> "Counts":
        if not 0 < scale < np.inf:
            raise InputError(f"a luminosity weight must be positive, but got {scale}")
        known = filter(self.has, (*self.layers, *UNWEIGHTED))
        layers = {own: self.layer(own) * scale**own.power for own in known}
        return Counts(self.recipe, self.cells, layers, self.ledger, self.siblings * scale**2)

    __rmul__ = __mul__

    def check_compatible(self, other: "Counts", ignoring: Sequence[str] = ()) -> None:
        keys = self.recipe.identity | other.recipe.identity
        for key in keys if self.recipe is not other.recipe else ():
            own, theirs = (counts.recipe.identity.get(key) for counts in (self, other))
            if key not in ignoring and own != theirs:
                both = f"{own!s:.300} and {theirs!s:.300}"
                raise InputError(f"cannot add counts whose {key} differ: {both}")

    def _unite(self, shared: Shared) -> None:
        """Put right the events that both parts of this sum have counted."""
        rows, first = shared.rows, np.unique(shared.rows["event"], return_index=True)[1]
        self.ledger.events -= round(shared.stands_for[first].sum())
        if not self.recipe.one_per_event:
            weight = rows["weight"] * np.sqrt(shared.stands_for)
            for part, sign in ((slice(None), 1), (shared.is_ours, -1), (~shared.is_ours, -1)):
                own = rows["event"][part], rows["slot"][part], rows["cell"][part], weight[part]
                self.siblings += Siblings.of(*own, self.recipe.mass_bins) * sign
        elif shared.are_all:
            self._remove(rows[~is_chosen(rows)])
        else:
            raise InputError(
                "the candidates of some events lie far apart, in parts of the sample that were "
                "filled separately; to keep one of each, read all the files in one job. If "
                "different events can have the same id, add the run number to it"
            )

    def _remove(self, rows: Array) -> None:
        cells = np.searchsorted(self.cells, np.array(CELLS)[rows["cell"]])
        place = cells, *np.unravel_index(rows["slot"], self.values.shape[1:] or (1,))
        marks = Marks(*rows["marks"].T) if rows["marks"].size else None
        for layer, amount in contributions(rows["weight"], rows["event_weight"], marks).items():
            own = place[: self.layer(layer).ndim]
            for part, where in ((layer, own), (by_stratum(layer), (*own, rows["stratum"]))):
                if (sums := self.layers.get(part)) is not None:
                    np.subtract.at(sums, where, 1 if amount is None else amount)
                    if layer.power == 2 and layer not in ADJUSTED:
                        sums[where] = sums[where].clip(0)
        if (sums := self.layers.get(BY_SUBSAMPLE)) is not None:
            where = *place[: self.values.ndim], rows["event"].astype(np.uint8) % sums.shape[-1]
            np.subtract.at(sums, where, rows["weight"])
        self.ledger.flow = self.ledger.flow.losing(Step(Loss.DUPLICATE), len(rows))

    def rebin(self, edges: Mapping[str, Sequence[float] | Array | None]) -> "Counts":
        """Merge to coarser bins: new edges for an axis by its name, or None to sum over it."""
        arrays, axes = list(self.layers.values()), list(self.axes)
        positions = list(np.indices((*map(len, axes),)))  # of each old bin on the new axes
        for name, wanted in edges.items():
            i = position_of(axes, name)
            if wanted is None:
                arrays = [array.sum(axis=i + 1) for array in arrays]
                del axes[i], positions[i]
                continue
            if is_category(axes[i]):
                raise InputError(f"{name} has categories, so it has no edges to merge")
            coarse = to_axis({"name": name, "label": axes[i].label, "edges": list(wanted)})
            *starts, stop = edge_positions(axes[i], coarse.edges)
            arrays = [np.add.reduceat(a.take(range(stop), i + 1), starts, i + 1) for a in arrays]
            axes[i], positions[i] = (
                coarse,
                np.searchsorted([*starts, stop], positions[i], "right") - 1,
            )
        layers, flow = dict(zip(self.layers, arrays, strict=True)), self.ledger.flow
        if lost := round(self.entries.sum() - layers[ENTRIES].sum()):
            flow = flow.losing(Step(Loss.OUTSIDE_MERGED), lost)
        ledger = replace(self.ledger, flow=flow)
        flat = np.zeros((*map(len, self.axes),), int)
        for axis, own in zip(axes, positions, strict=True):
            flat = np.where(
                (flat >= 0) & (own >= 0) & (own < len(axis)), flat * len(axis) + own, -1
            )
        recipe = replace(self.recipe, axes=tuple(axes))
        return Counts(recipe, self.cells, layers, ledger, self.siblings.moved(flat.ravel()))

    def save(self, path: PathLike) -> None:
        """Write a versioned `.npz` file, which holds no pickles."""
        save_counts(path, {"": self})

    @classmethod
    def load(cls, path: PathLike) -> "Counts":
        found, _ = load_counts(path)
        if len(found) != 1:
            raise InputError(f"{path} holds the counts of several datasets: {', '.join(found)}")
        return next(iter(found.values()))

    @property
    def _parts(self) -> storage.Parts:
        return storage.Parts(*(getattr(self, name) for name in storage.Parts._fields))

    # Most mass bins of a chunk are empty or small, so counts travel compressed.
    def __getstate__(self) -> bytes:
        return lz4.frame.compress(pickle.dumps(self._parts, pickle.HIGHEST_PROTOCOL))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(vars(Counts(*pickle.loads(lz4.frame.decompress(state)))))


def save_counts(path: PathLike, counts: Mapping[str, Counts], **notes: object) -> None:
    """Write named counts, such as the datasets of a fileset, to one file."""
    storage.write(path, {name: own._parts for name, own in counts.items()}, notes)


def load_counts(path: PathLike) -> tuple[dict[str, Counts], dict[str, Any]]:
    """The named counts of a file, and the notes that were saved with them."""
    found, notes = storage.read(path)
    return {name: Counts(*parts) for name, parts in found.items()}, notes
