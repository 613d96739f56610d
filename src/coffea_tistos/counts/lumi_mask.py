"""The cut on certified luminosity blocks."""

import hashlib
import json
from functools import cached_property
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..files import PathLike, read_text
from ..settings.loading import MAX_FILESET_BYTES
from ..stats import Array
from .columns import Columns


class LumiMask:
    """A cut that keeps the luminosity blocks of a CMS certification file.

    >>> Measurement(trigger=PassFail("HLT_IsoMu24"), cuts=LumiMask("golden.json"))
    """

    expressions = ("run", "luminosityBlock")

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).absolute()

    @cached_property
    def content(self) -> dict[str, list[list[int]]]:
        """Held here once read, because workers may not see the file. A run may be listed twice."""
        text, runs = read_text(self.path, MAX_FILESET_BYTES), dict[int, list[list[int]]]()
        try:
            for run, ranges in json.loads(text, object_pairs_hook=tuple):
                runs.setdefault(int(run), []).extend([int(a), int(b)] for a, b in ranges)
            return {str(run): _in_order(runs[run]) for run in sorted(runs)}
        except (ValueError, TypeError) as error:
            raise InputError(f"cannot read the luminosity mask {self.path}: {error}") from None

    def __getstate__(self) -> dict[str, object]:
        return {"path": self.path, "content": self.content}

    @property
    def fingerprint(self) -> str:
        return f"luminosity mask #{hashlib.sha256(repr(self.content).encode()).hexdigest()[:8]}"

    @cached_property
    def _edges(self) -> Array:
        each = ((int(run) << 32, *own) for run, ranges in self.content.items() for own in ranges)
        return np.array([(run + first, run + last + 1) for run, first, last in each], int).ravel()

    def compute(self, columns: Columns) -> Array:
        run, block = (np.nan_to_num(columns.numbers(name)).astype(int) for name in self.expressions)
        return np.searchsorted(self._edges, (run << 32) + block, side="right") % 2 == 1


def _in_order(ranges: list[list[int]]) -> list[list[int]]:
    joined: list[list[int]] = []
    for first, last in sorted(ranges):
        if not 0 <= first <= last:
            raise ValueError(f"[{first}, {last}] is no range of blocks")
        last = min(last, 2**32 - 1)
        if joined and first <= joined[-1][1]:
            joined[-1][1] = max(last, joined[-1][1])
        else:
            joined.append([first, last])
    return joined
