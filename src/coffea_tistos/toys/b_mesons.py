"""B+ -> J/psi K+ like candidates.

TIS and TOS are independent at fixed pT, but both rise with it, as in real data.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import hist
import numpy as np

from ..background import Sidebands
from ..settings import Axis, Model, TisTos
from ..stats import Array

MASS_RANGE, PT_RANGE, ETA_RANGE = (5100.0, 5500.0), (2000.0, 25000.0), (2.0, 5.0)
LINE, OTHER_LINE = "Hlt1TrackMVA", "Hlt1TwoTrackMVA"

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


def lepton_pairs(
    size: int, seed: int = 0, *, rare: bool = False, simulated: bool = False
) -> dict[str, Array]:
    """B+ -> K+ mu mu, through the J/psi or as the `rare` decay, with Run 2's names for L0.

    Data have background, and only the events that passed L0. `chance_in_data` is a candidate's
    true chance that either muon fires there.
    """
    rng = np.random.default_rng([seed, rare, simulated])
    is_signal = rng.random(size) < (1 if simulated else 0.7)
    pt = 400 + rng.gamma(2.5, np.where(is_signal, 2200, 1500))
    pair_mass = 1000 * np.sqrt(rng.uniform(1.1, 6, size)) if rare else 3097
    share, pair_pt = (
        rng.uniform(0.02, 0.98, size),
        pt * rng.uniform((pair_mass / 5279) ** 2, 1, size),
    )
    across = pair_mass * np.sqrt(share * (1 - share)) * np.exp(2j * np.pi * rng.random(size))
    muons = abs(np.array([share * pair_pt + across, (1 - share) * pair_pt - across]))
    in_data, in_simulation = (
        plateau / (1 + np.exp((threshold - muons) / 230))
        for plateau, threshold in ((0.87, 1550), (0.92, 1420))
    )
    fires = rng.random((2, size)) < (in_simulation if simulated else in_data) * np.where(
        is_signal, 1, 0.6
    )
    by_others = rng.random(size) < 0.2 + 0.15 * np.tanh(pt / 15_000)
    columns = {
        "B_M": np.where(is_signal, rng.normal(5279.4, 14, size), rng.uniform(*MASS_RANGE, size)),
        "B_PT": pt,
        "isSignal": is_signal,
        "chance_in_data": 1 - (1 - in_data).prod(axis=0),
        "B_L0Global_TIS": by_others,
        "B_L0Global_Dec": by_others | fires.any(axis=0),
    }
    for name, own, fired in zip(("L1", "L2"), muons, fires, strict=True):
        columns |= {f"{name}_PT": own, f"{name}_L0MuonDecision_TOS": fired}
    return {name: own[columns["B_L0Global_Dec"] | simulated] for name, own in columns.items()}
