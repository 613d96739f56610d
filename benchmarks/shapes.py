"""Our densities against RooFit's, at random parameters over wide ranges."""

import json

import numpy as np
from harness import Bench, row, timed

from coffea_tistos import Model
from coffea_tistos.fit import load_zfit

RANGE, POINTS = (5100, 5500), np.linspace(5101, 5499, 200)
MEAN, SIGMA, ALPHA, N = (5200, 5400), (3, 80), (0.3, 4), (0.6, 100)
LIMITS = {
    "Exponential": [(-0.1, 0.1)],
    "Polynomial": [(-5e-5, 1e-3), (0, 1e-6)],
    "CBShape": [MEAN, SIGMA, (-4, 4), N],
    "CrystalBall": [MEAN, SIGMA, SIGMA, ALPHA, N, ALPHA, N],
    "Novosibirsk": [MEAN, SIGMA, (-1.5, 1.5)],
    "Landau": [MEAN, SIGMA],
    "Hypatia2 without zeta": [
        (-10, -0.6),
        (0, 0),
        (-0.005, 0.005),
        (5, 40),
        MEAN,
        *[(1, 4), (0.6, 20)] * 2,
    ],
    "Hypatia2": [(-8, 4), (0.01, 20), (-0.005, 0.005), (5, 40), MEAN, *[(1, 4), (0.6, 20)] * 2],
}


def ours(function, values):
    from coffea_tistos.fit.shapes import to_pdf

    shape = {"function": function, "parameters": {f"p{i}": v for i, v in enumerate(values)}}
    model = Model(variable="m", range=RANGE, components={"": shape})
    pdf = to_pdf(model.components[""], model)
    return np.asarray(pdf.pdf(POINTS, norm=False))


if __name__ == "__main__":
    bench, rng = Bench(__doc__, draws=100), np.random.default_rng(0)
    load_zfit()
    row("Function", "Largest relative difference")
    for name, limits in LIMITS.items():
        function, path = name.split()[0], bench.folder / "shapes.json"
        draws = rng.uniform(*np.transpose(limits), (bench.options.draws, len(limits))).tolist()
        path.write_text(json.dumps([POINTS.tolist(), draws]))
        timed(*bench.peer_script("densities", function, path))
        worst = 0
        for values, theirs in zip(draws, np.array(json.loads(path.read_text())), strict=True):
            own, visible = ours(function, values), theirs > 1e-9 * theirs.max()
            worst = max(
                worst,
                np.abs(own / own.max() * theirs.max() / theirs.clip(1e-300) - 1)[visible].max(),
            )
        row(name, f"{worst:.0e}")
