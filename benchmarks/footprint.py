"""How much memory processes hold. Linux only."""

import multiprocessing
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil


def private_gb(pid: int | str) -> float:
    """Anonymous memory, which leaves out mapped files that processes share."""
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith("RssAnon"):
                return int(line.split()[1]) * 1024 / 1e9
    return 0.0


def peak_private_gb(action: Callable[..., Any], *arguments: Any) -> float:
    """Of the largest among a fresh process that performs the action and all that it starts."""
    (process := multiprocessing.get_context("spawn").Process(target=action, args=arguments)).start()
    peak = 0.0
    while process.exitcode is None:
        with suppress(psutil.NoSuchProcess):
            family = [process, *psutil.Process(process.pid).children(recursive=True)]
            peak = max(peak, *(private_gb(each.pid) for each in family))
        process.join(0.1)
    assert process.exitcode == 0
    return peak
