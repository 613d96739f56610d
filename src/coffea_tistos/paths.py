"""What a path is: local or a URL, a pattern or not, and which tree it names."""

import glob
import os
from pathlib import Path, PurePosixPath

from .errors import InputError

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".lz4")


def is_remote(path: str) -> bool:
    return "://" in path and not path.startswith("file://")


def without_query(path: str) -> str:
    return path.partition("?")[0] if is_remote(path) else path


def suffix_of(path: str) -> str:
    """That of the content, in lower case: ".csv" for "A.CSV.gz?download=1"."""
    name = PurePosixPath(
        (without_query(path).partition("::")[0] if is_remote(path) else path).lower()
    )
    return (name.with_suffix("") if name.suffix in _COMPRESSED else name).suffix


def absolute(path: str, folder: str = "") -> str:
    """A relative path starts in `folder`, by default the current one. Links are kept."""
    if is_remote(path):  # a space would hide where its token ends
        return (bare := without_query(path)) + path.removeprefix(bare).replace(" ", "%20")
    return str(Path(folder, os.path.expanduser(path.removeprefix("file://"))).absolute())  # noqa: PTH111, which raises


def split_tree(path: str, folder: str = "") -> tuple[str, str | None]:
    """As uproot reads "file.root:tree", unless a file has that name. A query is never split."""
    from uproot._util import file_object_path_split

    if os.path.lexists(absolute(path, folder)):
        return path, None
    file, tree = file_object_path_split(bare := without_query(path))
    if tree is None and os.path.isfile(absolute(bare.rpartition(":")[0], folder)):  # noqa: PTH113, which raises
        file, _, tree = bare.rpartition(":")
    return file + path.removeprefix(bare), tree or None


def matches_of(path: str, folder: str = "") -> list[str]:
    """The files that a path or a pattern names. The name of the `folder` is never a pattern."""
    if is_remote(path):
        return _remote_matches(path) if "*" in without_query(path) else [absolute(path)]
    if os.path.lexists(whole := absolute(path, folder)):
        return [whole]
    first, *rest = Path(whole).parts
    # Nor is that of a folder that exists, such as run[1].
    while len(rest) > 1 and os.path.isdir(Path(first, rest[0])):  # noqa: PTH112, which raises
        first = str(Path(first, rest.pop(0)))
    found = glob.glob(str(Path(*rest)), root_dir=first, recursive=True)  # noqa: PTH207, skips hidden files
    return sorted(str(Path(first, match)) for match in found)


def _remote_matches(pattern: str) -> list[str]:
    import fsspec

    bare = without_query(pattern)
    try:
        files = fsspec.open_files(bare)
    except Exception as error:  # each protocol has its own
        raise InputError(f"cannot list {pattern}: {error}") from None
    return sorted(absolute(file.full_name + pattern.removeprefix(bare)) for file in files)
