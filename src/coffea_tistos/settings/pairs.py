"""What the candidates of an event are: tag-and-probe pairs, or each of several particles."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, PlainValidator, PositiveFloat, model_validator

from ..errors import InputError
from .base import REQUIRED, AsDict, Many, Settings, Takes, default, replacing
from .quantity import Quantities, Quantity

SIDES = ("tag", "probe")
PAIR_COLUMNS = ("pair_mass", "pair_pt", "pair_delta_r")
APART = 0.1  # objects of two collections that are closer are one particle
_PDG_IDS = {"Electron": 11, "Muon": 13, "Tau": 15, "Photon": 22}
_UNCHARGED = ("Photon", "Jet", "FatJet")


class TriggerMatch(Settings):
    """A `TrigObj` within `delta_r`, above `min_pt`, that has all these `bits`, counted from 0."""

    bits: Many[NonNegativeInt] = default(())
    min_pt: float = 0.0
    min_l1_pt: float | None = None
    delta_r: PositiveFloat = 0.1
    id: int | None = None

    @property
    def reads(self) -> set[str]:
        seed = ["l1pt"] * (self.min_l1_pt is not None)
        return {f"TrigObj_{x}" for x in ("pt", "eta", "phi", "id", "filterBits", *seed)}


class GenMatch(Settings):
    """A `GenPart` within `delta_r` that has all these `bits` of `statusFlags`; 0 is "prompt"."""

    bits: Many[NonNegativeInt] = default((0,))
    status: int | None = 1
    min_pt: float = 0.0
    delta_r: PositiveFloat = 0.2
    id: int | None = None

    @property
    def reads(self) -> set[str]:
        return {f"GenPart_{x}" for x in ("pt", "eta", "phi", "pdgId", "status", "statusFlags")}


class Pairs(Settings):
    """Every ordered pair of two objects of a NanoAOD collection, with cuts on `tag` and `probe`.

    >>> Pairs("Muon", tag="tag_tightId && tag_iso24", matches={"iso24": {"bits": 3, "min_pt": 24}})

    `probes` is another collection for the probe. Quantities see `tag_<field>`, `probe_<field>`,
    `pair_mass`, `pair_pt` and `pair_delta_r`, and functions also `events.tag` and `events.probe`.
    Each of `matches` adds two flags, for a `TrigObj` with these `bits`, `min_pt`, `min_l1_pt`,
    `delta_r` and `id`, which is by default the collection's PDG id. `gen_matches` do so for a
    `GenPart`, which is by default prompt, stable and of that kind; for a photon, of the tag's.
    """

    collection: str = Field(default=REQUIRED, kw_only=False)
    probes: str | None = None
    tag: Quantities = default(())
    probe: Quantities = default(())
    opposite_charge: bool = True
    matches: Takes[Mapping[str, TriggerMatch | AsDict], dict[str, TriggerMatch]] = default({})
    gen_matches: Takes[Mapping[str, GenMatch | AsDict], dict[str, GenMatch]] = default({})
    replace = replacing(lambda: Pairs)

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        for name in self.matches.keys() & self.gen_matches.keys():
            raise InputError(f"{name} is among both `matches` and `gen_matches`")
        return self

    @property
    def collections(self) -> dict[str, str]:
        return {"tag": self.collection, "probe": self.probes or self.collection}

    def match(self, name: str) -> TriggerMatch | GenMatch | None:
        return self.matches.get(name) or self.gen_matches.get(name)

    def id_of(self, match: TriggerMatch | GenMatch, side: str) -> int:
        collection = self.collections[side]
        if isinstance(match, GenMatch) and collection == "Photon":  # as in Z -> ee
            collection = self.collection
        if match.id is None and collection not in _PDG_IDS:
            raise InputError(f"a match for {collection} needs an `id`")
        return _PDG_IDS[collection] if match.id is None else abs(match.id)

    def cuts(self) -> tuple[Quantity, ...]:
        has_charges = not {*self.collections.values()} & {*_UNCHARGED}
        charge = ["tag_charge * probe_charge < 0"] * (self.opposite_charge and has_charges)
        apart = [f"pair_delta_r > {APART}"] * (self.collections["probe"] != self.collection)
        return (*self.tag, *self.probe, *charge, *apart)

    def describe(self) -> AsDict:
        """Without the cuts, which stand among the others, and without what is not used."""
        own = self.model_dump(mode="json", exclude={*SIDES, "opposite_charge"})
        for match in (own for own in own["matches"].values() if own["min_l1_pt"] is None):
            del match["min_l1_pt"]
        return {key: part for key, part in own.items() if part or key == "matches"}

    def branches(self, name: str) -> set[str]:
        """The branches behind one column."""
        side, _, field = name.partition("_")
        both = self.collections.values()
        vectors = {f"{own}_{x}" for own in both for x in ("pt", "eta", "phi")}
        if name in PAIR_COLUMNS:
            return vectors | {f"{own}_mass" for own in both if own != "Photon"}
        if side in SIDES and (match := self.match(field)):
            return vectors | match.reads
        stored = f"{self.collections[side]}_{field}" if side in SIDES else name
        return {stored, *(f"{own}_pt" for own in both)}


class Particles(tuple[str, ...]):
    """Each in turn is the probe, so `probe_PT` is its `<particle>_PT`. The tag is the other."""

    def stored(self, name: str) -> list[str]:
        """The branch that a name stands for, with each particle as the probe."""
        side, _, field = name.partition("_")
        if side == "tag" and len(self) != 2:
            raise InputError(f"{name} needs two particles as `candidates`, not {len(self)}")
        order = self if side == "probe" else self[::-1]
        return [f"{own}_{field}" if side in SIDES else name for own in order]

    def branches(self, name: str) -> set[str]:
        return set(self.stored(name))

    def aliases(self, name: str) -> list[str]:
        """The reverse."""
        fields = [name.removeprefix(f"{own}_") for own in self if name.startswith(f"{own}_")]
        sides = SIDES if len(self) == 2 else ["probe"]
        return [f"{side}_{field}" for field in fields for side in sides]


def cuts_of(candidates: object) -> tuple[Quantity, ...]:
    return candidates.cuts() if isinstance(candidates, Pairs) else ()


def stored_form(candidates: str | Pairs | Particles | None) -> object:
    if isinstance(candidates, Pairs):
        return candidates.describe()
    return [*candidates] if isinstance(candidates, Particles) else candidates


def other_spelling(name: str, candidates: object) -> str:
    """`probe_r9` for `Photon_r9` and the reverse, where those are the same."""
    collection = candidates.collections["probe"] if isinstance(candidates, Pairs) else candidates
    stem, _, field = name.replace(".", "_").partition("_")
    other = {"probe": collection, collection: "probe"}.get(stem)
    return f"{other}_{field}" if field and isinstance(collection, str) and other else name


def visible(candidates: object, stored: Iterable[str]) -> dict[str, None]:
    """The names of the branches, and those that all the particles have as probes and tags."""
    names = dict.fromkeys(stored)
    if not isinstance(candidates, Particles):
        return names
    aliases = (alias for name in names for alias in candidates.aliases(name))
    return names | {own: None for own in aliases if candidates.branches(own) <= names.keys()}


def to_candidates(given: object) -> str | Pairs | Particles | None:
    if isinstance(given, str | None):
        return given
    if not isinstance(given, Sequence):
        return Pairs.parse(given)
    if not all(isinstance(own, str) for own in given) or not 0 < len(given) == len(set(given)):
        raise InputError(f"expected the names of different particles, but got {given!r:.60}")
    return Particles(given)


CandidatesLike = str | Pairs | Sequence[str] | AsDict | None
_check = PlainValidator(to_candidates, str | Pairs | list[str])
Candidates = Takes[CandidatesLike, Annotated[str | Pairs | Particles | None, _check]]
