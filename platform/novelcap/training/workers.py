"""Data parallelism: each worker takes a slice of every batch, and the gradients are summed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
import torch.distributed as distributed
from torch import Tensor, nn

from novelcap.devices import default_device


@dataclass(frozen=True)
class Worker:
    """One process of a training. Rank 0 leads: it validates and writes the files."""

    rank: int = 0
    size: int = 1
    device: torch.device = field(default_factory=default_device)

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, batch: np.ndarray) -> np.ndarray:
        return batch[self.rank :: self.size]

    def sum(self, tensor: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(tensor)
        return tensor

    def sum_gradients(self, parameters: Sequence[nn.Parameter]) -> None:
        # A worker whose slice of a short batch is empty has no gradients of its own.
        gradients = [weight.grad if weight.grad is not None else torch.zeros_like(weight) for weight in parameters]
        if self.size > 1:
            flat = self.sum(torch.cat([gradient.flatten() for gradient in gradients]))
            parts = flat.split([weight.numel() for weight in parameters])
            gradients = [
                torch.empty_like(weight).copy_(part.view(weight.shape))
                for weight, part in zip(parameters, parts, strict=True)
            ]
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient

    def from_leader(self, value: Any) -> Any:
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box)
        return box[0]
