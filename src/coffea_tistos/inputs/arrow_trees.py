"""Parquet and CSV files, through pyarrow."""

import csv
import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import reduce
from itertools import accumulate, pairwise
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from fsspec.utils import infer_compression

from ..counts import Column
from ..counts.branches import from_arrow
from ..errors import InputError
from ..files import decoded
from ..paths import without_query
from .access import BLOCK, BLOCKS, blame, digest_of, file_system
from .tree import NANOAOD_IDS, Tree

HEAD_BYTES = 200_000
DELIMITERS = ",;\t| "
_NUMBER = re.compile(r" *[-+]?[\d.,]+([eE][-+]?\d+)? *")


@contextmanager
def open_parquet(path: str) -> Iterator[Tree]:
    with blame(path):
        system, name = file_system(path)
        file = system.open(name)
    with file:
        with blame(path):
            tree = _Parquet(path, file)
        yield tree


class _Parquet(Tree):
    def __init__(self, path: str, file: Any) -> None:
        from pyarrow.parquet import ParquetFile

        self.parquet, self.size = ParquetFile(file, page_checksum_verification=True), file.size
        groups, names = self.parquet.metadata, self.parquet.schema_arrow.names
        sizes = (groups.row_group(i).num_rows for i in range(groups.num_row_groups))
        self.starts = [0, *accumulate(sizes)]
        # A partitioned dataset keeps some columns in the names of its folders, as in year=2018.
        folders = (part.partition("=") for part in PurePosixPath(without_query(path)).parts[:-1])
        self.constants = {key: unquote(own) for key, _, own in folders if own and key not in names}
        super().__init__(path, [*names, *self.constants], self.starts[-1])
        self.is_nanoaod = set(NANOAOD_IDS) <= set(names)
        self.is_known_by_digest = self.size <= BLOCKS * BLOCK

    def digest(self, *, whole: bool) -> str:
        folders = "".join(f"/{key}={own}" for key, own in self.constants.items())
        return digest_of(self.path, [(0, self.size)], whole=whole) + folders

    def boundaries(self, names: Collection[str]) -> list[int]:
        return self.starts

    def _read(self, name: str, start: int, stop: int) -> Column:
        if (text := self.constants.get(name)) is not None:
            is_literal = re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?|true|false", text.lower())
            value = json.loads(text.lower()) if is_literal else text
            return from_arrow(pa.repeat(value, stop - start))
        bounds = enumerate(pairwise(self.starts))
        groups = [i for i, (first, last) in bounds if first < stop and last > start]
        rows = self.parquet.read_row_groups(groups, columns=[name], use_threads=False)
        return from_arrow(rows.slice(start - self.starts[groups[0]], stop - start)[name])

    def nano_events(self, **options: object) -> Column:
        from coffea.nanoevents import NanoEventsFactory

        return NanoEventsFactory.from_parquet(self.parquet, **options).events()


class Csv(Tree):
    """It is read whole."""

    is_known_by_digest = True

    def __init__(self, path: str) -> None:
        from pyarrow import compute, csv as reader

        system, name = file_system(path)
        packing = infer_compression(without_query(path).lower())
        with system.open(name, compression=packing, block_size=0 if name != path else None) as file:
            self.content = file.read()
        # Whole lines, or in UTF-16 an even length, so that no character is split.
        head = self.content[:HEAD_BYTES]
        text, encoding = decoded(
            head[: head.rfind(b"\n") + 1 or None] if b"\0" not in head else head
        )
        delimiter, header, names, rows = _layout(text.splitlines()[:200])
        table = reader.read_csv(
            pa.py_buffer(self.content),
            reader.ReadOptions(skip_rows=header + 1, column_names=names, encoding=encoding),
            reader.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, invalid_row_handler=_skip_blank
            ),
            reader.ConvertOptions(**_conversion(delimiter, names, rows), strings_can_be_null=True),
        )
        self.table = table.filter(reduce(compute.or_, map(compute.is_valid, table.columns)))
        super().__init__(path, names, self.table.num_rows)

    def digest(self, *, whole: bool) -> str:
        return hashlib.sha256(self.content).hexdigest()[:20]

    def boundaries(self, names: Collection[str]) -> list[int]:
        return [0, self.entries]

    def _read(self, name: str, start: int, stop: int) -> Column:
        if self.names.count(name) > 1:
            raise InputError(f"{self.path} has several columns named {name}")
        column = self.table.column(self.names.index(name)).slice(start, stop - start)
        is_text = pa.types.is_string(column.type)
        return from_arrow(pa.compute.utf8_trim_whitespace(column) if is_text else column)


def _skip_blank(row: Any) -> str:
    is_blank = not row.text.strip(DELIMITERS) or row.text.lstrip().startswith("#")
    return "skip" if is_blank else "error"


def _layout(lines: list[str]) -> tuple[str, int, list[str], list[list[str]]]:
    """The delimiter, the header's line, the names of the columns, and the first rows."""
    options = []
    for delimiter in DELIMITERS:
        rows = [
            next(csv.reader([line.lstrip("#").strip(" ")], delimiter=delimiter), [])
            for line in lines
        ]
        widths = Counter(len(row) for row in rows if any(row))
        width, n_rows = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
        merit = n_rows * (width > 1) or delimiter == ",", delimiter != " ", delimiter != ","
        options.append((merit, delimiter, width, rows))
    _, delimiter, width, rows = max(options)
    if not width:
        raise ValueError("it is empty")
    # The header is above the first numbers. Titles fill few cells, or are comments.
    tabular = [i for i, row in enumerate(rows) if _is_tabular(row, width)]
    first = next((i for i in tabular if any(map(_NUMBER.fullmatch, rows[i]))), 0)
    above = [i for i in tabular if i < first]
    whole = (i for i in above if len(rows[i]) == width and not lines[i].startswith("#"))
    header = next(whole, max(above, default=min(tabular, default=0)))
    body, names = [row for row in rows[header + 1 :] if len(row) == width], rows[header]
    if len(names) < width:  # rows end with a delimiter, or start with their name as R writes them
        names = ["", *names] if any(row[-1] for row in body) else [*names, ""]
    return delimiter, header, [name.strip() for name in names], body


def _is_tabular(row: list[str], width: int) -> bool:
    return width - 1 <= len(row) <= width and sum(map(bool, row)) > (width - 1) / 2


def _conversion(delimiter: str, names: list[str], rows: list[list[str]]) -> dict[str, Any]:
    """What could as well be thousands stays text, which is refused where a number is needed."""
    cells, texts = [cell.strip() for row in rows for cell in row], {}
    has_commas = any(re.fullmatch(r"-?(0,\d+|\d{4,},\d+|\d+,(\d{1,2}|\d{4,}))", c) for c in cells)
    for i, name in enumerate(names if delimiter == ";" else ()):
        found = [re.fullmatch(r"-?([1-9]\d{0,2}(\.\d{3})+)?|\d{1,3}", row[i]) for row in rows]
        if all(found) and len({"." in row[i] for row in rows if row[i]}) == 2:
            texts[name] = pa.string()
    return {"decimal_point": "," if has_commas else ".", "column_types": texts}
