"""Branches of plain numbers, or of lists of them, straight from their baskets.

uproot spends as long on each basket's bookkeeping as on unpacking it, and holds Python's lock for
that. It also asks a server for one branch after the other.
"""

import queue
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import awkward as ak
import deflate
import numpy as np
import uproot

from ..counts import Column
from ..paths import is_remote
from ..settings import Range
from ..stats import Array

_KEY, _END_OF_KEY = struct.Struct(">ihiIh"), struct.Struct(">iiB")
_USUAL = {"entry_start", "entry_stop", "decompression_executor", "interpretation_executor"}
_BLOCK_HEADER, _ONE_BLOCK = 9, 2**24 - 1
# Once glibc has freed so large a block, it keeps memory for the next chunk and spares its faults.
np.empty(33_000_000, np.uint8)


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

    def read(self, like: Column = None) -> Column:
        """`like` has the same entries of a branch with the same counter, and lends its offsets."""
        stored = list(self._stored())
        is_whole = (self.start, self.stop) == (self.offsets[0], self.offsets[-1])
        try:
            return self._joined(
                stored, like.layout.offsets if is_whole and like is not None else None
            )
        except (ImportError, MemoryError):
            raise
        except Exception:  # each codec fails in its own way
            raise ValueError(f"the branch {self.branch.name} is damaged or cut short") from None

    def _joined(self, stored: list[Any], lent: Any) -> Column:
        """Each basket goes to its place while it is still in the processor's cache."""
        dtype, entries = self.kind.from_dtype, [own - self.offsets[0] for own in self.offsets]
        baskets = [*map(_Basket, stored, np.diff(entries).tolist())]
        before = [*accumulate((own.size // dtype.itemsize for own in baskets), initial=0)]
        if not self.is_jagged and before != entries:
            raise ValueError("wrong length")
        is_lent = lent is not None and lent.data[entries].tolist() == before
        values = np.empty(before[-1], self.kind.to_dtype)
        ends = np.empty(entries[-1] + 1 if self.is_jagged and not is_lent else 0, np.int64)
        for basket, (low, high), (i, j) in zip(
            baskets, pairwise(before), pairwise(entries), strict=True
        ):
            values[low:high] = np.frombuffer(content := basket.unpacked(), dtype, high - low)
            if len(ends):  # the offsets count bytes, from the start of the key
                offsets = np.frombuffer(content, ">i4", j - i, basket.size + 4)
                np.add(offsets, np.int64(low * dtype.itemsize - basket.key), out=ends[i:j])
        first, last = self.start - self.offsets[0], self.stop - self.offsets[0]
        if not len(ends):
            return _lists(lent, values) if is_lent else values[first:last]
        ends[-1] = values.nbytes
        ends = ends[first : last + 1]
        ends >>= dtype.itemsize.bit_length() - 1
        if (ends[1:] < ends[:-1]).any() or ends[0] < 0:
            raise ValueError("offsets out of order")
        values = values[ends[0] : ends[-1]]
        ends -= ends[0]
        return _lists(ak.index.Index64(ends), values)


def _lists(offsets: Any, values: Array) -> Column:
    return ak.Array(ak.contents.ListOffsetArray(offsets, ak.contents.NumpyArray(values)))


def request(each: Iterable[Baskets]) -> None:
    """Ask their file's server for all of them at once, without waiting."""
    if asked := [own for own in each if own.is_plain]:
        spans = [span for own in asked for span in own.spans]
        chunks = asked[0].branch.file.source.chunks(spans, queue.Queue())
        by_start = {chunk.start: chunk for chunk in chunks}
        for own in asked:
            own._requested = [by_start[start] for start, _ in own.spans]


class _Basket:
    """`key` and `size` are the lengths of its key and of its values."""

    def __init__(self, stored: Any, entries: int) -> None:
        whole, _, self._unpacked_size, _, self.key = _KEY.unpack_from(stored)
        held, last, _ = _END_OF_KEY.unpack_from(stored, self.key - _END_OF_KEY.size)
        self.size, self._content = last - self.key, memoryview(stored)[self.key :]
        if whole != len(stored) or held != entries or not 0 <= self.size <= self._unpacked_size:
            raise ValueError("a basket is not where its tree says")

    def unpacked(self) -> Any:
        content, size = self._content, self._unpacked_size
        if len(content) == size:
            return content
        if bytes(content[:2]) == b"ZL" and size < _ONE_BLOCK:
            return deflate.zlib_decompress(content[_BLOCK_HEADER:], size)
        chunk = uproot.source.chunk.Chunk.wrap(None, np.frombuffer(content, np.uint8))
        return uproot.compression.decompress(
            chunk, uproot.Cursor(0), {}, len(content), size
        ).raw_data


def _usual_range(others: Sequence[Any], options: dict[str, Any], *more: str) -> Any:
    """The entries that a call asks for, if it has no other wishes than `more`."""
    entries = options.get("entry_start"), options.get("entry_stop")
    is_usual = not others and options.keys() <= {*_USUAL, *more} and None not in entries
    return entries if is_usual else None


def quick_array(branch: Any, kind: Any = None, *others: Any, **options: Any) -> Column:
    """In place of a branch's `array`, for trees that coffea reads."""
    entries = kind in (None, branch.interpretation) and _usual_range(others, options)
    if entries and (own := Baskets(branch, *entries)).is_plain:
        return ak.Array(own.read())
    return branch.__class__.array(branch, kind, *others, **options)


def quick_arrays(tree: Any, names: Any = None, *others: Any, **options: Any) -> Any:
    """In place of a tree's `arrays`, as dask-awkward calls it."""
    entries = options.get("how") is dict and _usual_range(others, options, "how", "ak_add_doc")
    if entries and isinstance(names, list) and all(own in tree for own in names):
        each = {name: Baskets(tree[name], *entries) for name in names}
        if all(own.is_plain for own in each.values()):
            request(each.values() if is_remote(tree.file.file_path) else ())
            found = {name: ak.Array(own.read()) for name, own in each.items()}
            if options.get("ak_add_doc"):
                return {
                    n: ak.with_parameter(own, "__doc__", tree[n].title) for n, own in found.items()
                }
            return found
    return tree.__class__.arrays(tree, names, *others, **options)
