"""Minimising many likelihoods at once by Fisher scoring, and one at a time with zfit's Minuit."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence, Sized
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveInt, WithJsonSchema, model_validator

from ..errors import unknown
from ..files import PathLike
from ..settings import REQUIRED, SIMULATION, AsDict, Many, Model, Pdf, Settings, Takes, default
from ..stats import Array
from .likelihood import Expansion, Likelihood, solve

_Held = Annotated[Model, WithJsonSchema({"type": ["string", "object"]})]
AnyModel = Takes[Model | PathLike | AsDict | Pdf, _Held]
TOLERANCE = 5e-4  # on the distance to the minimum: 0.03 sigma
MAX_STEPS = 60
BATCH = 128


class FitOptions(Settings):
    model: AnyModel = Field(default=REQUIRED, kw_only=False)
    fix: Many[str] = default(())
    constrain: Many[str] = default(())
    share: Many[str] = default(())
    reference: Mapping[str, tuple[float, float]] | None = None
    pure_simulation: bool = True
    minimiser: Literal["scoring", "zfit"] = "scoring"
    attempts: PositiveInt = 2

    @model_validator(mode="after")
    def _has_reference(self) -> Self:
        for name in (*self.fix, *self.constrain):
            if self.reference is not None and name not in self.reference:
                raise unknown("parameter", name, self.reference, "the reference")
        return self

    @property
    def takes_reference(self) -> bool:
        """Whether a simulation would give the values that are fixed or constrained."""
        has_other_use = self.reference is not None or SIMULATION in self.model.samples
        return bool(self.fix or self.constrain) and not has_other_use


class Minima(NamedTuple):
    """For each fit. `inverse` is that of the information, with zeros for parameters at a limit."""

    vectors: Array
    value: Array
    converged: Array
    by_zfit: Array
    inverse: Array


def minimise(likelihood: Likelihood, start: Array, method: FitOptions | None = None) -> Minima:
    """Without a `method`, scoring alone is tried."""
    each = [_minimise_batch(likelihood[b], start[b], method) for b in batches(likelihood)]
    return Minima(*map(np.concatenate, zip(*each, strict=True)))


def batches(fits: Sized) -> list[slice]:
    return [slice(i, i + BATCH) for i in range(0, len(fits), BATCH)]


def _minimise_batch(likelihood: Likelihood, start: Array, method: FitOptions | None) -> Minima:
    vectors = likelihood.priors.within(start)
    at = likelihood.expand(vectors)
    by_zfit = np.ones(len(start), bool)
    if method is None or method.minimiser == "scoring":
        _score(likelihood, vectors, at)
        by_zfit = ~_has_converged(likelihood, vectors, at)
    converged = ~by_zfit
    for i in np.flatnonzero(by_zfit) if method else ():
        rng, own = np.random.default_rng(0), likelihood[i : i + 1]
        for attempt in range(method.attempts if method else 0):
            if not np.isfinite(at.value[i]):
                break
            errors = np.diag(at.information[i]).clip(1e-300) ** -0.5
            begin = start[i] + errors * rng.normal(size=len(errors)) if attempt else vectors[i]
            found, valid = _minuit(own, begin, errors)
            there = own.expand(found[None])
            if there.value[0] <= at.value[i] + 10 * TOLERANCE:
                _keep(vectors, at, np.array([i]), found[None], there)
                converged[i] = valid or _has_converged(own, found[None], there)[0]
            if converged[i]:
                break
    identity = np.eye(vectors.shape[1])
    inverse = solve(at.information, identity, _free(likelihood, vectors, at.gradient))
    return Minima(vectors, at.value, converged, by_zfit & (method is not None), inverse)


def _free(likelihood: Likelihood, vectors: Array, gradient: Array) -> Array:
    _, _, low, high = likelihood.priors
    return ~(((vectors <= low) & (gradient >= 0)) | ((vectors >= high) & (gradient <= 0)))


def _step(likelihood: Likelihood, vectors: Array, at: Expansion, damping: Array | float) -> Array:
    free = _free(likelihood, vectors, at.gradient)
    return -solve(at.information, at.gradient[..., None], free, damping)[..., 0]


def _has_converged(likelihood: Likelihood, vectors: Array, at: Expansion) -> Array:
    distance = -(_step(likelihood, vectors, at, 0) * at.gradient).sum(axis=1) / 2
    return np.isfinite(at.value) & (distance < TOLERANCE)


def _keep(vectors: Array, at: Expansion, rows: Array, better: Array, there: Expansion) -> None:
    for old, new in zip((vectors, *at), (better, *there), strict=True):
        old[rows] = new


def _score(likelihood: Likelihood, vectors: Array, at: Expansion) -> None:
    """Levenberg-Marquardt steps within the limits, in place."""
    damping, length = np.zeros(len(vectors)), np.ones(len(vectors))
    rows, own = np.arange(len(vectors)), likelihood
    for _ in range(MAX_STEPS):
        here = Expansion(*(part[rows] for part in at))
        unfinished = np.isfinite(here.value) & ~_has_converged(own, vectors[rows], here)
        if not unfinished.any():
            return
        if not unfinished.all():
            rows, own = rows[unfinished], own[unfinished]
            here = Expansion(*(part[unfinished] for part in here))
        step = _step(own, vectors[rows], here, damping[rows]) * length[rows, None]
        trial = own.priors.within(vectors[rows] + step)
        there = own.expand(trial)
        better = there.value < here.value
        # In sparse bins the Fisher information is not the curvature. The slopes at both ends of
        # this step tell how long it should have been.
        before, after = (((trial - vectors[rows]) * e.gradient).sum(axis=1) for e in (here, there))
        with np.errstate(all="ignore"):
            ideal = np.where(after > before, before / (before - after), 2.0)
        length[rows] = np.clip(length[rows] * np.where(better, ideal, 0.5), 0.3, 1.5)
        damping[rows] = np.where(better, damping[rows] / 5, np.maximum(damping[rows] * 8, 1e-3))
        _keep(vectors, at, rows[better], trial[better], Expansion(*(p[better] for p in there)))


def _minuit(likelihood: Likelihood, start: Array, errors: Array) -> tuple[Array, bool]:
    """Minimise with zfit, in units of the expected errors."""
    import zfit

    _, _, (low,), (high,) = likelihood.priors
    start = np.clip(start, low, high)
    free = low < high

    def place(pulls: Sequence[float]) -> Array:
        vector = start.copy()
        vector[free] += errors[free] * np.asarray(pulls, float)
        return np.clip(vector, low, high)

    @lru_cache(maxsize=1)
    def expand(*pulls: float) -> Expansion:
        return likelihood.expand(place(pulls)[None])

    def value(pulls: Sequence[float]) -> float:
        return min(float(expand(*map(float, pulls)).value[0]), 1e30)

    def gradient(pulls: Sequence[float]) -> Array:
        return (expand(*map(float, pulls)).gradient[0] * errors)[free]

    bounds = ((limit[free] - start[free]) / errors[free] for limit in (low, high))
    ends = [[b if np.isfinite(b) else None for b in pair] for pair in zip(*bounds, strict=True)]
    parameters = [zfit.Parameter(f"pull{i}", 0.0, *own, stepsize=1.0) for i, own in enumerate(ends)]
    with zfit.run.set_graph_mode(False), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the outcome is in the status
        loss = zfit.loss.SimpleLoss(value, parameters, errordef=0.5, gradient=gradient, jit=False)
        result = zfit.minimize.Minuit(tol=TOLERANCE / 5, gradient="zfit", mode=1).minimize(loss)
    return place([result.params[p]["value"] for p in parameters]), bool(result.converged)
