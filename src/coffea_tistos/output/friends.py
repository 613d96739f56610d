"""Writing a friend tree: new branches for every entry of other files."""

from collections.abc import Iterable, Mapping

import uproot

from ..errors import InputError
from ..files import PathLike, atomic, check_writable
from ..inputs.filesets import paths_of
from ..settings import Dataset
from ..stats import Array

FRIEND_TREE = "friend"


def write_friend(path: PathLike, chunks: Iterable[Mapping[str, Array]], beside: object) -> None:
    """One TTree for all the files of `beside`, in their order."""
    if isinstance(beside, Dataset):
        if any(source.steps for source in beside.files):
            raise InputError("a friend tree needs every entry, but the files have `steps`")
        check_writable(path, paths_of(beside))
    with atomic(path) as scratch, uproot.recreate(scratch) as file:
        tree = None
        for chunk in chunks:
            if tree is None:
                tree = file.mktree(FRIEND_TREE, {name: own.dtype for name, own in chunk.items()})
            tree.extend(chunk)
        if tree is None:
            raise InputError("the sample has no entries")
