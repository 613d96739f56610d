"""Sideband subtraction, which is exact for a linear background, and a test of that assumption."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ..counts import Counts, edge_positions
from ..errors import InputError
from ..settings import SIMULATION
from ..settings.base import REQUIRED, Span, SpanLike, Takes, Window, listed, replacing
from ..stats import Array, Status, effective_size, ratio_or_zero, rebinned
from .method import Background, Needs, Samples, past_a_cut
from .yields import Extraction, Yields, flatten

SIGNIFICANT = 3.0
MIN_EVIDENCE = 25
MAX_TAILS = 0.1  # of the signal window, in what is subtracted from it
Windows = Takes[Sequence[SpanLike] | SpanLike, Annotated[tuple[Span, ...], Field(min_length=1)]]


class Sidebands(Background):
    """Subtract from the `signal` window of `variable` what the `sidebands` predict in it.

    >>> Sidebands("B_M", signal=(5230, 5330), sidebands=[(5150, 5215), (5345, 5410)])

    `pure` says that there is no background, so that the signal's tails are not taken for one.
    """

    variable: str = Field(default=REQUIRED, kw_only=False)
    signal: Window = REQUIRED
    sidebands: Windows = REQUIRED
    pure: bool = False
    method: Literal["sideband"] = "sideband"
    replace = replacing(lambda: Sidebands)

    @classmethod
    def respell(cls, content: object) -> object:
        if isinstance(content, Mapping):  # the variable can be the key of its windows
            given = content["variable"] if isinstance(content.get("variable"), Mapping) else content
            named = [(name, own) for name, own in given.items() if isinstance(own, Mapping)]
            if len(named) == 1:
                ((name, windows),) = named
                rest = {key: own for key, own in content.items() if key != name}
                content = rest | {"variable": name, **windows}
        if isinstance(content, Mapping) and any(map(np.isscalar, listed(content.get("sidebands")))):
            return {**content, "sidebands": [content["sidebands"]]}
        return content

    @model_validator(mode="after")
    def _apart(self) -> Self:
        for first, second in pairwise(sorted(self.needs.windows)):
            if first[1] > second[0]:
                raise InputError(f"the windows {list(first)} and {list(second)} overlap")
        return self

    @property
    def needs(self) -> Needs:
        # Halving the sidebands shows whether the background curves.
        halves = tuple(sum(band) / 2 for band in self.sidebands)
        windows = self.signal, *self.sidebands
        return Needs(self.variable, windows, helpful_edges=halves, takes_tails=True)

    def counted(self, *, is_simulated: bool) -> Background:
        return self.replace(pure=True) if is_simulated else super().counted(is_simulated=False)

    def _extract(self, counts: Counts, samples: Samples) -> Extraction:
        for empty in counts.gaps(*self.needs.windows):
            raise past_a_cut("a window", self.variable, empty)
        return _subtract(counts, self, samples.get(SIMULATION))


def _subtract(counts: Counts, method: Sidebands, simulation: Counts | None) -> Extraction:
    values, variances = flatten(counts)
    bands = np.array(method.sidebands)
    in_signal = np.zeros(values.shape[-1])
    in_signal[slice(*edge_positions(counts.mass, method.signal))] = 1
    shares, used = np.zeros_like(in_signal), np.zeros(len(in_signal), bool)
    for band, weight in zip(bands, _prediction(bands, method.signal, degree=1), strict=True):
        inside = slice(*edge_positions(counts.mass, band))
        shares[inside], used[inside] = weight, True

    def weighted(weights: Array) -> Yields:
        return Yields.independent(counts, values @ weights, variances @ weights**2)

    pieces = np.column_stack([counts.mass.edges[:-1], counts.mass.edges[1:]])[used]
    whole, noise = values.sum(axis=0), variances.sum(axis=0) * counts.clustering
    tails = _tails(counts, simulation, in_signal - shares) if simulation else np.zeros((2, 1))
    rest = whole - tails[0]
    excess = _relative_excess(
        rest[:, used], (noise + tails[1])[:, used], pieces, shares[used], method
    )
    excess *= ratio_or_zero(rest @ shares, whole @ shares)
    if not (variances @ in_signal).any():
        window = f"{list(method.signal)} of {method.variable}"
        raise InputError(f"the signal window {window} holds no data")
    # A sideband that is empty beside a full one was cut away, and half the background stays in.
    insides = [np.s_[..., slice(*edge_positions(counts.mass, band))] for band in bands]
    entries = [effective_size(abs(values[own].sum()), variances[own].sum()) for own in insides]
    if min(entries) == 0 and max(entries) >= MIN_EVIDENCE:
        excess = -np.ones_like(excess)
    total = whole.sum(axis=0)
    is_slight = total @ shares < MAX_TAILS * (total @ in_signal)
    is_pure = method.pure or (is_slight and _fades(total[used], pieces, method.signal))
    bias = -excess * (values @ shares) * (not is_pure)
    blame = np.full(len(values), Status.CURVED_BACKGROUND.rank)
    signal = replace(weighted(in_signal - shares), bias=bias, blame=blame)
    span = np.zeros_like(in_signal)
    span[slice(*edge_positions(counts.mass, method.needs.span))] = 1
    windows = {"all": span, "signal": in_signal, "sideband": used.astype(float)}
    before = {name: weighted(own) for name, own in windows.items()}
    return Extraction({"signal": signal}, in_signal - shares, windows=before)


def _tails(counts: Counts, simulation: Counts, subtracted: Array) -> Array:
    """The signal in each cell and mass bin as the simulation has it, and its variance."""
    sums = np.array([part.sum(axis=0) for part in flatten(simulation)])
    picks = np.equal.outer(np.array(counts.cells), np.array(simulation.cells))
    values, variances = picks @ rebinned(sums, simulation.mass.edges, counts.mass.edges)
    in_data, simulated = flatten(counts)[0].sum(axis=0) @ subtracted, values @ subtracted
    scale = np.divide(in_data, simulated, out=0 * in_data, where=simulated > 0)[:, None]
    return np.array([scale * values, scale**2 * variances])


def _fades(values: Array, pieces: Array, signal: Span) -> bool:
    """Whether the sidebands are fullest beside the peak and end nearly empty, as its tails do."""
    density, centres = values / np.diff(pieces)[:, 0], pieces.mean(axis=1)
    is_beside = not ((centres - centres[density.argmax()]) * (np.mean(signal) - centres) > 0).any()
    return bool(is_beside and density[[0, -1]].min() < 0.02 * density.max())


def _prediction(windows: Array, signal: Span, degree: int) -> Array:
    """Weights that turn the windows' contents into a fitted polynomial's integral over `signal`."""
    powers = np.arange(1, min(degree + 1, len(windows)) + 1)

    def integrals(limits: Array) -> Array:
        scaled = (limits[..., None] - np.mean(signal)) / np.ptp(windows)
        return np.diff(scaled**powers / powers, axis=-2)[..., 0, :]

    root_width = np.sqrt(np.diff(windows))
    fitted = np.linalg.pinv(integrals(windows) / root_width) / root_width.T
    return integrals(np.array(signal)) @ fitted


def _relative_excess(
    values: Array, variances: Array, pieces: Array, shares: Array, method: Sidebands
) -> Array:
    """For each cell of the whole sample, the fraction by which the subtraction is too large.

    A polynomial of one more degree measures it, but less precisely than the efficiency. So unless
    that measurement is significant or speaks against it, the background counts as exponential.
    """
    difference = shares - _prediction(pieces, method.signal, min(len(method.sidebands), 2))
    values, variances = (np.vstack([part, part.sum(axis=0)]) for part in (values, variances))
    with np.errstate(all="ignore"):
        subtracted = values @ shares
        measured = values @ difference / subtracted
        error = np.sqrt(variances @ difference**2) / np.abs(subtracted)
        exponential = _exponential_excess(values, pieces, shares, method.signal)
        from_line, from_exponential = ((measured[-1] - x) / error[-1] for x in (0, exponential[-1]))
    if abs(from_exponential) < SIGNIFICANT and from_exponential**2 - from_line**2 < 2**2:
        assumed = exponential
    else:
        assumed = np.full_like(measured, measured[-1] * (abs(from_line) > SIGNIFICANT))
    excess = np.where(np.abs(measured - assumed) > (SIGNIFICANT + 1) * error, measured, assumed)
    return np.nan_to_num(excess[:-1], posinf=0, neginf=0)


def _exponential_excess(values: Array, pieces: Array, shares: Array, signal: Span) -> Array:
    """The excess for the exponential that has the same mean mass in the sidebands."""
    scaled, window = ((np.array(x) - np.mean(signal)) / np.ptp(pieces) for x in (pieces, signal))
    slopes = np.linspace(-20, 20, 800)[:, None]  # an even number of them leaves out zero
    contents = (np.exp(slopes * scaled[:, 1]) - np.exp(slopes * scaled[:, 0])) / slopes
    in_window = np.diff(np.exp(slopes * window))[:, 0] / slopes[:, 0]
    centres = scaled.mean(axis=1)
    means = contents @ centres / contents.sum(axis=1)
    observed = values @ centres / values.sum(axis=1)
    return np.interp(observed, means, 1 - in_window / (contents @ shares))
