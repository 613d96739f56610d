"""The bytes of a data file, wherever it is: their digest, their version, and their faults."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import fsspec
import numpy as np

from ..errors import InputError, UnreadableFileError
from ..paths import is_remote
from ..settings import Range

BLOCK, BLOCKS, LARGE_BLOCK, AT_ONCE = 2**14, 8, 2**22, 32
# What the servers that fsspec speaks to call a file's version.
_STAMPS = (
    "ETag", "etag", "Content-MD5", "Digest", "Last-Modified", "LastModified", "last_modified",
    "mtime", "generation",
)  # fmt: skip


@contextmanager
def blame(path: str) -> Iterator[None]:
    """Damaged bytes can make a reader raise anything; all of it means that this file is bad.

    The cause is left out of the trace, where it would show the tokens of a URL.
    """
    try:
        yield
    except (InputError, MemoryError):
        raise
    except ImportError as error:  # no fault of the file's, so it is never skipped
        raise InputError(f"reading {path} needs a further package: {error}") from None
    except Exception as error:
        cause = error.__cause__ or error  # fsspec calls any failed request a missing file
        problem = " ".join(str(cause).replace(path, "it").split()) or type(cause).__name__
        problem = "no such file" if isinstance(cause, FileNotFoundError) else problem
        problem = "it is truncated" if problem.startswith("expected Chunk of length") else problem
        if is_remote(path) and (query := path.partition("?")[2]):
            problem = problem.replace(query, "...")
        raise UnreadableFileError(f"cannot read {path}: {problem:.200}") from None


def file_system(path: str) -> tuple[Any, str]:
    return fsspec.url_to_fs(path) if is_remote(path) else (fsspec.filesystem("file"), path)


def digest_of(path: str, spans: Iterable[Range], *, whole: bool, sample: int = BLOCKS) -> str:
    """Of these ranges of bytes. Unless it is of the `whole`, only a `sample` of each's blocks."""
    (system, name), digest, blocks = file_system(path), hashlib.sha256(), list[Range]()
    for start, stop in spans:
        digest.update(str(stop - start).encode())
        if whole or stop - start <= sample * BLOCK:
            blocks += pairwise([*range(start, stop, LARGE_BLOCK), stop])
        else:
            starts = np.linspace(start, stop - BLOCK, sample, dtype=int).tolist()
            blocks += [(at, at + BLOCK) for at in starts]
    for i in range(0, len(blocks), AT_ONCE):
        starts, stops = map(list, zip(*blocks[i : i + AT_ONCE], strict=True))
        for content in system.cat_ranges([name] * len(stops), starts, stops, on_error="raise"):
            digest.update(content)
    return digest.hexdigest()[:20]


def digest_of_file(path: str) -> str:
    with blame(path):
        system, name = file_system(path)
        return digest_of(path, [(0, system.size(name))], whole=True)


def stamp_of(path: str) -> str:
    """It changes whenever the file does. It is empty if the server does not say."""
    if not is_remote(path):
        status = Path(path).stat()
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    system, name = file_system(path)
    system.invalidate_cache()
    info = system.info(name)
    return " ".join(str(info[key]) for key in _STAMPS if info.get(key))
