"""The errors of what is computed from estimates. Each function gives the fields of a new one."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ..errors import InputError
from ..settings.axes import same_bins
from ..settings.lines import LEVELS, upstream_of
from ..stats import (
    Array,
    Status,
    diagonal_blocks,
    is_defined,
    names_of,
    raise_to,
    ranks_of,
    z_score,
)
from .ratio import RIVAL_BIAS
from .sample import ALL_PASSED
from .shifts import Shift, filled
from .uncertain import Link, Origin, Uncertain, measured, terms_of

Fields = dict[str, Any]
Operation = Callable[[Array, Array], Array]
_SLOPES: dict[Operation, Callable[[Array, Array], tuple[Array, Array]]] = {
    operator.truediv: lambda a, b: (1 / b, -a / b**2),
    operator.mul: lambda a, b: (b, a),
    operator.add: lambda a, b: (1 + 0 * a, 1 + 0 * b),
    operator.sub: lambda a, b: (1 + 0 * a, -1 + 0 * b),
}


def spread(links: Sequence[Link], shape: tuple[int, ...]) -> tuple[Fields, Array]:
    """The parts of the covariance, and each bin's whole variance."""
    own = np.zeros(size := int(np.prod(shape)))
    factors, couplings = [np.zeros((size, 0))], [np.zeros((0, 0))]
    for root, by in measured(terms_of(links, size)):
        is_shared = np.diff((by := by.tocsc()).indptr) > 1
        own += by.power(2) @ (root.noise * ~is_shared)
        common = by[:, is_shared].toarray() * np.sqrt(root.noise[is_shared])
        factors += [common, by @ root.flat_factors]
        couplings += [np.eye(is_shared.sum()), root.coupling]
    stacked, coupling = np.hstack(factors), reduce(diagonal_blocks, couplings)
    whole = (own + ((stacked @ coupling) * stacked).sum(axis=-1)).clip(0).reshape(shape)
    parts = {"own_variance": own.reshape(shape), "factors": stacked.reshape(*shape, -1)}
    return parts | {"coupling": coupling, "links": tuple(links)}, whole


def shifts_of(
    links: Sequence[Link], error: Array, exact: Callable[[str], Array] | None = None
) -> dict[str, Shift]:
    """Variations of one name act together. Their values are linear, unless `exact` has them."""
    sources = {name: own.source for link in links for name, own in link.parent.shifts.items()}
    if not sources:
        return {}
    varied = terms_of(links, error.size, lambda own: own.was_varied and (own.key, *own.shifts))
    direct, found = [(link.parent, link.matrix(error.size)) for link in links], {}
    for name, source in sources.items():
        parts = (
            by @ filled(own.shifts[name].value).ravel() for own, by in direct if name in own.shifts
        )
        value = exact(name) if exact else np.reshape(sum(parts), error.shape)
        variance = np.zeros(error.size)
        for own, by in (term for term in varied.values() if name in term[0].shifts):
            variance += by.power(2) @ np.nan_to_num(own.shifts[name].variance).ravel()
        found[name] = Shift.of(source, np.asarray(value), variance.reshape(error.shape), error)
    return found


def worst_status(links: Iterable[Link]) -> Status:
    """Of the bins that are used. One bin at a boundary says nothing about a sum."""
    used = {Status(name) for own in links for name in own.parent.status.ravel()[own.theirs]}
    return max(used - {Status.CLIPPED, Status.UNCONSTRAINED} | {Status.OK}, key=lambda s: s.rank)


def linear(
    like: Uncertain,
    mean: float,
    links: Sequence[Link],
    bounds: Sequence[float] = (),
    exact: Callable[[str], Array] | None = None,
) -> Fields:
    """One number. Its `bounds` allow for candidates whose value is unknown."""
    parts, variance = spread(links, ())
    ceiling, half = 1 if like.is_efficiency else np.inf, z_score(like.confidence) * variance**0.5
    status, (least, most) = worst_status(links), bounds or (mean, mean)
    value = np.clip(inside := np.clip(mean, least, most), 0, ceiling)
    rank = raise_to(np.array(status.rank), Status.CLIPPED, abs(value - inside) > 1e-12)
    rank = raise_to(rank, Status.INCOMPLETE_MAP, most - least > RIVAL_BIAS * variance**0.5)
    unknown = np.array([inside - least, most - inside])
    low, high = np.clip(value + np.array([-1, 1]) * (half + unknown), 0, ceiling)
    numbers = {"value": value, "low": low, "high": high, "unclipped": inside}
    return (
        parts
        | {key: np.asarray(own) for key, own in numbers.items()}
        | {
            "name": like.name,
            "axes": (),
            "confidence": like.confidence,
            "status": names_of(np.asarray(rank)),
            "origin": Origin(description=like.description),
            "details": {"unknown": unknown} if unknown.any() else {},
            "shifts": shifts_of(links, np.asarray(variance**0.5), exact),
        }
    )


@np.errstate(all="ignore")
def binary(name: str, operation: Operation, first: Uncertain, second: Uncertain) -> Fields:
    """Each bound adds the intervals' relevant halves in quadrature, less what the two share."""
    both, axes = (first, second), first.axes or second.axes
    if any(own.axes and not same_bins(own.axes, axes) for own in both):
        raise InputError("two estimates need the same bins, unless one is a single number")
    if first.confidence != second.confidence:
        raise InputError("two estimates need the same confidence level")
    a, b = np.broadcast_arrays(first.value, second.value)
    rank = np.maximum(ranks_of(first.status), ranks_of(second.status))
    rank = np.asarray(raise_to(rank, Status.NO_SIGNAL, ~np.isfinite(operation(a, b))))
    if operation is operator.mul and not axes and (_is_shaped(*both) or _is_shaped(*both[::-1])):
        rank = np.asarray(raise_to(rank, Status.CONDITIONAL))
    value, slopes = np.where(is_defined(rank), operation(a, b), np.nan), _SLOPES[operation](a, b)
    rows, terms = np.arange(value.size), list(zip(both, slopes, strict=True))
    links = [Link(own, rows, rows % own.value.size, np.ravel(slope)) for own, slope in terms]
    parts, variance = spread(links, value.shape)
    apart = sum(spread([link], value.shape)[1] for link in links)
    scale = np.where(apart > 0, variance / apart, 1)

    halves, ends = np.zeros((2, *value.shape)), []
    for own, slope in terms:
        (below, above), shown = own.unknown, own.value
        down, up = shown - own.low - below, own.high - shown - above
        halves += (
            slope * np.array([np.where(slope > 0, down, up), np.where(slope > 0, up, down)])
        ) ** 2
        ends.append([shown - below, shown + above])
    corners = [operation(x, y) + 0 * value for x in ends[0] for y in ends[1]]
    unknown = np.array([value - np.min(corners, axis=0), np.max(corners, axis=0) - value])
    down, up = np.sqrt(halves * scale) + unknown
    bias = sum(slope * (own.value - own.unbiased) for own, slope in terms)
    if operation is operator.truediv:
        bias = bias + value * scale * second.error**2 / (b**2 + second.error**2)

    def moved(variation: str) -> Array:
        return operation(*(_varied(own.value, own.shifts, variation) for own in both)) - value

    floor = np.where((operation is operator.sub) | (value < 0), -np.inf, 0)
    numbers = {"value": value, "low": np.maximum(value - down, floor), "high": value + up}
    return (
        parts
        | {key: np.asarray(own) for key, own in numbers.items()}
        | {
            "name": name,
            "axes": axes,
            "confidence": first.confidence,
            "status": names_of(rank),
            "unclipped": value,
            "own_variance": parts["own_variance"] + 0 * value,
            "details": {"bias": np.asarray(bias), "unknown": np.moveaxis(unknown, 0, -1)},
            "shifts": shifts_of(links, np.asarray(np.sqrt(variance)), moved),
        }
    )


def _is_shaped(earlier: Uncertain, later: Uncertain) -> bool:
    """Whether all the candidates of one total passed the later level that another measures."""
    after = set(LEVELS) - {*upstream_of(earlier.origin.levels), *earlier.origin.levels}
    return any(earlier.passed.get(own, 0) >= ALL_PASSED for own in after & {*later.origin.levels})


def _varied(value: Array, shifts: Mapping[str, Shift], variation: str) -> Array:
    return value + shifts[variation].value if variation in shifts else value
