"""The `.npz` file of counts."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..files import PathLike, atomic, check_format, note_input
from ..settings.axes import describe_axis, to_axis
from ..stats import Array
from .cells import ENTRIES, TALLIES, VALUES, VARIANCES, Cell, Layer
from .ledger import Ledger
from .recipe import Recipe
from .roster import Listed, Roster, blank_rows
from .siblings import CELLS, Siblings

FORMAT = 1


class Parts(NamedTuple):
    recipe: Recipe
    cells: list[Cell]
    layers: dict[Layer, Array]
    ledger: Ledger
    siblings: Siblings
    roster: Roster


def write(path: PathLike, named: Mapping[str, Parts], notes: Mapping[str, object]) -> None:
    described, arrays = [], dict[str, Any]()
    for i, (name, (recipe, cells, layers, ledger, siblings, roster)) in enumerate(named.items()):
        apart = [layer for layer in layers if layer not in TALLIES]
        own = {"name": name, "cells": cells, "layers": apart, "definition": recipe.identity}
        axes = [describe_axis(axis) for axis in recipe.all_axes]
        described.append(own | {"ledger": ledger.to_dict(), "axes": axes, "share": roster.share})
        arrays |= {f"{layer.name}_{i}": layers[layer] for layer in apart}
        arrays[f"tallies_{i}"] = np.stack([layers.get(own, layers[ENTRIES]) for own in TALLIES])
        more = {"sibling_places": siblings.places, "sibling_sums": siblings.sums}
        more |= {"roster": roster.rows}
        arrays |= {f"{key}_{i}": array for key, array in more.items() if len(array)}
    header = {"kind": "counts", "format": FORMAT, "notes": notes, "counts": described}
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, header=np.bytes_(json.dumps(header)), **arrays)


def read(path: PathLike) -> tuple[dict[str, Parts], dict[str, Any]]:
    try:
        with Path(note_input(path)).open("rb") as file:
            arrays = dict(np.load(file, allow_pickle=False))
        header = check_format(json.loads(arrays["header"].item()), "counts", FORMAT, path)
        each = enumerate(header["counts"])
        return {own["name"]: _parts(own, arrays, i) for i, own in each}, header["notes"]
    except (InputError, MemoryError):
        raise
    except Exception as error:  # damaged bytes can make a reader raise anything
        if reason := getattr(error, "strerror", None):
            raise InputError(f"cannot read {path}: {reason}") from None
        raise InputError(f"{path} does not hold counts, or is damaged") from None


def _parts(part: dict[str, Any], arrays: Mapping[str, Array], i: int) -> Parts:
    listed = (Layer(*layer) for layer in part.get("layers", (VALUES, VARIANCES)))
    layers = {own: arrays[key] for own in listed if (key := f"{own.name}_{i}") in arrays}
    layers |= zip(TALLIES, arrays[f"tallies_{i}"], strict=True)
    recipe = Recipe.from_identity(part["definition"], tuple(map(to_axis, part["axes"])))
    shared = (arrays[key] for own in ("places", "sums") if (key := f"sibling_{own}_{i}") in arrays)
    rows = arrays.get(f"roster_{i}", _rows_of(part["ledger"].pop("open_events", {})))
    roster, cells = Roster(rows, part.get("share", 0.0)), [*map(Cell, part["cells"])]
    return Parts(recipe, cells, layers, Ledger.from_dict(part["ledger"]), Siblings(*shared), roster)


def _rows_of(open_events: Mapping[str, list[Any]]) -> Array:
    """Files without a roster list the events at the ends of chunks in their ledger."""
    rows = []
    for event in sorted(open_events, key=int):
        rank, cell, slot, weight, event_weight, *more = open_events[event]
        stratum, marks = more or (0, ())
        rows.append(blank_rows(1, len(marks)))
        where = slot, CELLS.index(cell), stratum, Listed.AT_AN_END
        rows[-1][0] = int(event), rank, *where, weight, event_weight, marks
    return np.concatenate(rows or [blank_rows()])
