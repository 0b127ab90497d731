"""The device to compute on, and how arrays get there."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor

_may_use_gpu = ContextVar("may_use_gpu", default=True)


def default_device() -> torch.device:
    if _may_use_gpu.get() and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")


@contextmanager
def computing_with(threads: int, gpu: bool = True) -> Iterator[None]:
    """Within the block PyTorch has that many threads. Without `gpu`, the default device is the CPU."""
    threads_before, token = torch.get_num_threads(), _may_use_gpu.set(gpu)
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(threads_before)
        _may_use_gpu.reset(token)


def hardware_name(device: torch.device | None) -> str:
    """Such as `NVIDIA H100 80GB HBM3`, or for anything but a GPU `AMD EPYC, 4 threads`."""
    if device and device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    return f"{torch.cpu.get_capabilities().get('cpu_name') or 'CPU'}, {threads} thread{'s' * (threads > 1)}"


def mixed_precision(device: torch.device) -> torch.autocast:
    enabled = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor
