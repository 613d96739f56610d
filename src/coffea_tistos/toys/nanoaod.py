"""Events as in CMS's NanoAOD, with electrons, photons and their trigger objects."""

from typing import Literal

import awkward as ak
import numpy as np

from ..counts import Column
from ..stats import Array

Process = Literal["Z", "Higgs", "jets"]
Fields = dict[str, Array]  # events x two particles


def nanoaod(
    size: int,
    seed: int = 0,
    *,
    process: Process = "Z",
    simulated: bool = False,
    mass: float = 125.0,
) -> dict[str, Column]:
    """Z -> ee, a Higgs boson of this `mass` -> two photons, or a photon with a jet that fakes one.

    Write them with `write_tree(path, events, "Events")`. In data a tenth of the Z's pairs are
    fakes, the trigger's plateau is 0.93 for 0.97, its energies are 3% lower, and `sieie` is 1%
    larger in the barrel and 3% in the endcaps. Filter bit 0 is the low leg of HLT_Ele23_Ele12, 1 is
    HLT_Ele30, and 4 is the high leg.
    """
    rng = np.random.default_rng([seed, simulated, len(process)])
    shape, pile_up = (size, 2), rng.gamma(12, 2.5 if simulated else 2.8, size)
    is_continuum = (rng.random(size) < 0.1 * (not simulated)) | (process == "jets")
    peak = (91.19 + 1.25 * rng.standard_cauchy(size)).clip(20, 400) if process == "Z" else mass
    true = _decays(rng, np.where(is_continuum, 50 + rng.exponential(60, size), peak))
    sides = np.array([1, -1])
    is_fake = is_continuum[:, None] & ((sides < 0) | (process == "Z"))
    seen = true | {"pt": true["pt"] * rng.normal(1, 0.02, shape)}
    is_seen = (seen["pt"] > 7) & (abs(seen["eta"]) < 2.5)
    charge, kind = sides * rng.choice([-1, 1], (size, 1)), 11 if process == "Z" else 22

    energy = seen["pt"] * (1 if simulated else 0.97) + rng.normal(0, 1.5, shape)
    is_online = is_seen & (rng.random(shape) < np.where(is_fake, 0.5, 0.97 if simulated else 0.93))
    low, single, high = (is_online & (energy > threshold) for threshold in (12, 30, 23))
    online = {"pt": energy, "l1pt": np.round(2 * energy) / 2, "id": np.full(shape, 11)}
    quality = np.where(rng.random(shape) < np.where(is_fake, 0.5, 0.9), 4, 1)
    photons = _showers(rng, seen, is_fake, pile_up[:, None], simulated)
    photons |= {"genPartFlav": ~is_fake * (11 if process == "Z" else 1)} if simulated else {}
    events = {
        "run": np.ones(size, np.uint32),
        "luminosityBlock": (1 + np.arange(size) // 1000).astype(np.uint32),
        "event": np.arange(size) + seed * 10**9,
        "PV_npvs": rng.poisson(0.8 * pile_up).astype(np.int32),
        "HLT_Ele30": single.any(axis=1),
        "HLT_Ele23_Ele12": low.all(axis=1) & high.any(axis=1),
        "Electron": _collection(
            seen | {"mass": 0.000511 + 0 * energy, "charge": charge, "cutBased": quality},
            is_seen & (process == "Z"),
        ),
        "Photon": _collection(seen | photons, is_seen),
        "TrigObj": _collection(seen | online | {"filterBits": low + 2 * single + 16 * high}, low),
    }
    truth = {
        "pdgId": -charge * kind,
        "status": np.ones(shape, int),
        "statusFlags": np.ones(shape, int),
    }
    only_simulated = {
        "GenPart": _collection(true | truth | {"mass": 0 * energy}, ~is_fake),
        "Pileup_nTrueInt": pile_up.astype("f4"),
    }
    return events | (only_simulated if simulated else {})


def _decays(rng: np.random.Generator, mass: Array) -> Fields:
    """Into two massless particles."""
    import vector

    n = len(mass)
    motion = {"pt": rng.exponential(0.2 * mass), "phi": rng.uniform(-np.pi, np.pi, n)}
    along = np.hypot(mass, motion["pt"]) * np.sinh(rng.normal(0, 1.2, n))
    parent = vector.MomentumNumpy4D(motion | {"pz": along, "mass": mass})
    theta, phi = np.arccos(rng.uniform(-1, 1, n)), rng.uniform(-np.pi, np.pi, n)
    at_rest = {"pt": mass / 2 * np.sin(theta), "phi": phi, "theta": theta, "energy": mass / 2}
    first = vector.MomentumNumpy4D(at_rest).boost_p4(parent)
    both = first, parent - first
    return {x: np.column_stack([getattr(own, x) for own in both]) for x in ("pt", "eta", "phi")}


def _showers(
    rng: np.random.Generator, seen: Fields, is_fake: Array, pile_up: Array, simulated: bool
) -> Fields:
    """Fakes are wider and less isolated, and pile-up blurs the difference."""
    in_barrel, spread = abs(seen["eta"]) < 1.48, rng.normal(1.1 * is_fake)
    scale = np.where(in_barrel, 0.0095, 0.026) * (
        1 if simulated else np.where(in_barrel, 1.01, 1.03)
    )
    found = {
        "sieie": scale * np.exp(0.05 * rng.normal(spread, 0.7)),
        "r9": 1 - 0.06 * np.exp(0.5 * rng.normal(0.6 * spread, 0.9)).clip(max=12),
        "hoe": rng.exponential(np.where(is_fake, 0.03, 0.015)),
        "pfChargedIso": rng.exponential(np.where(is_fake, 2.0, 0.5) + 0.01 * pile_up),
        "pfPhoIso03": rng.exponential(np.where(is_fake, 2.0, 0.8) + 0.04 * pile_up),
    }
    passes = (found["sieie"] < np.where(in_barrel, 0.0102, 0.028)) & (found["pfChargedIso"] < 2)
    return found | {"isScEtaEB": in_barrel, "cutBased": 2 * (passes & (found["hoe"] < 0.05))}


def _collection(fields: Fields, present: Array) -> Column:
    types = {"f": np.float32, "i": np.int32, "b": bool}
    flat = {name: own[present].astype(types[own.dtype.kind]) for name, own in fields.items()}
    return ak.unflatten(ak.zip(flat), present.sum(axis=1))
