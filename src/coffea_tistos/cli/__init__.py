"""The `tistos` command, a thin shell over the Python API."""

import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from ..errors import InputError, public
from .parser import build_parser, with_flags


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status: 0, or 2 for bad input."""
    command = ""
    try:
        command = (options := build_parser().parse_args(arguments)).command
        module, function = options.action.split(":")
        action = getattr(import_module(f"coffea_tistos.cli.{module}"), function)
        from ..files import protecting

        with protecting():
            action(options)
    except BrokenPipeError:  # as from `| head`; the outputs are written before anything is printed
        return 0
    except (InputError, OSError) as error:
        print(f"tistos: error: {with_flags(public(str(error)), command)}", file=sys.stderr)
        return 2
    except MemoryError:
        print("tistos: error: out of memory; use fewer bins, or fewer --threads", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("tistos: interrupted", file=sys.stderr)
        return 130
    return 0


def run() -> None:
    """The entry point of the process."""
    # Most objects come from imports and live on, so frequent collections find nothing.
    gc.set_threshold(50_000, 10, 10)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace", line_buffering=True)  # type: ignore[union-attr]
    status = main()
    os._exit(status)  # taking TensorFlow apart would cost most of a second
