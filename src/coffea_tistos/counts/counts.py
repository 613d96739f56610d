"""`Counts`: the mergeable histogram from which every efficiency follows, and its `.npz` file."""

import json
import pickle
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import hist
import lz4.frame
import numpy as np

from ..errors import InputError, unknown
from ..files import PathLike, atomic, check_format
from ..settings import Span
from ..settings.axes import Axis, describe_axis, is_category, position_of, to_axis
from ..stats import Array
from .adjustment import Marks
from .binning import edge_positions
from .cells import (
    ADJUSTED,
    ENTRIES,
    TALLIES,
    UNWEIGHTED,
    VALUES,
    VARIANCES,
    Cell,
    Layer,
    by_stratum,
    contributions,
)
from .ledger import Candidate, Ledger, Loss, Step
from .recipe import Recipe
from .siblings import Siblings
from .spectrum import gaps_in

FORMAT = 1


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
        lenient = getattr(self.recipe.trigger, "absent_lines_did_not_fire", False)
        ledger, losers = self.ledger.merge(other.ledger, same_lines=not lenient)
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
        for loser in losers if self.recipe.one_per_event else ():
            total._remove(loser)
        return total

    def __radd__(self, other: int) -> "Counts":
        return self if other == 0 else NotImplemented  # for sum()

    def __mul__(self, scale: float) -> "Counts":
        if not 0 < scale < np.inf:
            raise InputError(f"a luminosity weight must be positive, but got {scale}")
        known = filter(self.has, (*self.layers, *UNWEIGHTED))
        layers = {own: self.layer(own) * scale**own.power for own in known}
        siblings = Siblings(self.siblings.places, self.siblings.sums * scale**2)
        return replace(
            self, layers=layers, ledger=replace(self.ledger, open_events={}), siblings=siblings
        )

    __rmul__ = __mul__

    def check_compatible(self, other: "Counts", ignoring: Sequence[str] = ()) -> None:
        keys = self.recipe.identity | other.recipe.identity
        for key in keys if self.recipe is not other.recipe else ():
            own, theirs = (counts.recipe.identity.get(key) for counts in (self, other))
            if key not in ignoring and own != theirs:
                both = f"{own!s:.300} and {theirs!s:.300}"
                raise InputError(f"cannot add counts whose {key} differ: {both}")

    def _remove(self, loser: Candidate) -> None:
        slot = map(int, np.unravel_index(loser.slot, self.values.shape[1:]))
        place = self.cells.index(loser.cell), *slot
        marks = Marks(*np.array(loser.marks)) if loser.marks else None
        added = contributions(np.array(loser.weight), np.array(loser.event_weight), marks)
        for layer, amount in added.items():
            own = place[: self.layer(layer).ndim]
            for part, where in ((layer, own), (by_stratum(layer), (*own, loser.stratum))):
                if (sums := self.layers.get(part)) is not None:
                    left = sums[where] - (1 if amount is None else amount)
                    sums[where] = (
                        max(left, 0) if layer.power == 2 and layer not in ADJUSTED else left
                    )
        self.ledger.flow = self.ledger.flow.losing(Step(Loss.DUPLICATE), 1)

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
        ledger = replace(self.ledger, flow=flow, open_events={})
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

    # Most mass bins of a chunk are empty or small, so counts travel compressed.
    def __getstate__(self) -> bytes:
        parts = self.recipe, self.cells, self.layers, self.ledger, self.siblings
        return lz4.frame.compress(pickle.dumps(parts, pickle.HIGHEST_PROTOCOL))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(vars(Counts(*pickle.loads(lz4.frame.decompress(state)))))


def save_counts(path: PathLike, counts: Mapping[str, Counts], **notes: object) -> None:
    """Write named counts, such as the datasets of a fileset, to one file."""
    described, arrays = [], dict[str, Any]()
    for i, (name, part) in enumerate(counts.items()):
        recipe, cells, layers, ledger = part.recipe, part.cells, part.layers, part.ledger
        apart = [layer for layer in layers if layer not in TALLIES]
        own = {"name": name, "cells": cells, "layers": apart, "definition": recipe.identity}
        axes = [describe_axis(axis) for axis in recipe.all_axes]
        described.append(own | {"ledger": ledger.to_dict(), "axes": axes})
        arrays |= {f"{layer.name}_{i}": layers[layer] for layer in apart}
        arrays[f"tallies_{i}"] = np.stack([layers.get(own, layers[ENTRIES]) for own in TALLIES])
        if len(part.siblings.sums):
            arrays |= {
                f"sibling_places_{i}": part.siblings.places,
                f"sibling_sums_{i}": part.siblings.sums,
            }
    header = {"kind": "counts", "format": FORMAT, "notes": notes, "counts": described}
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, header=np.bytes_(json.dumps(header)), **arrays)


def load_counts(path: PathLike) -> tuple[dict[str, Counts], dict[str, Any]]:
    """The named counts of a file, and the notes that were saved with them."""
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        header = json.loads(arrays["header"].item())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} does not hold counts, or is damaged") from None
    found = {}
    for i, part in enumerate(check_format(header, "counts", FORMAT, path)["counts"]):
        listed = (Layer(*layer) for layer in part.get("layers", (VALUES, VARIANCES)))
        layers = {own: arrays[key] for own in listed if (key := f"{own.name}_{i}") in arrays}
        layers |= zip(TALLIES, arrays[f"tallies_{i}"], strict=True)
        recipe = Recipe.from_identity(part["definition"], tuple(map(to_axis, part["axes"])))
        cells = [Cell(name) for name in part["cells"]]
        shared = (
            arrays[key] for own in ("places", "sums") if (key := f"sibling_{own}_{i}") in arrays
        )
        ledger = Ledger.from_dict(part["ledger"])
        found[part["name"]] = Counts(recipe, cells, layers, ledger, Siblings(*shared))
    return found, header["notes"]
