"""The trigger efficiency of B+ -> K+ mu mu over that of its control mode, B+ -> J/psi K+."""

import shutil
from pathlib import Path

import coffea_tistos as ct
from coffea_tistos import toys

# These stand in for your files.
modes = {
    "rare": toys.lepton_pairs(200_000, rare=True, simulated=True),
    "control": toys.lepton_pairs(200_000, simulated=True),
}
for name, events in modes.items():
    toys.write_tree(f"{name}_mc.root", events)
toys.write_tree("control_data.root", toys.lepton_pairs(300_000))
study = shutil.copy(Path(__file__).with_suffix(".yaml"), "l0_study.yaml")

muon = ct.Study.load(study).run("l0_results").efficiency("l0", "tos")["bins"]
rare, control = (
    ct.apply_map(muon, f"{name}_mc.root", particles=["L1", "L2"], combine="any").average
    for name in modes
)
print(rare, control, rare / control, sep="\n")
true = [events["chance_in_data"].mean() for events in modes.values()]
print(f"True ratio: {true[0] / true[1]:.4f}")
