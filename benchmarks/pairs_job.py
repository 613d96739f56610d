"""Our side of the benchmark of electron pairs: `python pairs_job.py FILES`."""

import sys

from peer_probes import PAIR_EDGES

import coffea_tistos as ct

PAIRS = ct.Measurement(
    candidates=ct.Pairs(
        "Electron",
        tag="tag_pt > 35 && tag_cutBased >= 4 && tag_fired",
        probe="probe_cutBased >= 4",
        matches={"fired": {"bits": 1, "min_pt": 30}},
    ),
    trigger=ct.PassFail("probe_fired"),
    axes={"name": "probe_pt", "edges": PAIR_EDGES},
    cuts=["HLT_Ele30_WPTight_Gsf", "abs(pair_mass - 91.1876) < 30"],
)

if __name__ == "__main__":
    counted = PAIRS.estimate(PAIRS.read(sys.argv[1:])).counts
    print([float(counted[name]["value"].sum()) for name in ("fail", "pass")])
