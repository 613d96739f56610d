"""Output folders. A manifest lists our files in one, so that we replace and remove no others."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import InputError
from .files import PathLike, check_writable, is_input, protecting, read_json, write_json

MANIFEST, KIND, FORMAT = ".tistos-manifest.json", "a manifest", 1


class Folder:
    """One without a manifest counts as `ours` if an earlier release has evidently written it."""

    def __init__(self, path: PathLike, *, ours: bool = False) -> None:
        self.path, self.manifest = Path(path), Path(path, MANIFEST)
        check_writable(self.manifest)
        has_manifest = self.manifest.exists()
        self.all_ours = ours and not has_manifest
        with protecting():  # which forgets that it was read
            self.listed = read_json(self.manifest, KIND, FORMAT)["files"] if has_manifest else {}

    def check(self, *names: str) -> None:
        """That these files can be written."""
        for name in names:
            check_writable(target := self.path / name)
            if target.exists() and name not in self.listed and not self.all_ours:
                raise InputError(
                    f"cannot write {target}: it exists and is not ours; "
                    "move it, or choose another output folder"
                )

    @contextmanager
    def rewritten(self, kept: Iterable[Path] = ()) -> Iterator[Path]:
        """Yield a scratch folder. Its files, and those `kept`, then replace all that we had."""
        self.path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.path, prefix=".tistos-") as scratch:
            yield Path(scratch)
            new = _digests(Path(scratch).rglob("*"), Path(scratch))
            self.check(*new)
            now = new | _digests(kept, self.path)
            self._list(self.listed | now)  # first, in case that we are interrupted
            for name in new:
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                Path(scratch, name).replace(self.path / name)
        for name in self.listed.keys() - now.keys():
            self._remove(name)
        self._list(now)

    def _list(self, files: dict[str, str]) -> None:
        write_json(self.manifest, {"kind": KIND, "format": FORMAT, "files": files})
        self.listed = files

    def _remove(self, name: str) -> None:
        """Unless somebody has changed it since, or this job reads it."""
        path = self.path / name
        is_inside = path.resolve().is_relative_to(self.path.resolve())
        if is_inside and path.is_file() and _digest(path) == self.listed[name]:
            with suppress(OSError):  # from the first folder that is not empty
                if not is_input(path):
                    path.unlink()
                for parent in Path(name).parents[:-1]:
                    (self.path / parent).rmdir()


def holds(path: Path, kind: str) -> bool:
    """Whether this is one of our JSON files, of that kind."""
    with suppress(InputError), protecting():
        return bool(read_json(path, kind, 1))
    return False


def _digests(paths: Iterable[Path], folder: Path) -> dict[str, str]:
    return {own.relative_to(folder).as_posix(): _digest(own) for own in paths if own.is_file()}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
