"""Lets an actor's process end for certain.

An actor that Ray releases can deadlock in Ray's last destructors. It would then keep its memory and its GPU's, and
outlive the job.
"""

import atexit
import os
import sys


def skip_destructors_at_exit() -> None:
    """Call it only in an actor's own process, whose exit status nobody reads."""
    atexit.register(_end_at_once)


def _end_at_once() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)
