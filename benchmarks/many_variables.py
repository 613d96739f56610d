"""The plain and the adjusted TISTOS estimator, where seven variables drive both TIS and TOS."""

import os
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context

import numpy as np
from harness import Bench, row
from line_shapes import distances
from scipy.special import expit

import coffea_tistos as ct
from coffea_tistos import toys

OTHERS = ["nTracks", "nPVs", "B_TAU", "isolation", "polarity"]
MEASUREMENT = ct.Measurement(
    trigger=ct.TisTos("B", tos="Hlt1TrackMVA", tis="Hlt1TrackMVA", trig=False),
    axes=toys.AXES,
    background=toys.SIDEBANDS,
    adjust_for=OTHERS,
)
SIZES = {10_000: 600, 100_000: 300, 1_000_000: 100, 10_000_000: 20}  # and the number of toys
DECAYS = {"B → Kee, L0": ("L0Electron", False), "B → Kee, Hlt1 after L0": ("Hlt1TrackMVA", True)}


def generate(size, seed, purity=0.6):
    """Occupancy hurts TOS more at low pT, and one of its lines has a threshold in lifetime."""
    rng = np.random.default_rng([seed, size])
    is_signal = rng.random(size) < purity
    pt = 2000 + rng.gamma(1.8, np.where(is_signal, 2800, 1800))
    eta, tau = rng.uniform(2, 5, size), rng.exponential(np.where(is_signal, 1.5, 0.8))
    pvs = 1 + rng.poisson(1.6, size)
    tracks = rng.gamma(4 + 2 * pvs, np.where(is_signal, 18, 22))
    isolation, polarity = rng.beta(2 + tracks / 150, 4), rng.choice([-1, 1], size)
    hard, busy = np.log(pt / 6000), np.log(tracks / 160)
    turn_on = expit(0.9 + 1.8 * hard - 0.9 * busy + 0.8 * hard * busy - 2 * (isolation - 0.4))
    tos = (
        turn_on
        * np.where(tau > 0.3, 1, 0.35)
        * (1 - 0.4 * np.exp(-tau))
        * (0.93 + 0.03 * polarity * (eta - 3.5))
    )
    rest = -1.3 + 0.6 * hard + 0.7 * busy + 0.1 * pvs + 0.3 * hard * busy + 0.15 * np.tanh(tau - 1)
    tis = expit(rest + 1.2 * (isolation - 0.4) - 0.1 * (eta - 3.5) ** 2 + 0.05 * polarity)
    fired = [rng.random(size) < p * np.where(is_signal, 1, k) for p, k in ((tis, 1.3), (tos, 0.5))]
    mass = np.where(is_signal, rng.normal(5279.4, 11, size), rng.uniform(*toys.MASS_RANGE, size))
    return {
        "B_M": mass,
        "B_PT": pt,
        "B_ETA": eta,
        "isSignal": is_signal,
        "chance": tos,
        **dict(zip(OTHERS, (tracks.astype("i4"), pvs, tau, isolation, polarity), strict=True)),
        **{f"B_Hlt1TrackMVADecision_{r}": f for r, f in zip(("TIS", "TOS"), fired, strict=True)},
    }


@cache
def truth():
    """The TOS efficiency in the bins, and in total."""
    sums = 0
    for seed in range(10):
        events = generate(2_000_000, 10**6 + seed, purity=1)
        where = events["B_PT"], events["B_ETA"], [axis.edges for axis in toys.AXES]
        sums += np.array([np.histogram2d(*where, weights=w)[0] for w in (events["chance"], None)])
    return sums[0] / sums[1], sums[0].sum() / sums[1].sum()


def result_of(size, seed, measurement=MEASUREMENT):
    """A large sample comes in chunks. The first has as many as are ever learned from."""
    n = max(size // 2_000_000, 1)
    first = generate(size // n, seed * n)
    learned = measurement.learn(first)
    others = (learned.fill(generate(size // n, seed * n + i)) for i in range(1, n))
    return learned.estimate(sum(others, learned.fill(first)))


def b_to_kee(seed, line, filtered):
    """The sample, cut to what its ntuple would hold, and the measurement."""
    from decays import b_to_kee

    events = b_to_kee(seed, False, 200_000)
    tis = {"L0Electron": "L0Global", "Hlt1TrackMVA": "Hlt1Phys"}[line]
    measurement = ct.Measurement(
        trigger=ct.TisTos("B", tos=line, tis=tis, trig=False),
        axes={"name": "B_PT", "edges": [0, 6000, 9000, 1e5]},
        cuts=["isSignal", *["B_L0Global_Dec"] * filtered],
        adjust_for=["L1_PT", "L2_PT", "K_PT", "B_ETA", "nTracks", "brem"],
    )
    return events, measurement


@cache
def truth_of(case):
    if case in SIZES:
        return truth()
    each = (b_to_kee(10**6 + seed, *DECAYS[case]) for seed in range(40))
    counts = sum(own.replace(adjust_for=()).fill(events) for events, own in each)
    found = ct.closure(counts)
    return found.true_bins["tos"], found.true_total["tos"]


def trial(case, seed):
    if case in SIZES:
        result = result_of(case, seed)
    else:
        events, measurement = b_to_kee(seed, *DECAYS[case])
        result = measurement.estimate(measurement.learn(events).fill(events))
    bins, total = truth_of(case)
    return [
        (distances([own.tos], bins)[1], own.tos.total.value - total, own.tos.total.error)
        for own in (result.plain, result)
    ]


if __name__ == "__main__":
    bench = Bench(__doc__, fraction=1.0)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    row("Sample", "Toys", "", "Bias, points", "Error", "Total covers", "Bins cover")
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        for case, most in (SIZES | dict.fromkeys(DECAYS, 100)).items():
            if not bench.wants(title := case if case in DECAYS else f"{case:,} candidates"):
                continue
            n = round(most * bench.options.fraction)
            found = zip(*pool.map(trial, [case] * n, range(n), chunksize=2), strict=True)
            for name, own in zip(("plain", "adjusted"), found, strict=True):
                pulls, miss, error = map(np.array, zip(*own, strict=True))
                covered = np.mean(abs(miss) < error), np.mean(abs(pulls[np.isfinite(pulls)]) < 1)
                sizes = f"{100 * miss.mean():+.2f}", f"{100 * error.mean():.2f}"
                row(title, n, name, *sizes, *(f"{share:.0%}" for share in covered))
