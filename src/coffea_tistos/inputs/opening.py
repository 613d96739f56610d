"""Opening a data file of any format."""

from collections.abc import Iterator
from contextlib import contextmanager

import uproot

from ..errors import UnreadableFileError
from ..paths import suffix_of
from ..settings import Source
from .access import blame, file_system
from .filesets import PARQUET
from .root_trees import open_root, tree_in
from .tree import Keep, Tree

_BY_SUFFIX = {".root": "root", ".csv": "csv", ".tsv": "csv"} | dict.fromkeys(PARQUET, "parquet")
_BY_START = {b"root": "root", b"PAR1": "parquet"}


def format_of(path: str) -> str:
    """By the suffix, or else by the first bytes."""
    if known := _BY_SUFFIX.get(suffix_of(path)):
        return known
    with blame(path):
        system, name = file_system(path)
        start = system.cat_file(name, 0, 200)
    if start[:4] not in _BY_START and (not start or b"\0" in start):
        raise UnreadableFileError(f"cannot read {path}: it is no ROOT, Parquet or CSV file")
    return _BY_START.get(start[:4], "csv")


@contextmanager
def open_tree(
    source: Source, keep: Keep = None, *, as_friend: bool = False, opened: object = None
) -> Iterator[Tree]:
    """Only the branches that `keep` accepts can be read, but `names` has all.

    A ROOT file that someone has `opened` already is used as it is.
    """
    if isinstance(opened, uproot.ReadOnlyDirectory):
        yield tree_in(opened, source.path, source.tree)
        return
    if (kind := format_of(path := source.path)) == "root":
        with open_root(path, keep, with_index=as_friend) as file:
            yield tree_in(file, path, source.tree)
        return
    from .arrow_trees import Csv, open_parquet

    if kind == "parquet":
        with open_parquet(path) as tree:
            yield tree
    else:
        with blame(path):
            tree = Csv(path)
        yield tree
