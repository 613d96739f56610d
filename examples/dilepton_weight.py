"""A dielectron trigger's weight from fitted turn-ons, inside a coffea processor."""

import shutil
from pathlib import Path

import awkward as ak
import numpy as np
from coffea import processor
from coffea.analysis_tools import Weights
from coffea.nanoevents import NanoAODSchema

import coffea_tistos as ct
from coffea_tistos import toys

for name in ("data", "mc"):  # these stand in for your files
    toys.write_tree(
        f"electrons_{name}.root", toys.nanoaod(400_000, simulated=name == "mc"), "Events"
    )
study = shutil.copy(Path(__file__).with_suffix(".yaml"), "dielectron_study.yaml")

outcome, legs = ct.Study.load(study).run("dielectron_results"), []
for leg in ("high", "low"):
    curves = [
        ct.fit_turn_on(outcome.efficiency(leg, "pass", own)["bins"]) for own in outcome.samples
    ]
    legs.append(ct.scale_factor(*curves))
print(legs[0].data)


class Analysis(processor.ProcessorABC):
    def process(self, events):
        good = events.Electron[(events.Electron.pt > 15) & (events.Electron.cutBased == 4)]
        weights = Weights(len(events))
        ct.apply_map(legs, good, combine="asymmetric").add_to(weights, "trigger")
        chosen = np.asarray(ak.num(good) == 2)
        fired = chosen & np.asarray(events.HLT.Ele23_Ele12)
        sums = {own: weights.weight(own)[fired].sum() for own in (None, *weights.variations)}
        return sums | {"chosen": chosen.sum()}

    def postprocess(self, accumulator):
        return accumulator


NanoAODSchema.warn_missing_crossrefs = False
runner = processor.Runner(processor.IterativeExecutor(status=False), schema=NanoAODSchema)
sums = runner({"Drell-Yan": ["electrons_mc.root"]}, Analysis(), treename="Events")
shifts = [sums[own] - sums[None] for own in sums if own and own.endswith("Up")]
value, error = np.array([sums[None], np.linalg.norm(shifts)]) / sums["chosen"]
print(f"Efficiency in data: {value:.4f} ± {error:.4f}")
