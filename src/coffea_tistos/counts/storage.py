"""The `.npz` format of counts."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import InputError
from ..files import PathLike, atomic, check_format
from ..settings.axes import describe_axis, to_axis
from ..stats import Array
from .cells import Cell
from .layers import ENTRIES, TALLIES, VALUES, VARIANCES, Layer
from .ledger import Ledger
from .recipe import Recipe

FORMAT = 1
Parts = tuple[Recipe, list[Cell], dict[Layer, Array], Ledger]
Notes = dict[str, Any]


def write(path: PathLike, counts: Mapping[str, Parts], notes: Notes) -> None:
    described, arrays = [], dict[str, Any]()
    for i, (name, (recipe, cells, layers, ledger)) in enumerate(counts.items()):
        apart = [layer for layer in layers if layer not in TALLIES]
        own = {"name": name, "cells": cells, "layers": apart, "definition": recipe.identity}
        axes = [describe_axis(axis) for axis in recipe.all_axes]
        described.append(own | {"ledger": ledger.to_dict(), "axes": axes})
        arrays |= {f"{layer.name}_{i}": layers[layer] for layer in apart}
        arrays[f"tallies_{i}"] = np.stack([layers.get(own, layers[ENTRIES]) for own in TALLIES])
    header = {"kind": "counts", "format": FORMAT, "notes": notes, "counts": described}
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, header=np.bytes_(json.dumps(header)), **arrays)


def read(path: PathLike) -> tuple[dict[str, Parts], Notes]:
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
        found[part["name"]] = recipe, cells, layers, Ledger.from_dict(part["ledger"])
    return found, header["notes"]
