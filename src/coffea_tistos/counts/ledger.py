"""The record of what was read and what became of it, which adds along with the counts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..errors import InputError
from ..settings.dataset import Range
from ..settings.trigger import Filter
from .cells import Cell
from .flow import CutFlow, add_tallies


class Candidate(NamedTuple):
    """Enough of a counted candidate to take it out again."""

    rank: int
    cell: Cell
    slot: int
    weight: float
    event_weight: float


class Input(NamedTuple):
    """A tree, and the ranges of its entries that were read."""

    path: str
    tree: str
    ranges: list[Range]


@dataclass
class Ledger:
    """
    Attributes
    ----------
    lines, expressions
        The lines that were matched for tis, tos and trig, and what was evaluated for each.
    exceptions
        For each filter that the sample might have passed, the number of candidates that fail it.
    inputs, skipped
        What was read, by its identity, and for each file that was left out the reason.
    events, candidates, open_events
        With an event id: the multiplicity, and the best candidate of events at the ends of chunks.
    """

    flow: CutFlow = field(default_factory=CutFlow)
    lines: dict[str, list[str]] = field(default_factory=dict)
    expressions: dict[str, str] = field(default_factory=dict)
    exceptions: dict[Filter, int] = field(default_factory=dict)
    inputs: dict[str, Input] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    events: int = 0
    candidates: int = 0
    open_events: dict[str, Candidate] = field(default_factory=dict)

    def record(self, identity: str, path: str, tree: str, start: int, stop: int) -> None:
        self.inputs[f"{identity}:{tree}"] = Input(path, tree, [(start, stop)])

    def merge(self, other: "Ledger", *, same_lines: bool) -> tuple["Ledger", list[Candidate]]:
        """The sum, and the candidates that lost to one of the same event on the other side."""
        if same_lines:
            self._check_lines(other)
        open_events, losers = self.open_events | other.open_events, []
        for event in self.open_events.keys() & other.open_events.keys():
            open_events[event], loser = sorted([self.open_events[event], other.open_events[event]])
            losers.append(loser)
        exceptions = add_tallies(self.exceptions, other.exceptions)
        for side in (self, other):
            if side.flow.read:
                exceptions = {k: n for k, n in exceptions.items() if k in side.exceptions}
        merged = Ledger(
            flow=self.flow + other.flow,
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
        return next((entry.path for entry in self.inputs.values()), "a part of the sample")

    def to_dict(self) -> dict[str, object]:
        return vars(self) | {
            "flow": self.flow.to_dict(),
            "exceptions": {":".join(key): n for key, n in self.exceptions.items()},
            "inputs": {key: entry._asdict() for key, entry in self.inputs.items()},
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Ledger":
        typed: dict[str, Any] = {
            "flow": CutFlow.from_dict(stored["flow"]),
            "exceptions": {Filter(*k.split(":", 1)): n for k, n in stored["exceptions"].items()},
            "inputs": {key: Input(**entry) for key, entry in stored["inputs"].items()},
            "open_events": {
                event: Candidate(rank, Cell(cell), *rest)
                for event, (rank, cell, *rest) in stored["open_events"].items()
            },
        }
        return cls(**stored | typed)


def absent_line(line: str, lacks: str, has: str) -> InputError:
    return InputError(
        f"the line {line} is missing from {lacks}, but is in {has}; if it counts as not fired "
        "there, say so with absent_lines_did_not_fire=True"
    )


def join_inputs(left: Mapping[str, Input], right: Mapping[str, Input]) -> dict[str, Input]:
    joined = {**left, **right}
    for key in left.keys() & right.keys():
        paths = " and ".join(sorted({left[key].path, right[key].path}))
        ranges = join_ranges(left[key].ranges + right[key].ranges, paths)
        joined[key] = left[key]._replace(ranges=ranges)
    return joined


def join_ranges(ranges: Iterable[Range], paths: str) -> list[Range]:
    joined: list[Range] = []
    for start, stop in sorted(map(tuple, ranges)):
        if joined and start < min(stop, joined[-1][1]):
            raise InputError(f"the inputs overlap: entries of {paths} would be counted twice")
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(stop, joined[-1][1])
        else:
            joined.append((start, stop))
    return joined
