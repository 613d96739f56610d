"""Trigger and selection efficiencies from data, for coffea. Start with `Measurement`."""

import lazy_loader

from . import importing

__version__ = "0.2.0"

# The stub beside this file lists the names. Each loads on first use, so the command starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = importing.without_collecting()(__getattr__)
