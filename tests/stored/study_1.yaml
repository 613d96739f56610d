format: 1
datasets:
  data: {files: data.root}
  mc: {files: mc.root, simulation: true}
measurements:
  hlt1:
    trigger: {particle: B, tos: Hlt1TrackMVA, tis: Hlt1.*}
    axes: [{name: B_PT, edges: [2000, 6000, .inf]}]
    weights: nPVs
    background:
      method: sweights
      model:
        variable: B_M
        range: [5100, 5500]
        bins: 25
        components:
          signal: {function: Gaussian, parameters: {mean: [5279, 5260, 5300], sigma: [10, 4, 30]}}
          background: {function: Exponential, parameters: {slope: [-0.001, -0.02, 0.02]}}
    variations:
      cut: {more_cuts: B_ETA < 4.5}
