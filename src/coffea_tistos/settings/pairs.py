"""The description of tag-and-probe pairs in NanoAOD."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field, NonNegativeInt, PlainValidator, PositiveFloat

from ..errors import InputError
from .base import REQUIRED, AsDict, Many, Settings, Takes, default, replacing
from .quantity import Quantities, Quantity

SIDES = ("tag", "probe")
PAIR_COLUMNS = ("pair_mass", "pair_pt", "pair_delta_r")
_TRIGGER_IDS = {"Electron": 11, "Muon": 13, "Tau": 15, "Photon": 22}


class TriggerMatch(Settings):
    """A `TrigObj` within `delta_r`, above `min_pt`, that has all these `bits`, counted from 0."""

    bits: Many[NonNegativeInt] = default(())
    min_pt: float = 0.0
    delta_r: PositiveFloat = 0.1
    id: int | None = None


class Pairs(Settings):
    """Every ordered pair of two objects of a NanoAOD collection, with cuts on `tag` and `probe`.

    >>> Pairs("Muon", tag="tag_tightId && tag_iso24", matches={"iso24": {"bits": 3, "min_pt": 24}})

    Quantities see `tag_<field>`, `probe_<field>`, `pair_mass`, `pair_pt` and `pair_delta_r`. Each
    of `matches` adds two flags, for a `TrigObj` with these `bits`, `min_pt`, `delta_r` and `id`,
    which is by default the collection's PDG id.
    """

    collection: str = Field(default=REQUIRED, kw_only=False)
    tag: Quantities = default(())
    probe: Quantities = default(())
    opposite_charge: bool = True
    matches: Takes[Mapping[str, TriggerMatch | AsDict], dict[str, TriggerMatch]] = default({})
    replace = replacing(lambda: Pairs)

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


_check = PlainValidator(lambda v: v if isinstance(v, str | None) else Pairs.parse(v), str | Pairs)
Candidates = Takes[str | Pairs | AsDict | None, Annotated[str | Pairs | None, _check]]
