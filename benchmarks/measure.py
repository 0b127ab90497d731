"""Clocks and the printed lines."""

import time
from collections.abc import Callable
from typing import Any

import torch

from benchmarks.options import is_tiny

# What this process has reported: what, figures, result and target.
REPORTED: list[tuple[str, str, str, str]] = []


def timed(action: Callable[[], Any]) -> tuple[float, Any]:
    """Seconds, and the result."""
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    wait()
    started = time.perf_counter()
    result = action()
    wait()
    return time.perf_counter() - started, result


def report(what: str, figures: str, result: str = "", target: str = "", met: bool = True) -> None:
    verdict = ""
    if target:
        verdict = f"{target}: {'not judged at tiny sizes' if is_tiny() else 'met' if met else 'MISSED'}"
    REPORTED.append((what, figures, result, verdict))
    print(f"{what}: {figures}{f' = {result}' if result else ''}{f'  [target {verdict}]' if target else ''}", flush=True)


def report_rates(what: str, unit: str, ours: float, baseline: float, target: float) -> None:
    figures = f"{ours:,.1f} against {baseline:,.1f} {unit}"
    report(what, figures, f"{ours / baseline:.2f}x", f"{target:g}x", ours / baseline >= target)


def report_times(what: str, ours: float, baseline: float, target: float) -> None:
    """`target` is how many times as fast."""
    figures = f"{ours:,.1f} s against {baseline:,.1f} s"
    report(what, figures, f"{baseline / ours:.2f}x as fast", f"{target:g}x", baseline / ours >= target)
