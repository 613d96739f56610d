"""An HLT1 efficiency in pT and eta, with the background method as a systematic."""

import coffea_tistos as ct
from coffea_tistos import toys

toys.write_tree("ntuple.root", toys.Toy().generate(200_000))  # stands in for your files

measurement = ct.Measurement(
    trigger=ct.TisTos("B", tos="Hlt1TrackMVA", tis="Hlt1.*TrackMVA"),
    axes=toys.AXES,
    background=ct.FitAndCount(toys.MODEL),
    alternatives=[toys.SIDEBANDS],
)
counts = measurement.read("ntuple.root")
nominal = measurement.estimate(counts)
varied = measurement.estimate(counts, toys.SIDEBANDS)
systematics = ct.Systematics.of(nominal.tos.total, {"method": varied.tos.total})

print(nominal)
print(f"{nominal.tos.total} (stat), {systematics.combined:.4f} (syst)")
nominal.save("hlt1.json")
nominal.report("hlt1.html")
