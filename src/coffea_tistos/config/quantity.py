"""A quantity is anything with one value for each candidate: an expression or a function."""

import hashlib
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Annotated, Any, Protocol, runtime_checkable

import numpy as np
from pydantic import PlainValidator, WithJsonSchema

from coffea_tistos.errors import InputError


@runtime_checkable
class Derived(Protocol):
    """A column computed from expressions that it declares, such as a BDT's score."""

    @property
    def expressions(self) -> tuple[str, ...]: ...

    @property
    def fingerprint(self) -> str: ...

    def compute(self, columns: Any) -> Any: ...


def check_quantity(value: Any) -> Any:
    if isinstance(value, int | float):
        return str(value)
    if isinstance(value, str) and value.strip():
        return value.strip()
    if callable(value) or isinstance(value, Derived):
        return value
    raise InputError(f"expected an expression or a function of the events, but got {value!r:.60}")


Quantity = Annotated[
    str | Callable[[Any], Any] | Derived,
    PlainValidator(check_quantity),
    WithJsonSchema({"type": ["string", "number"]}),
]


def describe(quantity: Quantity) -> str:
    """Text that differs between quantities that differ, and is the same in every process."""
    if isinstance(quantity, str):
        return quantity
    if isinstance(quantity, Derived):
        return quantity.fingerprint
    name = getattr(quantity, "__name__", type(quantity).__name__)
    digest = hashlib.sha256(repr(list(_traits(quantity, depth=6))).encode()).hexdigest()
    return f"{name}() #{digest[:8]}"


def _traits(thing: Any, depth: int) -> Iterator[Any]:
    """The code of a function, and the plain values that it carries with it."""
    if isinstance(thing, str | bytes | int | float):
        yield thing
    elif isinstance(thing, np.ndarray) and thing.dtype != object:
        yield thing.tobytes()
    elif depth:
        for part in _parts(thing):
            yield from _traits(part, depth - 1)


def _parts(thing: Any) -> list[Any]:
    if isinstance(thing, list | tuple):
        return list(thing)
    if isinstance(thing, dict):
        return [*thing, *thing.values()]
    if isinstance(thing, CodeType):
        return [thing.co_code, thing.co_names, thing.co_consts]
    if not callable(thing):
        return []
    held = [cell.cell_contents for cell in getattr(thing, "__closure__", None) or ()]
    names = ("__code__", "__defaults__", "func", "args", "keywords")
    return held + [getattr(thing, name, None) for name in names]
