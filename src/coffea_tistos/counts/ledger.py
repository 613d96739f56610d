"""The record of what was read and what became of it, which adds along with the counts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial
from itertools import zip_longest
from operator import add
from typing import Any, NamedTuple, TypeVar

from ..errors import InputError, public
from ..settings import Filter, Range

# A filter on a level's decision lets through a few candidates that are neither TIS nor TOS.
NEITHER_SHARE = 0.1
CONTENT = "#"  # in a file's identity, between its UUID and the digest of its content
K = TypeVar("K")
V = TypeVar("V")
N = TypeVar("N", int, float)


class Loss(StrEnum):
    CUT = "cut:"
    UNDEFINED = "NaN or infinite"
    OUTSIDE = "outside the range of"
    OUTSIDE_MERGED = "outside the merged bins"
    DUPLICATE = "another candidate of the event was chosen"


class Step(NamedTuple):
    loss: Loss
    subject: str = ""  # the cut or the variable

    def __str__(self) -> str:
        return f"{self.loss} {self.subject}".strip()


@dataclass(frozen=True)
class CutFlow:
    read: int = 0
    lost: Mapping[Step, int] = field(default_factory=dict)

    def __add__(self, other: "CutFlow") -> "CutFlow":
        return CutFlow(self.read + other.read, join(self.lost, other.lost, add))

    def losing(self, step: Step, candidates: int) -> "CutFlow":
        return self + CutFlow(0, {step: candidates})

    def lost_to(self, loss: Loss) -> dict[str, int]:
        return {step.subject: n for step, n in self.lost.items() if step.loss == loss}

    @property
    def left(self) -> int:
        return self.read - sum(self.lost.values())

    def to_dict(self) -> dict[str, int]:
        lost = {str(step): n for step, n in self.lost.items()}
        return {"read": self.read} | lost if self.read or lost else {}

    @classmethod
    def from_dict(cls, stored: Mapping[str, int]) -> "CutFlow":
        found = ((loss, text) for text in stored for loss in Loss if text.startswith(loss))
        lost = {Step(loss, text.removeprefix(loss).strip()): stored[text] for loss, text in found}
        return cls(stored.get("read", 0), lost)


def join(left: Mapping[K, V], right: Mapping[K, V], both: Callable[[V, V], V]) -> dict[K, V]:
    return {**left, **right} | {key: both(left[key], right[key]) for key in right if key in left}


def _added(left: list[N], right: list[N]) -> list[N]:
    return [a + b for a, b in zip_longest(left, right, fillvalue=0)]


class Input(NamedTuple):
    """A tree, and the ranges of its entries that were read."""

    path: str
    tree: str
    ranges: list[Range]
    friends: Sequence[str] = ()


@dataclass
class Ledger:
    flow: CutFlow = field(default_factory=CutFlow)
    lines: dict[str, list[str]] = field(default_factory=dict)  # matched for tis, tos and trig
    expressions: dict[str, str] = field(default_factory=dict)  # evaluated for each of them
    exceptions: dict[Filter, int] = field(default_factory=dict)  # how many candidates fail each
    inputs: dict[str, Input] = field(default_factory=dict)  # by their identities
    skipped: dict[str, str] = field(default_factory=dict)  # why each file was left out
    spectrum: list[int] = field(default_factory=list, compare=False)  # of some of the masses
    evidence: dict[str, list[float]] = field(default_factory=dict, compare=False)
    adjustment: dict[str, Any] = field(default_factory=dict)  # the summary of its models
    events: int = 0  # these two give the multiplicity, with an event id
    candidates: int = 0

    def record(self, identity: str, read: Input) -> None:
        shown = read._replace(path=public(read.path), friends=[*map(public, read.friends)])
        self.inputs[f"{identity}:{read.tree.partition(';')[0]}"] = shown

    @property
    def filtered_at(self) -> list[str]:
        """The earlier levels at which nearly every candidate is TIS or TOS."""
        upstream = ((key.on, n) for key, n in self.exceptions.items() if key.spoils == "upstream")
        return [level for level, neither in upstream if neither <= NEITHER_SHARE * self.flow.left]

    def merge(self, other: "Ledger", *, same_lines: bool) -> "Ledger":
        if same_lines:
            self.check_lines(other)
        exceptions = join(self.exceptions, other.exceptions, add)
        for side in (self, other):
            if side.flow.read:
                exceptions = {k: n for k, n in exceptions.items() if k in side.exceptions}
        return Ledger(
            flow=self.flow + other.flow,
            lines=join(self.lines, other.lines, lambda a, b: sorted({*a, *b})),
            expressions=join(self.expressions, other.expressions, partial(max, key=len)),
            exceptions=exceptions,
            inputs=join_inputs(self.inputs, other.inputs),
            skipped=self.skipped | other.skipped,
            spectrum=_added(self.spectrum, other.spectrum),
            evidence=join(self.evidence, other.evidence, _added),
            adjustment=self.adjustment or other.adjustment,
            events=self.events + other.events,
            candidates=self.candidates + other.candidates,
        )

    def check_lines(self, other: "Ledger") -> None:
        for has, lacks in ((self, other), (other, self)):
            for role in has.lines.keys() & lacks.lines.keys():
                if missing := sorted(set(has.lines[role]) - set(lacks.lines[role])):
                    paths = ([own.path for own in side.inputs.values()] for side in (lacks, has))
                    raise absent_line(missing[0], *([*p, "a part of the sample"][0] for p in paths))

    def to_dict(self) -> dict[str, object]:
        return vars(self) | {
            "flow": self.flow.to_dict(),
            "exceptions": {":".join(key): n for key, n in self.exceptions.items()},
            "inputs": {key: entry._asdict() for key, entry in self.inputs.items()},
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Ledger":
        own = replace(cls(**stored), flow=CutFlow.from_dict(stored["flow"]))
        own.exceptions = {Filter(*key.split(":", 1)): n for key, n in stored["exceptions"].items()}
        own.inputs = {key: Input(**entry) for key, entry in stored["inputs"].items()}
        return own


def absent_line(line: str, lacks: str, has: str) -> InputError:
    return InputError(
        f"the line {line} is missing from {lacks}, but is in {has}; if it counts as not fired "
        "there, say so with absent_lines_did_not_fire=True"
    )


def join_inputs(left: Mapping[str, Input], right: Mapping[str, Input]) -> dict[str, Input]:
    def both(first: Input, second: Input) -> Input:
        paths = " and ".join(sorted({first.path, second.path}))
        return first._replace(ranges=join_ranges(first.ranges + second.ranges, paths))

    # Without the digest of its content, as in stored counts, a file is known by its UUID or path.
    for vague, others in ((left, right), (right, left)):
        if any(CONTENT not in key for key in vague):
            for key, entry in others.items():
                name = key.partition(CONTENT)[0] or entry.path
                if CONTENT in key and (twin := vague.get(f"{name}:{entry.tree}")):
                    both(twin, entry)
    return join(left, right, both)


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
