"""What a sample that was already triggered can still measure."""

from dataclasses import dataclass, field
from functools import reduce

from ..counts import Counts, Ledger, Loss
from ..counts.cells import ENTRIES, by_stratum
from ..settings import Filter, TisTos, matches
from ..stats import Status
from .assumptions import (
    Correlation,
    correlation,
    filtered_levels,
    odd_tags,
    passed_levels,
    preselections,
)
from .uncertain import Origin

# With this many TISTOS candidates, a cell that stays empty is taken for a filter, not for chance.
MIN_EVIDENCE = 10
ALL_PASSED = 0.995
_SHARED = "The errors include what they share."


@dataclass
class Limits:
    """The status that the sample imposes on each efficiency, in a bin and over several bins."""

    per_bin: dict[str, Status] = field(default_factory=dict)
    combined: dict[str, Status] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    correlation: Correlation = field(default_factory=Correlation)
    origin: Origin = field(default_factory=Origin)

    def impose(self, kinds: str, status: Status, *, only_combined: bool = False) -> None:
        for table in (self.combined,) if only_combined else (self.per_bin, self.combined):
            for kind in kinds.split():
                table[kind] = max(table.get(kind, Status.OK), status, key=lambda s: s.rank)


def limits_of(datasets: list[Counts], *, unfiltered: bool, is_adjusted: bool) -> Limits:
    ledgers = (Ledger(evidence=counts.ledger.evidence) for counts in datasets)
    evidence = reduce(lambda a, b: a.merge(b, same_lines=False), ledgers).evidence
    limits = Limits()
    if not is_adjusted:
        limits.correlation = correlation(evidence, max(own.clustering for own in datasets))
    for counts in datasets:
        _check_sample(counts, limits, unfiltered=unfiltered, is_adjusted=is_adjusted)
    has_tistos = any(own.entries[own.holds("tis", "tos")].any() for own in datasets)
    if isinstance(datasets[0].recipe.trigger, TisTos) and not has_tistos:
        limits.impose("tos tis trig", Status.NOT_MEASURABLE)
        limits.notes.append("Not measurable: no candidate is both TIS and TOS for these lines.")
    return limits


def _check_sample(counts: Counts, limits: Limits, *, unfiltered: bool, is_adjusted: bool) -> None:
    limits.notes += _bookkeeping(counts)
    if not isinstance(trigger := counts.recipe.trigger, TisTos):
        return
    for role, lines in counts.ledger.lines.items():
        absent = (p for p in trigger.patterns(role) if not any(matches(p, own) for own in lines))
        limits.notes += [f"No file has the line {p}, so it counts as not fired." for p in absent]
    entries = counts.entries.reshape(len(counts.cells), -1).sum(axis=1)
    tistos = entries @ counts.holds("tis", "tos")
    if not unfiltered and tistos >= MIN_EVIDENCE:
        _check_filters(counts, limits, is_adjusted=is_adjusted)
    # A filter on the TOS line shows in the tags too, but it leaves the TIS efficiency right.
    odd = odd_tags(counts.ledger.evidence, counts.clustering)
    if odd and limits.per_bin.get("tos") != Status.FILTERED:
        line = max(odd, key=odd.__getitem__)
        limits.impose("tos tis trig", Status.TAGS_DISAGREE)
        limits.notes.append(
            f"The TOS efficiency is {odd[line]:+.0%} off where {line} gave the TIS. If it shares a "
            "prescale with the TOS line, or preselected the sample, use other TIS lines. If a "
            "variable drives both, use `adjust_for`."
        )


def _check_filters(counts: Counts, limits: Limits, *, is_adjusted: bool) -> None:
    entries = counts.entries.reshape(len(counts.cells), -1).sum(axis=1)
    evidence = counts.ledger.evidence
    evident = [possible for possible, n in counts.ledger.exceptions.items() if n == 0]
    for tag, probe in (("tis", "tos"), ("tos", "tis")):
        causes = [f"fired {what}" for spoiled, what in evident if spoiled == tag]
        causes += [
            f"is TOS here or on {lines}" for lines in preselections(evidence) if tag == "tis"
        ]
        if entries @ ~counts.holds(probe) == 0:
            causes = [f"is {probe.upper()}"]
        if causes:
            limits.impose(f"{probe} trig", Status.FILTERED)
            limits.impose(tag, Status.NEEDS_SPECTRUM, only_combined=True)
            limits.notes.append(
                f"Every candidate {causes[0]}, so the sample was filtered, and {tag.upper()} "
                f"candidates that are not {probe.upper()} are missing. If no filter was applied, "
                "say so with unfiltered=True."
            )
    _check_earlier_levels(counts, limits, is_adjusted or counts.has(by_stratum(ENTRIES)))


def _check_earlier_levels(counts: Counts, limits: Limits, is_corrected: bool) -> None:
    ledger, trigger = counts.ledger, counts.recipe.trigger
    passed, filtered = passed_levels(ledger.evidence), filtered_levels(ledger.evidence)
    for level in trigger.earlier_levels if isinstance(trigger, TisTos) else ():
        not_tos = ledger.exceptions.get(Filter("given", level))
        if not_tos is None:  # some files lack its TOS flags
            is_unseen = passed.get(level, 0) >= ALL_PASSED and not counts.recipe.given
            is_biased = level in filtered or is_unseen
        elif level in ledger.filtered_at:
            is_biased = bool(not_tos) and not is_corrected
        else:
            is_biased = level in filtered
        if is_biased:
            limits.impose("tos tis trig", Status.UPSTREAM_FILTER)
            limits.notes.append(
                f"The sample was filtered at {level}, which ties TIS to TOS at this level, and it "
                "lacks the flags to correct that. Require TOS there with `given`."
            )


def _bookkeeping(counts: Counts) -> list[str]:
    ledger = counts.ledger
    notes = [f"Skipped {path}: {reason}." for path, reason in ledger.skipped.items()]
    for name, n in ledger.flow.lost_to(Loss.UNDEFINED).items():
        notes += [f"Left out {n:,} candidates with {Loss.UNDEFINED} {name}."] * (n > 0)
    if ledger.candidates > ledger.events:
        notes.append(f"Events have {ledger.candidates / ledger.events:.3f} candidates on average. ")
        notes[-1] += "One of each was kept." if counts.recipe.one_per_event else _SHARED
    return notes
