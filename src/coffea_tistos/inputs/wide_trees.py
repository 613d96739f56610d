"""Opening a TTree without parsing the branches that will not be read, and unpacking it quickly.

uproot parses the header of every branch, which takes longer than reading the data of a typical
ntuple's few useful ones. This relies on uproot's internals.
"""

import struct
import threading
import weakref
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import uproot
from uproot.deserialization import read_object_any

from .baskets import quick_array, quick_arrays

ALWAYS_OPENED = 6  # the first branches tell where clusters start, and files apart
_HEADER = struct.Struct(">II")
_BYTE_COUNT, _CLASS_TAG, _NEW_CLASS, _REFERENCED = 0x40000000, 0x80000000, 0xFFFFFFFF, 0x10
_TBRANCH = b"TBranch\0"
_TO_OBJECT_BITS = 6 + 6 + 2 + 4  # the headers of TBranch, TNamed and TObject, and fUniqueID
_readers: list[None] = []
_lock = threading.Lock()


@contextmanager
def fast_zlib() -> Iterator[None]:
    """uproot unpacks with libdeflate, twice as fast, for as long as one of our threads reads."""
    unpacker = uproot.compression._decompress_ZLIB  # the public `ZLIB.library` is for writing
    with _lock:
        _readers.append(None)
        unpacker.library = "deflate"
    try:
        yield
    finally:
        with _lock:
            _readers.pop()
            if not _readers:
                del unpacker.library


class _FastUnpacking(uproot.source.futures.TrivialExecutor):
    """For files that were opened with our options, but that dask-awkward reads by itself."""

    submit = fast_zlib()(uproot.source.futures.TrivialExecutor.submit)


class SelectiveClasses(dict[str, Any]):
    """A value for uproot's `custom_classes` option. Trees show the branches that `keep` accepts."""

    def __init__(self, keep: Callable[[str], bool]) -> None:
        super().__init__(uproot.classes, TObjArray=Model_TObjArray, TTreeIndex=Model_TTreeIndex)
        self.keep = keep

    def __reduce__(self) -> tuple[Any, ...]:
        return SelectiveClasses, (self.keep,)


def skipped_branches(tree: Any) -> list[str]:
    return getattr(tree.member("fBranches"), "skipped", [])


class Model_TTreeIndex(uproot.model.Model):
    """Only the expressions that it was built from."""

    def read_members(self, chunk: Any, cursor: Any, context: Any, file: Any) -> None:
        length, _ = cursor.fields(chunk, _HEADER, context, move=False)
        cursor.skip((length & ~_BYTE_COUNT) + 4)  # its base class
        self.expressions = cursor.string(chunk, context), cursor.string(chunk, context)
        cursor.skip_after(self)


class _References(dict[int, Any]):
    """Parses a skipped branch after all if a class tag or a counter leaf inside it is asked for."""

    def __init__(self, known: dict[int, Any], parse: Callable[[int], Any]) -> None:
        super().__init__(known)
        self.parse = parse
        self.starts: list[int] = []
        self.unparsed: dict[int, int] = {}

    def __contains__(self, tag: Any) -> bool:
        if not super().__contains__(tag) and self.starts:
            start = self.starts[bisect_right(self.starts, tag) - 1]
            if start <= tag < self.unparsed.get(start, start):
                del self.unparsed[start]
                self.parse(start)
        return super().__contains__(tag)


class Model_TObjArray(uproot.models.TObjArray.Model_TObjArray):  # uproot reads the class's name
    def read_members(self, chunk: Any, cursor: Any, context: Any, file: Any) -> None:
        tree = self._parent
        if not isinstance(tree, uproot.TTree):
            super().read_members(chunk, cursor, context, file)
            return
        self._data: list[Any] = []
        if tree.has_member("fBranches"):  # so these are the leaves, which their branches also hold
            cursor.skip_after(self)
            return

        def read(at: Any) -> Any:
            return read_object_any(chunk, at, context, file, self._file, tree)

        def read_later(start: int) -> Any:
            at = cursor.copy()
            at.move_to(start + cursor.origin)
            return read(at)

        file.decompression_executor = _FastUnpacking()
        tree.arrays = partial(quick_arrays, weakref.proxy(tree))
        references = cursor._refs = _References(cursor.refs, read_later)
        uproot.models.TObject.Model_TObject.read(chunk, cursor, context, file, self._file, tree)
        cursor.string(chunk, context)
        size, _ = cursor.fields(chunk, _HEADER, context)
        data, keep = memoryview(chunk.raw_data), file.custom_classes.keep
        plain = file.class_named("TBranch")
        is_plain_tag = cache(lambda tag: tag in references and references[tag] is plain)
        self.skipped: list[str] = []
        for _ in range(size):
            at = cursor.index - chunk.start
            length, tag = _HEADER.unpack_from(data, at)
            at += _HEADER.size
            if not length & _BYTE_COUNT:
                is_plain = False
            elif tag == _NEW_CLASS:  # ROOT names a class once, and uproot's writer every time
                is_plain, at = data[at : at + len(_TBRANCH)] == _TBRANCH, at + len(_TBRANCH)
            else:
                is_plain = is_plain_tag(tag & ~_CLASS_TAG)
            if (
                is_plain
                and len(self._data) >= ALWAYS_OPENED
                and not keep(name := _branch_name(data, at))
            ):
                start = cursor.displacement()
                cursor.skip((length & ~_BYTE_COUNT) + 4)
                references.starts.append(start)
                references.unparsed[start] = cursor.displacement()
                self.skipped.append(name)
                continue
            self._data.append(branch := read(cursor))
            if is_plain:
                branch.array = partial(quick_array, weakref.proxy(branch))


def _branch_name(data: memoryview, at: int) -> str:
    at += _TO_OBJECT_BITS + 4
    at += 2 if data[at - 1] & _REFERENCED else 0
    length, at = data[at], at + 1
    if length == 255:
        length, at = int.from_bytes(data[at : at + 4]), at + 4
    return str(data[at : at + length], "utf-8", "surrogateescape")
