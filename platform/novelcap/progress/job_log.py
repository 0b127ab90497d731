"""Sends the libraries' output to a job's log file, so that the terminal shows only novelcap's own."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from rich.console import Console

from novelcap.storage.workspace import Workspace


@contextmanager
def job_log(workspace: Workspace, name: str) -> Iterator[Console]:
    """Sends all output, even that of C++ and child processes, to the workspace's log of that name.

    Yields a console on the real standard error.
    """
    log = workspace.log(name)
    log.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        stack.callback(_keep, workspace, log)
        file = stack.enter_context(log.open("a", encoding="utf-8"))
        file.write(f"\n=== {time.strftime('%Y-%m-%d %H:%M:%S')} ===\n")
        file.flush()
        # A notebook's standard error is not descriptor 2, and needs no rescue.
        screen = (
            stack.enter_context(os.fdopen(os.dup(2), "w", encoding="utf-8"))
            if sys.stderr is sys.__stderr__
            else sys.stderr
        )
        for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
            stream.flush()
            original = os.dup(descriptor)
            stack.callback(os.close, original)
            stack.callback(os.dup2, original, descriptor)
            stack.callback(stream.flush)
            os.dup2(file.fileno(), descriptor)
        try:
            yield Console(file=screen, markup=False, highlight=False, soft_wrap=True)
        except Exception:
            logging.getLogger(__name__).exception("The job stopped")
            raise


def _keep(workspace: Workspace, log: Path) -> None:
    with suppress(Exception):  # the job's own error matters more
        workspace.keep(log)
