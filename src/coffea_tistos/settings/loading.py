"""Reading settings files, within limits."""

import json
from collections import Counter
from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from ..errors import InputError, unknown
from ..files import PathLike, read_text

MAX_BYTES, MAX_FILESET_BYTES = 4_000_000, 100_000_000
MAX_VALUES = 1_000_000
MAX_DEPTH = 100


class _WithoutDates(SafeConstructor):
    """No setting is a date, so 2018-05-01 is a name."""


_WithoutDates.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read_settings(path: PathLike) -> Any:
    """Read YAML 1.2, which includes JSON, takes `2e3` for a number and refuses repeated keys."""
    text = read_text(path, MAX_BYTES)
    try:
        # The parser would take seconds to find this out.
        if max(accumulate((c in "[{") - (c in "]}") for c in text), default=0) > MAX_DEPTH:
            raise RecursionError
        parser = YAML(typ="safe", pure=True)
        parser.Constructor = _WithoutDates
        content = parser.load(text)
    except RecursionError:
        raise InputError(f"{path} is nested deeper than the limit of {MAX_DEPTH} levels") from None
    except (YAMLError, ValueError) as error:
        raise InputError(f"{path}{_syntax_problem(error)}") from None
    if content is None:
        raise InputError(f"{path} is empty")
    # Aliases let a small file describe a huge, or endless, structure.
    pending = [content]
    for value in pending:
        if isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
        if len(pending) > MAX_VALUES:
            raise InputError(f"{path} holds more than the limit of {MAX_VALUES:,} values")
    return content


def read_fileset(path: PathLike) -> Any:
    """Programs write these as JSON, far too large for the YAML parser."""
    if Path(path).suffix.lower() != ".json":
        return read_settings(path)
    text = read_text(path, MAX_FILESET_BYTES)
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


def check_keys(content: object, *valid: str) -> Mapping[str, Any]:
    if not isinstance(content, Mapping):
        raise InputError(f"expected the keys {', '.join(valid)}, but got {content!r:.60}")
    for key in content:
        if key not in valid:
            raise unknown("key", str(key), valid)
    return content


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]} repeats")
    return found


def _syntax_problem(error: Exception) -> str:
    problem = " ".join(str(getattr(error, "problem", error)).split())
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        return f": {problem}"
    # The cause is often on the line before, and can be invisible, so both are shown escaped.
    lines = (mark.buffer or "").rstrip("\0").splitlines()[max(mark.line - 1, 0) : mark.line + 1]
    near = "\n".join(line.strip(" ")[:80] for line in lines)
    advice = "; put an expression that starts with ! in quotes" * ("for the tag '!" in problem)
    return f", line {mark.line + 1}: {problem}, near {near!a}{advice}"
