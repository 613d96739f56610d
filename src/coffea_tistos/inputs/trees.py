"""One interface to TTrees, RNTuples, Parquet and CSV files."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import awkward as ak
import uproot

from ..counts import Column
from ..errors import InputError, UnreadableFileError, unknown
from ..settings import Source
from .filesets import is_remote
from .wide_trees import SelectiveClasses, skipped_branches

Keep = Callable[[str], bool] | None
MAX_CLUSTER = 5_000_000
TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
NANOAOD_IDS = ("run", "luminosityBlock", "event")
# Of NanoAOD and of LHCb's ntuples; they hold no candidates.
BOOKKEEPING = (
    "Runs", "LuminosityBlocks", "MetaData", "ParameterSets", "GetIntegratedLuminosity/LumiTuple"
)  # fmt: skip


@contextmanager
def blame(path: str) -> Iterator[None]:
    """Damaged bytes can make a reader raise anything; all of it means that this file is bad."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except ImportError as error:  # no fault of the file's, so it is never skipped
        raise InputError(f"reading {path} needs a further package: {error}") from None
    except FileNotFoundError:
        raise UnreadableFileError(f"cannot read {path}: no such file") from None
    except Exception as error:
        problem = " ".join(str(error).split())[:160] or type(error).__name__
        raise UnreadableFileError(f"cannot read {path}: {problem}") from error


class _Source(uproot.source.chunk.Source):
    """Local files are read directly, which is quicker than through fsspec's event loop."""

    def __new__(cls, path: str, **options: Any) -> Any:
        if is_remote(path):
            return uproot.source.fsspec.FSSpecSource(path, **options)
        return uproot.MultithreadedFileSource(path, **options | {"use_threads": False})


def uproot_options(keep: Keep) -> dict[str, Any]:
    return {"handler": _Source, "custom_classes": keep and SelectiveClasses(keep)}


@contextmanager
def open_root(path: str, keep: Keep = None) -> Iterator[Any]:
    with blame(path):
        file = uproot.open({path: None}, array_cache=None, **uproot_options(keep))
    with file:
        if not is_remote(path) and Path(path).stat().st_size < file.file.fEND:
            raise UnreadableFileError(f"cannot read {path}: it is truncated")
        yield file


def is_root(path: str) -> bool:
    return not path.lower().endswith((".parquet", ".pq", ".csv"))


def trees_in(file: Any) -> list[str]:
    return list(file.keys(filter_classname=lambda name: name in TREE_CLASSES, cycle=False))


@contextmanager
def open_tree(source: Source, keep: Keep = None) -> Iterator["Tree"]:
    """Open a file. Only the branches that `keep` accepts can be read, but `names` has all."""
    path = source.path
    if not is_root(path):
        import fsspec

        with blame(path):
            file = fsspec.open(path, expand=False).open()
        with file:
            with blame(path):
                tree: Tree = _ArrowTree(path, file)
            yield tree
        return
    with open_root(path, keep) as file:
        with blame(path):
            tree = _RootTree(path, file, source.tree)
        yield tree


def _location(path: str) -> str:
    return path if is_remote(path) else str(Path(path).resolve())


class _RootTree:
    def __init__(self, path: str, file: Any, tree: str | None) -> None:
        trees = trees_in(file)
        likely = [name for name in trees if name not in BOOKKEEPING] or trees
        if tree is None and len(likely) != 1:
            choice = f"the trees {', '.join(likely)}; name one" if trees else "no tree"
            raise InputError(f"{path} has {choice}")
        self.name = (tree or likely[0]).strip("/")
        if self.name.partition(";")[0] not in trees:
            raise unknown("tree", self.name, trees, path)
        self.path, self.data = path, file[self.name]
        # Files that ROOT writes in its reproducible mode all have the null UUID.
        self.identity = str(file.file.uuid) if file.file.uuid.int else _location(path)
        self.entries = int(self.data.num_entries)
        self.is_ttree = isinstance(self.data, uproot.TTree)
        if self.is_ttree:
            self.branches = {branch.name: branch for branch in self.data.itervalues()}
            self.names = [*self.branches, *skipped_branches(self.data)]
        else:
            self.names = self.data.keys(recursive=False)
        self.is_nanoaod = self.name == "Events" and set(NANOAOD_IDS) <= set(self.names)

    def boundaries(self, names: Collection[str]) -> list[int]:
        """Entries at which reading can start without unpacking anything twice."""
        if not self.is_ttree:
            return [cluster.num_first_entry for cluster in self.data.cluster_summaries]
        with blame(self.path):
            offsets = [self.branches[name].entry_offsets for name in names]
        common = sorted(set.intersection(*map(set, offsets))) if offsets else [0]
        # Old files have no clusters, but their baskets are small.
        aligned = max(b - a for a, b in pairwise([0, *common, self.entries])) <= MAX_CLUSTER
        return [int(entry) for entry in (common if aligned else min(offsets, key=len, default=[]))]

    def read(self, name: str, start: int, stop: int) -> Column:
        with blame(self.path):
            if not self.is_ttree:
                return self.data[name].array(entry_start=start, entry_stop=stop)
            branch = self.branches[name]
            kind = branch.interpretation
            flat = isinstance(kind, uproot.AsDtype) and kind.to_dtype.kind in "biuf"
            return branch.array(entry_start=start, entry_stop=stop, library="np" if flat else "ak")

    def nano_events(self, **options: object) -> Column:
        from coffea.nanoevents import NanoEventsFactory

        folder = self.data.file.root_directory
        return NanoEventsFactory.from_root(folder, treepath=self.name, **options).events()


class _ArrowTree:
    def __init__(self, path: str, file: Any) -> None:
        import pyarrow.csv
        import pyarrow.parquet

        self.path, self.name, self.identity = path, "", _location(path)
        self.whole = self.parquet = None
        if path.lower().endswith(".csv"):
            self.whole = pyarrow.csv.read_csv(file)
            self.names, sizes = self.whole.column_names, [self.whole.num_rows]
        else:
            self.parquet = pyarrow.parquet.ParquetFile(file, page_checksum_verification=True)
            self.names, groups = self.parquet.schema_arrow.names, self.parquet.metadata
            sizes = [groups.row_group(i).num_rows for i in range(groups.num_row_groups)]
        self.starts = [0, *accumulate(sizes)]
        self.entries = self.starts[-1]
        self.is_nanoaod = self.whole is None and set(NANOAOD_IDS) <= set(self.names)

    def boundaries(self, names: Collection[str]) -> list[int]:
        return self.starts

    def read(self, name: str, start: int, stop: int) -> Column:
        bounds = zip(self.starts, self.starts[1:], strict=False)
        groups = [i for i, (first, last) in enumerate(bounds) if first < stop and last > start]
        with blame(self.path):
            rows: Any = self.whole
            if self.parquet is not None:
                rows = self.parquet.read_row_groups(groups, columns=[name], use_threads=False)
            rows = rows.slice(start - self.starts[groups[0]], stop - start)
            return ak.from_arrow(rows[name])

    def nano_events(self, **options: object) -> Column:
        from coffea.nanoevents import NanoEventsFactory

        return NanoEventsFactory.from_parquet(self.parquet, **options).events()


Tree = _RootTree | _ArrowTree
