"""What a figure says about its experiment."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic import Field, PositiveFloat

from .base import Settings, Text, replacing


class Label(Settings):
    """The experiment's label above a figure, with the `energy` in TeV and `luminosity` in 1/fb.

    >>> result.tos.project("B_PT").plot(experiment=Label("LHCb", energy=13, luminosity=1.7))

    In a study, `name` is by default that of the style, and `luminosity` can be given by period.
    A figure of simulation alone says so.
    """

    name: Text | None = Field(default=None, kw_only=False)
    text: Text = "Preliminary"
    energy: PositiveFloat | None = None
    luminosity: PositiveFloat | dict[Text, PositiveFloat] | None = None
    replace = replacing(lambda: Label)

    @classmethod
    def respell(cls, content: Any) -> object:
        return {"name": content} if isinstance(content, str) else content

    def of(self, style: str = "plain", period: str = "", *, simulated: bool = False) -> Label:
        """For one sample."""
        luminosity = self.luminosity
        if isinstance(luminosity, Mapping):
            luminosity = luminosity.get(period) if period else sum(luminosity.values())
        text = "Simulation" if simulated and "Simulation" not in self.text else self.text
        name = style * (style != "plain") if self.name is None else self.name
        return self.replace(name=name, text=text, luminosity=None if simulated else luminosity)
