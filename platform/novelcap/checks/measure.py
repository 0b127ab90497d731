"""The time and the memory of a step, on a CPU or a GPU."""

import gc
import math
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import nn
from torch.autograd.profiler import profile, record_function

from novelcap.errors import cause_of

# A step is repeated until this many seconds have passed, up to a number of times.
_SECONDS, _REPEATS = 1.5, 20


@dataclass(frozen=True)
class Ready:
    """A step with its model and inputs in place."""

    model: nn.Module
    run: Callable[[], object]
    units: int = 1  # what one run does: one training step, or this many images


class Step(Protocol):
    def prepare(self, device: torch.device, longest: bool) -> Ready:
        """With `longest`, every sentence has the most words allowed, which takes the most memory."""


@dataclass(frozen=True)
class Memory:
    """Bytes of tensors."""

    weights: int
    resident: int  # held between steps: the weights, the optimiser's state and a batch's inputs
    peak: int

    @property
    def activations(self) -> int:
        """What a step adds, gradients included."""
        return self.peak - self.resident


@dataclass(frozen=True)
class Card:
    name: str
    memory: int


@dataclass(frozen=True)
class Cost:
    """What one step took, and on which GPU."""

    card: Card | None
    peak: float = 0.0  # bytes; infinite if the card ran out
    weights: int = 0  # bytes
    seconds: float = 0.0  # for one training step, or one image
    failure: str | None = None  # a plug-in need not work on generated data


def cost_of(step: Step, on_gpu: bool, threads: int, timed: bool) -> Cost:
    device, card = torch.device("cpu"), None
    if on_gpu:
        device = torch.device("cuda", torch.cuda.current_device())
        about = torch.cuda.get_device_properties(device)
        card = Card(about.name, about.total_memory)
    threads_before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        memory = memory_of(step, device)
        return Cost(card, memory.peak, memory.weights, seconds_of(step, device) if timed else 0.0)
    except torch.OutOfMemoryError:
        return Cost(card, math.inf)
    except Exception as error:
        return Cost(card, failure=cause_of(error))
    finally:
        torch.set_num_threads(threads_before)


def memory_of(step: Step, device: torch.device) -> Memory:
    """Runs the step once. Raises torch.OutOfMemoryError if a GPU cannot hold it."""
    ready, resident, peak = (_gpu_memory if device.type == "cuda" else _cpu_memory)(step, device)
    return Memory(sum(tensor.nbytes for tensor in ready.model.state_dict().values()), resident, peak)


def _gpu_memory(step: Step, device: torch.device) -> tuple[Ready, int, int]:
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats(device)
    ready = step.prepare(device, longest=True)
    resident = torch.cuda.memory_allocated(device)
    ready.run()
    # Reserved, not allocated: no other process can use what PyTorch keeps in its cache.
    return ready, resident, torch.cuda.max_memory_reserved(device)


def _cpu_memory(step: Step, device: torch.device) -> tuple[Ready, int, int]:
    """The CPU's allocator keeps no count, but it reports each allocation to the profiler."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler prints its start, its stop and that it has no GPU
    gc.freeze()  # or an earlier step's tensors could be freed during this one
    try:
        with profile(profile_memory=True, use_kineto=True) as recording:
            ready = step.prepare(device, longest=True)
            with record_function("prepared"):
                pass
            ready.run()
    finally:
        gc.unfreeze()
    assert recording.kineto_results
    held = resident = peak = 0
    for event in sorted(recording.kineto_results.events(), key=lambda event: event.start_ns()):
        if event.name() == "prepared":
            resident = peak = held
        elif event.name() == "[memory]":
            held += event.nbytes()
            peak = max(peak, held)
    return ready, resident, peak


def seconds_of(step: Step, device: torch.device) -> float:
    """For one unit of its work: the median of a few runs."""
    ready, runs = step.prepare(device, longest=False), list[float]()
    while sum(runs) < _SECONDS and len(runs) < _REPEATS:
        runs.append(_timed(ready.run, device))
    if len(runs) == 1 and runs[0] < 10 * _SECONDS:
        runs.append(_timed(ready.run, device))
    # The first run also loads and chooses kernels, so it counts only if a second would take long.
    return statistics.median(runs[1:] or runs) / ready.units


def _timed(action: Callable[[], object], device: torch.device) -> float:
    wait = torch.get_device_module(device).synchronize
    wait(device)
    started = time.perf_counter()
    action()
    wait(device)
    return time.perf_counter() - started
