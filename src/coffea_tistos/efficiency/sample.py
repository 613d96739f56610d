"""What a sample that was already triggered can still measure."""

from dataclasses import dataclass, field

from ..counts import Counts, Loss
from ..settings import Filter, TisTos, matches
from ..stats import Status

# With this many TISTOS candidates, a cell that stays empty is taken for a filter, not for chance.
MIN_EVIDENCE = 10
# A filter on a level's decision lets through a few candidates that are neither TIS nor TOS.
NEITHER_SHARE = 0.02
_SHARED = "They share their TIS decision, so errors may be too small; one_per_event=True keeps one."


@dataclass
class Limits:
    """The status that the sample imposes on each efficiency, in a bin and over several bins."""

    per_bin: dict[str, Status] = field(default_factory=dict)
    combined: dict[str, Status] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def impose(self, kinds: str, status: Status, *, only_combined: bool = False) -> None:
        for table in (self.combined,) if only_combined else (self.per_bin, self.combined):
            for kind in kinds.split():
                table[kind] = max(table.get(kind, Status.OK), status, key=lambda s: s.rank)


def check_sample(counts: Counts, limits: Limits, *, unfiltered: bool) -> None:
    limits.notes += _bookkeeping(counts)
    if not isinstance(trigger := counts.recipe.trigger, TisTos):
        return
    for role, lines in counts.ledger.lines.items():
        absent = (p for p in trigger.patterns(role) if not any(matches(p, own) for own in lines))
        limits.notes += [f"No file has the line {p}, so it counts as not fired." for p in absent]
    entries = counts.entries.reshape(len(counts.cells), -1).sum(axis=1)
    tistos = entries @ counts.holds("tis", "tos")
    if tistos == 0:
        limits.impose("tos tis trig", Status.NOT_MEASURABLE)
        limits.notes.append("Not measurable: no candidate is both TIS and TOS for these lines.")
    if unfiltered or tistos < MIN_EVIDENCE:
        return
    evident = [possible for possible, n in counts.ledger.exceptions.items() if n == 0]
    for tag, probe in (("tis", "tos"), ("tos", "tis")):
        causes = [f"fired {what}" for spoiled, what in evident if spoiled == tag]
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
    for (spoiled, level), exceptions in counts.ledger.exceptions.items():
        declared = counts.recipe.given or Filter("given", level) in evident
        if spoiled == "upstream" and exceptions <= NEITHER_SHARE * entries.sum() and not declared:
            limits.impose("tos tis trig", Status.UPSTREAM_FILTER)
            limits.notes.append(
                f"The candidates are TIS or TOS at {level}, which ties TIS to TOS at this level. "
                f"Require TOS at {level} with `given`."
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
