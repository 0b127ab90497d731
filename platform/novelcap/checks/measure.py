"""The time and the memory that some code takes, on a CPU or a GPU."""

import gc
import math
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch.autograd.profiler import profile

from novelcap.cache.stage import Stage
from novelcap.errors import UserError

Result = TypeVar("Result")

# A step is repeated until this many seconds have passed, up to a number of times.
_SECONDS, _REPEATS = 1.5, 20
# What CUDA, cuBLAS and cuDNN hold for each process, outside PyTorch's count.
_CONTEXT = 10**9


@dataclass(frozen=True)
class Card:
    name: str
    memory: int


@dataclass(frozen=True)
class Cost:
    """What a whole stage would take of one worker, and on which GPU."""

    card: Card | None = None
    peak: float = 0.0  # bytes of tensors; infinite if the card ran out
    seconds: float = 0.0
    disk: float = 0.0  # bytes
    amount: str = ""  # in the user's words
    note: str = ""
    failure: str | None = None  # why it is not known

    def memory_for(self, stage: Stage) -> float:
        """The bytes that one worker needs. Refuses a stage that does not fit on the card."""
        if not self.card:
            return self.peak
        needed = self.peak + _CONTEXT
        if needed <= self.card.memory:
            return needed
        needs = f"needs {needed / 1e9:.1f} GB" if math.isfinite(needed) else "runs out of memory"
        raise UserError(
            f"The stage '{stage.label}' does not fit on the {self.card.name}, which has {self.card.memory / 1e9:.1f} "
            f"GB: one step {needs}. {stage.to_shrink}. If another program holds part of the card, end it."
        )


def card_of(device: torch.device) -> Card | None:
    if device.type != "cuda":
        return None
    about = torch.cuda.get_device_properties(device)
    return Card(about.name, about.total_memory)


def with_peak_memory(action: Callable[[], Result], device: torch.device) -> tuple[Result, int]:
    """What `action` returns, and the most bytes of tensors that it held at once."""
    if device.type == "cpu":
        return _with_cpu_peak(action)
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats(device)
    result = action()
    # Reserved, not allocated: no other process can use what PyTorch keeps in its cache.
    return result, torch.cuda.max_memory_reserved(device)


def _with_cpu_peak(action: Callable[[], Result]) -> tuple[Result, int]:
    """The CPU's allocator keeps no count, but it reports each allocation to the profiler."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler prints its start, its stop and that it has no GPU
    gc.freeze()  # or an earlier step's tensors could be freed during this one
    try:
        with profile(profile_memory=True, use_kineto=True) as recording:
            result = action()
    finally:
        gc.unfreeze()
    assert recording.kineto_results
    held = peak = 0
    for event in sorted(recording.kineto_results.events(), key=lambda event: event.start_ns()):
        if event.name() == "[memory]":
            held += event.nbytes()
            peak = max(peak, held)
    return result, peak


def seconds_of(action: Callable[[], object], device: torch.device) -> float:
    """The median of a few runs. It should have run once before, since a first run also loads and chooses kernels."""
    wait = torch.get_device_module(device).synchronize
    runs: list[float] = []
    while sum(runs) < _SECONDS and len(runs) < _REPEATS:
        wait(device)
        started = time.perf_counter()
        action()
        wait(device)
        runs.append(time.perf_counter() - started)
    return statistics.median(runs)
