"""A trigger scale factor from an existing coffea analysis on dask, and back into its weights."""

import hist
import numpy as np
from coffea import processor
from coffea.analysis_tools import PackedSelection, Weights
from coffea.nanoevents import BaseSchema
from distributed import Client

import coffea_tistos as ct
from coffea_tistos import toys

TRIGGER = ct.Measurement(trigger=toys.TRIGGER, axes=toys.AXES[0], background=toys.SIDEBANDS)


class Analysis(processor.ProcessorABC):
    def __init__(self, correction=None):
        self.correction = correction

    def process(self, events):
        dataset = events.metadata["dataset"]
        selection, weights = PackedSelection(), Weights(len(events))
        selection.add("acceptance", events.B_ETA < 4.8)
        counts = TRIGGER.fill(events, weight=weights, selection=selection)

        if self.correction and dataset == "simulation":
            evaluate = self.correction.to_evaluator().evaluate
            variations = ("nominal", "total_up", "total_down")
            weights.add("trigger", *(evaluate(v, np.asarray(events.B_PT)) for v in variations))
        chosen = selection.all() & events.B_Hlt1TrackMVADecision_TOS & events.isSignal
        spectrum = hist.Hist(toys.AXES[0]).fill(
            events.B_PT[chosen], weight=weights.weight()[chosen]
        )
        return {dataset: {"trigger": counts, "pt": spectrum}}

    def postprocess(self, accumulator):
        return accumulator


if __name__ == "__main__":
    fileset = {"data": ["data.root"], "simulation": ["simulation.root"]}
    toys.write_tree("data.root", toys.Toy(plateau=0.81).generate(200_000, seed=1))
    toys.write_tree("simulation.root", toys.Toy(plateau=0.9).generate(200_000, seed=2))

    with Client(n_workers=2, host="127.0.0.1", dashboard_address=None) as client:
        runner = processor.Runner(processor.DaskExecutor(client=client), schema=BaseSchema)
        before = runner(fileset, Analysis(), treename=toys.TREE)
        data, simulation = (TRIGGER.estimate(before[name]["trigger"]).tos for name in fileset)
        correction = ct.to_correction("trigger", ct.scale_factor(data, simulation))
        after = runner(fileset, Analysis(correction), treename=toys.TREE)

    for name, output in {"before": before, "after": after}.items():
        ratio = output["data"]["pt"].sum() / output["simulation"]["pt"].sum()
        print(f"Triggered signal in data over simulation, {name} the correction: {ratio:.3f}")
