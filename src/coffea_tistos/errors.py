"""The error that bad input raises."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Something that the user supplied is wrong, and the message says what."""


class UnreadableFileError(InputError):
    """A data file is missing, truncated or corrupt."""


def unknown(kind: str, name: str, choices: Iterable[str], where: str = "") -> InputError:
    """Make the error for a name that does not exist, with the nearest ones that do."""
    valid = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.lower(), valid, n=3, cutoff=0.0)
    message = f"no {kind} {name!r}" + (f" in {where}" if where else "")
    if not nearest:
        return InputError(f"{message}; there are none")
    return InputError(f"{message}; nearest: {', '.join(valid[key] for key in nearest)}")


@contextmanager
def prefixed(place: object) -> Iterator[None]:
    """Say where bad input within this block was found. An empty `place` adds nothing."""
    try:
        yield
    except InputError as error:
        if not place or isinstance(error, UnreadableFileError):
            raise
        raise InputError(f"{place}: {error}") from None
