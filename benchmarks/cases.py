"""The toys of the coverage study, and how their outcomes are scored."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product

import hist
import numpy as np

from coffea_tistos import Count, FitAndCount, Measurement, Model, Sidebands, SPlot, TisTos, toys
from coffea_tistos.toys import LINE, OTHER_LINE, Toy

KINDS = ("tos", "tis", "trig")
FITS = ("fit-count", "sweights")
ALL = ("sideband", *FITS)


def grid(pt_edges, eta_edges):
    return hist.axis.Variable(pt_edges, name="B_PT"), hist.axis.Variable(eta_edges, name="B_ETA")


FEW_BINS = grid([2000, 4000, 6000, 9000, 25000], [2, 5])
SOME_BINS = grid([2000, 3500, 5000, 6500, 8500, 11000, 25000], [2, 3.5, 5])
HALVED_BINS = grid(np.interp(np.arange(21) / 2, range(11), toys.AXES[0].edges), toys.AXES[1].edges)
# Twenty pT bins with about equally much signal.
MANY_BINS = grid(
    np.r_[2000, np.round(2000 + 5600 * (-np.log1p(-np.arange(1, 20) / 20)) ** (1 / 1.4)), 25000],
    np.linspace(2, 5, 13),
)
PEAKING_MODEL = toys.MODEL.replace(
    components=toys.MODEL.components
    | {"peak": {"function": "Gaussian", "parameters": {"m": [5200, 5170, 5230], "s": [18, 10, 30]}}}
)


class OtherLine(Toy):
    """TIS is taken from the other line alone."""

    def efficiencies(self, pt, eta):
        return super().efficiencies(pt, eta) | {"tis": self.chances(pt, eta)[2]}


class TwoLevels(Toy):
    """L0 is far more often TOS where Hlt1 is TOS, and TIS where Hlt1 is TIS."""

    l0_tos, l0_tis = np.array([0.4, 0.9]), np.array([0.2, 0.85])

    def generate(self, n, seed=0):
        events, rng = super().generate(n, seed), np.random.default_rng([*seed, 2])
        any_tis = events[f"B_{LINE}Decision_TIS"] | events[f"B_{OTHER_LINE}Decision_TIS"]
        tos = rng.random(n) < self.l0_tos[events[f"B_{LINE}Decision_TOS"].astype(int)]
        tis = rng.random(n) < self.l0_tis[any_tis.astype(int)]
        return events | {
            "B_L0MuonDecision_TOS": tos,
            "B_L0MuonDecision_TIS": tis,
            "L0MuonDecision": tos | tis,
        }

    def efficiencies(self, pt, eta):
        chances, trig = self.chances(pt, eta), 0
        for flags in product((0, 1), repeat=3):
            tos, tis, other = flags
            chance = np.prod(
                [p if flag else 1 - p for p, flag in zip(chances, flags, strict=True)], 0
            )
            trig += (
                chance
                * (tos or tis)
                * (1 - (1 - self.l0_tos[tos]) * (1 - self.l0_tis[tis or other]))
            )
        single = super().efficiencies(pt, eta)
        return {
            "tos": single["tos"] * self.l0_tos[1],
            "tis": single["tis"] * self.l0_tis[1],
            "trig": trig,
        }


def weighted(draw):
    return lambda events, rng: events | {"w": draw(rng, len(events["B_M"]))}


def prescaled(events, rng):
    """Without TOS, one candidate in five is kept."""
    factor = np.where(events[f"B_{LINE}Decision_TOS"], 1.0, 5.0)
    kept = rng.random(len(factor)) < 1 / factor
    return {name: column[kept] for name, column in (events | {"w": factor}).items()}


def wider_if_tis(events, rng):
    is_tis = events[f"B_{LINE}Decision_TIS"] | events[f"B_{OTHER_LINE}Decision_TIS"]
    stretch = 0.15 * (is_tis & events["isSignal"])
    return events | {"B_M": events["B_M"] + stretch * (events["B_M"] - 5279.4)}


def with_sweights(events, rng):
    """From the true shapes, in closed form."""

    def shapes(mass):
        signal = np.exp(-(((mass - 5279.4) / 11) ** 2) / 2) / (11 * np.sqrt(2 * np.pi))
        return np.array([signal, np.exp(-0.001 * (mass - 5100)) * 0.001 / -np.expm1(-0.4)])

    on_grid, own = shapes(np.arange(5100.05, 5500, 0.1)), shapes(events["B_M"])
    matrix = 0.1 * (on_grid / ([0.6, 0.4] @ on_grid)) @ on_grid.T
    return events | {"sw": np.linalg.inv(matrix)[0] @ own / ([0.6, 0.4] @ own)}


@dataclass(frozen=True)
class Case:
    candidates: int = 50_000
    toy: Toy = field(default_factory=Toy)
    methods: tuple = ALL
    axes: tuple = toys.AXES
    trigger: TisTos = toys.TRIGGER
    model: Model = toys.MODEL
    sidebands: Sidebands = toys.SIDEBANDS
    change: Callable = lambda events, rng: events
    extreme: bool = False  # near 0 or 1, where covering more is acceptable

    def events(self, seed):
        return self.change(
            self.toy.generate(self.candidates, seed), np.random.default_rng([*seed, 1])
        )

    def results(self, seed):
        events = self.events(seed)
        methods = {
            "count": Count(),
            "sideband": self.sidebands,
            "fit-count": FitAndCount(self.model),
            "sweights": SPlot(self.model),
        }
        measurement = Measurement(
            trigger=self.trigger,
            axes=self.axes,
            alternatives=[methods[name] for name in self.methods],
            weights=["w"] if "w" in events else [],
            sweight="sw" if "sw" in events else None,
        )
        counts = measurement.fill(events)
        return {name: measurement.estimate(counts, methods[name]) for name in self.methods}


CASES = {
    "1,000 candidates, 4 bins": Case(1_000, axes=FEW_BINS),
    "10,000 candidates, 12 bins": Case(10_000, axes=SOME_BINS),
    "50,000 candidates": Case(),
    "1,000,000 candidates": Case(1_000_000, Toy(slope=-0.0005)),
    "15% purity": Case(200_000, Toy(purity=0.15, slope=-0.0005)),
    "100% purity": Case(20_000, Toy(purity=1), ("count", *ALL)),
    "TOS near 0": Case(toy=Toy(floor=0.01, plateau=0.03), axes=FEW_BINS, extreme=True),
    "TOS near 1": Case(20_000, Toy(floor=0.97, plateau=0.995), axes=SOME_BINS, extreme=True),
    "TOS near 1, pure": Case(5_000, Toy(1, 0.97, 0.995), ("count",), SOME_BINS, extreme=True),
    "weights of 1e-4": Case(change=weighted(lambda rng, n: 1e-4 * rng.uniform(0.5, 1.5, n))),
    "weights of 1e4": Case(change=weighted(lambda rng, n: 1e4 * rng.uniform(0.5, 1.5, n))),
    "log-normal weights": Case(100_000, change=weighted(lambda rng, n: rng.lognormal(0, 1, n))),
    "15% negative weights": Case(
        100_000, change=weighted(lambda rng, n: rng.choice([1.0, -1], n, p=[0.85, 0.15]))
    ),
    "prescale of 5 without TOS": Case(100_000, change=prescaled),
    "ready-made sWeights": Case(methods=("count",), change=with_sweights),
    "TIS from another line": Case(
        100_000, OtherLine(), trigger=TisTos("B", tos=LINE, tis=OTHER_LINE)
    ),
    "fired, but neither TIS nor TOS": Case(toy=Toy(neither=0.2)),
    "240 bins, 20,000 candidates": Case(20_000, axes=MANY_BINS),
    "resolution and slope change with pT": Case(100_000, Toy(drift=0.25), ("fit-count",)),
    "failing peak 30% wider": Case(100_000, Toy(failing_width=1.3), FITS),
    "peaking background": Case(toy=Toy(peaking=0.25), methods=FITS, model=PEAKING_MODEL),
    "asymmetric sidebands, linear background": Case(
        200_000,
        Toy(purity=0.3, slope=-0.003, linear=True),
        ("sideband",),
        sidebands=toys.SIDEBANDS.replace(sidebands=[(5100, 5220), (5340, 5380)]),
    ),
    "two correlated levels": Case(
        toy=TwoLevels(), trigger=TisTos("B", tos=["L0Muon", LINE], tis=["L0Muon", LINE, OTHER_LINE])
    ),
    "1,000,000 candidates, 100 bins": Case(1_000_000, Toy(slope=-0.0005), axes=HALVED_BINS),
    "TIS peak 15% wider": Case(200_000, Toy(purity=0.3), FITS, change=wider_if_tis),
}


class Score:
    """The outcomes of many toys, for one efficiency and one method."""

    def __init__(self, truth):
        self.truth = truth
        self.outcomes = defaultdict(list)
        self.statuses = Counter()

    def add(self, efficiency):
        views = {"bins": efficiency, "total": efficiency.total, **efficiency.projections}
        for name, estimate in views.items():
            self.add_numbers(name, estimate.value, estimate.low, estimate.high)
        self.statuses[str(efficiency.total.status)] += 1

    def add_numbers(self, name, value, low, high):
        self.outcomes[name].append(np.reshape([value, low, high], (3, -1)))

    def _columns(self, names):
        """Value, low and high as toys x numbers, and the truth."""
        found = np.concatenate([self.outcomes[name] for name in names], axis=2)
        return *found.swapaxes(0, 1), np.concatenate([np.ravel(self.truth[name]) for name in names])

    def coverage(self, *names):
        value, low, high, truth = self._columns(names)
        return float(((low <= truth) & (truth <= high))[np.isfinite(value)].mean())

    def bias(self, *names):
        """The largest among these numbers, in units of its mean error."""
        value, low, high, truth = self._columns(names)
        biases = np.nanmean(value - truth, axis=0) / np.nanmean((high - low) / 2, axis=0)
        return float(biases[np.abs(biases).argmax()])

    def summary(self):
        projections = [name for name in self.outcomes if name not in ("bins", "total")]
        return {
            "defined": float(np.isfinite(self._columns(["bins"])[0]).mean()),
            "bins": self.coverage("bins"),
            "projections": self.coverage(*projections),
            "total": self.coverage("total"),
            "projection_bias": self.bias(*projections),
            "total_bias": self.bias("total"),
            "statuses": dict(self.statuses),
        }


def seed_of(name, toy):
    return [list(CASES).index(name), toy]


def study(name, n_toys):
    """The summary for each method and efficiency, and the fits that were tried and that failed."""
    case = CASES[name]
    truth = case.toy.truth(case.axes)
    scores = {method: {kind: Score(truth[kind]) for kind in KINDS} for method in case.methods}
    fits = Counter()
    for toy in range(n_toys):
        for method, result in case.results(seed_of(name, toy)).items():
            for kind in KINDS:
                scores[method][kind].add(result[kind])
            fits["tried"] += len(result.fits)
            fits["retried"] += sum(fit.minimiser == "zfit" for fit in result.fits)
            fits["failed"] += sum(not fit.converged for fit in result.fits)
    summaries = {m: {kind: s.summary() for kind, s in own.items()} for m, own in scores.items()}
    return summaries, dict(fits)
