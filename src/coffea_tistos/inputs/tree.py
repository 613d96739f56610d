"""What TTrees, RNTuples, Parquet and CSV files have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection

from ..counts import Column
from ..counts.ledger import CONTENT
from .access import blame, stamp_of

Keep = Callable[[str], bool] | None  # whether a branch may be read; None for all
NANOAOD_IDS = ("run", "luminosityBlock", "event")


class Tree(ABC):
    name = ""
    uuid = ""
    index: tuple[str, ...] = ()  # the expressions by which a friend's entries are found
    is_nanoaod = False
    is_known_by_digest = False  # whether any change would show in it

    def __init__(self, path: str, names: list[str], entries: int) -> None:
        self.path, self.names, self.entries = path, names, entries

    def identity(self, *, whole: bool = False) -> str:
        """The same for copies, wherever they are. Only that of the `whole` reads every byte."""
        with blame(self.path):
            return f"{self.uuid}{CONTENT}{self.digest(whole=whole)}"

    def version(self) -> str | None:
        """What can change while the identity stays. None if that cannot be known."""
        with blame(self.path):
            return stamp_of(self.path) or ("" if self.is_known_by_digest else None)

    def read(self, name: str, start: int, stop: int) -> Column:
        with blame(self.path):
            return self._read(name, start, stop)

    def expect(self, names: Collection[str], start: int, stop: int) -> None:  # noqa: B027
        """That these will be read, so that a server can be asked for all at once."""

    def counter_of(self, name: str) -> str | None:
        return None

    def nano_events(self, **options: object) -> Column:
        raise NotImplementedError  # only NanoAOD is asked

    @abstractmethod
    def digest(self, *, whole: bool) -> str: ...

    @abstractmethod
    def boundaries(self, names: Collection[str]) -> list[int]:
        """Entries at which reading can start without unpacking anything twice."""

    @abstractmethod
    def _read(self, name: str, start: int, stop: int) -> Column: ...
