"""Coverage on decays whose mass shapes no fit function describes.

The generators are in the folder `shared/toys` beside the checkout. Each toy has its own data and
simulation. The truth is the true signal's efficiency within the fit range, in a large sample.
"""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import hist
import numpy as np
from line_shapes import CMS_SHAPE, distances, model_of, tabulate

import coffea_tistos as ct

sys.path.append(str(Path(__file__).parents[2] / "shared/toys"))


def z_to_ee(seed, simulated, size=300_000):
    from z_to_ee import zee

    return zee(size, [seed, simulated], not simulated)


def b_to_kee(seed, simulated, size=60_000):
    from b_to_kll import sample

    events = sample([seed, simulated], size, "ee", simulated, filtered=False)
    return events | {"isSignal": events["B_BKGCAT"] == 0}


def partly_reconstructed(seed, size=20_000):
    from b_to_kll import part

    return part(np.random.default_rng([seed, 2]), size, "ee", "prc", True, 2018)


@dataclass(frozen=True, eq=False)
class Decay:
    generate: Callable
    measurement: ct.Measurement
    controls: Mapping[str, Callable] = field(default_factory=dict)

    @property
    def pure(self):
        return self.measurement.replace(cuts=[*self.measurement.cuts, "isSignal"])

    def efficiency(self, seed):
        fill, needs = self.measurement.fill, self.measurement.background.needs
        samples = {"controls": {name: fill(make(seed)) for name, make in self.controls.items()}}
        if needs.takes_reference or "simulation" in needs.samples:
            samples["simulation"] = self.pure.fill(self.generate(seed, True))
        result = self.measurement.estimate(fill(self.generate(seed, False)), **samples)
        return next(iter(result.values()))

    def truth(self, n_toys):
        needs = self.measurement.background.needs
        pure = self.pure.replace(background=ct.Count(needs.variable, window=needs.span))
        counts = sum(pure.fill(self.generate(10**6 + i, False)) for i in range(n_toys))
        return next(iter(pure.estimate(counts).values())).value


def z_in(*axes):
    template = {"function": "Template", "parameters": {"shift": [0, -5, 5], "s": [0.9, 0.1, 5]}}
    return ct.Measurement(
        trigger=ct.PassFail("ok"),
        axes=[hist.axis.Variable([10, 20, 35, 50, 200], name="pt"), *axes],
        background=ct.FitAndCount(model_of(template, CMS_SHAPE)),
    )


def b_with(signal, **options):
    rest = {
        "combinatorial": {"function": "Exponential", "parameters": {"c": [-0.002, -0.02, 0]}},
        "partial": {"function": "Template", "control": "partial"},
    }
    model = ct.Model(variable="B_M", range=(4600, 6000), components={"signal": signal} | rest)
    return ct.FitAndCount(model, **options)


def crystal_ball(sigma, right):
    core = {"mean": [5270, 5200, 5330], "sigma": [sigma, 10, 120]}
    tails = {"aL": [0.5, 0.05, 3], "nL": [8, 1, 50], "aR": right, "nR": 10}
    return {"function": "CrystalBall", "parameters": core | tails}


ETA = [-2.5, -2, -1.566, -1.444, -0.8, 0, 0.8, 1.444, 1.566, 2, 2.5]
B_TO_KEE = ct.Measurement(
    trigger=ct.TisTos("B", tos="L0Electron", tis="L0Global", trig=False),
    axes=hist.axis.Variable([0, 4000, 6000, 9000, 40_000], name="B_PT"),
)
B_TEMPLATE = {"function": "Template", "parameters": {"shift": [0, -50, 50], "s": [20, 2, 80]}}
BY_BREM = {
    0: b_with(crystal_ball(25, 4), fix=["aL", "nL"]),
    1: b_with(crystal_ball(50, [1.3, 0.3, 4]), fix=["aL", "nL", "aR"]),
    2: b_with(crystal_ball(70, [1.0, 0.3, 4]), fix=["aL", "nL", "aR"]),
}
PARTIAL = {"partial": partly_reconstructed}
DECAYS = {
    "Z → ee, templates, 8 bins": Decay(
        z_to_ee, z_in(hist.axis.Variable([0, 1.48, 2.5], name="abs(eta)"))
    ),
    "Z → ee, templates, 40 bins": Decay(z_to_ee, z_in(hist.axis.Variable(ETA, name="eta"))),
    "B → Kee, templates": Decay(b_to_kee, B_TO_KEE.replace(background=b_with(B_TEMPLATE)), PARTIAL),
    "B → Kee with one photon, a free Crystal Ball": Decay(
        b_to_kee,
        B_TO_KEE.replace(cuts="brem == 1", background=b_with(crystal_ball(50, [1.3, 0.3, 4]))),
        PARTIAL,
    ),
    "B → Kee in three categories, tails from simulation": Decay(
        b_to_kee, B_TO_KEE.replace(background=ct.Categories("brem", BY_BREM)), PARTIAL
    ),
}


@cache
def truth_of(name):
    return DECAYS[name].truth(100)


def trials(name, seeds):
    return distances([DECAYS[name].efficiency(seed) for seed in seeds], truth_of(name))


if __name__ == "__main__":
    tabulate(__doc__, DECAYS, trials)
