"""The description of tag-and-probe pairs in NanoAOD, and of a luminosity mask."""

import hashlib
import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat

from coffea_tistos.config.quantity import Quantity
from coffea_tistos.config.settings import Many, Settings
from coffea_tistos.errors import InputError

SIDES = ("tag", "probe")
PAIR_COLUMNS = ("pair_mass", "pair_pt", "pair_delta_r")
_TRIGGER_IDS = {"Electron": 11, "Muon": 13, "Tau": 15, "Photon": 22}


class TriggerMatch(Settings):
    """A `TrigObj` within `delta_r`, above `min_pt`, that has all these `bits`, counted from 0."""

    bits: Many[NonNegativeInt] = ()
    min_pt: float = 0.0
    delta_r: PositiveFloat = 0.1
    id: int | None = None


class Pairs(Settings):
    """Every ordered pair of two objects of a NanoAOD collection.

    Expressions see `tag_<field>`, `probe_<field>`, `pair_mass`, `pair_pt`, `pair_delta_r` and the
    event's own branches. Each of `matches` adds the flags `tag_<name>` and `probe_<name>`. `tag`
    and `probe` are cuts on those columns.
    """

    positional = ("collection",)
    collection: str
    tag: Many[Quantity] = ()
    probe: Many[Quantity] = ()
    opposite_charge: bool = True
    matches: dict[str, TriggerMatch] = Field(default_factory=dict)

    def trigger_id(self, match: TriggerMatch) -> int:
        if match.id is None and self.collection not in _TRIGGER_IDS:
            raise InputError(f"a trigger match for {self.collection} needs the TrigObj `id`")
        return _TRIGGER_IDS[self.collection] if match.id is None else match.id

    def cuts(self) -> tuple[Quantity, ...]:
        charge = ("tag_charge * probe_charge < 0",) if self.opposite_charge else ()
        return (*self.tag, *self.probe, *charge)

    def branches(self, name: str) -> set[str]:
        """The branches behind one column."""
        side, _, field = name.partition("_")
        own = {f"{self.collection}_{x}" for x in ("pt", "eta", "phi")}
        if name in PAIR_COLUMNS:
            return own if self.collection == "Photon" else own | {f"{self.collection}_mass"}
        if side in SIDES and field in self.matches:
            return own | {f"TrigObj_{x}" for x in ("pt", "eta", "phi", "id", "filterBits")}
        return {f"{self.collection}_pt", f"{self.collection}_{field}" if side in SIDES else name}


class LumiMask:
    """A cut that keeps the luminosity blocks of a CMS certification file, through coffea."""

    expressions = ("run", "luminosityBlock")

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    @cached_property
    def content(self) -> dict[str, list[list[int]]]:
        """Held here once read, because workers may not see the file."""
        try:
            runs = json.loads(self.path.read_bytes())
            return {run: [[int(a), int(b)] for a, b in runs[run]] for run in sorted(runs, key=int)}
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"cannot read the luminosity mask {self.path}: {error}") from None

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path, "content": self.content}

    @property
    def fingerprint(self) -> str:
        return f"luminosity mask #{hashlib.sha256(repr(self.content).encode()).hexdigest()[:8]}"

    def compute(self, columns: Any) -> Any:
        import fsspec
        from coffea import lumi_tools

        # coffea takes only a path.
        address = f"memory://{id(columns)}.json"
        with fsspec.open(address, "w") as file:
            json.dump(self.content, file)
        mask = lumi_tools.LumiMask(address)
        fsspec.filesystem("memory").rm(address)
        return mask(*(columns.values(name).astype(np.uint32) for name in self.expressions))
