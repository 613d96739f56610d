# Electron scale factors as CMS measures them. z_scale_factors.py makes the files and runs this.
title: Electron identification
style: CMS
fit_plots: nominal
datasets:
  data: {files: probes.root, cuts: not sameSign}
  Drell-Yan: {files: drell_yan.root, simulation: true, cuts: isSignal}
measurements:
  identification:
    trigger: {passes: passes}
    axes:
      - {name: pt, label: "Probe pT [GeV]", edges: [20, 35, 45, 200]}
      - {name: abs(eta), label: "Probe |η|", edges: [0, 1.5, 2.5]}
    reference_from_simulation: true
    background:
      method: fit-count
      model:
        variable: mass
        label: Pair mass [GeV]
        range: [60, 120]
        bins: 60
        components:
          signal: {function: Template, parameters: {shift: [0, -5, 5], smearing: [1, 0.1, 5]}}
          background:
            function: CMSShape
            parameters: {alpha: [65, 50, 80], beta: [0.05, 0.01, 0.08], gamma: [0.04, -2, 2]}
    variations:
      signal shape:  # the Z's line shape, smeared; failing probes have a shoulder too
        components:
          signal: &smeared
            function: Convolution
            shapes:
              - {function: BreitWigner, parameters: {mZ: 91.19, widthZ: 2.495}}
              - function: CBShape
                parameters: {shift: [0, -5, 5], sigma: [2, 0.7, 6], tail: [1.5, 0.3, 5], n: [2, 0.3, 20]}
        cells:
          fail:
            components:
              signal:
                function: Sum
                parameters: {core: [0.6, 0.05, 1]}
                shapes:
                  - *smeared
                  - {function: Gaussian, parameters: {at: [76, 55, 88], width: [8, 3, 20]}}
        fix: [tail, n, core, at, width]
      background shape:
        components: {background: {function: Exponential, parameters: {slope: [-0.02, -1, 1]}}}
      pile-up: {more_weights: 1 + 0.01 * (nPV - 30), applies_to: simulation}
