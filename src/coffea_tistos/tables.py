"""Tables for a terminal and for a notebook. Their cells are text, whatever they hold."""

from collections.abc import Iterable, Sequence
from html import escape
from itertools import islice

MAX_ROWS = 200

Rows = Iterable[Sequence[str]]


def _shortened(header: Sequence[str], rows: Rows, limit: int | None) -> list[Sequence[str]]:
    remaining = iter(rows)
    shown = list(islice(remaining, limit))
    return shown if next(remaining, None) is None else [*shown, ["..."] * len(header)]


def text_table(header: Sequence[str], rows: Rows, *, limit: int | None = MAX_ROWS) -> str:
    table = [header, *_shortened(header, rows, limit)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def html_table(header: Sequence[str], rows: Rows) -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line(row, "td") for row in _shortened(header, rows, MAX_ROWS))
    return f"<table><thead>{line(header, 'th')}</thead><tbody>{body}</tbody></table>"
