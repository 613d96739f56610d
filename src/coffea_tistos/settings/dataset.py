"""Which files to read, in all the ways that analysts and coffea list them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field, NonNegativeInt, PlainValidator

from ..errors import InputError, prefixed, public
from ..files import PathLike
from ..paths import absolute
from .base import REQUIRED, AsDict, Settings, Takes, default, folder_of_settings, listed

Range = tuple[int, int]
Files = PathLike | Sequence[PathLike]
_ONLY_FOR_COFFEA = {
    "form", "compressed_form", "format", "did", "preload",
    "uuid", "num_entries", "num_selected_entries", "lfn", "pfn",
}  # fmt: skip


class Source(NamedTuple):
    """A path or a pattern, its tree, the entries to read if not all, and where it starts."""

    path: str
    tree: str | None = None
    steps: tuple[Range, ...] | None = None
    folder: str = ""

    def __repr__(self) -> str:
        return f"Source{(public(absolute(self.path, self.folder)), self.tree, self.steps)}"


class FileEntry(Settings):
    """What a coffea fileset says of one file."""

    object_path: str | None = None
    steps: tuple[tuple[NonNegativeInt, NonNegativeInt], ...] | None = None

    @classmethod
    def respell(cls, content: Any) -> object:
        if content is None or isinstance(content, str):
            return {"object_path": content}
        return _without_coffeas(content)


def _without_coffeas(content: Any) -> Any:
    content = content.model_dump() if isinstance(content, BaseModel) else content
    if isinstance(content, Mapping):
        return {key: value for key, value in content.items() if key not in _ONLY_FOR_COFFEA}
    return content


def _source(path: object, entry: object = None) -> Source:
    if isinstance(path, Source):
        return path
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the path of a file, but got {path!r:.60}")
    with prefixed(path):
        found = FileEntry.parse(entry)
        if any(start > stop for start, stop in found.steps or ()):
            raise InputError("a step ends before it starts")
    return Source(os.fspath(path), found.object_path, found.steps, folder_of_settings.get())


def _sources(given: object) -> tuple[Source, ...]:
    if isinstance(given, Mapping):
        return tuple(_source(path, entry) for path, entry in given.items())
    return tuple(map(_source, listed(given)))


_WRITTEN = str | list[str] | dict[str, str | dict[str, Any] | None]
_Held = Annotated[tuple[Source, ...], PlainValidator(_sources, _WRITTEN)]
Sources = Takes[Files | Sequence[Source] | AsDict, _Held]


class Dataset(Settings):
    """Files that belong together. `friends` have further branches for the same entries."""

    files: Sources = Field(default=REQUIRED, kw_only=False)
    tree: str | None = None
    friends: Sources = default(())
    friend_tree: str | None = None
    metadata: Mapping[Any, object] = {}

    @classmethod
    def respell(cls, content: Any) -> object:
        content = _without_coffeas(content)
        if not isinstance(content, Mapping) or all({*"./"} & {*str(key)} for key in content):
            return {"files": content}
        own = {"tree" if key == "treename" else key: value for key, value in content.items()}
        return own | {"metadata": own.get("metadata") or {}}

    def named(self, name: str) -> Dataset:
        return self.replace(metadata={"dataset": name, **self.metadata})
