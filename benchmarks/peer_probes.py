"""The other tools' tag and probe: `python peer_probes.py COMMAND ARGUMENTS` prints JSON last."""

import json
import sys
from multiprocessing import Pool

import numpy as np

PT_EDGES = [10, 20, 25, 30, 35, 40, 45, 50, 60, 200]
ETA_EDGES = [-2.5, -1.5, -0.5, 0.5, 1.5, 2.5]
PAIR_EDGES = [5, 25, 28, 30, 32, 35, 40, 50, 100, 500]
PAIRS = """
using namespace ROOT; using namespace ROOT::VecOps;
std::array<RVecF, 2> probes(const RVecF& pt, const RVecF& eta, const RVecF& phi,
    const RVecI& charge, const RVecI& id, const RVecF& opt, const RVecF& oeta, const RVecF& ophi,
    const RVecI& oid, const RVecI& bits) {
  std::array<RVecF, 2> found;
  RVecB fired(pt.size(), false);
  for (size_t i = 0; i < pt.size(); ++i)
    for (size_t k = 0; k < opt.size(); ++k)
      if (abs(oid[k]) == 11 && opt[k] > 30 && (bits[k] & 2) &&
          DeltaR(eta[i], oeta[k], phi[i], ophi[k]) < 0.1) fired[i] = true;
  for (size_t t = 0; t < pt.size(); ++t)
    for (size_t p = 0; p < pt.size(); ++p) {
      if (t == p || !fired[t] || pt[t] <= 35 || id[t] < 4 || id[p] < 4) continue;
      double square = 2. * pt[t] * pt[p] * (cosh(eta[t] - eta[p]) - cos(phi[t] - phi[p]));
      if (charge[t] != charge[p] && fabs(sqrt(square) - 91.1876) < 30)
        found[fired[p]].push_back(pt[p]);
    }
  return found;
}
"""


def rewrite(*paths):
    """With ROOT's clusters and baskets."""
    import ROOT

    for path in paths:
        options = ROOT.RDF.RSnapshotOptions()
        options.fCompressionAlgorithm, options.fCompressionLevel = 1, 1
        frame = ROOT.RDataFrame("Events", path)
        frame.Snapshot("Events", path.replace(".first", ""), "", options)


def rdataframe(*paths):
    import ROOT

    ROOT.EnableImplicitMT(2)
    ROOT.gInterpreter.Declare(PAIRS)
    fields = [f"Electron_{x}" for x in ("pt", "eta", "phi", "charge", "cutBased")]
    fields += [f"TrigObj_{x}" for x in ("pt", "eta", "phi", "id", "filterBits")]
    frame = ROOT.RDataFrame("Events", list(paths)).Filter("HLT_Ele30_WPTight_Gsf")
    frame = frame.Define("both", f"probes({', '.join(fields)})")
    model = "", "", len(PAIR_EDGES) - 1, np.array(PAIR_EDGES, float)
    found = [frame.Define("x", f"both[{i}]").Histo1D(model, "x") for i in (0, 1)]
    return [own.Integral() for own in found]


def egamma(*paths):
    import awkward as ak
    import dask
    from coffea.dataset_tools import preprocess
    from egamma_tnp import ElectronTagNProbeFromNanoAOD

    fileset, _ = preprocess({"data": {"files": dict.fromkeys(paths, "Events")}}, step_size=500_000)
    own = ElectronTagNProbeFromNanoAOD(
        fileset,
        {"fired": "HLT_Ele30_WPTight_Gsf"},
        trigger_pt={"fired": 30},
        filterbit={"fired": 1},
        probes_pt_cut=5,
        cutbased_id="cutBased >= 4",
        avoid_ecal_transition_tags=False,
    )
    (found,) = dask.compute(own.get_tnp_arrays(vars=["el_pt"], flat=True), num_workers=2)
    fired = found["data"].fired[found["data"].el_pt < PAIR_EDGES[-1]]
    return [int(ak.sum(~fired)), int(ak.sum(fired))]


def fit_bin(histograms):
    """Smeared templates on a CMSShape, for the failing and the passing probes apart."""
    import ROOT

    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
    signals = []
    for data, template in histograms:
        x = ROOT.RooRealVar("x", "", 50, 130)
        x.setBins(2000, "cache")
        x.setRange("fit", 60, 120)
        limits = (0, -5, 5), (1, 0.1, 5), (65, 50, 80), (0.05, 0.01, 0.08), (0.04, -2, 2)
        shift, sigma, *shape = (ROOT.RooRealVar(f"p{i}", "", *own) for i, own in enumerate(limits))
        total, ranges = data[10:70].sum(), {"bins": [80], "ranges": [(50, 130)]}
        n, b = (ROOT.RooRealVar(f"n{f}", "", f * total, 0, 2 * total) for f in (0.7, 0.3))
        observed, source = (
            ROOT.RooDataHist.from_numpy(own, [x], **ranges) for own in (data, template)
        )
        line, smearing = (
            ROOT.RooHistPdf("l", "", x, source, 1),
            ROOT.RooGaussian("g", "", x, shift, sigma),
        )
        peak = ROOT.RooFFTConvPdf("s", "", x, line, smearing)
        formula = "TMath::Erfc((@1 - @0) * @2) * exp(-(@0 - 91.19) * @3)"
        background = ROOT.RooGenericPdf("b", formula, [x, *shape])
        model = ROOT.RooAddPdf("m", "", [peak, background], [n, b])
        model.fixCoefRange("fit")
        model.fitTo(observed, Range="fit", PrintLevel=-1, PrintEvalErrors=-1)
        signals.append(n.getVal())
    return signals[1] / sum(signals)


def roofit(data, simulation):
    import ROOT

    found = []
    for path, cut in ((data, "!sameSign"), (simulation, "true")):
        frame = ROOT.RDataFrame("Tuple/DecayTree", path).Filter(cut)
        columns = frame.AsNumpy(["pt", "eta", "passes", "mass"])
        edges = PT_EDGES, ETA_EDGES, [0, 0.5, 1], np.linspace(50, 130, 81)
        values = [columns[name] * 1.0 for name in ("pt", "eta", "passes", "mass")]
        found.append(np.histogramdd(values, edges)[0].reshape(-1, 2, 80))
    with Pool(2) as pool:
        return pool.map(fit_bin, np.stack(found, axis=2), chunksize=1)


if __name__ == "__main__":
    commands = {own.__name__: own for own in (rewrite, rdataframe, egamma, roofit)}
    print(json.dumps(commands[sys.argv[1]](*sys.argv[2:])))
