"""Writing files so that they are either whole or untouched, and versioned JSON."""

import json
import os
import re
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .errors import InputError

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse a destination that is an input or cannot be written, before any long work."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"cannot write {target}: it is a folder")
    if target.exists() and any(Path(name).exists() and target.samefile(name) for name in inputs):
        raise InputError(f"cannot write {target}: it is also an input")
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
        content = json.loads(Path(path).read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {kind} from {path}: {error}") from error
    return check_format(content, kind, version, path)
