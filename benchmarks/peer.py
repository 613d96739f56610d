"""What runs in the environment of ROOT and TriggerCalib: `python peer.py COMMAND ARGUMENTS`."""

import json
import sys
from multiprocessing import Pipe, Process
from pathlib import Path

import numpy as np
import ROOT

TREE, LINES = "Tuple/DecayTree", ["Hlt1TrackMVA", "Hlt1TwoTrackMVA"]
WRITER = """
void fill_rows(TTree& tree, long rows, std::vector<std::string> leaves, std::vector<long> sources,
               std::vector<long> sizes, int padding) {
  std::vector<double> slots(leaves.size());
  std::vector<float> extra(padding);
  for (size_t i = 0; i < leaves.size(); ++i) {
    for (size_t j = i * padding / leaves.size(); j < (i + 1) * padding / leaves.size(); ++j)
      tree.Branch(Form("other_%zu", j), &extra[j]);
    tree.Branch(leaves[i].substr(0, leaves[i].find('/')).c_str(), &slots[i], leaves[i].c_str());
  }
  for (long row = 0; row < rows; ++row) {
    for (size_t i = 0; i < leaves.size(); ++i)
      memcpy(&slots[i], (char*)sources[i] + row * sizes[i], sizes[i]);
    for (int j = 0; j < padding; ++j) extra[j] = (row + j) % 7;
    tree.Fill();
  }
  tree.ResetBranchAddresses();
}
"""


def write(padding, *arrays):
    """Turn each .npz into a ROOT file with ROOT's default baskets and zlib."""
    ROOT.gInterpreter.Declare(WRITER)
    codes = {"float64": "D", "float32": "F", "int32": "I", "bool": "O"}
    for path in map(Path, arrays):
        columns = dict(np.load(path))
        with ROOT.TFile(str(path.with_suffix(".root")), "recreate", "", 101) as file:
            file.mkdir("Tuple").cd()
            tree = ROOT.TTree("DecayTree", "")
            leaves = [f"{name}/{codes[column.dtype.name]}" for name, column in columns.items()]
            sources, sizes = zip(
                *((c.ctypes.data, c.itemsize) for c in columns.values()), strict=True
            )
            ROOT.fill_rows(
                tree, len(next(iter(columns.values()))), leaves, sources, sizes, int(padding)
            )
            tree.Write()
        path.unlink()


def efficiency(method, folder, paths, **options):
    import triggercalib

    own = {"sideband": f"{folder}/sideband.yaml"}
    if method != "sideband":
        own = {"fit_description": f"{folder}/model.yaml"}
    kind = {"sideband": "SidebandEff", "fit-count": "FitCountEff", "sweights": "SWeightsEff"}[
        method
    ]
    common = {"tree": TREE, "binning": f"{folder}/binning.yaml", "particle": "B", "min_entries": 0}
    settings = common | {"path": list(paths), "tos": LINES[:1], "tis": LINES} | own | options
    return getattr(triggercalib, kind)(**settings)


def sideband(folder, output, *paths):
    """Its command switches threads off, so this is its best setting."""
    ROOT.EnableImplicitMT(2)
    efficiency("sideband", folder, paths).write(output)


def numbers(graph):
    """Value, low and high of each point, with its coordinates."""
    flat = graph.InheritsFrom("TGraph")
    value = np.array([(graph.GetY() if flat else graph.GetZ())[i] for i in range(graph.GetN())])
    errors = (
        (graph.GetErrorYlow, graph.GetErrorYhigh)
        if flat
        else (graph.GetErrorZlow, graph.GetErrorZhigh)
    )
    down, up = (np.array([error(i) for i in range(graph.GetN())]) for error in errors)
    second = [0 if flat else graph.GetY()[i] for i in range(graph.GetN())]
    # Its projections repeat each point.
    points = np.column_stack([[graph.GetX()[i] for i in range(graph.GetN())], second])
    _, order = np.unique(points, axis=0, return_index=True)
    return [part[order].tolist() for part in (value, value - down, value + up)]


def dump(*results):
    """Write the efficiencies of each of its result files as JSON beside it."""
    for path in results:
        with ROOT.TFile(path) as file:
            folder = file.Get("efficiencies")
            names = [key.GetName() for key in folder.GetListOfKeys()]
            found = {n.removesuffix("_N_signal"): numbers(folder.Get(n)) for n in names}
        Path(path).with_suffix(".json").write_text(json.dumps(found))


def toys(method, folder, weight, *paths):
    for path in paths:
        output = path.replace(".root", f".{method}.root")
        efficiency(method, folder, [path], weight=weight or None).write(output)
        dump(output)


def tmva(signal, background, *variables):
    """Five folds of 400 gradient-boosted trees of depth 3. Prints the mean AUC last."""
    ROOT.EnableImplicitMT(2)
    files = [ROOT.TFile(path) for path in (signal, background)]
    loader = ROOT.TMVA.DataLoader("dataset")
    for name in variables:
        loader.AddVariable(name)
    loader.AddSignalTree(files[0].Get(TREE))
    loader.AddBackgroundTree(files[1].Get(TREE))
    loader.PrepareTrainingAndTestTree(
        "", "nTest_Signal=1:nTest_Background=1:NormMode=EqualNumEvents"
    )
    options = "Silent:!ModelPersistence:AnalysisType=Classification:NumFolds=5:SplitType=Random"
    validation = ROOT.TMVA.CrossValidation("folds", loader, options)
    boosting = "NTrees=400:MaxDepth=3:BoostType=Grad:Shrinkage=0.1:nCuts=20"
    validation.BookMethod(ROOT.TMVA.Types.kBDT, "BDTG", boosting)
    validation.Evaluate()
    print(validation.GetResults()[0].GetROCAverage())


def densities(function, path):
    """Replace a file of points and of rows of parameters with the values of a RooFit class."""
    points, draws = json.loads(Path(path).read_text())
    x, found = ROOT.RooRealVar("x", "", min(points) - 1, max(points) + 1), []
    for values in draws:
        own = [ROOT.RooConstVar(f"p{i}", "", value) for i, value in enumerate(values)]
        arguments = [ROOT.RooArgList(*own)] if function == "Polynomial" else own
        pdf = getattr(ROOT, f"Roo{function}")("pdf", "", x, *arguments)
        found.append([x.setVal(point) or pdf.getVal() for point in points])
    Path(path).write_text(json.dumps(found))


def drawn(data, text, sender):
    ROOT.gSystem.ResetSignals()
    file = ROOT.TFile(data)
    tree = file.Get(TREE)
    rows = tree.Draw(text, "", "goff")
    sender.send([tree.GetV1()[i] for i in range(rows)])


def evaluate(data, path):
    """Replace a file of expressions with their values in RDataFrame and in TTree::Draw."""
    ROOT.gErrorIgnoreLevel, found = ROOT.kFatal, []
    for text in json.loads(Path(path).read_text()):
        try:
            frame = ROOT.RDataFrame(TREE, data).Define("value", f"double({text})")
            compiled = frame.AsNumpy(["value"])["value"].tolist()
        except Exception:
            compiled = None
        receiver, sender = Pipe()  # some expressions crash Draw
        (child := Process(target=drawn, args=(data, text, sender))).start()
        child.join()
        found.append([compiled, receiver.recv() if receiver.poll() else None])
    Path(path).write_text(json.dumps(found))


if __name__ == "__main__":
    ROOT.gROOT.SetBatch(True)
    {f.__name__: f for f in (write, sideband, dump, toys, tmva, densities, evaluate)}[sys.argv[1]](
        *sys.argv[2:]
    )
