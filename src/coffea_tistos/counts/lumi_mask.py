"""The cut on certified luminosity blocks."""

import hashlib
import json
from functools import cached_property
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..files import PathLike
from ..stats import Array
from .columns import Columns


class LumiMask:
    """A cut that keeps the luminosity blocks of a CMS certification file, through coffea.

    >>> Measurement(trigger=PassFail("HLT_IsoMu24"), cuts=LumiMask("golden.json"))
    """

    expressions = ("run", "luminosityBlock")

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)

    @cached_property
    def content(self) -> dict[str, list[list[int]]]:
        """Held here once read, because workers may not see the file."""
        try:
            runs = json.loads(self.path.read_bytes())
            return {run: [[int(a), int(b)] for a, b in runs[run]] for run in sorted(runs, key=int)}
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"cannot read the luminosity mask {self.path}: {error}") from None

    def __getstate__(self) -> dict[str, object]:
        return {"path": self.path, "content": self.content}

    @property
    def fingerprint(self) -> str:
        return f"luminosity mask #{hashlib.sha256(repr(self.content).encode()).hexdigest()[:8]}"

    def compute(self, columns: Columns) -> Array:
        import fsspec
        from coffea import lumi_tools

        # coffea takes only a path.
        address = f"memory://{id(columns)}.json"
        with fsspec.open(address, "w") as file:
            json.dump(self.content, file)
        mask = lumi_tools.LumiMask(address)
        fsspec.filesystem("memory").rm(address)
        return mask(*(columns.values(name).astype(np.uint32) for name in self.expressions))
