"""A photon BDT for barrel and endcap, checked on Z -> ee probes whose data is 1% wider in sieie."""

import hist
import numpy as np

import coffea_tistos as ct

rng = np.random.default_rng(1)


def showers(n, *, fake, pileup=30, stretch=1.0):
    eta = rng.uniform(-2.5, 2.5, n) if not fake else rng.triangular(-4, 0, 4, n).clip(-2.49, 2.49)
    endcap, vertices = np.abs(eta) > 1.5, rng.poisson(pileup, n)
    width = rng.lognormal(0.18 * fake, 0.06 + 0.1 * fake, n)
    return {
        "event": rng.permutation(10 * n)[:n],
        "eta": eta,
        "pt": 20 + rng.exponential(18 if fake else 25, n),
        "nPV": vertices,
        "sieie": stretch * np.where(endcap, 0.0102, 0.0092) * width,
        "r9": 1 - rng.gamma(1.5, 0.05 + 0.04 * fake, n) * width,
        "preshower": np.where(endcap, rng.gamma(4 + 2 * fake, 1, n), 0),
        "charged_iso": rng.exponential(0.4 + 2.0 * fake, n),
        "photon_iso": rng.gamma(1 + vertices / 20 + 1.5 * fake, 0.8, n),
        "mass": rng.uniform(60, 120, n) if fake else rng.normal(91, 2.5, n),
    }


probes, fakes = showers(80_000, fake=False, pileup=33, stretch=1.01), showers(20_000, fake=True)
shape, isolation = ["sieie", "r9"], ["charged_iso", "photon_iso"]

training = ct.Training(
    title="Photon identification",
    style="CMS",
    signal=showers(30_000, fake=False),
    background=showers(30_000, fake=True),
    event_id="event",
    preselection="r9 > 0.5",
    variables=shape + isolation,
    categories={
        "barrel": "abs(eta) <= 1.5",
        "endcap": {"cut": "abs(eta) > 1.5", "variables": [*shape, *isolation, "preshower"]},
    },
    variable_sets={"shower shape": shape, "isolation": isolation},
    reweight=hist.axis.Regular(10, 0, 2.5, name="abs(eta)"),
    references={"cuts": "sieie < 0.011 && charged_iso < 1.2"},
    mass="mass",
    against=[
        hist.axis.Variable([10, 25, 30, 35, 60], name="nPV"),
        hist.axis.Variable([20, 30, 45, 70, 150], name="pt", label="pT [GeV]"),
        hist.axis.Regular(10, -2.5, 2.5, name="eta"),
    ],
    control=ct.Control(
        data={name: np.concatenate([probes[name], fakes[name]]) for name in probes},
        simulation=showers(150_000, fake=False),
        background=ct.Sidebands("mass", signal=(80, 102), sidebands=[(60, 78), (104, 120)]),
        pileup=hist.axis.Integer(10, 60, name="nPV"),
        rescale="sieie",
        fit_shift=False,
    ),
)
outcome = training.run("photon-identification")
print(outcome)
found = outcome.agreement.rescalings["sieie"]
print(f"sieie in data is {found.scale:.4f} +- {found.scale_error:.4f} times that in simulation")
