"""A flat tree of tag-and-probe pairs."""

import numpy as np

from ..stats import Array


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
