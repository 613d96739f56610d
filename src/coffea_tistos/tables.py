"""Tables for a terminal and for a notebook. Their cells are text, whatever they hold."""

from collections.abc import Iterable, Sequence
from html import escape
from itertools import islice

MAX_ROWS = 200

Rows = Iterable[Sequence[str]]


def _shortened(header: Sequence[str], rows: Rows) -> list[Sequence[str]]:
    shown = list(islice(rows, MAX_ROWS + 1))
    shown[MAX_ROWS:] = [["..."] * len(header)] * (len(shown) > MAX_ROWS)
    return shown


def text_table(header: Sequence[str], rows: Rows) -> str:
    table = [header, *_shortened(header, rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def html_table(header: Sequence[str], rows: Rows) -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line(row, "td") for row in _shortened(header, rows))
    return f"<table><thead>{line(header, 'th')}</thead><tbody>{body}</tbody></table>"
