"""From filesets, patterns, folders and lists to single files with absolute paths."""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ..errors import InputError, prefixed
from ..files import note_input, read_text
from ..paths import absolute, is_remote, matches_of, split_tree, suffix_of, without_query
from ..settings import Dataset, Files, Source
from ..settings.base import within
from ..settings.loading import MAX_FILESET_BYTES, read_fileset

Fileset = Mapping[str, object]
PARQUET = ".parquet", ".pq", ".parq"
_FILESETS = ".json", ".yaml", ".yml"
_LISTS = ".txt", ".list"


def as_datasets(files: Files | Fileset | Dataset, **defaults: object) -> dict[str, Dataset]:
    """The datasets of a coffea fileset or of its JSON or YAML file. Other files are named ""."""
    only = files[0] if isinstance(files, list | tuple) and len(files) == 1 else files
    if isinstance(only, str | os.PathLike) and suffix_of(os.fspath(only)) in _FILESETS:
        content = read_fileset(only)
        with within(only), prefixed(only):
            datasets = {name: _or_from_here(own) for name, own in _parsed(content).items()}
    else:
        datasets = _parsed(files)
    return {
        name: own.replace(
            **{key: value for key, value in defaults.items() if not getattr(own, key)}
        )
        for name, own in datasets.items()
    }


def _parsed(files: object) -> dict[str, Dataset]:
    datasets = {}
    for name, entry in (files if isinstance(files, Mapping) else {"": files}).items():
        with prefixed(name and f"dataset {name}"):
            datasets[str(name)] = Dataset.parse(entry)
    if not datasets:
        raise InputError("the fileset has no dataset")
    return datasets


def _or_from_here(dataset: Dataset) -> Dataset:
    files, friends = ([*map(_found, own)] for own in (dataset.files, dataset.friends))
    return dataset.replace(files=files, friends=friends)


def _found(source: Source) -> Source:
    """Programs write lists and filesets with paths that start where they ran."""
    places = () if is_remote(source.path) else (source.folder, "")
    found = (own for own in places if matches_of(split_tree(source.path, own)[0], own))
    return source._replace(folder=next(found, source.folder))


def sources_of(dataset: Dataset) -> tuple[list[Source], list[Source]]:
    """Its files, and its friends. From here on they are known as inputs."""
    if not dataset.files:
        raise InputError("a dataset needs one or more files")
    return [*_expand(dataset.files, dataset.tree)], [*_expand(dataset.friends, dataset.friend_tree)]


def _expand(given: Iterable[Source], tree: str | None, *, listed: bool = False) -> Iterator[Source]:
    for entry in given:
        path, own_tree = split_tree(entry.path, entry.folder)
        own_tree = entry.tree or own_tree or tree
        matches = matches_of(path, entry.folder)
        if not matches and glob.has_magic(without_query(path)):
            raise InputError(f"no file matches {absolute(path, entry.folder)}")
        for match in matches or [absolute(path, entry.folder)]:
            if suffix_of(match) in _LISTS and not listed:
                yield from _expand(_listed(match), own_tree, listed=True)
            elif suffix_of(match) in _FILESETS:
                raise InputError(f"{match} is a fileset, which must be the only input")
            else:
                files = _parquet_in(match) if os.path.isdir(match) else [match]  # noqa: PTH112, which raises
                yield from (Source(note_input(file), own_tree, entry.steps) for file in files)


def _parquet_in(folder: str) -> list[str]:
    """As in pyarrow, names that start with _ or a dot are no data."""
    found = map(Path, sorted(glob.glob("**/*", root_dir=folder, recursive=True)))  # noqa: PTH207, follows links
    data = (folder / own for own in found if not any(part[0] == "_" for part in own.parts))
    if files := [str(own) for own in data if suffix_of(own.name) in PARQUET and not own.is_dir()]:
        return files
    raise InputError(
        f"cannot read {folder}: this folder has no Parquet files; write {folder}/*.root"
    )


def _listed(path: str) -> list[Source]:
    """Quotes and commas, as from Windows, spreadsheets and Python, are no part of a name."""
    lines = (line.partition(" #")[0] for line in read_text(path, MAX_FILESET_BYTES).splitlines())
    names = [name for line in lines if (name := line.strip().rstrip(",;").strip("\"'"))]
    if names := [name.replace("\\", os.sep) for name in names if not name.startswith("#")]:
        return [_found(Source(name, folder=str(Path(path).parent))) for name in names]
    raise InputError(f"{path} lists no files")
