"""The base of every description: frozen, strict about keys, and readable from YAML or JSON."""

import inspect
import os
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, Self, TypeAlias, TypeVar, cast

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat, WithJsonSchema
from pydantic._internal._model_construction import ModelMetaclass

from ..errors import InputError, prefixed
from ..files import PathLike
from ..paths import absolute
from ..stats import Array
from .loading import check_keys, read_settings

T = TypeVar("T")
Given = TypeVar("Given")
Keywords = typing.ParamSpec("Keywords")
AsDict = Mapping[str, Any]
Style = Literal["LHCb", "CMS", "ATLAS", "ALICE", "plain"]
# To a type checker this is a default, which lets `replace` share the constructor's keywords.
REQUIRED: Any = ...
folder_of_settings = ContextVar("the folder of the file being loaded", default="")


class Takes(Generic[Given, T]):
    """`Takes[A, B]` is a setting that is given as A and held as B. pydantic sees only B."""

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: object) -> T: ...
        def __set__(self, instance: object, value: Given) -> None: ...

    def __class_getitem__(cls, given_and_held: tuple[object, object]) -> object:
        return given_and_held[1]


def default(held: object) -> Any:
    """The default of a setting that `Takes` other forms."""
    return held


def listed(value: Any) -> tuple[Any, ...]:
    """Where several are expected, one will do."""
    if isinstance(value, Sequence) and not isinstance(value, str):
        return tuple(value)
    return () if value is None else (value,)


def anchored(path: PathLike) -> str:
    """A path in a settings file is relative to that file."""
    return absolute(os.fspath(path), folder_of_settings.get())


@contextmanager
def within(path: PathLike) -> Iterator[None]:
    """The settings that are parsed in this block come from this file."""
    outer = folder_of_settings.set(str(Path(path).absolute().parent))
    try:
        yield
    finally:
        folder_of_settings.reset(outer)


def _increasing(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] >= pair[1]:
        raise InputError(f"the lower edge must come first and be smaller, but got {list(pair)}")
    return pair


class _OneOrMany:
    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        many = handler(schema)
        return {"anyOf": [many, many["items"]]} if "items" in many else many


Several: TypeAlias = T | Sequence[T] | None
Items = Annotated[tuple[T, ...], BeforeValidator(listed), _OneOrMany()]
Many = Takes[Several[T], Items[T]]
Span = Annotated[tuple[FiniteFloat, FiniteFloat], AfterValidator(_increasing)]
SpanLike = Sequence[float] | Array
Window = Takes[SpanLike, Span]
_OR_NUMBER = WithJsonSchema({"type": ["string", "number"]})
Text = Annotated[str, Field(coerce_numbers_to_str=True), _OR_NUMBER]  # a year is a fine label


class _Documented(ModelMetaclass):
    """`help` and `inspect` show the settings, and none of pydantic's own members."""

    def __dir__(cls) -> list[str]:
        hidden = {*dir(pydantic.BaseModel), "parse", "part", "respell"}
        return [name for name in super().__dir__() if name not in hidden and name[0] != "_"]

    @property
    def __signature__(cls) -> inspect.Signature:
        fields, kind = cast("type[Settings]", cls).model_fields, inspect.Parameter
        written: dict[str, object] = {}
        for base in cls.__mro__:
            written |= inspect.get_annotations(base) | written
        parameters = []
        for name, field in ((name, fields[name]) for name in written if name in fields):
            how = kind.POSITIONAL_OR_KEYWORD if field.kw_only is False else kind.KEYWORD_ONLY
            value = kind.empty if field.is_required() else field.default
            parameters.append(kind(name, how, default=value, annotation=written[name]))
        return inspect.Signature(sorted(parameters, key=lambda parameter: parameter.kind))

    @__signature__.setter
    def __signature__(cls, pydantics_own: object) -> None: ...


@typing.dataclass_transform(kw_only_default=True, field_specifiers=(Field,))
class Settings(pydantic.BaseModel, metaclass=_Documented):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, defer_build=True)

    def __init__(self, /, *values: object, **named: object) -> None:
        fields = type(self).model_fields
        positional = [name for name, field in fields.items() if field.kw_only is False]
        if len(values) > len(positional):
            raise TypeError(f"{type(self).__name__} takes {len(positional)} positional values")
        try:
            super().__init__(**dict(zip(positional, values, strict=False)), **named)
        except pydantic.ValidationError as error:
            raise _first_problem(error) from None

    # Tells pydantic that nested settings need not pass through this constructor.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @classmethod
    def parse(cls, content: object) -> Self:
        """Validate the content of a settings file."""
        try:
            return cls.model_validate(content)
        except pydantic.ValidationError as error:
            raise _first_problem(error) from None

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read these settings from a YAML or JSON file."""
        content = read_settings(path)
        with within(path), prefixed(path):
            return cls.parse(content)

    def replace(self, *_: Any, **changes: Any) -> Self:
        """A copy with some settings changed. It takes the constructor's keywords."""
        kept = {name: getattr(self, name) for name in self.model_fields_set}
        return self.parse(kept | changes)

    def part(self, kind: type["Settings"]) -> dict[str, Any]:
        """Those of these settings that another kind has."""
        return {name: getattr(self, name) for name in kind.model_fields}

    @classmethod
    def respell(cls, content: Any) -> object:
        """Turn the other ways of writing these settings into their fields."""
        return content

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, content: object) -> object:
        if isinstance(content, cls):
            return content
        if isinstance(content, Settings) and issubclass(cls, type(content)):
            content = {name: getattr(content, name) for name in content.model_fields_set}
        content = cls.respell(content)
        return check_keys(content, *cls.model_fields) if isinstance(content, Mapping) else content


def replacing(kind: Callable[[], Callable[Keywords, T]]) -> "staticmethod[Keywords, T]":
    """`Settings.replace`, typed with the keywords of the class that is being defined."""
    return cast("staticmethod[Keywords, T]", Settings.replace)


def _first_problem(error: pydantic.ValidationError) -> InputError:
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "missing":
        message = "this is required"
    elif problem["type"] == "model_type":
        message = f"expected keys and values, but got {problem['input']!r:.60}"
    elif problem["type"] != "value_error":
        message += f", but got {problem['input']!r:.60}"
    place = ".".join(str(part) for part in problem["loc"])
    return InputError(f"{place}: {message}" if place else message)
