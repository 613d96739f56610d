"""The record of what was read and what became of it, which adds along with the counts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from coffea_tistos.errors import InputError

UNDEFINED = "NaN or infinite"
DUPLICATES = "another candidate of the event was chosen"


class Candidate(NamedTuple):
    """Enough of a counted candidate to take it out again."""

    rank: int
    cell: str
    slot: int
    weight: float
    event_weight: float


@dataclass
class Ledger:
    """
    Attributes
    ----------
    flow
        The number of candidates read, then the number that each step removed.
    lines, expressions
        The lines that were matched for tis, tos and trig, and what was evaluated for each.
    exceptions
        For each filter that the sample might have passed, the number of candidates that fail it.
    inputs
        For each tree, its path, its name and the ranges of entries that were read.
    skipped
        For each file that was left out, the reason.
    events, candidates, open_events
        With an event id: the multiplicity, and the best candidate of events at the ends of chunks.
    """

    flow: dict[str, int] = field(default_factory=dict)
    lines: dict[str, list[str]] = field(default_factory=dict)
    expressions: dict[str, str] = field(default_factory=dict)
    exceptions: dict[str, int] = field(default_factory=dict)
    inputs: dict[str, dict[str, Any]] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    events: int = 0
    candidates: int = 0
    open_events: dict[str, Candidate] = field(default_factory=dict)

    def record(self, identity: str, path: str, tree: str, start: int, stop: int) -> None:
        self.inputs[f"{identity}:{tree}"] = {"path": path, "tree": tree, "ranges": [[start, stop]]}

    def merge(self, other: "Ledger", *, same_lines: bool) -> tuple["Ledger", list[Candidate]]:
        """The sum, and the candidates that lost to one of the same event on the other side."""
        if same_lines:
            self._check_lines(other)
        open_events = self.open_events | other.open_events
        losers = []
        for event in self.open_events.keys() & other.open_events.keys():
            open_events[event], loser = sorted([self.open_events[event], other.open_events[event]])
            losers.append(loser)
        exceptions = _add(self.exceptions, other.exceptions)
        for side in (self, other):
            if side.flow.get("read"):
                exceptions = {k: n for k, n in exceptions.items() if k in side.exceptions}
        merged = Ledger(
            flow=_add(self.flow, other.flow),
            lines={
                role: sorted({*self.lines.get(role, ()), *other.lines.get(role, ())})
                for role in self.lines | other.lines
            },
            expressions={
                role: max(self.expressions.get(role, ""), other.expressions.get(role, ""), key=len)
                for role in self.expressions | other.expressions
            },
            exceptions=exceptions,
            inputs=join_inputs(self.inputs, other.inputs),
            skipped=self.skipped | other.skipped,
            events=self.events + other.events - len(losers),
            candidates=self.candidates + other.candidates,
            open_events=open_events,
        )
        return merged, losers

    def _check_lines(self, other: "Ledger") -> None:
        for has, lacks in ((self, other), (other, self)):
            for role in has.lines.keys() & lacks.lines.keys():
                if missing := sorted(set(has.lines[role]) - set(lacks.lines[role])):
                    raise absent_line(missing[0], lacks._a_file(), has._a_file())

    def _a_file(self) -> str:
        return next((entry["path"] for entry in self.inputs.values()), "a part of the sample")


def absent_line(line: str, lacks: str, has: str) -> InputError:
    return InputError(
        f"the line {line} is missing from {lacks}, but is in {has}; if it counts as not fired "
        "there, say so with --absent-lines-did-not-fire (absent_lines_did_not_fire=True)"
    )


def _add(left: Mapping[str, int], right: Mapping[str, int]) -> dict[str, int]:
    return {key: left.get(key, 0) + right.get(key, 0) for key in {**left, **right}}


def join_inputs(
    left: dict[str, dict[str, Any]], right: dict[str, dict[str, Any]]
) -> dict[str, dict[str, Any]]:
    joined = left | right
    for key in left.keys() & right.keys():
        ranges: list[list[int]] = []
        for start, stop in sorted(left[key]["ranges"] + right[key]["ranges"]):
            if ranges and start < min(stop, ranges[-1][1]):
                paths = " and ".join(sorted({left[key]["path"], right[key]["path"]}))
                raise InputError(f"the inputs overlap: entries of {paths} would be counted twice")
            if ranges and start <= ranges[-1][1]:
                ranges[-1][1] = max(stop, ranges[-1][1])
            else:
                ranges.append([start, stop])
        joined[key] = left[key] | {"ranges": ranges}
    return joined
