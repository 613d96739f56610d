"""`Counts`: the mergeable histogram from which every efficiency follows."""

import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import hist
import lz4.frame
import numpy as np

from ..errors import InputError, unknown
from ..files import PathLike
from ..settings import Axis, is_category, to_axis
from ..stats import Array
from . import storage
from .binning import edge_positions
from .cells import Cell
from .flow import Loss, Step
from .layers import ENTRIES, UNWEIGHTED, VALUES, VARIANCES, Layer, contributions
from .ledger import Candidate, Ledger
from .recipe import Recipe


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

    def __repr__(self) -> str:
        shape = " x ".join(f"{len(axis)} {axis.name}" for axis in self.recipe.all_axes)
        return f"<Counts of {self.entries.sum():,.0f} candidates in {shape or 1} bins>"

    def __add__(self, other: "Counts") -> "Counts":
        if not isinstance(other, Counts):
            return NotImplemented
        self.check_compatible(other)
        lenient = getattr(self.recipe.trigger, "absent_lines_did_not_fire", False)
        ledger, losers = self.ledger.merge(other.ledger, same_lines=not lenient)
        cells = sorted({*self.cells, *other.cells})

        def added(layer: Layer) -> Array:
            if self.cells == other.cells == cells:
                return self.layer(layer) + other.layer(layer)
            total = np.zeros((len(cells), *self.layer(layer).shape[1:]))
            for part in (self, other):
                total[[cells.index(cell) for cell in part.cells]] += part.layer(layer)
            return total

        layers = {layer: added(layer) for layer in self.layers | other.layers}
        total = Counts(self.recipe, cells, layers, ledger)
        for loser in losers if self.recipe.one_per_event else ():
            total._remove(loser)
        return total

    def __radd__(self, other: int) -> "Counts":
        return self if other == 0 else NotImplemented  # for sum()

    def __mul__(self, scale: float) -> "Counts":
        if not 0 < scale < np.inf:
            raise InputError(f"a luminosity weight must be positive, but got {scale}")
        layers = {own: self.layer(own) * scale**own.power for own in (*self.layers, *UNWEIGHTED)}
        return replace(self, layers=layers, ledger=replace(self.ledger, open_events={}))

    __rmul__ = __mul__

    def check_compatible(self, other: "Counts", ignoring: Sequence[str] = ()) -> None:
        for key, own in self.recipe.identity.items() if self.recipe is not other.recipe else ():
            if key not in ignoring and own != (theirs := other.recipe.identity[key]):
                raise InputError(
                    f"cannot add counts whose {key} differ: {own!s:.300} and {theirs!s:.300}"
                )

    def _remove(self, loser: Candidate) -> None:
        slot = map(int, np.unravel_index(loser.slot, self.values.shape[1:]))
        place = self.cells.index(loser.cell), *slot
        added = contributions(np.array(loser.weight), np.array(loser.event_weight))
        for layer, sums in self.layers.items():
            own, amount = place[: sums.ndim], added[layer]
            left = sums[own] - (1 if amount is None else amount)
            sums[own] = max(left, 0) if layer.power == 2 else left
        self.ledger.flow = self.ledger.flow.losing(Step(Loss.DUPLICATE), 1)

    def rebin(self, edges: Mapping[str, Sequence[float] | Array | None]) -> "Counts":
        """Merge to coarser bins: new edges for an axis by its name, or None to sum over it."""
        arrays, axes = list(self.layers.values()), list(self.axes)
        for name, wanted in edges.items():
            names = [axis.name for axis in axes]
            if name not in names:
                raise unknown("axis", name, names)
            i = names.index(name)
            if wanted is None:
                arrays = [array.sum(axis=i + 1) for array in arrays]
                del axes[i]
                continue
            if is_category(axes[i]):
                raise InputError(f"{name} has categories, so it has no edges to merge")
            coarse = to_axis({"name": name, "label": axes[i].label, "edges": list(wanted)})
            *starts, stop = edge_positions(axes[i], coarse.edges)
            arrays = [np.add.reduceat(a.take(range(stop), i + 1), starts, i + 1) for a in arrays]
            axes[i] = coarse
        layers, flow = dict(zip(self.layers, arrays, strict=True)), self.ledger.flow
        if lost := round(self.entries.sum() - layers[ENTRIES].sum()):
            flow = flow.losing(Step(Loss.OUTSIDE_MERGED), lost)
        ledger = replace(self.ledger, flow=flow, open_events={})
        return Counts(replace(self.recipe, axes=tuple(axes)), self.cells, layers, ledger)

    def save(self, path: PathLike) -> None:
        """Write a versioned `.npz` file, which holds no pickles."""
        save_counts(path, {"": self})

    @classmethod
    def load(cls, path: PathLike) -> "Counts":
        found, _ = load_counts(path)
        if len(found) != 1:
            raise InputError(f"{path} holds the counts of several datasets: {', '.join(found)}")
        return next(iter(found.values()))

    def _parts(self) -> storage.Parts:
        return self.recipe, self.cells, self.layers, self.ledger

    # Most mass bins of a chunk are empty or small, so counts travel compressed.
    def __getstate__(self) -> bytes:
        return lz4.frame.compress(pickle.dumps(self._parts(), pickle.HIGHEST_PROTOCOL))

    def __setstate__(self, state: bytes) -> None:
        self.recipe, self.cells, self.layers, self.ledger = pickle.loads(
            lz4.frame.decompress(state)
        )


def save_counts(path: PathLike, counts: Mapping[str, Counts], **notes: object) -> None:
    """Write named counts, such as the datasets of a fileset, to one file."""
    storage.write(path, {name: part._parts() for name, part in counts.items()}, notes)


def load_counts(path: PathLike) -> tuple[dict[str, Counts], storage.Notes]:
    """The named counts of a file, and the notes that were saved with them."""
    found, notes = storage.read(path)
    return {name: Counts(*parts) for name, parts in found.items()}, notes
