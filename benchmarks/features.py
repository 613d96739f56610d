"""Each feature through each interface, in a warm process, against the reading of its branches."""

import contextlib
import io
import json
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from unittest import mock

import awkward as ak
import hist
import numpy as np
import uproot
from coffea.analysis_tools import Weights
from coffea.nanoevents import BaseSchema, NanoAODSchema
from harness import Bench, best_time, row
from pairs_job import PAIRS
from probes import nanoaod
from runner_job import MEASUREMENT, on_dask, under_runner

import coffea_tistos as ct
from coffea_tistos import cli, toys
from coffea_tistos.inputs.chunks import Chunk
from coffea_tistos.inputs.wide_trees import fast_zlib

INTERFACES = "Python", "Command line", "Runner", "Embedded", "dask-awkward"
INPUTS = ["Photon_sieie", "Photon_r9", "Photon_hoe", "Photon_pfChargedIso"]


class Sample(NamedTuple):
    sizes: tuple[list, list]
    tree: str
    schema: type


class Feature(NamedTuple):
    """For each interface that it has, a function of the paths that returns the same number."""

    sample: Sample
    ways: dict[str, Callable]


def command(*arguments):
    if cli.main([*map(str, arguments)]):
        raise SystemExit(f"tistos {arguments[0]} failed")


def in_coffea(sample, work, **options):
    """Its two ways, for work on events that gives something to add up."""
    where = {"tree": sample.tree, "schema": sample.schema} | options
    return {
        "Embedded": partial(under_runner, lambda events: {"data": work(events)}, **where),
        "dask-awkward": partial(on_dask, work, **where),
    }


def giving(number, ways):
    return {name: lambda paths, way=way: number(way(paths)) for name, way in ways.items()}


def measuring(bench, sample, measurement, flags=None):
    output, own = bench.folder / "counts.npz", ct.EfficiencyProcessor(measurement)
    options = {"uproot_options": own.uproot_options}
    ways = {"Python": measurement.read} | in_coffea(sample, measurement.fill, **options)
    ways["Runner"] = partial(under_runner, own, tree=sample.tree, schema=sample.schema, **options)

    def on_command_line(paths):
        command(*flags(paths), "--output", output)
        return ct.Counts.load(output)

    ways |= {"Command line": on_command_line} if flags else {}
    return Feature(sample, giving(lambda counts: counts.values.sum(), ways))


def measurements(bench, flat, nano):
    def sidebands(*more, **changes):
        def flags(paths):
            return "sideband", *bench.flags("sideband", paths), *more

        return measuring(bench, flat, MEASUREMENT.replace(**changes), flags)

    def probing(variable, *more, **settings):
        binning = bench.folder / f"bins-{len(variable)}.yaml"
        binning.write_text(json.dumps({"variables": [variable], "bins": [[*range(0, 201, 10)]]}))
        own = ct.Measurement(trigger=ct.PassFail("PV_npvs > 25"), axes=binning, **settings)
        flags = "count", "--binning", binning, "--pass", "PV_npvs > 25", *more, "--path"
        return measuring(bench, nano, own, lambda paths: (*flags, *paths))

    event, models = "floor(1e14 * B_ETA)", bench.folder / "adjustment.json"
    adjusted = MEASUREMENT.replace(adjust_for="nPVs")
    adjusted.learn(flat.sizes[0]).save_adjustment(models)
    (mask := bench.folder / "golden.json").write_text(json.dumps({"1": [[1, 300], [320, 900]]}))
    profiles = [
        hist.new.Reg(20, 0, 20).Double().fill(range(20), weight=w) for w in (1, range(1, 21))
    ]
    pile_up = {"pu": ct.PileUp(data=profiles[0], simulation=profiles[1])}
    model = bench.folder / "photons.json"
    yield "Sidebands", sidebands()
    yield "With `subsamples`", measuring(bench, flat, MEASUREMENT.replace(subsamples=True))
    weighted = MEASUREMENT.replace(define=pile_up, weights="pu(nPVs)")
    yield "With pile-up weights", measuring(bench, flat, weighted)
    yield "With an `event_id`", sidebands("--event-id", event, event_id=event)
    one = {"event_id": event, "one_per_event": True}
    yield "With `one_per_event`", sidebands("--event-id", event, "--one-per-event", **one)
    flags = "--adjust-for", "nPVs", "--adjustment", models
    yield "With an `adjustment`", sidebands(*flags, adjust_for="nPVs", adjustment=models)
    yield "Learning one", Feature(flat, {"Python": lambda paths: bool(adjusted.learn(paths))})
    yield "`Pairs` with trigger matching", measuring(bench, nano, PAIRS)
    certified = PAIRS.replace(cuts=[*PAIRS.cuts, ct.LumiMask(mask)])
    yield "With a `LumiMask`", measuring(bench, nano, certified)
    yield "A sum over a collection", probing("sum(Photon_pt[Photon_pt > 20])")
    flags = "--candidates", "Photon", "--bdt", f"bdt={model}", "--cut", "bdt > 0.5"
    scored = {"candidates": "Photon", "define": {"bdt": ct.Classifier.load(model)}}
    yield "A cut on a BDT of 50 trees", probing("Photon_pt", *flags, cuts="bdt > 0.5", **scored)


def applying(bench, flat):
    paths = [bench.folder / f"{name}.json" for name in ("data", "simulation")]
    results = [MEASUREMENT.estimate(MEASUREMENT.read(own[0])) for own in flat.sizes]
    for result, path in zip(results, paths, strict=True):
        result.save(path)
    data, ratio = results[0].tos, ct.scale_factor(*(own.tos for own in results))
    legs = {"legs": [["B_PT", "B_ETA"], ["B_PT", "7 - B_ETA"]], "combine": "any"}
    leg_flags = "--relative-to", paths[1], "--combine", "any"
    leg_flags += tuple(word for leg in legs["legs"] for word in ("--leg", *leg))
    friend = bench.folder / "friend.root"

    def applied(efficiency, flags=None, **how):
        work = partial(ct.apply_map, efficiency, **how)
        ways = {"Python": work} | ({} if "friend" in how else in_coffea(flat, work))
        ways = giving(lambda found: found.average.value, ways)
        if flags is not None:
            ways["Command line"] = lambda own: command("apply", paths[0], *flags, "--path", *own)
        return Feature(flat, ways)

    def weighted(events):
        weights = Weights(None if hasattr(events, "npartitions") else len(events))
        ct.apply_map(ratio, events, **legs).add_to(weights, "trigger", stat="coherent")
        return ak.sum(weights.weight("trigger_statUp"))

    yield "Applying a map", applied(data, ())
    yield "Interpolating it", applied(data, ("--interpolate",), interpolate=True)
    yield "Applying a turn-on curve", applied(ct.fit_turn_on(data, "logistic"))
    yield "A two-leg weight", applied(ratio, leg_flags, **legs)
    written = applied(ratio, (*leg_flags, "--output", friend), **legs, friend=friend)
    yield "Writing it, with its interval, as a friend", written
    yield "Adding it to `Weights`, coherently", Feature(flat, in_coffea(flat, weighted))


def selecting(bench, flat, nano):
    path, friend = bench.folder / "photons.json", bench.folder / "friend.root"
    model = ct.Classifier.load(path)
    ways = in_coffea(nano, lambda events: ak.sum(model.score(events) > 0.5))
    ways["Python"] = lambda paths: ak.sum(model.score(paths) > 0.5)
    ways["Command line"] = lambda own: command("score", path, "--output", friend, "--path", *own)
    yield "Scoring photons with it", Feature(nano, ways)

    def ranked(paths):
        classes = ({"files": paths, "cuts": cut} for cut in ("isSignal", "!isSignal"))
        ct.rank_variables(*classes, ["B_M", "B_PT", "B_ETA"])

    def ranked_on_command_line(paths):
        classes = "--signal-cut", "isSignal", "--background-cut", "!isSignal"
        files = "--signal", *paths, "--background", *paths
        command("separation", *files, *classes, "--variables", "B_M", "B_PT", "B_ETA")

    ways = {"Python": ranked, "Command line": ranked_on_command_line}
    yield "Ranking three variables", Feature(flat, ways)
    bins = {"B_PT": 6, "B_ETA": 3}
    ways = {"Python": lambda paths: len(ct.equal_population_axes(MEASUREMENT, paths, bins))}
    yield "`equal_population_axes`", Feature(flat, ways)


def train(bench, path):
    classes = {"signal": 2, "background": 0}
    photons = {n: {"files": path, "cuts": f"Photon_cutBased == {x}"} for n, x in classes.items()}
    settings = {"variables": INPUTS, "max_candidates": 20_000, "xgboost": {"trees": 50}}
    outcome = ct.Training(**photons, candidates="Photon", **settings).run()
    outcome.classifier.save(bench.folder / "photons.json")


def branches_read(feature):
    """As the package's own reader sees them; a feature without it reads the map's variables."""
    with mock.patch.object(Chunk, "_read", autospec=True, side_effect=Chunk._read) as reader:
        feature.ways.get("Python", bool)(feature.sample.sizes[0])
    return sorted({call.args[1] for call in reader.call_args_list}) or ["B_PT", "B_ETA"]


@fast_zlib()
def only_reading(branches, tree, paths):
    for path in paths:
        with uproot.open(path, array_cache=None) as file:
            for _ in file[tree].iterate(branches, step_size=500_000):
                pass


def compared(feature):
    """For each interface, its time over that of reading, for the small and the large sample."""
    reading, cells = partial(only_reading, branches_read(feature), feature.sample.tree), {}
    for paths in feature.sample.sizes:
        floor, answers = best_time(partial(reading, paths)), []
        cells.setdefault("", []).append(f"{floor:.2f} s")
        for name, way in feature.ways.items():
            seconds = best_time(lambda way=way: answers.append(way(paths)))  # noqa: B023, used at once
            cells.setdefault(name, []).append(f"{seconds / floor:.1f}")
        numbers = [float(own) for own in answers if own is not None]
        np.testing.assert_allclose(numbers, numbers[:1] * len(numbers), rtol=1e-5)
    return [" / ".join(cells.get(name, ())) for name in ("", *INTERFACES)]


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Missing cross-reference")
    bench = Bench(__doc__)
    sizes, events = [*map(bench.toy_sample, ("1 M", "20 M in 8 files"))], nanoaod(bench, 10)
    flat = Sample((sizes[0], sizes[1][:4]), toys.TREE, BaseSchema)
    nano = Sample((events[:1], events), "Events", NanoAODSchema)
    train(bench, events[0])
    row("Work", "Only reading", *INTERFACES)
    for features in (
        measurements(bench, flat, nano),
        applying(bench, flat),
        selecting(bench, flat, nano),
    ):
        for name, feature in features:
            if bench.wants(name):
                with contextlib.redirect_stdout(
                    io.StringIO()
                ):  # of the commands, and coffea's bars
                    cells = compared(feature)
                row(name, *cells)
