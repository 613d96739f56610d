"""The error that bad input raises."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_PASSWORD = re.compile(r"(?<=://)[^/\s]*:[^/\s]*@")
_QUERY = re.compile(r"""((?:://|\.root|\.parquet|\.csv)[^\s?]*)\?\S*[^\s'":;,)]""")


def public(text: str) -> str:
    """Without the passwords and the queries of URLs, which can hold access tokens."""
    return _QUERY.sub(r"\1?...", _PASSWORD.sub("", text))


class InputError(ValueError):
    """Something that the user supplied is wrong, and the message says what.

    >>> Measurement(trigger=trigger, cut="nPVs > 1")  # no key 'cut'; nearest: cuts
    """

    def __init__(self, message: str) -> None:
        super().__init__(public(message))


class UnreadableFileError(InputError):
    """A data file is missing, truncated or corrupt."""


class AbsentError(InputError, KeyError, AttributeError):
    """There is no such thing, as `in`, `get` and `hasattr` also understand it."""

    __str__ = Exception.__str__  # a KeyError would quote it


def unknown(kind: str, name: str, choices: Iterable[str], where: str = "") -> AbsentError:
    """Make the error for a name that does not exist, with the nearest ones that do."""
    valid = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.lower(), valid, n=3, cutoff=0.0)
    message = f"no {kind} {name!r}" + (f" in {where}" if where else "")
    advice = f"nearest: {', '.join(valid[key] for key in nearest)}" if nearest else "there are none"
    return AbsentError(f"{message}; {advice}")


@contextmanager
def prefixed(place: object) -> Iterator[None]:
    """Say where bad input within this block was found. An empty `place` adds nothing."""
    try:
        yield
    except InputError as error:
        if not place or isinstance(error, UnreadableFileError):
            raise
        raise InputError(f"{place}: {error}") from None
