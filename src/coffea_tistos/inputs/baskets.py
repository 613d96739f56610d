"""Branches of plain numbers, or of lists of them, straight from their baskets.

uproot spends as long on each basket's bookkeeping as on unpacking it, and holds Python's lock for
that. It also asks a server for one branch after the other.
"""

import queue
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import awkward as ak
import deflate
import numpy as np
import uproot

from ..counts import Column
from ..paths import is_remote
from ..settings import Range

_KEY, _END_OF_KEY = struct.Struct(">ihiIh"), struct.Struct(">iiB")
_USUAL = {"entry_start", "entry_stop", "decompression_executor", "interpretation_executor"}
_BLOCK_HEADER, _ONE_BLOCK = 9, 2**24 - 1


class Baskets:
    """Those of one branch that hold a range of entries."""

    def __init__(self, branch: Any, start: int, stop: int) -> None:
        self.branch, self.start, self.stop, kind = branch, start, stop, branch.interpretation
        self.is_jagged = isinstance(kind, uproot.AsJagged) and not kind.header_bytes
        self.kind = kind.content if self.is_jagged else kind
        self.is_plain = type(self.kind) is uproot.AsDtype and self.kind.from_dtype.kind in "biuf"
        offsets, written = branch.entry_offsets, int(branch.member("fWriteBasket"))
        first, last = bisect_right(offsets, start) - 1, bisect_left(offsets, stop)
        self.is_plain &= first < last <= written and start < stop <= offsets[-1]
        self.offsets, self._requested = offsets[first : last + 1], list[Any]()
        seeks, sizes = (
            branch.member(key)[first:last].tolist() for key in ("fBasketSeek", "fBasketBytes")
        )
        self.spans: list[Range] = [(at, at + size) for at, size in zip(seeks, sizes, strict=True)]
        self.is_plain &= all(seeks)

    def _stored(self) -> Iterator[Any]:
        if is_remote(path := self.branch.file.file_path):
            request([] if self._requested else [self])
            yield from (chunk.raw_data for chunk in self._requested)
            return
        with Path(path).open("rb", buffering=0) as file:
            for start, stop in self.spans:
                file.seek(start)
                yield file.read(stop - start)

    def read(self) -> Column:
        stored = list(self._stored())
        try:
            return self._joined(stored)
        except (ImportError, MemoryError):
            raise
        except Exception:  # each codec fails in its own way
            raise ValueError(f"the branch {self.branch.name} is damaged or cut short") from None

    def _joined(self, stored: list[Any]) -> Column:
        dtype, parts, lengths = self.kind.from_dtype, [], []
        for basket, entries in zip(stored, np.diff(self.offsets).tolist(), strict=True):
            content, size, skipped = _unpacked(memoryview(basket), entries)
            parts.append(np.frombuffer(content, dtype, size // dtype.itemsize))
            if self.is_jagged:
                lengths.append((np.frombuffer(content, ">i4", entries, size + 4), skipped))
            elif len(parts[-1]) != entries:
                raise ValueError("wrong length")
        values = np.concatenate(parts, dtype=self.kind.to_dtype)
        first, last = self.start - self.offsets[0], self.stop - self.offsets[0]
        if not self.is_jagged:
            return values[first:last]
        before = np.cumsum([0, *map(len, parts)])
        size = dtype.itemsize  # the offsets count bytes, from the start of the key
        starts = (own + (n * size - key) for (own, key), n in zip(lengths, before, strict=False))
        ends = np.concatenate([*starts, before[-1:] * size])[first : last + 1] >> int(np.log2(size))
        if (ends[1:] < ends[:-1]).any() or ends[0] < 0:
            raise ValueError("offsets out of order")
        content = ak.contents.NumpyArray(values[ends[0] : ends[-1]])
        return ak.Array(
            ak.contents.ListOffsetArray(
                ak.index.Index64(ends - ends[0] if ends[0] else ends), content
            )
        )


def request(each: Iterable[Baskets]) -> None:
    """Ask their file's server for all of them at once, without waiting."""
    if asked := [own for own in each if own.is_plain]:
        spans = [span for own in asked for span in own.spans]
        chunks = asked[0].branch.file.source.chunks(spans, queue.Queue())
        by_start = {chunk.start: chunk for chunk in chunks}
        for own in asked:
            own._requested = [by_start[start] for start, _ in own.spans]


def _unpacked(stored: memoryview, entries: int) -> tuple[Any, int, int]:
    """Its content, the size of the values in that, and that of its key."""
    whole, _, size, _, key = _KEY.unpack_from(stored)
    held, last, _ = _END_OF_KEY.unpack_from(stored, key - _END_OF_KEY.size)
    if whole != len(stored) or held != entries:
        raise ValueError("a basket is not where its tree says")
    content: Any = stored[key:]
    if len(content) != size and content[:2] == b"ZL" and size < _ONE_BLOCK:
        content = deflate.zlib_decompress(content[_BLOCK_HEADER:], size)
    elif len(content) != size:
        chunk = uproot.source.chunk.Chunk.wrap(None, np.frombuffer(content, np.uint8))
        content = uproot.compression.decompress(
            chunk, uproot.Cursor(0), {}, len(content), size
        ).raw_data
    return content, last - key, key


def quick_array(branch: Any, kind: Any = None, *others: Any, **options: Any) -> Column:
    """In place of a branch's `array`, for trees that coffea reads."""
    entries: Any = options.get("entry_start"), options.get("entry_stop")
    is_usual = not others and options.keys() <= _USUAL and None not in entries
    if (
        is_usual
        and kind in (None, branch.interpretation)
        and (own := Baskets(branch, *entries)).is_plain
    ):
        return ak.Array(own.read())
    return branch.__class__.array(branch, kind, *others, **options)


def quick_arrays(tree: Any, names: Any = None, *others: Any, **options: Any) -> Any:
    """In place of a tree's `arrays`, as dask-awkward calls it."""
    entries: Any = options.get("entry_start"), options.get("entry_stop")
    is_usual = (
        not others and options.keys() <= {*_USUAL, "how", "ak_add_doc"} and None not in entries
    )
    if (
        is_usual
        and options.get("how") is dict
        and isinstance(names, list)
        and all(own in tree for own in names)
    ):
        each = {name: Baskets(tree[name], *entries) for name in names}
        if all(own.is_plain for own in each.values()):
            request(each.values() if is_remote(tree.file.file_path) else ())
            found = {name: ak.Array(own.read()) for name, own in each.items()}
            is_described = options.get("ak_add_doc")
            return {
                n: ak.with_parameter(own, "__doc__", tree[n].title) if is_described else own
                for n, own in found.items()
            }
    return tree.__class__.arrays(tree, names, *others, **options)
