"""Z -> ee scale factors from templates, with CMS's usual variations. The truth is 0.96."""

import shutil
from pathlib import Path

import coffea_tistos as ct
from coffea_tistos import toys

toys.write_tree("probes.root", toys.z_probes(400_000))  # these stand in for your files
toys.write_tree("drell_yan.root", toys.z_probes(400_000, simulated=True))
study = shutil.copy(Path(__file__).with_suffix(".yaml"), "z_study.yaml")

outcome = ct.Study.load(study).run("z_results")
factors = outcome.scale_factor("identification", "pass")["bins"]
print(factors.nominal)
for source, shift in factors.sources.items():
    print(f"{source}: up to {abs(shift).max():.4f}")
print(f"mean scale factor: {factors.nominal.value.mean():.4f}")
