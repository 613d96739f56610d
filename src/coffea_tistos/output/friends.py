"""Writing a friend tree: new branches for every entry of other files."""

from collections.abc import Iterable, Mapping

import uproot

from coffea_tistos.errors import InputError
from coffea_tistos.files import PathLike, atomic, check_writable
from coffea_tistos.inputs.filesets import paths_of
from coffea_tistos.settings import Dataset
from coffea_tistos.stats import Array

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
