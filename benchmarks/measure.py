"""Clocks and the printed lines."""

import time
from collections.abc import Callable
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
