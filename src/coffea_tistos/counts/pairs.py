"""The columns of tags and probes: pairs from collections, or the particles of a flat entry."""

from collections.abc import Mapping

import awkward as ak
import numpy as np

from ..settings import Quantity
from ..settings.pairs import PAIR_COLUMNS, SIDES, GenMatch, Pairs, Particles, TriggerMatch
from ..stats import Array, with_each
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
        tags, probes = (self._lengths(own) for own in self.collections.values())
        event = np.arange(self.n_events).repeat(tags)
        is_one = self.collections["probe"] == pairs.collection
        tag, probe = with_each(event, probes, others=is_one)
        self.counts, self.event = tags * (probes - is_one), event.take(tag)
        self.index, self.size = {"tag": tag, "probe": probe}, len(tag)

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
            return self.once(key, lambda: self._matched(match, side)).take(self.index[side])
        return self._flat(self.collections[side], field).take(self.index[side])

    def _objects(self, side: str) -> Column:
        """With all their fields and methods, for a function."""
        objects = self.branches.shown(lambda _: None)[self.collections[side]]
        local = ak.to_numpy(ak.flatten(ak.local_index(objects)))[self.index[side]]
        return ak.flatten(objects[ak.unflatten(local, self.counts)])

    def _flat(self, collection: str, field: str) -> Array:
        name = f"{collection}_{field}"
        return self.once(("flat", name), lambda: ak.to_numpy(ak.flatten(self.branches[name])))

    def _lengths(self, collection: str) -> Array:
        return self.once(
            ("lengths", collection), lambda: ak.to_numpy(ak.num(self.branches[f"{collection}_pt"]))
        )

    def _of_pair(self, name: str) -> Array:
        """In these forms nothing cancels, so the stored precision is enough."""

        def both(field: str) -> list[Array]:
            return [
                self._flat(own, field).take(self.index[side])
                for side, own in self.collections.items()
            ]

        (pt_1, pt_2), (eta_1, eta_2), turn = both("pt"), both("eta"), np.subtract(*both("phi"))
        if name == "pair_delta_r":
            return _distance(eta_1 - eta_2, turn)
        if name == "pair_pt":
            return np.sqrt((pt_1 - pt_2) ** 2 + 4 * pt_1 * pt_2 * np.cos(turn / 2) ** 2)
        square = 4 * pt_1 * pt_2 * (np.sinh((eta_1 - eta_2) / 2) ** 2 + np.sin(turn / 2) ** 2)
        masses = [self._flat(own, "mass") for own in self.collections.values() if own != "Photon"]
        if any(own.any() for own in masses):
            (m_1, p_1, k_1), (m_2, p_2, k_2) = map(self._energies, SIDES)
            square = square + m_1 + m_2 + 2 * (k_1 * (p_2 + k_2) + k_2 * p_1)
        return np.sqrt(square.clip(0))

    def _energies(self, side: str) -> list[Array]:
        """Its squared mass, its momentum, and its energy less that."""
        own = self.collections[side]

        def compute() -> list[Array]:
            p = self._flat(own, "pt") * np.cosh(self._flat(own, "eta"))
            mass = 0 * p if own == "Photon" else self._flat(own, "mass")
            square = mass * abs(mass)  # NanoAOD's can be negative
            return [square, p, square / (np.sqrt(abs(p * p + square)) + p + 1e-30)]

        return [part.take(self.index[side]) for part in self.once(("energies", own), compute)]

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
        rows = np.flatnonzero(suitable)
        event = np.arange(self.n_events).repeat(self._lengths(others)).take(rows)
        other, own = with_each(event, self._lengths(collection))
        eta, phi = (
            (self._flat(collection, x), self._flat(others, x).take(rows)) for x in ("eta", "phi")
        )
        near = np.flatnonzero(abs(gap := eta[0].take(own) - eta[1].take(other)) < match.delta_r)
        own, other = own.take(near), other.take(near)
        gaps = gap.take(near), phi[0].take(own) - phi[1].take(other)
        matched = np.zeros(len(self._flat(collection, "pt")), bool)
        matched[own.take(np.flatnonzero(_distance(*gaps) < match.delta_r))] = True
        return matched


def _distance(eta: Array, phi: Array) -> Array:
    """Delta R, from the two differences."""
    phi = np.pi - abs(np.pi - abs(phi))
    return np.sqrt(eta * eta + phi * phi)
