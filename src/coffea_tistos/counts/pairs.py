"""The columns of tags and probes: pairs from collections, or the particles of a flat entry."""

from collections.abc import Mapping

import awkward as ak
import numpy as np

from ..settings import Quantity
from ..settings.pairs import PAIR_COLUMNS, SIDES, GenMatch, Pairs, Particles, TriggerMatch
from ..stats import Array
from .branches import Branches, Column
from .columns import Columns


class ParticleColumns(Columns):
    """Each entry gives one candidate for each of its particles."""

    sides: Particles

    def __init__(self, branches: Branches, define: Mapping[str, Quantity], own: Particles) -> None:
        super().__init__(branches, define)
        self.sides, self.counts = own, np.full(self.n_events, len(own))
        self.event, self.particle = np.divmod(np.arange(self.n_events * len(own)), len(own))
        self.size = len(self.event)

    def spread(self, column: Column, name: str) -> Column:
        return super().spread(column, name)[self.event]

    def read(self, name: str, indexed: bool) -> Column:
        if name.partition("_")[0] not in SIDES:
            return super().read(name, indexed)
        each = [Columns.spread(self, self.branches[own], own) for own in self.sides.stored(name)]
        return np.concatenate(each)[self.particle * self.n_events + self.event]


class PairColumns(Columns):
    """The candidates are the ordered pairs, so each object is once the tag and once the probe."""

    sides: Pairs

    def __init__(self, branches: Branches, define: Mapping[str, Quantity], pairs: Pairs) -> None:
        super().__init__(branches, define)
        self.sides, self.collections = pairs, pairs.collections
        both = ak.cartesian({side: self._numbered(own) for side, own in self.collections.items()})
        if self.collections["probe"] == pairs.collection:
            both = both[both.tag != both.probe]
        self.counts = ak.to_numpy(ak.num(both))
        self.event = np.repeat(np.arange(self.n_events), self.counts)
        self.index = {side: ak.to_numpy(ak.flatten(both[side])) for side in SIDES}
        self.size = len(self.event)

    def spread(self, column: Column, name: str) -> Column:
        return super().spread(column, name)[self.event]

    def read(self, name: str, indexed: bool) -> Column:
        side, _, field = name.replace(".", "_").partition("_")
        if name in PAIR_COLUMNS:
            return self._of_pair(name)
        if name in SIDES:
            return self._objects(name)
        if side == self.collections["probe"] and not indexed:  # as a classifier knows it
            side = "probe"
        if side not in SIDES:
            return super().read(name, indexed)
        if match := self.sides.match(field):
            key = "match", field, self.collections[side]
            return self.once(key, lambda: self._matched(match, side))[self.index[side]]
        return self._flat(self.collections[side], field)[self.index[side]]

    def _objects(self, side: str) -> Column:
        """With all their fields and methods, for a function."""
        objects = self.branches.shown(lambda _: None)[self.collections[side]]
        local = ak.to_numpy(ak.flatten(ak.local_index(objects)))[self.index[side]]
        return ak.flatten(objects[ak.unflatten(local, self.counts)])

    def _flat(self, collection: str, field: str) -> Array:
        return ak.to_numpy(ak.flatten(self.branches[f"{collection}_{field}"]))

    def _numbered(self, collection: str) -> Column:
        counts = ak.to_numpy(ak.num(self.branches[f"{collection}_pt"]))
        return ak.unflatten(np.arange(counts.sum()), counts)

    def _vectors(self, collection: str, index: Array, *, massive: bool = False) -> Column:
        import vector

        fields = {x: self._flat(collection, x)[index].astype(float) for x in ("pt", "eta", "phi")}
        mass = self._flat(collection, "mass")[index] if massive else np.zeros(len(index))
        return vector.array(fields | {"mass": mass.astype(float)})

    def _of_pair(self, name: str) -> Array:
        each = self.collections.items()
        tag, probe = (self._vectors(own, self.index[s], massive=own != "Photon") for s, own in each)
        if name == "pair_delta_r":
            return tag.deltaR(probe)
        return (tag + probe).mass if name == "pair_mass" else (tag + probe).pt

    def _suitable(self, match: TriggerMatch | GenMatch, wanted: int) -> tuple[str, Array]:
        """The collection to look in, and which of its objects would do."""
        is_true = isinstance(match, GenMatch)
        others, *fields = (
            ("GenPart", "pdgId", "statusFlags") if is_true else ("TrigObj", "id", "filterBits")
        )
        kind, flags, pt = (self._flat(others, field) for field in (*fields, "pt"))
        bits = np.uint64(sum(1 << bit for bit in set(match.bits)))
        found = (
            (abs(kind) == wanted) & (pt > match.min_pt) & (flags.astype(np.uint64) & bits == bits)
        )
        if isinstance(match, GenMatch) and match.status is not None:
            found &= self._flat(others, "status") == match.status
        if isinstance(match, TriggerMatch) and match.min_l1_pt is not None:
            found &= self._flat(others, "l1pt") >= match.min_l1_pt  # L1's energies come in steps
        return others, found

    def _matched(self, match: TriggerMatch | GenMatch, side: str) -> Array:
        """For each object, whether a suitable one of the trigger or the generator is near it."""
        collection = self.collections[side]
        others, suitable = self._suitable(match, self.sides.id_of(match, side))
        numbered = self._numbered(others)
        numbered = numbered[ak.unflatten(suitable, ak.num(numbered))]
        combinations = ak.cartesian([self._numbered(collection), numbered])
        own, other = (ak.to_numpy(part) for part in ak.unzip(ak.flatten(combinations)))
        distance = self._vectors(collection, own).deltaR(self._vectors(others, other))
        matched = np.zeros(len(self._flat(collection, "pt")), bool)
        matched[own[distance < match.delta_r]] = True
        return matched
