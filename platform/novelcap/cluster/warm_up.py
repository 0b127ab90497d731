"""Starts worker processes ahead of their first stage, so that they import PyTorch while the driver is busy."""

import gc
from importlib import import_module

import ray

# PyTorch imports its compiler when the first optimizer is made.
_MODULES = ("novelcap.stages.plan", "torch._dynamo")


def _import_libraries() -> None:
    # The imports make millions of lasting objects, which the collector would walk again and again.
    gc.disable()
    try:
        for name in _MODULES:
            import_module(name)
    finally:
        gc.freeze()
        gc.enable()


def warm_up(processes: int) -> None:
    task = ray.remote(num_cpus=1, max_retries=0)(_import_libraries)
    for _ in range(processes):
        task.remote()
