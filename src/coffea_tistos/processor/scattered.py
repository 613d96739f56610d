"""Finding the events whose candidates lie in several chunks, before these are counted."""

import numpy as np

from ..counts import Branches, Recipe, Recipes
from ..counts.events import event_hashes
from ..errors import InputError
from ..inputs.chunks import Chunk
from ..stats import Array, distinct

MAX_ENTRIES, MAX_SCATTERED = 100_000_000, 5_000_000


def key_of(recipe: Recipe) -> str:
    """The same for recipes that see the same events."""
    return repr((recipe.keys[0], recipe.identity["event_id"]))


def events_in(recipes: Recipes, chunk: Chunk) -> dict[str, list[Array]]:
    views = ((key, own, own.view(Branches(chunk))) for key, own in recipes.items())
    return {key: [distinct(event_hashes(own, columns))] for key, own, columns in views}


def repeated(chunks: list[Array]) -> Array:
    events = np.concatenate(chunks)
    chunks.clear()
    events.sort()
    found = distinct(events[1:][events[1:] == events[:-1]])
    if len(found) > MAX_SCATTERED:
        raise InputError(
            f"{len(found):,} events have candidates far apart, and the limit is {MAX_SCATTERED:,}; "
            "if different events can have the same id, add the run number to it"
        )
    return found
