"""The columns of tag-and-probe pairs."""

from collections.abc import Mapping

import awkward as ak
import numpy as np

from ..settings import Quantity
from ..settings.pairs import PAIR_COLUMNS, SIDES, Pairs, TriggerMatch
from ..stats import Array
from .branches import Branches, Column
from .columns import Columns


class PairColumns(Columns):
    """The candidates are the ordered pairs, so each object is once the tag and once the probe."""

    pairs: Pairs

    def __init__(self, branches: Branches, define: Mapping[str, Quantity], pairs: Pairs) -> None:
        super().__init__(branches, define)
        self.pairs = pairs
        objects = self._numbered(pairs.collection)
        both = ak.cartesian(dict.fromkeys(SIDES, objects))
        both = both[both.tag != both.probe]
        self.counts = ak.to_numpy(ak.num(both))
        self.event = np.repeat(np.arange(self.n_events), self.counts)
        self.index = {side: ak.to_numpy(ak.flatten(both[side])) for side in SIDES}
        self.size = len(self.event)

    def spread(self, column: Column, name: str) -> Column:
        return super().spread(column, name)[self.event]

    def read(self, name: str, indexed: bool) -> Column:
        side, _, field = name.partition("_")
        if name in PAIR_COLUMNS:
            return self._of_pair(name)
        if side not in SIDES:
            return super().read(name, indexed)
        if field in self.pairs.matches:
            matched = self.once(("match", field), lambda: self._matched(self.pairs.matches[field]))
            return matched[self.index[side]]
        return self._flat(self.pairs.collection, field)[self.index[side]]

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
        own = self.pairs.collection
        tag, probe = (self._vectors(own, self.index[s], massive=own != "Photon") for s in SIDES)
        if name == "pair_delta_r":
            return tag.deltaR(probe)
        return (tag + probe).mass if name == "pair_mass" else (tag + probe).pt

    def _matched(self, match: TriggerMatch) -> Array:
        """For each object, whether a suitable trigger object is near it."""
        collection = self.pairs.collection
        combinations = ak.cartesian([self._numbered(x) for x in (collection, "TrigObj")])
        own, online = (ak.to_numpy(side) for side in ak.unzip(ak.flatten(combinations)))
        bits = np.uint64(sum(1 << bit for bit in set(match.bits)))
        kind, pt, fired = (self._flat("TrigObj", field) for field in ("id", "pt", "filterBits"))
        of_its_kind = (np.abs(kind) == self.pairs.trigger_id(match)) & (pt > match.min_pt)
        suitable = (of_its_kind & (fired.astype(np.uint64) & bits == bits))[online]
        own, online = own[suitable], online[suitable]
        distance = self._vectors(collection, own).deltaR(self._vectors("TrigObj", online))
        matched = np.zeros(len(self._flat(collection, "pt")), bool)
        matched[own[distance < match.delta_r]] = True
        return matched
