# The two legs of HLT_Ele23_Ele12, by tag and probe. dilepton_weight.py runs this.
title: Dielectron trigger
style: CMS
datasets:
  data: {files: electrons_data.root}
  Drell-Yan: {files: electrons_mc.root, simulation: true, background: {method: count}}
defaults:
  candidates:
    collection: Electron
    tag: tag_pt > 33 && tag_cutBased == 4 && tag_single
    probe: probe_cutBased == 4
    matches: {single: {bits: 1}, high: {bits: 4}, low: {bits: 0}}
  axes:
    - {name: probe_pt, label: "Electron pT [GeV]", edges: [7, 11, 13, 15, 18, 21, 22.5, 24, 25.5, 27, 30, 40, 100]}
  background: {method: sideband, variable: pair_mass, signal: [84, 98], sidebands: [[68, 78], [104, 114]]}
  variations:
    tag: {tag: tag_pt > 38 && tag_cutBased == 4 && tag_single}
measurements:
  high: {trigger: {passes: probe_high}}
  low: {trigger: {passes: probe_low}}
