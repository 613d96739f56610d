"""A quantity is anything with one value for each candidate: an expression or a function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Annotated, Any, Protocol, Self, TypeAlias, runtime_checkable

from pydantic import PlainValidator, WithJsonSchema

from ..errors import InputError
from .base import Items, Several, Takes, listed
from .lookups import to_lookup

Events: TypeAlias = Any  # NanoEvents, an awkward array, a DataFrame or a dict; most have no types


@runtime_checkable
class Derived(Protocol):
    """A column computed from expressions that it declares, such as a BDT's score."""

    @property
    def expressions(self) -> tuple[str, ...]: ...

    @property
    def fingerprint(self) -> str: ...

    def compute(self, columns: Any) -> object: ...


@dataclass(frozen=True)
class Function:
    """A user's function of the events, known by its code and state when it was first given."""

    call: Callable[[Events], object] = field(compare=False, repr=False)
    fingerprint: str

    @classmethod
    def of(cls, call: Callable[[Events], object]) -> Self:
        from dask.tokenize import tokenize

        # Alone, whatever can be imported would be known only by its name.
        inner = getattr(call, "func", call)
        codes = [getattr(part, "__code__", None) for part in (inner, type(inner).__call__)]
        token = tokenize(SimpleNamespace(call=call, code=codes[0]), codes[1])
        return cls(call, f"{getattr(inner, '__name__', type(inner).__name__)}() #{token[:16]}")


def to_quantity(value: object) -> str | Function | Derived:
    if isinstance(value, int | float | str) and str(value).strip():
        return str(value).strip()
    if isinstance(value, Function | Derived):
        return value
    if callable(value):
        return Function.of(value)
    raise InputError(f"expected an expression or a function of the events, but got {value!r:.60}")


_WRITTEN = WithJsonSchema({"type": ["string", "number"]})
Quantity = Annotated[str | Function | Derived, PlainValidator(to_quantity), _WRITTEN]
QuantityLike = Quantity | float | Callable[[Events], object]
Quantities = Takes[Several[QuantityLike], Items[Quantity]]
_check = PlainValidator(
    lambda own: to_lookup(own) or to_quantity(own), str | float | dict[str, Any]
)
Defined = dict[str, Annotated[str | Function | Derived, _check]]
DefineLike = Mapping[str, Any]  # quantities, correctionlib's corrections, and PileUp
Definitions = Takes[DefineLike, Defined]


def to_quantities(given: Several[QuantityLike]) -> tuple[Quantity, ...]:
    return tuple(map(to_quantity, listed(given)))


def to_definitions(given: DefineLike | None) -> dict[str, Quantity]:
    return {name: to_lookup(own) or to_quantity(own) for name, own in (given or {}).items()}


def label_of(quantity: Quantity) -> str:
    """Text that differs between quantities that differ."""
    return quantity if isinstance(quantity, str) else quantity.fingerprint
