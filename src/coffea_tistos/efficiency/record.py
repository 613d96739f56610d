"""`Record`: how a result came about."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, reduce
from typing import Any

from ..counts import Counts, CutFlow, Input, Recipe
from ..settings import AsDict, label_of, level_of
from .assumptions import passed_levels
from .ratio import Inference
from .uncertain import Origin

_PACKAGES = ("coffea-tistos", "numpy", "awkward", "uproot", "hist", "coffea", "zfit", "hepstats")
_AS_THEY_ARE = ("expressions", "lines", "candidates_per_event", "skipped", "versions")


@dataclass(frozen=True)
class Record:
    """`record["flow"]` gives a part as the result's file has it."""

    recipe: Recipe
    inference: Inference
    background: AsDict  # the description of the method
    refit: Sequence[AsDict]  # and of the other ones of single bins
    flow: CutFlow
    inputs: list[Input]
    expressions: dict[str, str]
    lines: dict[str, list[str]]
    candidates_per_event: float | None
    skipped: dict[str, str]
    versions: dict[str, str]
    luminosity: Mapping[str, float] | None = None
    passed: Mapping[str, float] = field(default_factory=dict)  # the share, for each other level
    samples: Mapping[str, Sequence["Record"]] = field(default_factory=dict)  # and their datasets

    @classmethod
    def of(
        cls, datasets: list[Counts], inference: Inference, background: AsDict, refit: list[AsDict]
    ) -> "Record":
        ledgers = [replace(counts.ledger, inputs={}) for counts in datasets]
        ledger = reduce(lambda a, b: a.merge(b, same_lines=False), ledgers)
        inputs = {key: entry for counts in datasets for key, entry in counts.ledger.inputs.items()}
        multiplicity = ledger.candidates / ledger.events if ledger.events else None
        rest = multiplicity, ledger.skipped, _versions(), None, passed_levels(ledger.evidence)
        asked = datasets[0].recipe, inference, background, refit, ledger.flow
        return cls(*asked, list(inputs.values()), ledger.expressions, ledger.lines, *rest)

    @property
    def paths(self) -> list[str]:
        """Of all the files that were read."""
        records = self, *(own for each in self.samples.values() for own in each)
        inputs = (entry for own in records for entry in own.inputs)
        read = (path for entry in inputs for path in (entry.path, *entry.friends))
        return [*read, *_templates([self.background, *self.refit])]

    @property
    def origin(self) -> Origin:
        patterns = self.recipe.identity["trigger"]
        lines = {f"{role} {patterns[role]}": own for role, own in self.lines.items()}
        levels = sorted({*map(level_of, self.lines.get("tos", ()))})
        return Origin(
            self.passed, lines if self.recipe.needs_same_lines else {}, self.description, levels
        )

    @property
    def description(self) -> list[str]:
        named = self.expressions | {role: ", ".join(own) for role, own in self.lines.items()}
        titles = {"tos": "TOS on", "tis": "TIS on", "pass": "Passing"}
        trigger = [f"{title} {named[role]}" for role, title in titles.items() if role in named]
        given = [*map(label_of, self.recipe.given)]
        cuts = [text for text in map(label_of, self.recipe.cuts) if text not in given]
        cuts = ["opposite charges" if "_charge * probe_" in own else own for own in cuts]
        conditions = {"Given": given, "Cuts:": cuts}.items()
        return [
            "; ".join(trigger),
            *(f"{word} {', '.join(own)}" for word, own in conditions if own),
        ]

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]

    def to_dict(self) -> dict[str, Any]:
        chosen = {"background": self.background, "refit": self.refit}
        samples = {name: [own.to_dict() for own in each] for name, each in self.samples.items()}
        optional = {"luminosity": self.luminosity, "passed": self.passed, "samples": samples}
        return {
            "settings": self.recipe.identity | self.inference.model_dump() | chosen,
            "flow": self.flow.to_dict(),
            "inputs": [_stored(entry) for entry in self.inputs],
            **{key: getattr(self, key) for key in _AS_THEY_ARE},
        } | {key: part for key, part in optional.items() if part}

    @classmethod
    def from_dict(cls, stored: AsDict) -> "Record":
        settings = stored["settings"]
        inference = Inference.parse({key: settings[key] for key in Inference.model_fields})
        asked = Recipe.from_identity(settings), inference, settings["background"], settings["refit"]
        inputs = [Input(*(own.get(key, ()) for key in Input._fields)) for own in stored["inputs"]]
        rest = {
            key: stored[key] for key in (*_AS_THEY_ARE, "luminosity", "passed") if key in stored
        }
        samples = stored.get("samples", {}).items()
        rest["samples"] = {name: list(map(cls.from_dict, each)) for name, each in samples}
        return cls(*asked, CutFlow.from_dict(stored["flow"]), inputs, **rest)


def _stored(entry: Input) -> dict[str, object]:
    own = {key: part for key, part in entry._asdict().items() if part or key != "friends"}
    return own | {"entries": sum(stop - start for start, stop in entry.ranges)}


def _templates(described: object) -> Iterator[str]:
    """The files that the histograms in these settings came from."""
    if isinstance(described, Mapping):
        yield from (own for key, own in described.items() if key == "file" and isinstance(own, str))
        described = list(described.values())
    for part in described if isinstance(described, list | tuple) else ():
        yield from _templates(part)


@cache
def _versions() -> dict[str, str]:
    from importlib.metadata import version

    return {"python": sys.version.split()[0]} | {name: version(name) for name in _PACKAGES}
