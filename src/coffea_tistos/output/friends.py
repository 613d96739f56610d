"""Writing a friend tree: new branches for every entry of other files."""

from collections.abc import Iterable, Mapping
from typing import Any

import uproot

from coffea_tistos.config.dataset import Dataset
from coffea_tistos.errors import InputError
from coffea_tistos.files import PathLike, atomic, check_writable
from coffea_tistos.stats import Array

FRIEND_TREE = "friend"


def write_friend(path: PathLike, chunks: Iterable[Mapping[str, Array]], beside: Any) -> None:
    """One TTree for all the files of `beside`, in their order."""
    sources = [*beside.sources(), *beside.friend_sources()] if isinstance(beside, Dataset) else []
    check_writable(path, [source.path for source in sources])
    with atomic(path) as scratch, uproot.recreate(scratch) as file:
        tree = None
        for chunk in chunks:
            if tree is None:
                tree = file.mktree(
                    FRIEND_TREE, {name: column.dtype for name, column in chunk.items()}
                )
            tree.extend(chunk)
        if tree is None:
            raise InputError("the sample has no entries")
