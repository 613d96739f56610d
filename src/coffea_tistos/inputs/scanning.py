"""Going through files a chunk at a time, for the tasks that need values and not counts."""

from collections.abc import Generator, Mapping

from ..counts.branches import Branches
from ..counts.columns import Columns
from ..counts.selector import Selector
from ..settings import Dataset, Events, Files
from .chunks import Wanted, check_branches, open_chunks
from .filesets import as_datasets
from .survey import survey
from .wide_trees import fast_zlib


def scan(source: Dataset | Events, selector: Selector) -> Generator[Columns]:
    """The candidates of a `Dataset`, in order, or of events that are in memory."""
    if not isinstance(source, Dataset):
        yield selector.view(Branches(source))
        return
    wanted = Wanted.by([selector])
    files = [file for file in survey(source, wanted).files if file.steps]
    check_branches(selector, files)
    for file in files:
        with fast_zlib(), open_chunks(file, file.steps, wanted, source.metadata) as chunks:
            yield from (selector.view(Branches(chunk)) for chunk in chunks)


def is_in_memory(given: object) -> bool:
    return hasattr(given, "ndim") or (isinstance(given, Mapping) and "files" not in given)


def as_source(given: Files | Events, tree: str | None = None) -> Dataset | Events:
    """A `Dataset` for whatever names files; events in memory stay as they are."""
    return given if is_in_memory(given) else as_datasets({"": given}, tree=tree)[""]
