"""`Record`: how a result came about."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any

from ..counts.counts import Counts
from ..counts.flow import CutFlow
from ..counts.ledger import Input
from ..counts.recipe import Recipe
from ..settings import AsDict
from .options import Inference

_PACKAGES = ("coffea-tistos", "numpy", "awkward", "uproot", "hist", "coffea", "zfit", "hepstats")
_AS_THEY_ARE = ("expressions", "lines", "candidates_per_event", "skipped", "versions")


@dataclass(frozen=True, kw_only=True)
class Record:
    """`record["flow"]` gives a part as the result's file has it.

    `background` is the description of the method, and `refit` that of single bins' other ones.
    """

    recipe: Recipe
    inference: Inference
    background: AsDict
    refit: Sequence[AsDict]
    luminosity: Mapping[str, float] | None = None
    expressions: dict[str, str]
    lines: dict[str, list[str]]
    flow: CutFlow
    candidates_per_event: float | None
    inputs: list[Input]
    skipped: dict[str, str]
    versions: dict[str, str]

    @classmethod
    def of(
        cls, datasets: list[Counts], inference: Inference, background: AsDict, refit: list[AsDict]
    ) -> "Record":
        ledgers = [replace(counts.ledger, inputs={}) for counts in datasets]
        ledger = reduce(lambda a, b: a.merge(b, same_lines=False)[0], ledgers)
        inputs = {key: entry for counts in datasets for key, entry in counts.ledger.inputs.items()}
        return cls(
            recipe=datasets[0].recipe,
            inference=inference,
            background=background,
            refit=refit,
            expressions=ledger.expressions,
            lines=ledger.lines,
            flow=ledger.flow,
            candidates_per_event=ledger.candidates / ledger.events if ledger.events else None,
            inputs=list(inputs.values()),
            skipped=ledger.skipped,
            versions=_versions(),
        )

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]

    def to_dict(self) -> dict[str, Any]:
        chosen = {"background": self.background, "refit": self.refit}
        sizes = ({"entries": sum(b - a for a, b in entry.ranges)} for entry in self.inputs)
        return {
            "settings": self.recipe.identity | self.inference.model_dump() | chosen,
            "flow": self.flow.to_dict(),
            "inputs": [own._asdict() | size for own, size in zip(self.inputs, sizes, strict=True)],
            **{key: getattr(self, key) for key in _AS_THEY_ARE},
        } | ({"luminosity": self.luminosity} if self.luminosity else {})

    @classmethod
    def from_dict(cls, stored: AsDict) -> "Record":
        settings = stored["settings"]
        return cls(
            recipe=Recipe.from_identity(settings),
            inference=Inference.parse({key: settings[key] for key in Inference.model_fields}),
            background=settings["background"],
            refit=settings["refit"],
            luminosity=stored.get("luminosity"),
            flow=CutFlow.from_dict(stored["flow"]),
            inputs=[Input(own["path"], own["tree"], own["ranges"]) for own in stored["inputs"]],
            **{key: stored[key] for key in _AS_THEY_ARE},
        )


@cache
def _versions() -> dict[str, str]:
    from importlib.metadata import version

    return {"python": sys.version.split()[0]} | {name: version(name) for name in _PACKAGES}
