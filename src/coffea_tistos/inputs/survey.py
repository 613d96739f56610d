"""Looking at every file before the long work: its entries, its branches and its friends."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from ..errors import InputError, UnreadableFileError, public
from ..settings import Dataset
from .data_files import File, distinct, location_of, look
from .filesets import sources_of
from .friends import befriend, open_with_friends, side_by_side
from .tree import Keep

FIRST_ENTRIES = 1000
MAX_SEARCHED = 100  # files of a friend with an index; more than these pair up with the main files
Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


class Survey(NamedTuple):
    files: list[File]
    skipped: dict[str, str]


def survey(
    dataset: Dataset,
    keep: Keep = None,
    *,
    event_id: Collection[str] = (),
    skip_bad_files: bool = False,
    mapper: Mapper = map,
) -> Survey:
    """The distinct files of a dataset. With `skip_bad_files`, an unreadable one is left out."""
    main, friends = sources_of(dataset)
    files = list(mapper(partial(look, keep=keep), main))
    partners = list(mapper(partial(look, keep=keep, as_friend=True), friends)) if friends else []
    skipped, bad = {}, set()
    for i, outcome in enumerate(files + partners):
        if isinstance(outcome, UnreadableFileError):
            if not skip_bad_files or len(partners) not in (0, len(files)):
                raise outcome
            skipped[public(main[i % len(main)].path)] = str(outcome)
            bad.add(i % len(main))
    files, partners = ([f for i, f in enumerate(own) if i not in bad] for own in (files, partners))
    if not files:
        raise InputError(f"no file could be read; {next(iter(skipped.values()))}")
    chains = []
    for chain in side_by_side(partners, sum(file.entries for file in files)):
        if len(chain) == len(files) and not (chain[0].index and len(chain) <= MAX_SEARCHED):
            files = [befriend([a], [b], event_id)[0] for a, b in zip(files, chain, strict=True)]
        else:
            chains.append(list({location_of(own): own for own in chain}.values()))
    files = distinct(files, skipped)
    for chain in chains:
        files = befriend(files, chain, event_id)
    if checked := [f for f in files if f.steps and any(own.ids or own.index for own in f.friends)]:
        list(mapper(_check_friends, checked))
    return Survey(files, skipped)


def _check_friends(file: File) -> None:
    """Their first entries. The others are checked as they are read."""
    start, stop = file.steps[0]
    with suppress(UnreadableFileError), open_with_friends(file, lambda _: False) as (_, friends):
        for friend in friends:
            friend.rows(start, min(stop, start + FIRST_ENTRIES))
