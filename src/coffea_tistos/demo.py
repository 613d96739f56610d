"""`tistos demo`: all three methods on a generated sample, beside the truth."""

from pathlib import Path

from . import plots, toys
from .background.fitting import FitAndCount
from .background.splot import SPlot
from .files import atomic
from .folders import Folder, holds
from .measurement import Measurement
from .output.results import KIND
from .result import Result
from .stats import Array
from .tables import TITLES, Table, interval

METHODS = toys.SIDEBANDS, FitAndCount(toys.MODEL), SPlot(toys.MODEL)


def run_demo(folder: Path, candidates: int, seed: int) -> None:
    output = Folder(folder, ours=holds(folder / "fit-count.json", KIND))
    output.check("sample.root")
    print(f"Generating {candidates:,} B+ -> J/psi K+ like candidates in {folder}", flush=True)
    with output.rewritten() as scratch:
        _demonstrate(scratch, candidates, seed)
    print(f"\nResults and plots are in {folder}")


def _demonstrate(folder: Path, candidates: int, seed: int) -> None:
    toy, sample = toys.Toy(), folder / "sample.root"
    toys.write_tree(sample, toy.generate(candidates, seed))
    measurement = Measurement(trigger=toys.TRIGGER, axes=toys.AXES, alternatives=METHODS)
    counts = measurement.read(sample, progress=True)
    print("Removing the background in three ways (zfit takes a few seconds to load)\n", flush=True)
    results = {str(own.method): measurement.estimate(counts, own) for own in METHODS}
    truth = toy.truth()
    rows = [["true", *(f"{float(truth[kind]['total']):.4f}" for kind in truth)]]
    rows += [[name, *(interval(r[kind].total) for kind in truth)] for name, r in results.items()]
    print(Table(["Total efficiency", *(TITLES[kind] for kind in truth)], rows))
    print("\nFor comparison, the total TOS efficiency is")
    print(f"  {interval(results['fit-count'].tos.ratio_of_sums)} if the binning is ignored,")
    print(f"  {interval(measurement.estimate(counts).tos.total)} if the background is ignored.")
    for name, result in results.items():
        result.save(folder / f"{name}.json")
    _draw(folder, results, truth["tos"]["B_PT"])


def _draw(folder: Path, results: dict[str, Result], true_turn_on: Array) -> None:
    with plots.style("LHCb"):
        turn_on, efficiency_map = plots.file_figure(), plots.file_figure(figsize=(8, 4.6))
        ax = turn_on.subplots()
        ax.stairs(true_turn_on, toys.AXES[0].edges, baseline=None, color="0.6", label="true")
        for i, (name, result) in enumerate(results.items()):
            result.tos.project("B_PT").plot(
                ax, label=name, marker="os^"[i], fillstyle="none", description=()
            )
        ax.legend(loc="lower right")
        results["fit-count"].tos.plot(efficiency_map.subplots())
        figures, fit = {"turn_on": turn_on, "map": efficiency_map}, results["fit-count"].fit(2, 2)
        if fit.curves:
            figures["fit"] = plots.FitFigure(fit.curves).show(fit.curves, fit.title)
        for name, figure in figures.items():
            with atomic(folder / f"{name}.png") as scratch:
                figure.savefig(scratch, dpi=130)
