# The L0 efficiency of one muon, from both muons of the control mode. rare_over_control.py runs this.
title: L0 muon efficiency
datasets:
  data: {files: control_data.root}
  simulation: {files: control_mc.root, simulation: true, background: {method: count}}
measurements:
  l0:
    candidates: [L1, L2]
    trigger: {particle: B, tis: L0Global, tos: L0Muon, tos_particles: probe, trig: false}
    axes:
      - name: probe_PT
        label: Muon pT [MeV]
        edges: [0, 400, 600, 800, 900, 1000, 1100, 1200, 1300, 1400, 1500, 1600, 1700, 1800, 1900, 2000, 2150, 2300, 2600, 3000, .inf]
    background: {method: sideband, variable: B_M, signal: [5230, 5330], sidebands: [[5130, 5210], [5350, 5430]]}
    variations:
      sidebands: {sidebands: [[5100, 5160], [5400, 5460]]}
      closure: {closure: true}
