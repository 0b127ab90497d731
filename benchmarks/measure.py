"""Clocks, memory and the printed lines."""

import multiprocessing
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch


def timed(action: Callable[[], Any]) -> tuple[float, Any]:
    """Seconds, and the result."""
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    wait()
    started = time.perf_counter()
    result = action()
    wait()
    return time.perf_counter() - started, result


def report(what: str, figures: str, result: str = "", target: str = "", met: bool = True) -> None:
    verdict = f"  [target {target}: {'met' if met else 'MISSED'}]" if target else ""
    print(f"{what}: {figures}{f' = {result}' if result else ''}{verdict}", flush=True)


def report_rates(what: str, unit: str, ours: float, baseline: float, target: float) -> None:
    figures = f"{ours:,.1f} against {baseline:,.1f} {unit}"
    report(what, figures, f"{ours / baseline:.2f}x", f"{target:g}x", ours / baseline >= target)


def private_gb(pid: int | str) -> float:
    """Anonymous memory, which leaves out mapped files that processes share. Linux only."""
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith("RssAnon"):
                return int(line.split()[1]) * 1024 / 1e9
    return 0.0


@contextmanager
def sampling(sample: Callable[[], None], every: float) -> Iterator[None]:
    done = threading.Event()

    def follow() -> None:
        while not done.wait(every):
            sample()

    (thread := threading.Thread(target=follow)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def peak_private_gb(action: Callable[..., Any], *arguments: Any) -> float:
    """Of a fresh process that performs the action."""
    (process := multiprocessing.get_context("spawn").Process(target=action, args=arguments)).start()
    peaks = [0.0]
    with sampling(lambda: peaks.append(private_gb(process.pid)), 0.02):
        process.join()
    assert process.exitcode == 0
    return max(peaks)
