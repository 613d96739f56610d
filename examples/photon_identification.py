"""A photon identification as CMS makes it: from NanoAOD to BDTs, and to a cut's scale factor."""

import hist

import coffea_tistos as ct
from coffea_tistos import toys

made = {  # these stand in for your files
    "higgs": toys.nanoaod(15_000, process="Higgs", simulated=True),
    "light_higgs": toys.nanoaod(5_000, process="Higgs", simulated=True, mass=95),
    "gamma_jet": toys.nanoaod(30_000, process="jets", simulated=True),
    "drell_yan": toys.nanoaod(100_000, simulated=True),
    "data": toys.nanoaod(100_000),
}
for name, events in made.items():
    toys.write_tree(f"{name}.root", events, "Events")

# Electrons from Z -> ee look like photons, so they show how the inputs are in data.
probes = ct.Pairs(
    "Electron", probes="Photon", tag="tag_pt > 30 && tag_cutBased == 4", probe="probe_pt > 20"
)
sidebands = ct.Sidebands("pair_mass", signal=(85, 97), sidebands=[(75, 83), (99, 107)])
shape = ["Photon_sieie", "Photon_r9", "Photon_hoe"]
isolation = ["Photon_pfChargedIso", "Photon_pfPhoIso03"]
pile_up = hist.axis.Variable([0, 15, 20, 25, 30, 35, 60], name="PV_npvs", label="Vertices")
pt = hist.axis.Variable([20, 35, 45, 60, 150], name="Photon_pt", label="pT [GeV]")
prompt = "Photon_pt > 20 && Photon_genPartFlav == 1"

outcome = ct.Training(
    title="Photon identification",
    style="CMS",
    candidates="Photon",
    signal={"files": "higgs.root", "cuts": prompt},
    background={"files": "gamma_jet.root", "cuts": "Photon_pt > 20 && Photon_genPartFlav == 0"},
    tests={"95 GeV": {"signal": {"files": "light_higgs.root", "cuts": prompt}}},
    event_id="event",
    preselection="Photon_r9 > 0.8 && Photon_hoe < 0.08",
    variables=shape + isolation,
    categories={"barrel": "Photon_isScEtaEB", "endcap": "!Photon_isScEtaEB"},
    variable_sets={"shower shape": shape},
    reweight=pt,
    references={"cuts": "Photon_cutBased >= 2"},
    against=[pile_up, pt, hist.axis.Regular(10, -2.5, 2.5, name="Photon_eta", label="η")],
    xgboost={"learning_rate": 0.15},
    control=ct.Control(
        data="data.root",
        simulation="drell_yan.root",
        candidates=probes,
        background=sidebands,
        pileup=pile_up,
        rescale="Photon_sieie",
        fit_shift=False,
    ),
).run("photon-identification")

print(outcome)
for name, own in outcome.categories.items():
    old, new = (own.efficiencies[x]["background"].value for x in ("cuts", "BDT matched to cuts"))
    found = own.agreement.rescalings["Photon_sieie"]
    print(f"{name}: at equal signal efficiency, the BDT keeps {new:.1%} of fakes, cuts {old:.1%}")
    print(f"{name}: sieie in data is {found.scale:.4f} ± {found.scale_error:.4f} times as large")

working_point = ct.Measurement(
    candidates=probes,
    trigger=ct.PassFail(outcome.cut("BDT at 90%")),
    axes=hist.axis.Variable([0, 1.48, 2.5], name="abs(probe_eta)"),
    background=sidebands,
    define={"bdt": outcome.classifier},
)
datasets = {
    "data": "data.root",
    "Drell-Yan": {"files": "drell_yan.root", "simulation": True, "background": {"method": "count"}},
}
study = ct.Study(datasets=datasets, measurements={"photon": working_point}).run()
print(study.scale_factor("photon", "pass")["bins"].nominal)
