"""What the commands that read much data have in common."""

import multiprocessing
import os
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from ..errors import InputError
from ..fit import load_zfit
from ..processor.execution import Execution, Threads, is_watched, start_workers

T = TypeVar("T")


def given(options: Namespace, flags: str = "", **more: Any) -> dict[str, Any]:
    """Those of these flags that were used, so that the defaults stay in one place."""
    found = {name: getattr(options, name) for name in flags.split()} | more
    return {name: value for name, value in found.items() if value is not None and value != []}


@contextmanager
def execution_of(options: Namespace) -> Iterator[Execution]:
    executor, client, threads = None, None, options.threads or None
    with ExitStack() as stack:
        if (n := options.processes) is not None:
            from coffea.processor import FuturesExecutor

            if n < 1:
                raise InputError(f"--processes must be 1 or more, but got {n}")
            executor = FuturesExecutor(workers=n, status=is_watched(True), compression=None)
        if address := options.scheduler:
            from distributed import Client

            try:
                client = stack.enter_context(Client(address, timeout=15))
            except (OSError, ValueError) as error:
                raise InputError(f"cannot reach the scheduler {address}: {error}") from None
        workers = stack.enter_context(start_workers(threads, executor, client, True))
        yield Execution(workers, progress=True, skip_bad_files=options.skip_bad_files)


def while_zfit_loads(work: Callable[[], T], execution: Execution) -> T:
    """Do the work in a second process, because importing zfit holds Python's lock for seconds."""
    is_local = isinstance(execution.workers, Threads)
    if sys.platform != "linux" or "zfit" in sys.modules or not is_local:
        return work()
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_serve, args=(work, sender), daemon=True)
    child.start()
    sender.close()
    try:
        load_zfit()
        outcome = receiver.recv()
    except EOFError:
        raise OSError("the process that reads the files died; was memory short?") from None
    finally:
        child.kill()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _serve(work: Callable[[], object], sender: Connection) -> None:
    def end_with_parent() -> None:
        parent.join()
        os._exit(1)

    parent: Any = multiprocessing.parent_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    try:
        sender.send(work())
    except (InputError, OSError, MemoryError) as error:
        sender.send(error)
