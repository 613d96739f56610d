"""The bytes of a data file, wherever it is: their digest, their version, and their faults."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fsspec
import numpy as np

from ..errors import InputError, UnreadableFileError
from ..paths import is_remote
from ..settings import Range

BLOCK, BLOCKS, LARGE_BLOCK = 2**14, 8, 2**25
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
        if is_remote(path) and (query := path.partition("?")[2]):
            problem = problem.replace(query, "...")
        raise UnreadableFileError(f"cannot read {path}: {problem:.200}") from None


def file_system(path: str) -> tuple[Any, str]:
    return fsspec.url_to_fs(path) if is_remote(path) else (fsspec.filesystem("file"), path)


def digest_of(path: str, spans: Iterable[Range], *, whole: bool) -> str:
    """Of these ranges of bytes. Unless it is of the `whole`, large ones are only sampled."""
    (system, name), digest = file_system(path), hashlib.sha256()
    for start, stop in spans:
        digest.update(str(stop - start).encode())
        if whole or stop - start <= BLOCKS * BLOCK:
            for at in range(start, stop, LARGE_BLOCK):
                digest.update(system.cat_file(name, at, min(at + LARGE_BLOCK, stop)))
        else:
            starts = np.linspace(start, stop - BLOCK, BLOCKS, dtype=int)
            ranges = starts.tolist(), (starts + BLOCK).tolist()
            digest.update(b"".join(system.cat_ranges([name] * BLOCKS, *ranges, on_error="raise")))
    return digest.hexdigest()[:20]


def stamp_of(path: str) -> str:
    """It changes whenever the file does. It is empty if the server does not say."""
    if not is_remote(path):
        status = Path(path).stat()
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    system, name = file_system(path)
    system.invalidate_cache()
    info = system.info(name)
    return " ".join(str(info[key]) for key in _STAMPS if info.get(key))
