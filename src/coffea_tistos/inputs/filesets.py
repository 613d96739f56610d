"""From filesets, patterns and lists to single files."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ..errors import InputError, prefixed
from ..settings import Dataset, Files, Source
from ..settings.loading import read_fileset

Fileset = Mapping[str, object]
_FILESETS = ".json", ".yaml", ".yml"
_WITH_TREE = re.compile(r"(.*\.(?:root|parquet|csv)[^/:]*):(.*)", re.IGNORECASE)


def as_datasets(files: Files | Fileset | Dataset, **defaults: object) -> dict[str, Dataset]:
    """The datasets of a coffea fileset or of its JSON or YAML file. Other files are named ""."""
    only = files[0] if isinstance(files, list | tuple) and len(files) == 1 else files
    if isinstance(only, str | os.PathLike) and Path(only).suffix in _FILESETS:
        files = read_fileset(only)
    fileset = files if isinstance(files, Mapping) else {"": files}
    datasets = {}
    for name, entry in fileset.items():
        with prefixed(name and f"dataset {name}"):
            dataset = Dataset.parse(entry)
        unset = {key: value for key, value in defaults.items() if not getattr(dataset, key)}
        datasets[str(name)] = dataset.replace(**unset)
    return datasets


def is_remote(path: str) -> bool:
    return "://" in path


def sources_of(dataset: Dataset) -> tuple[list[Source], list[Source]]:
    """Its files, and its friends."""
    if not dataset.files:
        raise InputError("a dataset needs one or more files")
    friends = _expand(dataset.friends, dataset.friend_tree, None)
    return [*_expand(dataset.files, dataset.tree, None)], [*friends]


def paths_of(*datasets: Dataset) -> list[str]:
    return [source.path for own in datasets for part in sources_of(own) for source in part]


def _expand(given: Iterable[Source], tree: str | None, listing: Path | None) -> Iterator[Source]:
    for entry in given:
        path, own_tree = _split_tree(os.path.expanduser(entry.path))  # noqa: PTH111, keeps URLs whole
        own_tree = entry.tree or own_tree or tree
        if listing and not is_remote(path) and glob.glob(str(listing.parent / path)):  # noqa: PTH207
            path = str(listing.parent / path)
        for match in _matches(path):
            if match.endswith((".txt", ".list")) and not listing:
                yield from _expand(map(Source, _listed(match)), own_tree, Path(match))
            elif match.endswith(_FILESETS):
                raise InputError(f"{match} is a fileset, which must be the only input")
            else:
                yield Source(match, own_tree, entry.steps)


def _split_tree(entry: str) -> tuple[str, str | None]:
    if os.path.exists(entry):  # noqa: PTH110, Path raises on overlong names
        return entry, None
    if found := _WITH_TREE.fullmatch(entry):
        return found[1], found[2]
    path, colon, tree = entry.rpartition(":")
    return (path, tree) if colon and Path(path).is_file() else (entry, None)


def _matches(path: str) -> list[str]:
    if is_remote(path) and "*" in path:
        import fsspec

        matches = [file.full_name for file in fsspec.open_files(path)]
    elif not is_remote(path) and glob.has_magic(path) and not Path(path).exists():
        matches = glob.glob(path, recursive=True)  # noqa: PTH207, takes absolute patterns
    else:
        return [path]
    if not matches:
        raise InputError(f"no file matches {path}")
    return sorted(matches)


def _listed(path: str) -> list[str]:
    try:
        lines = [line.strip() for line in Path(path).read_text("utf-8-sig").splitlines()]
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read the list of files {path}: {error}") from None
    if entries := [line for line in lines if line and not line.startswith("#")]:
        return entries
    raise InputError(f"{path} lists no files")
