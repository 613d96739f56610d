"""Every number has a status: "ok", or the reason why not."""

from enum import StrEnum

import numpy as np

from .arrays import Array


class Status(StrEnum):
    """In order of precedence. From `INVALID` on, the number is undefined.

    >>> trusted = result.tos.status == Status.OK
    """

    OK = "ok"
    CLIPPED = "clipped"
    UNCONSTRAINED = "unconstrained"
    CURVED_BACKGROUND = "curved_background"
    EXTRAPOLATED = "extrapolated"
    CORRELATED = "correlated_tis_tos"
    POOR_FIT = "poor_fit"
    COARSE_MASS_AXIS = "coarse_mass_axis"
    UPSTREAM_FILTER = "upstream_filter"
    UNEQUAL_CONDITIONS = "unequal_conditions"
    CONDITIONAL = "conditional_total"
    INCOMPLETE_MAP = "incomplete_map"
    INVALID = "invalid_use_fit_and_count"
    NO_TISTOS = "no_tistos"
    NO_SIGNAL = "no_signal"
    FIT_FAILED = "fit_failed"
    TOO_FEW = "too_few_entries"
    EMPTY = "empty"
    NEEDS_SPECTRUM = "needs_reference_spectrum"
    TAGS_DISAGREE = "tags_disagree"
    FILTERED = "filtered_sample"
    NOT_MEASURABLE = "not_measurable"

    @property
    def rank(self) -> int:
        return list(Status).index(self)


_TOLD = {
    Status.CLIPPED: (
        "a fluctuation put the estimate outside [0, 1]; it is shown at the boundary",
        "Use `unclipped` in sums.",
    ),
    Status.UNCONSTRAINED: ("the interval is all of [0, 1]", "Merge bins, or add data."),
    Status.CURVED_BACKGROUND: (
        "the background is not linear, and the bias rivals the error",
        "Use fit-and-count, or closer sidebands.",
    ),
    Status.EXTRAPOLATED: (
        "it leans on bins below the trigger's threshold",
        "Cut those away, or quote `measurable_total`.",
    ),
    Status.CORRELATED: (
        "TIS and TOS depend on the same variables within a bin",
        "Use `adjust_for`.",
    ),
    Status.POOR_FIT: (
        "the model misses the mass distribution, enough to move the result",
        "Look at the fit, and change its shapes.",
    ),
    Status.COARSE_MASS_AXIS: ("the peak lies within two mass bins", "Raise `bins` in the model."),
    Status.UPSTREAM_FILTER: (
        "an earlier level filtered the sample by unknown lines",
        "Require TOS there with `given`.",
    ),
    Status.UNEQUAL_CONDITIONS: ("data and simulation passed different levels", "Cut both alike."),
    Status.CONDITIONAL: (
        "a later level filtered the sample, so the totals' product is not the chain's",
        "Apply the maps to unfiltered simulation.",
    ),
    Status.INCOMPLETE_MAP: (
        "the map has no value for some candidates, and the interval allows for any",
        "Extend the map, cut them away, or use `clamp`.",
    ),
    Status.TAGS_DISAGREE: (
        "the TOS efficiency depends on which line gave the TIS",
        "Leave that line out of the TIS lines.",
    ),
    Status.INVALID: (
        "the mass shapes depend on the bin, which sPlot forbids",
        "Use fit-and-count.",
    ),
    Status.NO_TISTOS: (
        "there is no TISTOS signal, so the number of selected candidates is unknown",
        "Merge bins, or add TIS lines.",
    ),
    Status.NO_SIGNAL: (
        "the denominator's signal yield is not positive",
        "Merge bins, or cut harder against background.",
    ),
    Status.FIT_FAILED: ("a fit did not converge", "Fix some parameters, or `refit` that bin."),
    Status.TOO_FEW: ("the bin has fewer candidates than `min_entries`", "Merge bins."),
    Status.EMPTY: (
        "there are no candidates",
        "Merge bins, or leave them if the signal has none there.",
    ),
    Status.NEEDS_SPECTRUM: (
        "the sample is filtered, so bins can be combined only with a reference spectrum",
        "Apply the map to simulation.",
    ),
    Status.FILTERED: (
        "the sample lacks the candidates that this estimate needs",
        "Use only TIS lines that kept the event.",
    ),
    Status.NOT_MEASURABLE: (
        "no candidate is both TIS and TOS",
        "Check the lines, or choose others for TIS.",
    ),
}
MEANINGS = {status: meaning for status, (meaning, _) in _TOLD.items()}
ADVICE = {status: advice for status, (_, advice) in _TOLD.items()}


def raise_to(ranks: Array, status: Status, where: Array | bool = True) -> Array:
    """Ranks of statuses, with `status` in place of lesser ones where a condition holds."""
    return np.maximum(ranks, np.where(where, status.rank, 0))


def names_of(ranks: Array) -> Array:
    return np.array([status.value for status in Status], object)[ranks.ravel()].reshape(ranks.shape)


def ranks_of(names: Array) -> Array:
    return np.vectorize(lambda name: Status(name).rank, otypes=[int])(names)


def is_defined(ranks: Array) -> Array:
    return ranks < Status.INVALID.rank
