"""Sets of inputs, compared for several decay modes that each have their own samples and inputs."""

import numpy as np

import coffea_tistos as ct

rng = np.random.default_rng(1)
MODES = {"Bu2JpsiK": 3, "Bd2JpsiKst": 4, "Bs2JpsiPhi": 4, "Lb2JpsipK": 4}


def candidates(n, tracks, *, signal):
    flight = rng.exponential(6 if signal else 1.5, n)
    columns = {
        "eventNumber": rng.integers(10**9, size=n),
        "FDCHI2": (flight * rng.lognormal(1, 0.5, n)) ** 2,
        "DIRA": np.cos(rng.rayleigh(0.01 if signal else 0.02, n) / np.sqrt(1 + flight)),
        "VCHI2": rng.chisquare(2 * tracks - 3, n) * (1 if signal else 1.5),
        "PT": rng.gamma(3 if signal else 2.3, 2000, n),
    }
    return columns | {f"IPCHI2_{i}": (flight * rng.rayleigh(1, n)) ** 2 + 4 for i in range(tracks)}


def category(tracks):
    vertex, impact = ["log(FDCHI2)", "acos(DIRA)", "VCHI2"], [f"IPCHI2_{i}" for i in range(tracks)]
    return {
        "signal": candidates(6000, tracks, signal=True),
        "background": candidates(6000, tracks, signal=False),
        "variable_sets": {"vertex": vertex, "vertex and pT": [*vertex, "PT"], "tracks": impact},
    }


training = ct.Training(
    categories={mode: category(tracks) for mode, tracks in MODES.items()},
    event_id="eventNumber",
    xgboost={"max_depth": 3, "learning_rate": 0.15},
)
print(training.run("variable-scan"))
