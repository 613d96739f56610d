"""The cut flow: how many candidates were read, and where the others were lost."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, TypeVar

Key = TypeVar("Key")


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
        return CutFlow(self.read + other.read, add_tallies(self.lost, other.lost))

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
        lost = {
            Step(loss, text.removeprefix(loss).strip()): n
            for text, n in stored.items()
            for loss in Loss
            if text.startswith(loss)
        }
        return cls(stored.get("read", 0), lost)


def add_tallies(left: Mapping[Key, int], right: Mapping[Key, int]) -> dict[Key, int]:
    """Unlike a `Counter`'s sum, this keeps the zeros."""
    return {key: left.get(key, 0) + right.get(key, 0) for key in {**left, **right}}
