"""Samples whose true efficiencies are known: B+ -> J/psi K+ like candidates, and probes at the Z.

TIS and TOS are independent at fixed pT, but both rise with it, as in real data.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import hist
import numpy as np

from .background import Sidebands
from .files import PathLike, atomic
from .settings import Axis, Model, TisTos
from .stats import Array

MASS_RANGE, PT_RANGE, ETA_RANGE = (5100.0, 5500.0), (2000.0, 25000.0), (2.0, 5.0)
LINE, OTHER_LINE = "Hlt1TrackMVA", "Hlt1TwoTrackMVA"
TREE = "Tuple/DecayTree"

TRIGGER = TisTos("B", tos=LINE, tis=[LINE, OTHER_LINE])
_PT_EDGES = 1000 * np.array([2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 25])
AXES = (
    hist.axis.Variable(_PT_EDGES, name="B_PT", label="B pT [MeV]"),
    hist.axis.Variable([2, 2.7, 3.1, 3.5, 4, 5], name="B_ETA", label="B η"),
)
SIDEBANDS = Sidebands("B_M", signal=(5230, 5330), sidebands=[(5150, 5215), (5345, 5410)])
_PEAK = {"function": "Gaussian", "parameters": {"mean": [5279, 5260, 5300], "sigma": [10, 4, 30]}}
_SLOPE = {"function": "Exponential", "parameters": {"slope": [-0.001, -0.02, 0.02]}}
_COMPONENTS = {"signal": _PEAK, "background": _SLOPE}
MODEL = Model(variable="B_M", range=MASS_RANGE, label="B mass [MeV]", components=_COMPONENTS)


@dataclass(frozen=True)
class Toy:
    purity: float = 0.6
    floor: float = 0.0  # the TOS efficiency far below the turn-on
    plateau: float = 0.9  # and far above it
    threshold: float = 0.0  # the pT below which TOS never happens
    neither: float = 0.0  # the chance that the line fires without TIS or TOS
    slope: float = -0.001  # the background is exp(slope * m)
    linear: bool = False  # or the straight line with that slope at its centre
    drift: float = 0.0  # the relative change of resolution and slope for each factor e in pT
    failing_width: float = 1.0  # of the peak without TOS, relative to that with it
    peaking: float = 0.0  # the share of the background that lies in a peak at 5200 MeV

    def chances(self, pt: Array, eta: Array) -> tuple[Array, Array, Array]:
        """For signal: of TOS, of TIS on the same line, and of TIS on the other line."""
        turn_on = 1 / (1 + np.exp((4500 + 200 * (eta - 3.5) - pt) / 1900))
        tos = (self.floor + (self.plateau - self.floor) * turn_on) * (pt >= self.threshold)
        rise = np.tanh(pt / 12000)
        return tos, 0.08 + 0.14 * rise, 0.06 + 0.10 * rise

    def generate(self, n: int, seed: int | Sequence[int] = 0) -> dict[str, Array]:
        """The branches of an ntuple that also keeps the candidates that did not fire."""
        rng = np.random.default_rng(seed)
        is_signal = rng.random(n) < self.purity
        pt = _spectrum(rng.random(n), np.where(is_signal, 1.0, 1.6))
        eta = rng.uniform(*ETA_RANGE, n)
        chance_tos, *chances_tis = self.chances(pt, eta)
        tos = rng.random(n) < chance_tos * np.where(is_signal, 1, 0.55)
        tis, other_tis = (rng.random(n) < p * np.where(is_signal, 1, 1.4) for p in chances_tis)
        other_tos = rng.random(n) < 0.6 * chance_tos

        change = 1 + self.drift * np.log(pt / 6000)
        peak = rng.normal(5279.4, 11 * change * np.where(tos, 1, self.failing_width))
        smooth = self._background(rng.random(n), self.slope * change)
        background = np.where(rng.random(n) < self.peaking, rng.normal(5200, 18, n), smooth)
        return {
            "B_M": np.where(is_signal, peak, background),
            "B_PT": pt,
            "B_ETA": eta,
            "nPVs": (1 + rng.poisson(1.5, n)).astype(np.int32),
            "isSignal": is_signal,
            f"B_{LINE}Decision_TOS": tos,
            f"B_{LINE}Decision_TIS": tis,
            f"{LINE}Decision": tos | tis | (rng.random(n) < self.neither),
            f"B_{OTHER_LINE}Decision_TOS": other_tos,
            f"B_{OTHER_LINE}Decision_TIS": other_tis,
            f"{OTHER_LINE}Decision": other_tos | other_tis,
        }

    def _background(self, uniform: Array, slope: Array) -> Array:
        width = MASS_RANGE[1] - MASS_RANGE[0]
        tilt = slope * width
        if self.linear:
            root = np.sqrt((1 - tilt / 2) ** 2 + 2 * tilt * uniform)
            return MASS_RANGE[0] + width * 2 * uniform / (1 - tilt / 2 + root)
        return MASS_RANGE[0] + width * np.log1p(uniform * np.expm1(tilt)) / tilt

    def efficiencies(self, pt: Array, eta: Array) -> dict[str, Array]:
        """The true efficiencies of `TRIGGER` at a point."""
        tos, tis, other_tis = self.chances(pt, eta)
        trig = 1 - (1 - tos) * (1 - tis) * (1 - self.neither)
        return {"tos": tos, "tis": 1 - (1 - tis) * (1 - other_tis), "trig": trig}

    def truth(self, axes: Sequence[Axis] = AXES) -> dict[str, dict[str, Array]]:
        """Their averages over the "bins" of pT x eta, over each axis by name, and in "total"."""
        steps = [(np.arange(n) + 0.5) / n for n in (20_000, 60)]
        pt, eta = (x.ravel() for x in np.meshgrid(_spectrum(steps[0], 1.0), 2 + 3 * steps[1]))
        edges = [axis.edges for axis in axes]
        selected = np.histogram2d(pt, eta, edges)[0]
        views = {"bins": (), axes[0].name: (1,), axes[1].name: (0,), "total": (0, 1)}
        found = {}
        for kind, chance in self.efficiencies(pt, eta).items():
            passed = np.histogram2d(pt, eta, edges, weights=chance)[0]
            found[kind] = {name: passed.sum(x) / selected.sum(x) for name, x in views.items()}
        return found


def _spectrum(uniform: Array, softness: Array | float) -> Array:
    """A Weibull distribution, cut to the range of pT."""
    scale, power = 5600 / softness, 1.4
    within = -np.expm1(-(((PT_RANGE[1] - PT_RANGE[0]) / scale) ** power))
    return PT_RANGE[0] + scale * (-np.log1p(-uniform * within)) ** (1 / power)


def z_probes(size: int, seed: int = 0, *, simulated: bool = False) -> dict[str, Array]:
    """Z -> ee like probes. Those that radiate lose mass and pT, and fail more often.

    Data have a worse resolution, a scale factor of 0.96, and background of both charges.
    """
    rng, n_fake = np.random.default_rng([seed, simulated]), 0 if simulated else size // 3
    eta, is_signal = rng.uniform(-2.5, 2.5, size + n_fake), np.arange(size + n_fake) < size
    kept = 1 - (rng.random(size) < 0.2) * 0.6 * 0.02 ** rng.random(size)
    pt = kept * np.maximum(46 * np.sqrt(1 - rng.random(size) ** 2) + rng.normal(0, 7, size), 5)
    resolution = np.where(abs(eta[:size]) < 1.5, 0.018, 0.03) * (1 if simulated else 1.15)
    mass = (91.19 + 1.25 * rng.standard_cauchy(size)) * np.sqrt(kept) * rng.normal(1, resolution)
    chance = (0.93 - 0.4 * np.exp(-pt / 15)) * np.where(kept < 0.93, 0.4, 1)
    fake_pt = 10 + rng.exponential(15, n_fake)
    fake_mass = rng.normal(48 + 0.4 * np.minimum(fake_pt, 50), 12) + rng.exponential(25, n_fake)
    chance = np.append(chance * (1 if simulated else 0.96), np.full(n_fake, 0.1))
    return {
        "mass": np.append(mass, fake_mass),
        "pt": np.append(pt, fake_pt),
        "eta": eta,
        "passes": rng.random(len(eta)) < chance,
        "sameSign": ~is_signal & (rng.random(len(eta)) < 0.5),
        "isSignal": is_signal,
        "nPV": rng.poisson(30, len(eta)),
    }


def write_tree(path: PathLike, branches: dict[str, Array], tree: str = TREE) -> None:
    import uproot

    with atomic(path) as scratch, uproot.recreate(scratch) as file:
        written = file.mktree(tree, {name: column.dtype for name, column in branches.items()})
        for start in range(0, len(next(iter(branches.values()))), 100_000):
            written.extend({name: own[start : start + 100_000] for name, own in branches.items()})
