"""Writing a toy as a TTree."""

from collections.abc import Mapping

from ..counts import Column
from ..files import PathLike, atomic

TREE = "Tuple/DecayTree"
BASKET = 100_000


def write_tree(path: PathLike, branches: Mapping[str, Column], tree: str = TREE) -> None:
    """A collection of records gets NanoAOD's names, such as nJet and Jet_pt."""
    import uproot

    types = {
        n: own.type.content if hasattr(own, "layout") else own.dtype for n, own in branches.items()
    }
    with atomic(path) as scratch, uproot.recreate(scratch) as file:
        written = file.mktree(tree, types)
        for start in range(0, len(next(iter(branches.values()))), BASKET):
            written.extend({name: own[start : start + BASKET] for name, own in branches.items()})
