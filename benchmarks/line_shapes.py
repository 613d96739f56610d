"""Coverage of tag and probe at the Z, where passing and failing peaks differ.

The toys are drawn with NumPy from densities of their own, and not from the package's shapes.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context

import hist
import numpy as np
from harness import Bench, row
from scipy.special import erfc

import coffea_tistos as ct
from coffea_tistos.files import slug

MASS = np.linspace(60, 120, 6001)
_CORE = {"mean": [91, 85, 95], "sigma": [2, 0.5, 6], "aL": [1, 0.1, 5], "nL": [2, 0.5, 50]}
ONE_TAIL = {"function": "CBShape", "parameters": _CORE}
TWO_TAILS = {
    "function": "CrystalBall",
    "parameters": _CORE | {"aR": [1, 0.1, 5], "nR": [2, 0.5, 50]},
}
EXPONENTIAL = {"function": "Exponential", "parameters": {"c": [-0.03, -1, 1]}}
_TURN_ON = {"alpha": [60, 50, 80], "beta": [0.05, 0.01, 0.08], "gamma": [0.1, -2, 2]}
CMS_SHAPE = {"function": "CMSShape", "parameters": _TURN_ON}


def model_of(signal, background):
    components = {"signal": signal, "background": background}
    return ct.Model(variable="m", range=(60, 120), bins=60, components=components)


def peak(mean=90.8, sigma=2.2, low=1.2, high=50.0):
    t = (MASS - mean) / sigma
    start = np.where(t < 0, low, high)
    return (
        np.exp(-(np.minimum(abs(t), start) ** 2) / 2)
        / (1 + start / 3 * (abs(t) - start).clip(0)) ** 3
    )


def falling(slope):
    return np.exp(-slope * (MASS - 60))


@dataclass(frozen=True)
class Case:
    """`passing`, `failing` and `rest` give the densities of a bin; the sizes are for each bin."""

    bins: int
    signal: int
    background: int
    passing: Callable
    failing: Callable
    rest: Callable = lambda _: falling(0.03)
    shapes: Sequence = (ONE_TAIL, EXPONENTIAL)
    efficiency: float = 0.8
    fake_rate: float = 0.3

    def events(self, seed):
        rng, columns = np.random.default_rng(seed), []
        for i in range(self.bins):
            for passes, size, density in (
                (True, self.signal * self.efficiency, self.passing(i)),
                (False, self.signal * (1 - self.efficiency), self.failing(i)),
                (True, self.background * self.fake_rate, self.rest(i)),
                (False, self.background * (1 - self.fake_rate), self.rest(i)),
            ):
                mass = np.interp(
                    rng.random(rng.poisson(size)), density.cumsum() / density.sum(), MASS
                )
                columns.append(np.broadcast_arrays(mass, i, passes))
        return dict(zip(("m", "bin", "passes"), np.hstack(columns), strict=True))

    def result(self, seed, method=ct.FitAndCount, **options):
        measurement = ct.Measurement(
            trigger=ct.PassFail("passes"),
            axes=hist.axis.Regular(self.bins, 0, self.bins, name="bin"),
            background=method(model_of(*self.shapes), **options),
        )
        return measurement.estimate(measurement.fill(self.events(seed)))


CASES = {
    "equal peaks on a CMSShape whose turn-on moves": Case(
        3,
        3000,
        3000,
        *[lambda _: peak(low=1.1, high=1.5)] * 2,
        lambda i: erfc(((60, 72, 79)[i] - MASS) * 0.06) * falling(0.04),
        (TWO_TAILS, CMS_SHAPE),
        efficiency=0.85,
        fake_rate=0.12,
    ),
    "alpha 1.2 passing and 0.7 failing": Case(
        1, 10_000, 3000, lambda _: peak(), lambda _: peak(low=0.7)
    ),
    "failing peak shifted, wider and with a longer tail": Case(
        4,
        5000,
        1500,
        lambda _: peak(low=1.1, high=1.5),
        lambda _: peak(88.8, 2.6, 0.7, 1.5),
        shapes=(TWO_TAILS, EXPONENTIAL),
    ),
    "every shape drifts from bin to bin": Case(
        8,
        3000,
        1500,
        lambda i: peak(sigma=1.6 + 0.2 * i),
        lambda i: peak(89 + 0.25 * i, 2 + 0.25 * i, 0.5 + 0.1 * i),
        lambda i: falling(0.06 - 0.01 * i),
    ),
    "failing peak 2 GeV lower, and a tail that the model lacks": Case(
        2, 100_000, 10, lambda _: peak(91, high=3), lambda _: peak(89, high=3)
    ),
    "two exponentials fitted with one": Case(
        20,
        1000,
        3000,
        *[lambda _: peak()] * 2,
        lambda _: 2 * falling(0.1) + falling(0.01),
        fake_rate=0.1,
    ),
}


def distances(efficiencies, truth):
    """Toys x bins: the miss, that in units of the interval's side, and whether it says "ok"."""
    value, low, high, status = (
        np.array([getattr(own, key) for own in efficiencies])
        for key in ("value", "low", "high", "status")
    )
    miss = value - truth
    with np.errstate(all="ignore"):
        return miss, miss / np.where(miss > 0, value - low, high - value), status == "ok"


def trials(name, seeds, method=ct.FitAndCount):
    found = [CASES[name].result(seed, method).passing for seed in seeds]
    return distances(found, CASES[name].efficiency)


def tabulate(description, cases, run):
    bench = Bench(description, toys=1000)
    os.environ.update(
        OPENBLAS_NUM_THREADS="1", TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1"
    )
    halves = [range(i, bench.options.toys, 2) for i in range(2)]
    row(
        "Case",
        "`ok`",
        "Coverage",
        "Largest pull",
        "Worst bin's bias",
        "Points, along the first axis",
    )
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        for name in filter(bench.wants, cases):
            found = zip(*pool.map(run, [name] * 2, halves), strict=True)
            miss, pulls, ok = map(np.concatenate, found)
            np.savez(bench.folder / f"{slug(name)}.npz", miss=miss, pulls=pulls, ok=ok)
            covered, largest = np.mean(abs(pulls[ok]) < 1), abs(pulls[ok]).max(initial=0)
            bias = max(np.ma.masked_invalid(pulls).mean(axis=0).flat, key=abs)
            points = 100 * np.nanmean(miss.reshape(*miss.shape[:2], -1), axis=(0, 2))
            quality = f"{ok.mean():.1%}", f"{covered:.0%}", f"{largest:.1f}", f"{bias:+.2f}"
            row(name, *quality, ", ".join(f"{own:+.1f}" for own in points))


if __name__ == "__main__":
    tabulate(__doc__, CASES, trials)
