"""What changes a number, grouped by its cause and worst first."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..efficiency.estimate import Efficiency, Estimate
from ..output.printing import Findings
from ..stats.status import ADVICE, MEANINGS, Status
from .page import Concern, Link

MAX_CONCERNS, MAX_PLACES = 10, 3
HARMLESS = (Status.OK, Status.CLIPPED, Status.UNCONSTRAINED)  # whose intervals hold
# The notes that change a number without a status, and what to do about each.
NOTES = {
    "Skipped ": "Mend the file, or take it out of the list.",
    "No file has the line": "Check its name.",
    "The dataset .* is empty": "Check its files and cuts.",
    "Left out ": "Check that they are like the others.",
    "The bins are wide": "",
}


class Found(NamedTuple):
    cause: str
    weight: int  # 3 for a total, 2 for a note, 1 for bins, and 0 for a variation
    place: Link
    text: str = ""


def in_estimates(
    estimates: Iterable[Estimate], place: Link, *, is_variation: bool = False
) -> list[Found]:
    found = []
    for own in estimates:
        total = {str(own.total.status)} if isinstance(own, Efficiency) else set()
        for status in {*np.ravel(own.status), *total} - {*HARMLESS}:
            n = int((own.status == status).sum())
            parts = ["the total"] * (status in total) + [f"{n} of {own.status.size} bins"] * bool(
                n and own.axes
            )
            where = place._replace(
                text=", ".join(filter(None, [place.text, f"{own.label}: {' and '.join(parts)}"]))
            )
            found.append(Found(status, 0 if is_variation else 3 if status in total else 1, where))
    return found


def in_result(result: Findings, place: Link) -> list[Found]:
    each = ((note, start) for note in result.notes for start in NOTES if re.match(start, note))
    notes = [Found(start, 2, place, f"{note} {NOTES[start]}".strip()) for note, start in each]
    return in_estimates(result.efficiencies.values(), place) + notes


def grouped(found: Sequence[Found]) -> list[Concern]:
    groups: dict[str, list[Found]] = {}
    for own in sorted(found, key=lambda own: (-own.weight, -_rank(own))):
        groups.setdefault(own.cause, []).append(own)
    concerns = []
    for cause, (first, *others) in groups.items():
        text = first.text or f"{cause}: {MEANINGS[Status(cause)]}. {ADVICE[Status(cause)]}"
        places = [own for own in dict.fromkeys(own.place for own in (first, *others)) if own.text]
        more = [Link(f"and {len(places) - MAX_PLACES} more")] * (len(places) > MAX_PLACES)
        concerns.append(Concern(text, [*places[:MAX_PLACES], *more]))
    if len(concerns) > MAX_CONCERNS:
        rest = ", ".join([*groups][MAX_CONCERNS - 1 :])
        concerns[MAX_CONCERNS - 1 :] = [
            Concern(f"Each result's remarks have the lesser ones: {rest}.")
        ]
    return concerns


def _rank(found: Found) -> int:
    """A number that may be biased is worse than one that is missing."""
    if found.text:
        return 0
    return (rank := Status(found.cause).rank) + 100 * (rank < Status.INVALID.rank)
