"""The base of every description: frozen, strict about keys, and readable from YAML or JSON."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar

import pydantic
from pydantic import AfterValidator, BeforeValidator, FiniteFloat

from coffea_tistos.config.loading import read_settings
from coffea_tistos.errors import InputError, prefixed, unknown
from coffea_tistos.files import PathLike

T = TypeVar("T")


def _one_or_many(value: Any) -> Any:
    if value is None:
        return ()
    return value if isinstance(value, list | tuple) else (value,)


def _increasing(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] >= pair[1]:
        raise InputError(f"the lower edge must come first and be smaller, but got {list(pair)}")
    return pair


class _OneOrMany:
    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        many = handler(schema)
        return {"anyOf": [many, many["items"]]} if "items" in many else many


Many = Annotated[tuple[T, ...], BeforeValidator(_one_or_many), _OneOrMany()]
Window = Annotated[tuple[FiniteFloat, FiniteFloat], AfterValidator(_increasing)]


class Settings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, defer_build=True)
    positional: ClassVar[tuple[str, ...]] = ()
    path_keys: ClassVar[str] = "files friends lumi_mask model histogram axes"

    def __init__(self, /, *values: Any, **named: Any) -> None:
        if len(values) > len(self.positional):
            raise TypeError(f"{type(self).__name__} takes {len(self.positional)} positional values")
        try:
            super().__init__(**dict(zip(self.positional, values, strict=False)), **named)
        except pydantic.ValidationError as error:
            raise _first_problem(error) from None

    # Tells pydantic that nested settings need not pass through this constructor.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @classmethod
    def parse(cls, content: Any) -> Self:
        """Validate the content of a settings file."""
        try:
            return cls.model_validate(content)
        except pydantic.ValidationError as error:
            raise _first_problem(error) from None

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read and validate a YAML or JSON file."""
        content = _anchored(read_settings(path), Path(path).parent, cls.path_keys.split())
        with prefixed(path):
            return cls.parse(content)

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some settings changed."""
        kept = {name: getattr(self, name) for name in self.model_fields_set}
        return self.parse(kept | changes)

    def part(self, kind: type["Settings"]) -> dict[str, Any]:
        """Those of these settings that another kind has."""
        return {name: getattr(self, name) for name in kind.model_fields}

    @classmethod
    def respell(cls, content: Any) -> Any:
        """Turn the other ways of writing these settings into their fields."""
        return content

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, content: Any) -> Any:
        if isinstance(content, cls):
            return content
        content = cls.respell(content)
        if isinstance(content, Mapping):
            check_keys(content, *cls.model_fields)
        return content


def _anchored(content: Any, folder: Path, path_keys: list[str], *, is_path: bool = False) -> Any:
    """Paths in a settings file are relative to that file."""
    inner = partial(_anchored, folder=folder, path_keys=path_keys)
    if isinstance(content, str) and is_path and "://" not in content:
        return str(folder / Path(content).expanduser())
    if isinstance(content, list):
        return [inner(item, is_path=is_path) for item in content]
    if not isinstance(content, dict):
        return content
    anchored = dict(content)
    for key, value in content.items():
        if key in ("classifiers", "datasets") and isinstance(value, dict):
            anchored[key] = {name: inner(path, is_path=True) for name, path in value.items()}
        elif key == "files" and isinstance(value, dict):
            anchored[key] = {inner(path, is_path=True): tree for path, tree in value.items()}
        elif key not in ("define", "references", "variable_sets"):  # whose keys are users' names
            anchored[key] = inner(value, is_path=key in path_keys)
    return anchored


def check_keys(content: Any, *valid: str) -> Mapping[str, Any]:
    if not isinstance(content, Mapping):
        raise InputError(f"expected the keys {', '.join(valid)}, but got {content!r:.60}")
    for key in content:
        if key not in valid:
            raise unknown("key", str(key), valid)
    return content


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
