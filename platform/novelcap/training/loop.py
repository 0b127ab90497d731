"""The one training loop, for detectors, language models and captioners, on one worker or many."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from novelcap.config.schema import Training
from novelcap.devices import mixed_precision
from novelcap.errors import UserError
from novelcap.storage.weights import save_weights
from novelcap.training.checkpoints import load_checkpoint, save_checkpoint
from novelcap.training.workers import Worker

WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"

History = list[dict[str, float]]


class Diverged(UserError):
    """The loss stopped being a number."""


class Task:
    """What to train. Every worker builds the same one."""

    model: nn.Module
    steps_per_epoch: int
    loss_names: tuple[str, ...] = ("loss",)

    def batches(self, rng: np.random.Generator) -> Iterable[Any]:
        """One epoch."""
        raise NotImplementedError

    def losses(self, batch: Any) -> dict[str, Tensor]:
        """This worker's part of each mean loss, so that the workers' parts add up. Empty if it has no rows."""
        raise NotImplementedError

    def rate_scale(self, parameter: str, epoch: int, epochs: int) -> float:
        return 1.0

    def validate(self, epoch: int, epochs: int) -> tuple[nn.Module, dict[str, float]]:
        """The model to keep for this epoch, and metrics. The highest `selection` wins, or else the last epoch."""
        return self.model, {}


@dataclass
class Observer:
    on_step: Callable[[int, int], None] = field(default=lambda done, total: None)
    on_epoch: Callable[[History], None] = field(default=lambda history: None)


def best_epoch(history: History) -> int:
    """Ties go to the earlier epoch."""
    scored = [index for index, epoch in enumerate(history) if "selection" in epoch]
    return max(scored, key=lambda index: history[index]["selection"], default=len(history) - 1)


def fit(
    task: Task,
    settings: Training,
    folder: Path,
    seed: int,
    worker: Worker,
    observer: Observer,
    patience: int | None = None,
) -> History:
    """Trains from the checkpoint in `folder`, if any, and leaves the chosen epoch's weights there."""
    model = task.model.to(worker.device)
    named = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    optimizer = make_optimizer(named, settings)
    total = min(settings.epochs * task.steps_per_epoch, settings.max_steps or math.inf)
    epochs = math.ceil(total / task.steps_per_epoch)
    history = load_checkpoint(model, optimizer, folder / CHECKPOINT) if (folder / CHECKPOINT).exists() else []
    if history:
        observer.on_epoch(history)

    while len(history) < epochs and not (history and patience and len(history) - 1 - best_epoch(history) >= patience):
        epoch = len(history)
        torch.manual_seed(int(np.random.default_rng([seed, epoch, worker.rank, 1]).integers(2**31)))
        scales = [task.rate_scale(name, epoch, epochs) for name in named]
        for parameter, scale in zip(named.values(), scales, strict=True):
            parameter.requires_grad_(scale > 0)
        steps = range(epoch * task.steps_per_epoch, int(min(total, (epoch + 1) * task.steps_per_epoch)))
        sums = torch.zeros(len(task.loss_names), device=worker.device)
        model.train()
        batches = islice(task.batches(np.random.default_rng([seed, epoch])), len(steps))
        for step, batch in zip(steps, batches, strict=True):
            for group, scale in zip(optimizer.param_groups, scales, strict=True):
                group["lr"] = scale * learning_rate(settings, step, int(total))
            sums += train_step(task, batch, optimizer, settings, worker)
            observer.on_step(step + 1, int(total))
        record = dict(zip(task.loss_names, (worker.sum(sums) / len(steps)).tolist(), strict=True))
        if not all(map(math.isfinite, record.values())):
            raise Diverged(
                f"The loss became NaN or infinite in epoch {epoch + 1}. "
                f"Lower the rate from {settings.rate}, or set `clip`."
            )
        if worker.leads:
            kept, metrics = task.validate(epoch, epochs)
            history = [*history, {"epoch": epoch + 1} | record | metrics]
            if best_epoch(history) == epoch:
                save_weights(kept, folder / WEIGHTS)
            save_checkpoint(model, optimizer, history, folder / CHECKPOINT)
        history = worker.from_leader(history)
        observer.on_epoch(history)
    return history


def train_step(task: Task, batch: Any, optimizer: torch.optim.Optimizer, settings: Training, worker: Worker) -> Tensor:
    """One update. Returns this worker's part of each loss, still on the device."""
    optimizer.zero_grad()
    with mixed_precision(worker.device):
        losses = task.losses(batch)
    zero = torch.zeros((), device=worker.device)
    parts = torch.stack([losses.get(name, zero).float() for name in task.loss_names])
    if parts.requires_grad:
        parts.sum().backward()
    moving = [parameter for group in optimizer.param_groups for parameter in group["params"] if parameter.requires_grad]
    worker.sum_gradients(moving)
    if settings.clip:
        nn.utils.clip_grad_norm_(moving, settings.clip)
    optimizer.step()
    return parts.detach()


def learning_rate(settings: Training, step: int, total: int) -> float:
    if settings.schedule == "cosine":
        return settings.rate * (1 + math.cos(math.pi * step / total)) / 2
    if settings.schedule == "step":
        return settings.rate * settings.step_factor ** (step // settings.step_every)
    return settings.rate


def make_optimizer(named: dict[str, nn.Parameter], settings: Training) -> torch.optim.Optimizer:
    # Weight decay is Eq. 10's L2 term, which leaves biases out.
    groups = [{"params": [each], "weight_decay": settings.weight_decay * (each.ndim > 1)} for each in named.values()]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, lr=settings.rate, momentum=settings.momentum)
    return torch.optim.Adam(groups, lr=settings.rate, fused=True)
