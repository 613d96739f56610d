"""`Counts`: the mergeable histogram from which every efficiency follows."""

import json
import pickle
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import hist
import lz4.frame
import numpy as np

from coffea_tistos.config.axes import describe_axis, edge_positions, is_category, to_axis
from coffea_tistos.errors import InputError, unknown
from coffea_tistos.files import PathLike, atomic, check_format
from coffea_tistos.fill.ledger import DUPLICATES, Candidate, Ledger
from coffea_tistos.stats import Array

FORMAT = 1
CELL_AXIS = "tistos_cell"


def make_histogram(
    cells: Sequence[str], axes: Sequence[Any], values: Array, variances: Array | None
) -> Any:
    cell_axis = hist.axis.StrCategory(cells, name=CELL_AXIS, label="cell", growth=True)
    if variances is None:
        histogram = hist.Hist(cell_axis, *axes, storage=hist.storage.Double())
        histogram.view()[...] = values
    else:
        histogram = hist.Hist(cell_axis, *axes, storage=hist.storage.Weight())
        histogram.view().value, histogram.view().variance = values, variances
    return histogram


@dataclass(eq=False, repr=False)
class Counts:
    """Candidates in disjoint cells x bins x mass. They add, and scale by a luminosity weight.

    Attributes
    ----------
    definition
        The settings that they were filled with.
    histogram
        A `hist.Hist`. Its first axis has the cells that occur, such as "tis+tos+trig" or "none",
        and its last is the discriminating variable, if there is one.
    tallies
        For each cell and bin: the entries, and the sums of |w| and w^2 of the event weights.
    ledger
        The cut flow, the inputs and the lines.
    """

    definition: dict[str, Any]
    histogram: Any
    tallies: Array
    ledger: Ledger = field(default_factory=Ledger)

    @cached_property
    def cells(self) -> list[str]:
        return list(self.histogram.axes[0])

    @property
    def mass(self) -> Any:
        return self.histogram.axes[-1] if self.definition["mass"] else None

    @property
    def axes(self) -> tuple[Any, ...]:
        return tuple(self.histogram.axes[1 : 1 + len(self.definition["axes"])])

    @property
    def weighted(self) -> bool:
        return self.histogram.storage_type is hist.storage.Weight

    @property
    def values(self) -> Array:
        return self.histogram.values()

    @property
    def variances(self) -> Array:
        return self.histogram.variances() if self.weighted else self.values

    def holds(self, *flags: str) -> Array:
        """Which cells have all these flags."""
        return np.array([set(flags) <= set(cell.split("+")) for cell in self.cells], bool)

    def __repr__(self) -> str:
        shape = " x ".join(f"{len(axis)} {axis.name}" for axis in self.histogram.axes[1:])
        return f"<Counts of {self.tallies[0].sum():,.0f} candidates in {shape or 1} bins>"

    def __add__(self, other: "Counts") -> "Counts":
        if not isinstance(other, Counts):
            return NotImplemented
        self.check_compatible(other)
        same_lines = not self.definition["trigger"].get("absent_lines_did_not_fire")
        ledger, losers = self.ledger.merge(other.ledger, same_lines=same_lines)
        cells = sorted({*self.cells, *other.cells})

        def added(left: Array, right: Array) -> Array:
            if self.cells == other.cells:
                return left + right
            total = np.zeros((len(cells), *left.shape[1:]))
            for counts, part in ((self, left), (other, right)):
                total[[cells.index(cell) for cell in counts.cells]] += part
            return total

        weighted = self.weighted or other.weighted
        histogram = make_histogram(
            cells,
            self.histogram.axes[1:],
            added(self.values, other.values),
            added(self.variances, other.variances) if weighted else None,
        )
        tallies = np.stack(list(map(added, self.tallies, other.tallies)))
        total = Counts(self.definition, histogram, tallies, ledger)
        for loser in losers if self.definition["one_per_event"] else ():
            total._remove(loser)
        return total

    def __radd__(self, other: int) -> "Counts":
        return self if other == 0 else NotImplemented  # for sum()

    def __mul__(self, scale: float) -> "Counts":
        if not 0 < scale < np.inf:
            raise InputError(f"a luminosity weight must be positive, but got {scale}")
        histogram = make_histogram(
            self.cells, self.histogram.axes[1:], self.values * scale, self.variances * scale**2
        )
        tallies = np.stack([part * scale**power for power, part in enumerate(self.tallies)])
        return Counts(self.definition, histogram, tallies, replace(self.ledger, open_events={}))

    __rmul__ = __mul__

    def check_compatible(self, other: "Counts", ignoring: Sequence[str] = ()) -> None:
        for key, own in self.definition.items():
            if key not in ignoring and own != other.definition[key]:
                raise InputError(
                    f"cannot add counts whose {key} differ: {own!s:.300} and "
                    f"{other.definition[key]!s:.300}"
                )

    def _remove(self, loser: Candidate) -> None:
        cell = self.cells.index(loser.cell)
        place: Any = (cell, *np.unravel_index(loser.slot, self.values.shape[1:]))
        self.values[place] -= loser.weight
        if self.weighted:
            self.variances[place] = max(self.variances[place] - loser.weight**2, 0)
        for power, tally in enumerate(self.tallies):
            tally[place[: tally.ndim]] -= abs(loser.event_weight) ** power
        self.ledger.flow[DUPLICATES] += 1

    def rebin(self, edges: Mapping[str, Sequence[float] | None]) -> "Counts":
        """Merge to coarser bins: new edges for an axis by its name, or None to sum over it."""
        arrays = [self.values, self.variances, *self.tallies]
        axes = list(self.axes)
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
            coarse = to_axis(describe_axis(axes[i]) | {"edges": list(wanted)})
            *starts, stop = edge_positions(axes[i], coarse.edges)
            arrays = [np.add.reduceat(a.take(range(stop), i + 1), starts, i + 1) for a in arrays]
            axes[i] = coarse
        values, variances, *tallies = arrays
        histogram = make_histogram(
            self.cells,
            [*axes, self.mass] if self.mass else axes,
            values,
            variances if self.weighted else None,
        )
        flow = dict(self.ledger.flow)
        if lost := round(self.tallies[0].sum() - tallies[0].sum()):
            flow["outside the merged bins"] = flow.get("outside the merged bins", 0) + lost
        definition = self.definition | {"axes": [describe_axis(axis, label=False) for axis in axes]}
        ledger = replace(self.ledger, flow=flow, open_events={})
        return Counts(definition, histogram, np.stack(tallies), ledger)

    def save(self, path: PathLike) -> None:
        """Write a versioned `.npz` file, which holds no pickles."""
        save_counts(path, {"": self})

    @classmethod
    def load(cls, path: PathLike) -> "Counts":
        found, _ = load_counts(path)
        if len(found) != 1:
            raise InputError(f"{path} holds the counts of {', '.join(found)}; use load_counts")
        return next(iter(found.values()))

    # Most mass bins of a chunk are empty or small, so counts travel compressed.
    def __getstate__(self) -> bytes:
        return lz4.frame.compress(pickle.dumps(self.__dict__, pickle.HIGHEST_PROTOCOL))

    def __setstate__(self, state: bytes) -> None:
        self.__dict__.update(pickle.loads(lz4.frame.decompress(state)))


def save_counts(path: PathLike, counts: Mapping[str, Counts], **notes: Any) -> None:
    """Write named counts, such as the datasets of a fileset, to one file."""
    header: dict[str, Any] = {"kind": "counts", "format": FORMAT, "notes": notes, "counts": []}
    arrays: dict[str, Any] = {}
    for i, (name, part) in enumerate(counts.items()):
        described: dict[str, Any] = {"definition": part.definition, "ledger": asdict(part.ledger)}
        described["axes"] = [describe_axis(axis) for axis in part.histogram.axes[1:]]
        header["counts"].append({"name": name, "cells": part.cells} | described)
        arrays |= {f"values_{i}": part.values, f"tallies_{i}": part.tallies}
        if part.weighted:
            arrays[f"variances_{i}"] = part.variances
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
        definition, ledger = part["definition"], Ledger(**part["ledger"])
        ledger.open_events = {key: Candidate(*row) for key, row in ledger.open_events.items()}
        axes = [to_axis(axis) for axis in part["axes"]]
        histogram = make_histogram(
            part["cells"], axes, arrays[f"values_{i}"], arrays.get(f"variances_{i}")
        )
        found[part["name"]] = Counts(definition, histogram, arrays[f"tallies_{i}"], ledger)
    return found, header["notes"]
