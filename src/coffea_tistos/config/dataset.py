"""Which files to read, in all the ways that analysts list them."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field

from coffea_tistos.config.loading import read_fileset
from coffea_tistos.config.settings import Many, Settings
from coffea_tistos.errors import InputError, prefixed

_WITH_TREE = re.compile(r"(.*\.(?:root|parquet|csv)[^/:]*):(.*)", re.IGNORECASE)
Text = Annotated[str, BeforeValidator(lambda x: os.fspath(x) if isinstance(x, os.PathLike) else x)]


class Source(NamedTuple):
    path: str
    tree: str | None = None


class Dataset(Settings):
    """Files that belong together.

    Parameters
    ----------
    files
        Paths, URLs, globs, `file.root:tree`, or `.txt` and `.list` files that list these.
    tree
        Needed only where a file has several.
    friends, friend_tree
        Trees with further branches for the same entries, in the same order.
    """

    positional = ("files",)
    files: Many[Text] = Field(min_length=1)
    tree: str | None = None
    friends: Many[Text] = ()
    friend_tree: str | None = None

    @classmethod
    def respell(cls, content: Any) -> Any:
        if not isinstance(content, Mapping):
            return {"files": content}
        files = content.get("files")
        if isinstance(files, Mapping):  # coffea's {path: tree} and {path: {"object_path": tree}}
            trees = [t.get("object_path") if isinstance(t, Mapping) else t for t in files.values()]
            files = [f"{path}:{t}" if t else path for path, t in zip(files, trees, strict=True)]
        coffea_only = ("treename", "metadata", "form", "compressed_form", "preload")
        own = {key: value for key, value in content.items() if key not in coffea_only}
        tree = {"tree": content["treename"]} if "treename" in content else {}
        return tree | own | ({} if files is None else {"files": files})

    def sources(self) -> list[Source]:
        return list(_expand(self.files, self.tree))

    def friend_sources(self) -> list[Source]:
        return list(_expand(self.friends, self.friend_tree))


def as_datasets(files: Any, **defaults: Any) -> dict[str, Dataset]:
    """The datasets of a coffea fileset or of its JSON or YAML file. Other files are named ""."""
    only = files[0] if isinstance(files, list | tuple) and len(files) == 1 else files
    if isinstance(only, str | os.PathLike) and Path(only).suffix in (".json", ".yaml", ".yml"):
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


def _expand(
    entries: Iterable[str], tree: str | None, listing: Path | None = None
) -> Iterator[Source]:
    for entry in entries:
        path, own_tree = _split_tree(os.path.expanduser(entry))  # noqa: PTH111, keeps URLs whole
        if listing and not is_remote(path) and glob.glob(str(listing.parent / path)):  # noqa: PTH207
            path = str(listing.parent / path)
        for match in _matches(path):
            if match.endswith((".txt", ".list")) and not listing:
                yield from _expand(_listed(match), own_tree or tree, Path(match))
            else:
                yield Source(match, own_tree or tree)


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
