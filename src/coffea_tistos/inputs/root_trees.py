"""TTrees and RNTuples, through uproot."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import awkward as ak
import uproot

from ..counts import Branches, Column, Columns
from ..counts.columns import JaggedColumns
from ..errors import InputError, UnreadableFileError, prefixed, unknown
from ..expressions.syntax import bare_names, names_in
from ..paths import is_remote
from ..settings import Range
from .access import blame, digest_of
from .baskets import Baskets, request
from .tree import NANOAOD_IDS, Keep, Tree
from .wide_trees import ALWAYS_OPENED, SelectiveClasses, skipped_branches

MAX_CLUSTER = 5_000_000
TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
# Of NanoAOD and of LHCb's ntuples; they hold no candidates.
BOOKKEEPING = (
    "Runs", "LuminosityBlocks", "MetaData", "ParameterSets", "GetIntegratedLuminosity/LumiTuple"
)  # fmt: skip


class _Source(uproot.source.chunk.Source):
    """Local files are read directly, which is quicker than through fsspec's event loop."""

    def __new__(cls, path: str, **options: Any) -> Any:
        if is_remote(path):
            return uproot.source.fsspec.FSSpecSource(path, **options)
        return uproot.MultithreadedFileSource(path, **options | {"use_threads": False})


def uproot_options(keep: Keep) -> dict[str, Any]:
    return {"handler": _Source, "custom_classes": keep and SelectiveClasses(keep)}


@contextmanager
def open_root(path: str, keep: Keep = None, *, with_index: bool = False) -> Iterator[Any]:
    options = uproot_options(keep or (bool if with_index else None))
    with blame(path):
        own = {"array_cache": None, "object_cache": None, "minimal_ttree_metadata": not with_index}
        file = uproot.open({path: None}, **own, **options)
    with file:
        if not is_remote(path) and Path(path).stat().st_size < file.file.fEND:
            raise UnreadableFileError(f"cannot read {path}: it is truncated")
        yield file


def trees_in(file: Any) -> list[str]:
    return list(file.keys(filter_classname=lambda name: name in TREE_CLASSES, cycle=False))


def tree_in(file: Any, path: str, name: str | None) -> Tree:
    with blame(path):
        trees = trees_in(file)
        likely = [own for own in trees if own not in BOOKKEEPING] or trees
        if name is None and len(likely) != 1:
            choice = f"the trees {', '.join(likely)}; name one" if trees else "no tree"
            raise InputError(f"{path} has {choice}")
        if (name := (name or likely[0]).strip("/")).partition(";")[0] not in trees:
            raise unknown("tree", name, trees, path)
        data = file[name]
        kind = _TTree if isinstance(data, uproot.TTree) else _RNTuple
        return kind(path, file, name, data)


class _InRootFile(Tree):
    def __init__(self, path: str, file: Any, name: str, names: list[str], data: Any) -> None:
        super().__init__(path, names, int(data.num_entries))
        self.name, self.data, self.key = name, data, file.key(name)
        # Files that ROOT writes in its reproducible mode all have the null UUID.
        self.uuid = str(file.file.uuid) if file.file.uuid.int else ""
        self.is_known_by_digest = bool(self.uuid)
        self.is_nanoaod = name == "Events" and set(NANOAOD_IDS) <= set(names)

    def _digest(self, *data: Range, whole: bool) -> str:
        """Of this tree alone, so that it stays when something else is added to the file."""
        header = self.key.fSeekKey, self.key.fSeekKey + self.key.fNbytes
        return digest_of(self.path, (header, *data), whole=whole, sample=2)

    def nano_events(self, **options: object) -> Column:
        from coffea.nanoevents import NanoEventsFactory

        folder = self.data.file.root_directory
        return NanoEventsFactory.from_root(folder, treepath=self.name, **options).events()


class _RNTuple(_InRootFile):
    def __init__(self, path: str, file: Any, name: str, data: Any) -> None:
        super().__init__(path, file, name, data.keys(recursive=False), data)

    def digest(self, *, whole: bool) -> str:
        start, stop = sorted(self.data.member(key) for key in ("fSeekHeader", "fSeekFooter"))
        return self._digest((start, stop), whole=whole)

    def boundaries(self, names: Collection[str]) -> list[int]:
        return [cluster.num_first_entry for cluster in self.data.cluster_summaries]

    def _read(self, name: str, start: int, stop: int) -> Column:
        return self.data[name].array(entry_start=start, entry_stop=stop)


class _TTree(_InRootFile):
    def __init__(self, path: str, file: Any, name: str, data: Any) -> None:
        classes, aliases = file.file.custom_classes, data.aliases
        if isinstance(classes, SelectiveClasses) and any(map(keep := classes.keep, aliases)):
            used = set(re.findall(r"\w+", " ".join(aliases.values())))
            classes.keep = lambda branch: keep(branch) or branch in used
            data = file[name]
        self.branches = _by_name(data)
        stored = dict.fromkeys([*self.branches, *skipped_branches(data)])
        self.aliases = {
            n: text.replace("^", "**") for n, text in aliases.items() if n not in stored
        }
        super().__init__(path, file, name, [*stored, *self.aliases], data)
        self._requested: dict[tuple[str, int, int], Baskets] = {}
        self._last_read: dict[str, tuple[Range, Column]] = {}  # of each collection
        self.index = getattr(data.member("fTreeIndex", none_if_missing=True), "expressions", ())

    def digest(self, *, whole: bool) -> str:
        tops = self.data.branches[: None if whole else ALWAYS_OPENED]
        branches = [own for top in tops for own in (top, *top.itervalues())]
        spans = []
        for branch in branches[: None if whole else ALWAYS_OPENED]:
            baskets = zip(branch.member("fBasketSeek"), branch.member("fBasketBytes"), strict=True)
            own = [(int(at), int(at) + int(size)) for at, size in baskets if at]
            spans += own if whole else own[-1:]
        return self._digest(*spans, whole=whole)

    def counter_of(self, name: str) -> str | None:
        counter = self.branches[name].count_leaf if name in self.branches else None
        return None if counter is None else counter.member("fName")

    def boundaries(self, names: Collection[str]) -> list[int]:
        with blame(self.path):
            asked = [own for name in names if (own := self.branches.get(name)) is not None]
            filled = (own for own in self.branches.values() if own.num_baskets)
            offsets = [own.entry_offsets for own in asked if own.num_baskets]
            offsets = offsets or [next((own.entry_offsets for own in filled), [0])]
        common = sorted(set.intersection(*map(set, offsets)))
        # Old files have no clusters, but their baskets are small.
        aligned = max(b - a for a, b in pairwise([0, *common, self.entries])) <= MAX_CLUSTER
        return [int(entry) for entry in (common if aligned else min(offsets, key=len))]

    def expect(self, names: Collection[str], start: int, stop: int) -> None:
        if not is_remote(self.path):
            return
        self._requested = {key: own for key, own in self._requested.items() if key[1] >= start}
        keys = [(name, start, stop) for name in names if name in self.branches]
        with blame(self.path):
            new = {
                k: Baskets(self.branches[k[0]], start, stop)
                for k in keys
                if k not in self._requested
            }
            request(new.values())
        self._requested |= new

    def _read(self, name: str, start: int, stop: int, within: tuple[str, ...] = ()) -> Column:
        if name in within:
            raise InputError("it is circular")
        if name in self.aliases:
            with prefixed(f"the alias {name}"):
                names = names_in(formula := self.aliases[name])
                for own in names.difference(self.names):
                    raise unknown("branch", own, self.names)
                found = {own: self._read(own, start, stop, (*within, name)) for own in names}
                return _evaluated(formula, found, stop - start)
        branch = self.branches[name]
        baskets = self._requested.pop((name, start, stop), None) or Baskets(branch, start, stop)
        if baskets.is_plain and baskets.is_jagged and (counter := self.counter_of(name)):
            entries, like = self._last_read.get(counter, (None, None))
            found = baskets.read(like if entries == (start, stop) else None)
            self._last_read[counter] = (start, stop), found
            return found
        if baskets.is_plain:
            return baskets.read()
        kind = branch.interpretation
        flat = isinstance(kind, uproot.AsDtype) and kind.to_dtype.kind in "biuf"
        return branch.array(entry_start=start, entry_stop=stop, library="np" if flat else "ak")


def _by_name(tree: Any) -> dict[str, Any]:
    """As in ROOT: top-level branches, then members by their full names, then by unique own ones."""
    full: dict[str, Any] = {}
    members, pending = [], [("", branch) for branch in tree.branches]
    for parent, branch in pending:
        own = name = re.sub(r"(\[\w*\])+$", "", branch.name).rstrip(".") if parent else branch.name
        if parent:  # its own name may repeat the end of its parent's
            parts = parent.split(".")
            tails = (i for i in range(len(parts)) if own.startswith(".".join([*parts[i:], ""])))
            name = ".".join([*parts[: next(tails, len(parts))], own])
            members += [
                (spelling, branch) for spelling in {own, own.rpartition(".")[2], branch.name}
            ]
        full.setdefault(name, branch)
        pending += [(name.rstrip("."), member) for member in branch.branches]
    taken = Counter([*(name for name, _ in members), *skipped_branches(tree)])
    return full | {name: own for name, own in members if taken[name] == 1 and name not in full}


def _evaluated(formula: str, found: dict[str, Column], entries: int) -> Column:
    """As in ROOT, a formula of arrays is an array."""
    if formula.strip() in found:
        return found[formula.strip()]
    if lists := [found[name] for name in sorted(bare_names(formula)) if found[name].ndim > 1]:
        columns = JaggedColumns(Branches(found), {}, lists[0])
        return ak.unflatten(columns.values(formula), columns.counts)
    return Columns(found or {"": range(entries)}).values(formula)
