"""Coverage and bias of averages, ratios of averages, and turn-on parameters, over many toys."""

import argparse
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import hist
import numpy as np
from scipy.special import expit, ndtr

import coffea_tistos as ct
from coffea_tistos import toys

MUON_EDGES = [0, 400, *range(600, 2400, 100), 2600, 3000, np.inf]
MUONS = ct.Measurement(
    candidates=["L1", "L2"],
    trigger=ct.TisTos("B", tis="L0Global", tos="L0Muon", tos_particles="probe", trig=False),
    axes=hist.axis.Variable(MUON_EDGES, name="probe_PT"),
    background=toys.SIDEBANDS,
)
TRUE_CURVE = {"plateau": 0.93, "threshold": 26.0, "width": 2.5}
CURVE_EDGES = [15, 20, 22, 24, 26, 28, 31, 35, 45, 70, 150]


def found(estimate, truth):
    return [float(own) for own in (estimate.value, estimate.low, estimate.high, truth)]


@cache
def modes():
    return [toys.lepton_pairs(40_000, rare=rare, simulated=True) for rare in (True, False)]


def two_legs(seed):
    """Both muons fill one map, which is applied to both muons of two modes."""
    result = MUONS.estimate(MUONS.fill(toys.lepton_pairs(30_000, seed)))
    how = {"particles": ["L1", "L2"], "combine": "any"}
    rare, control = (ct.apply_map(result.tos, own, **how).average for own in modes())
    truths = [own["chance_in_data"].mean() for own in modes()]
    return {
        "Average of either muon": found(rare, truths[0]),
        "Its ratio to the control mode": found(rare / control, truths[0] / truths[1]),
    }


def sparse_bins(seed):
    """50 bins of 200 tagged signal at 30% purity, in which each ratio is biased."""
    rng, truth = np.random.default_rng(seed), np.linspace(0.3, 0.9, 50)
    x = rng.integers(50, size=rng.poisson(50 * 200 / 0.3))
    is_signal = rng.random(len(x)) < 0.3
    mass = np.where(is_signal, rng.normal(0, 0.2, len(x)), rng.uniform(-2, 2, len(x)))
    passes = rng.random(len(x)) < np.where(is_signal, truth[x], 0.2)
    own = ct.Measurement(
        trigger=ct.PassFail("passes"),
        axes=hist.axis.Integer(0, 50, name="x"),
        background=ct.Sidebands("mass", signal=(-1, 1), sidebands=[(-2, -1), (1, 2)]),
    )
    bins = own.estimate(own.fill({"x": x, "mass": mass, "passes": passes})).passing
    spectra = np.linspace(1, 2, 50), np.ones(50)
    (a, b), (true_a, true_b) = map(bins.average, spectra), (s @ truth / s.sum() for s in spectra)
    return {
        "Average over 50 noisy bins": found(a, true_a),
        "Ratio of two such averages": found(a / b, true_a / true_b),
    }


def turn_on(seed, curve="erf", purity=1.0):
    """A steeply falling spectrum, in bins as wide as the rise."""
    rng = np.random.default_rng([seed, round(100 * purity)])
    pt = 15 * (1 - rng.random(n := round(8000 / purity))) ** (-1 / 2.5)
    is_signal, (plateau, threshold, width) = rng.random(n) < purity, TRUE_CURVE.values()
    chance = plateau * {"erf": ndtr, "logistic": expit}[curve]((pt - threshold) / width)
    mass = np.where(is_signal, rng.normal(0, 0.2, n), rng.uniform(-3, 3, n))
    sidebands = ct.Sidebands("mass", signal=(-1, 1), sidebands=[(-3, -1), (1, 3)])
    own = ct.Measurement(
        trigger=ct.PassFail("passes"),
        axes=hist.axis.Variable(CURVE_EDGES, name="pt"),
        background=sidebands if purity < 1 else ct.Count(),
    )
    events = {"pt": pt, "mass": mass, "passes": rng.random(n) < np.where(is_signal, chance, 0.2)}
    fitted = ct.fit_turn_on(own.estimate(own.fill(events)).passing, curve).estimate
    return {
        f"{curve} {name}, {purity:.0%} purity": found(fitted[i], truth)
        for i, (name, truth) in enumerate(TRUE_CURVE.items())
    }


CASES = (
    two_legs,
    sparse_bins,
    turn_on,
    partial(turn_on, purity=0.5),
    partial(turn_on, curve="logistic"),
)


def scores(results):
    """The coverage, and the bias in units of the scatter."""
    rows = defaultdict(list)
    for name, numbers in (item for toy in results for item in toy.items()):
        rows[name].append(numbers)
    for name, own in rows.items():
        value, low, high, truth = np.transpose(own)
        yield name, ((low <= truth) & (truth <= high)).mean(), (value - truth).mean() / value.std()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--toys", type=int, default=1000)
    seeds = range(1, parser.parse_args().toys + 1)
    print("| Quantity | Coverage | Bias / sigma |\n|---|---|---|")
    with ProcessPoolExecutor() as pool:
        for case in CASES:
            for name, covered, bias in scores(pool.map(case, seeds, chunksize=25)):
                print(f"| {name} | {covered:.1%} | {bias:+.2f} |", flush=True)
