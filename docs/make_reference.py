"""Writes reference.md from the docstrings of the public names."""

import inspect
from pathlib import Path

import coffea_tistos as ct
from coffea_tistos.maps.applying import AppliedMap
from coffea_tistos.selection.outcome import CategoryOutcome, TrainingOutcome

RETURNED = AppliedMap, TrainingOutcome, CategoryOutcome
INTERNAL = ("counted", "extract", "varied", "for_each", "may_read", "resolve", "branches", "taken")


def call(name, thing):
    """Its parameters and their simple defaults; editors show the types."""
    words, has_star = [], False
    for own in inspect.signature(thing).parameters.values():
        if own.kind == own.KEYWORD_ONLY and not has_star:
            words, has_star = [*words, "*"], True
        is_simple = isinstance(own.default, str | int | float | tuple | None)
        default = "" if own.default is own.empty else f"={own.default!r}" if is_simple else "=..."
        stars = {own.VAR_POSITIONAL: "*", own.VAR_KEYWORD: "**"}.get(own.kind, "")
        words += [f"{stars}{own.name}{default}"] * (own.name != "self")
    return f"{name}({', '.join(words)})"


def prose(thing):
    """With its examples as code."""
    each = inspect.cleandoc(thing.__doc__).split("\n\n")
    return "\n\n".join(f"~~~pycon\n{own}\n~~~" if own.startswith(">>>") else own for own in each)


def members(kind):
    """The documented ones that are ours, with those that it inherits."""
    for name in sorted(
        name for name in dir(kind) if not name.startswith("_") and name not in INTERNAL
    ):
        found = inspect.getattr_static(kind, name)
        inner = (
            getattr(found, "fget", None)
            or getattr(found, "func", None)
            or getattr(found, "__func__", found)
        )
        if inspect.isfunction(inner) and inner.__doc__ and "coffea_tistos" in inner.__module__:
            is_called = inspect.isfunction(found) or isinstance(found, classmethod)
            head = call(name, getattr(kind, name)) if is_called else name
            yield f"- `{head}`: {' '.join(inner.__doc__.split(chr(10) * 2)[0].split())}"


def reference():
    parts = [
        "# Reference",
        "Made from the docstrings by `docs/make_reference.py`. [API](api.md) has an overview.",
    ]
    public = {
        name: getattr(ct, name) for name in sorted(ct.__all__, key=str.lower) if name != "toys"
    }
    toys = {
        f"toys.{name}": getattr(ct.toys, name)
        for name in ("lepton_pairs", "nanoaod", "write_tree", "z_probes")
    }
    for name, thing in (public | {own.__name__: own for own in RETURNED} | toys).items():
        if not thing.__doc__ or thing.__doc__.startswith(f"{name}("):
            continue
        is_called = (
            inspect.isfunction(thing)
            or hasattr(thing, "model_fields")
            or name in ("Sample", "LumiMask")
        )
        parts += [f"## {name}", *[f"`{call(name, thing)}`" for _ in range(is_called)], prose(thing)]
        if inspect.isclass(thing) and (listed := "\n".join(members(thing))):
            parts.append(listed)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), encoding="utf-8")
