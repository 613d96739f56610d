"""Parquet and CSV files, through pyarrow."""

import csv
import hashlib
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
            value = int(text) if re.fullmatch(r"-?\d+", text) else text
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
        delimiter, titles, point = _layout(text.splitlines()[:200])
        table = reader.read_csv(
            pa.py_buffer(self.content),
            reader.ReadOptions(skip_rows=titles, encoding=encoding),
            reader.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, invalid_row_handler=_skip_blank
            ),
            reader.ConvertOptions(decimal_point=point, strings_can_be_null=True),
        )
        self.table = table.filter(reduce(compute.or_, map(compute.is_valid, table.columns)))
        super().__init__(path, [own.strip() for own in table.column_names], self.table.num_rows)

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


def _layout(lines: list[str]) -> tuple[str, int, str]:
    """The delimiter, the number of lines above the header, and the decimal point."""
    options = []
    for delimiter in DELIMITERS:
        rows = [next(csv.reader([line], delimiter=delimiter), []) for line in lines]
        widths = Counter(len(row) for row in rows if any(row))
        width, n_rows = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
        # Titles fill few cells. pandas leaves the first name empty.
        filled = [sum(map(bool, row)) * (len(row) == width) for row in rows]
        header = next((i for i, n in enumerate(filled) if n > width / 2), 0)
        options.append(
            ((width > 1) * n_rows, delimiter != " ", delimiter != ",", delimiter, header)
        )
    n_rows, *_, delimiter, header = max(options)
    body = "\n".join(lines[header + 1 :])
    # 1,234 alone could as well be a thousand, so it stays text, which is refused as a number.
    has_commas = delimiter != "," and re.search(r"\b0,\d|\d{4},\d|\d,(\d{1,2}|\d{4,})(?!\d)", body)
    return (delimiter, header, "," if has_commas else ".") if n_rows else (",", 0, ".")
