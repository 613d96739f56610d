"""Reading text, writing files whole or not at all and never over an input, and versioned JSON."""

import json
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np

from .errors import InputError
from .paths import is_remote

PathLike = str | os.PathLike[str]
_inputs: ContextVar[set[tuple[int, int]] | None] = ContextVar("the job's inputs", default=None)


@contextmanager
def protecting(*paths: PathLike) -> Iterator[None]:
    """Within this block, nothing is written over these files or over any that were read in it."""
    outer = _inputs.set(set(_inputs.get() or ()))
    try:
        for path in paths:
            note_input(path)
        yield
    finally:
        _inputs.reset(outer)


def note_input(path: PathLike) -> str:
    """Whatever reads a user's file passes its path through this."""
    if (inputs := _inputs.get()) is not None and (inode := _inode(path)):
        inputs.add(inode)
    return os.fspath(path)


def is_input(path: PathLike) -> bool:
    return _inode(path) in (_inputs.get() or ())


def _inode(path: PathLike) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        return (status := Path(path).stat()).st_dev, status.st_ino
    return None


def decoded(content: bytes) -> tuple[str, str]:
    """The text and its encoding: UTF-8, what a byte-order mark says, or that of Windows."""
    if content.isascii():  # which saves the import
        return content.decode(), "utf-8"
    from bs4 import UnicodeDammit

    found = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])
    return found.unicode_markup or "", found.original_encoding or "utf-8"


def read_text(path: PathLike, limit: int) -> str:
    if is_remote(os.fspath(path)):
        raise InputError(f"cannot read {path}: settings and lists must be local files")
    try:
        with Path(note_input(path)).open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > limit:
        raise InputError(f"{path} is larger than the limit of {limit:,} bytes")
    return decoded(content)[0]


def check_writable(path: PathLike) -> None:
    """Refuse a destination that is an input or cannot be written, before any long work."""
    if is_remote(os.fspath(path)):
        raise InputError(f"cannot write {path}: outputs must be local files")
    target = Path(path)
    if is_input(target):
        raise InputError(f"cannot write {target}: it is also an input")
    if _inode(target) and not target.is_file():
        kind = "a folder" if target.is_dir() else "a pipe or a device, not a file"
        raise InputError(f"cannot write {target}: it is {kind}")
    if _inode(target) and not os.access(target, os.W_OK):
        raise InputError(f"cannot write {target}: it is read-only")
    try:
        existing = next(folder for folder in target.resolve().parents if folder.exists())
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror}") from error


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, which becomes `path` only if the block succeeds."""
    check_writable(path)
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".tistos-") as folder:
        scratch = Path(folder, target.name)
        yield scratch
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)


def write_text(path: PathLike, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def slug(name: str) -> str:
    """A user's name as part of a file name. Names that differ stay different."""
    safe = re.sub(r"[^\w+-]+", "_", name, flags=re.ASCII)[:60]
    return safe if safe == name else f"{safe}-{zlib.crc32(name.encode()):08x}"


def plain(value: Any) -> Any:
    """Turn arrays into lists and numbers that are not finite into None, as JSON needs."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic | float):
        array = np.asarray(value)
        if array.dtype.kind == "f":
            array = np.where(np.isfinite(array), array.astype(object), np.array(None))
        return array.tolist()
    return value


def write_json(path: PathLike, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(plain(content), allow_nan=False) + "\n")


def check_format(content: Any, kind: str, version: int, path: PathLike) -> dict[str, Any]:
    """Return stored content if it is of this kind, in a version that this release reads."""
    if not isinstance(content, dict) or content.get("kind") != kind:
        raise InputError(f"{path} does not hold {kind}")
    if content.get("format") != version:
        formats = f"has format {content.get('format')}, and this release reads format {version}"
        raise InputError(f"{path} {formats}; upgrade coffea-tistos")
    return content


def read_json(path: PathLike, kind: str, version: int) -> dict[str, Any]:
    try:
        content = json.loads(Path(note_input(path)).read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {kind} from {path}: {error}") from error
    return check_format(content, kind, version, path)
