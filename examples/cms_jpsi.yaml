# The tracking efficiency from CMS's 2011 J/psi probes (github.com/cms-legacydata-analyses/TagAndProbe).
# Put their ROOT files into a folder cms_jpsi beside this file, then: tistos run cms_jpsi.yaml
title: Tracking efficiency from J/ψ probes
style: CMS
datasets:
  2011: {files: cms_jpsi/*.root, tree: demo/AnalysisTree}
measurements:
  tracking:
    trigger: {passes: PassingProbeTrackingMuon}
    axes:
      - {name: ProbeMuon_Pt, label: "Probe pT [GeV]", edges: [0, 4, 6, 9, 40]}
    background:
      method: fit-count
      model:
        variable: InvariantMass
        label: Pair mass [GeV]
        range: [2.8, 3.4]
        bins: 60
        components:
          signal:
            function: Sum
            parameters: {core: [0.6, 0.1, 0.95]}
            shapes:
              - {function: Gaussian, parameters: {mean: [3.09, 3.05, 3.13], sigma: [0.025, 0.01, 0.06]}}
              - {function: CBShape, parameters: {mean: , wide: [0.05, 0.02, 0.12], alpha: 1.7, n: 2}}
          background: {function: Exponential, parameters: {slope: [-0.5, -8, 8]}}
    variations:
      sidebands:
        source: method
        background: {method: sideband, variable: InvariantMass, signal: [2.95, 3.25], sidebands: [[2.8, 2.92], [3.28, 3.4]]}
      splot: {source: method, method: sweights}
      linear background:
        components: {background: {function: Chebyshev, parameters: {c1: [0, -1, 1]}}}
      narrow range: {range: [2.86, 3.34]}
