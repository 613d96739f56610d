"""Coverage and bias on toys with known truth, and TriggerCalib's on the first of the same toys.

Prints the tables of docs/validation.md and draws docs/coverage.png. Finished cases are kept in the
scratch folder, so delete it after a change of the code.
"""

import json
import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from cases import ALL, CASES, KINDS, Score, seed_of, study
from harness import Bench, row, timed, write_settings

from coffea_tistos import plots, toys
from coffea_tistos.files import slug

PEER_CASES = {
    "50,000 candidates": ALL,
    "15% purity": ALL,
    "100% purity": ["sideband"],
    "log-normal weights": ["sideband"],
    "prescale of 5 without TOS": ["sideband"],
}


def peer_study(bench, name, method):
    case, folder = CASES[name], bench.folder / slug(f"{name} {method}")
    folder.mkdir(exist_ok=True)
    write_settings(folder, case.axes, case.sidebands)
    n_toys = bench.options.peer_toys // (1 if method == "sideband" else 2)
    paths = [folder / f"{toy}.root" for toy in range(n_toys)]
    for toy, path in enumerate(paths):
        events = case.events(seed_of(name, toy))
        toys.write_tree(path, events)
    timed(*bench.peer_script("toys", method, folder, "w" * ("w" in events), *paths), cwd=folder)
    truth = case.toy.truth(case.axes)
    scores = {kind: Score(truth[kind]) for kind in KINDS}
    views = {"bins": "efficiency_B_PT_B_ETA", "total": "total_efficiency_B_PT_B_ETA"}
    views |= {axis.name: f"efficiency_{axis.name}" for axis in case.axes}
    for path in paths:
        found = json.loads(path.with_suffix(f".{method}.json").read_text())
        for kind, score in scores.items():
            for view, key in views.items():
                score.add_numbers(view, *found[f"{kind}_{key}"])
    return {kind: score.summary() for kind, score in scores.items()}


def kept(path, work):
    if not path.exists():
        path.write_text(json.dumps(work()))
    return json.loads(path.read_text())


def cells(summaries):
    def each(key, form):
        return " / ".join(
            format(summaries[kind][key] * (1 if "bias" in key else 100), form) for kind in KINDS
        )

    defined = f"{100 * min(own['defined'] for own in summaries.values()):.0f}"
    coverages = (each(key, ".0f") for key in ("bins", "projections", "total"))
    return defined, *coverages, each("projection_bias", "+.2f"), each("total_bias", "+.2f")


def misses(name, summaries):
    upper = {"bins": 0.74, "projections": 0.78, "total": 0.78}
    for kind, own in summaries.items():
        for key, limit in upper.items():
            if not 0.63 <= own[key] <= (1 if CASES[name].extreme else limit):
                yield f"{kind} {key} {own[key]:.3f}"
        yield from (
            f"{kind} {k} {own[k]:.2f}"
            for k in ("projection_bias", "total_bias")
            if abs(own[k]) >= 0.3
        )
        yield from [f"{kind} defined {own['defined']:.3f}"] * (own["defined"] < 0.95)


def draw(ours, theirs):
    with plots.style("plain"):
        figure = plots.file_figure(figsize=(11, 7.5))
        panels = figure.subplots(1, 3, sharey=True)
        columns = {"bins": (63, 74), "total": (63, 78), "total_bias": (-0.3, 0.3)}
        titles = "Coverage in bins [%]", "Coverage of totals [%]", "Bias of totals [sigma]"
        for ax, (key, target), title in zip(panels, columns.items(), titles, strict=True):
            ax.axvspan(*target, color="0.9", label="target")
            for found, look in (
                (ours, {"marker": "o", "label": "coffea-tistos"}),
                (theirs, {"marker": "x", "label": "TriggerCalib"}),
            ):
                points = [
                    (own[key] * (1 if "bias" in key else 100), list(CASES).index(name))
                    for name, methods in found.items()
                    for summaries in methods.values()
                    for own in summaries.values()
                ]
                ax.plot(*np.reshape(points, (-1, 2)).T, ls="none", markersize=4, alpha=0.7, **look)
            ax.set_xlabel(title)
        panels[2].set_xscale("symlog", linthresh=0.5)
        panels[2].set_xticks([-0.3, 0, 0.3, 1, 3, 10], ["-0.3", "0", "0.3", "1", "3", "10"])
        panels[0].set_yticks(range(len(CASES)), list(CASES))
        panels[0].invert_yaxis()
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=3)
        figure.savefig(Path(__file__).parents[1] / "docs/coverage.png", dpi=90)


if __name__ == "__main__":
    bench = Bench(__doc__, toys=1000, peer_toys=24)
    os.environ.update(
        OPENBLAS_NUM_THREADS="1", TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1"
    )
    with ProcessPoolExecutor(mp_context=get_context("spawn"), max_workers=2) as pool:

        def start(label, *work):
            return pool.submit(kept, bench.folder / f"{slug(label)}.json", partial(*work))

        running = {
            name: start(name, study, name, bench.options.toys)
            for name in CASES
            if bench.wants(name)
        }
        peers = {
            name: {m: start(f"peer {name} {m}", peer_study, bench, name, m) for m in methods}
            for name, methods in PEER_CASES.items()
            if bench.options.peer and bench.wants(name)
        }
        ours = {name: future.result()[0] for name, future in running.items()}
        theirs = {name: {m: f.result() for m, f in own.items()} for name, own in peers.items()}
    for found in (ours, theirs):
        row(
            "Case",
            "Method",
            "Defined",
            "Bins",
            "Projections",
            "Total",
            "Worst projection's bias",
            "Total's bias",
        )
        row(*["---"] * 8)
        for name, methods in found.items():
            for method, summaries in methods.items():
                row(name, method, *cells(summaries))
        print()
    print(
        "Fits:", dict(sum((Counter(future.result()[1]) for future in running.values()), Counter()))
    )
    for name, methods in ours.items():
        for method, summaries in methods.items():
            for miss in misses(name, summaries):
                print(f"MISSED: {name}, {method}: {miss}")
    draw(ours, theirs)
