"""The disjoint cells, of which every category is a sum."""

from collections.abc import Collection, Sequence
from enum import StrEnum
from typing import Self


class Cell(StrEnum):
    """The flags that a candidate has, as its `roles`. It equals its name, such as "tis+trig"."""

    roles: frozenset[str]

    NONE = ()
    TIS = "tis"
    TOS = "tos"
    TRIG = "trig"
    TIS_TOS = "tis", "tos"
    TIS_TRIG = "tis", "trig"
    TOS_TRIG = "tos", "trig"
    TIS_TOS_TRIG = "tis", "tos", "trig"
    PASS = "pass"
    FAIL = "fail"

    def __new__(cls, *roles: str) -> Self:
        name = "+".join(roles) or "none"
        cell = str.__new__(cls, name)
        cell._value_, cell.roles = name, frozenset(roles)
        return cell

    @property
    def fired(self) -> bool:
        """Whether the probed trigger or selection took the candidate."""
        return bool(self.roles & {"tos", "pass"})


def cells_by_code(roles: Sequence[str]) -> list[Cell]:
    """The cell of each combination of these flags, the first being the highest bit."""

    def cell(flags: Collection[str]) -> Cell:
        return next(cell for cell in Cell if cell.roles == set(flags))

    if "pass" in roles:
        return [Cell.FAIL, Cell.PASS]
    bits = list(enumerate(reversed(roles)))
    return [cell([role for i, role in bits if code >> i & 1]) for code in range(2 ** len(roles))]
