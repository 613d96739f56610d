"""A sideband job as a coffea user writes it: `python runner_job.py INTERFACE FILES`."""

import sys
from concurrent.futures import ThreadPoolExecutor

from coffea.nanoevents import BaseSchema, NanoEventsFactory

import coffea_tistos as ct
from coffea_tistos import toys

MEASUREMENT = ct.Measurement(trigger=toys.TRIGGER, axes=toys.AXES, background=toys.SIDEBANDS)
INTERFACES = "Runner", "embedded", "dask-awkward"
UNUSED = "nPVs", "isSignal", f"B_{toys.OTHER_LINE}Decision_TOS"
BRANCHES = [name for name in toys.Toy().generate(1) if name not in UNUSED]


def under_runner(work, paths, tree=toys.TREE, schema=BaseSchema, **options):
    from coffea import processor

    executor = processor.FuturesExecutor(pool=ThreadPoolExecutor(2), status=False, compression=None)
    runner = processor.Runner(executor, schema=schema, chunksize=400_000, align_clusters=True)
    return runner({"data": [*map(str, paths)]}, work, treename=tree, **options)["data"]


def on_dask(work, paths, tree=toys.TREE, schema=BaseSchema, **options):
    import dask

    files = dict.fromkeys(map(str, paths), tree)
    events = NanoEventsFactory.from_root(files, schemaclass=schema, mode="dask", **options).events()
    return dask.compute(work(events))[0]


def only_touching(events):
    return {"data": sum(len(events[name].to_numpy()) for name in BRANCHES)}


def embedded(events):
    return {"data": MEASUREMENT.fill(events)}


def counted(interface, paths):
    own = ct.EfficiencyProcessor(MEASUREMENT)
    ways = (under_runner, own), (under_runner, embedded), (on_dask, MEASUREMENT.fill)
    run, work = ways[INTERFACES.index(interface)]
    return MEASUREMENT.estimate(run(work, paths, uproot_options=own.uproot_options))


if __name__ == "__main__":
    if sys.argv[1] in INTERFACES:
        print(counted(sys.argv[1], sys.argv[2:]).tos.total.value)
    else:
        under_runner(only_touching, sys.argv[2:])
