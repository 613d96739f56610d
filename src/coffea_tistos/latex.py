"""Tables for a note: the Particle Data Group's rounding, and LaTeX."""

import re
from collections.abc import Iterable, Sequence
from math import floor, log10

import numpy as np

from .markup import fallbacks, for_latex

_NUMBER = re.compile(r"([-+]?[\d.]+)(?: (\+[\d.]+) (-[\d.]+))?((?: ± [\d.]+)*)(\*?)")


def decimals(error: float) -> int:
    """Two digits of an error that starts with 100 to 354, and one from 355 to 949. 950 is 1000."""
    if not 0 < error < np.inf:
        return 3
    mantissa, exponent = f"{error:.2e}".split("e")
    return (float(mantissa) < 3.545) - int(exponent)


def fixed(value: float, digits: int) -> str:
    return f"{round(value, digits) + 0.0:.{max(digits, 0)}f}"


def rounded(value: float, down: float, up: float, *others: float) -> str:
    """The largest error sets the digits, unless that would hide a statistical one."""
    if abs(up - down) < 0.1 * (up + down) / 2:  # which the PDG writes as one
        down = up = max(down, up)
    digits = decimals(max(own for own in (0, down, up, *others) if own == own))
    for own in (own for own in (down, up) if own > max(down, up) / 30):
        digits = max(digits, -floor(log10(own * 1.05)))
    below, above = fixed(down, digits), fixed(up, digits)
    errors = f"± {above}" if below == above else f"+{above} -{below}"
    more = (f"± {fixed(own, digits)}" for own in others if own == own)
    return " ".join([fixed(value, digits), errors, *more])


def to_latex(
    header: Sequence[str], rows: Iterable[Sequence[str]], remarks: Sequence[str] = ()
) -> str:
    """A `tabular` that needs no package. A row with one cell is a heading."""

    def cell(text: str) -> str:
        if not (found := _NUMBER.fullmatch(text)):
            return for_latex(text)
        value, up, down, others, star = found.groups()
        ends, more = f"^{{{up}}}_{{{down}}}" * bool(up), others.replace("±", r"\pm")
        return f"${value}{ends}{more}${star}"

    def across(text: str, column: str = "l") -> str:
        return rf"\multicolumn{{{len(header)}}}{{{column}}}{{{text}}} \\"

    def line(row: Sequence[str]) -> str:
        if len(row) == 1 < len(header):
            return across(rf"\itshape {for_latex(row[0])}")
        return " & ".join(map(cell, row)) + r" \\"

    notes = (across(rf"\footnotesize {for_latex(own)}", "p{7cm}") for own in remarks)
    head, body = line(header), [*map(line, rows), r"\hline", *notes]
    labels = " ".join([head, *body]).replace(r"\hline", "")
    needed = fallbacks(re.sub(r"\\(\\|multicolumn|itshape|footnotesize)", "", labels))
    start = rf"\renewcommand{{\arraystretch}}{{1.25}}\begin{{tabular}}{{{'l' * len(header)}}}"
    return "\n".join(
        ["{%", *needed, start, r"\hline", head, r"\hline", *body, r"\end{tabular}}", ""]
    )
