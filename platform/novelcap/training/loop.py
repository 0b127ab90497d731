"""The one training loop, for detectors, language models and captioners, on one worker or many.

An epoch is cut into stretches of steps. Within a stretch the loop does not wait for the GPU. After each one it checks
that the loss has not diverged, and writes a checkpoint if the last is some minutes old. After each epoch the leading
worker validates. A thread then scores that, keeps the best weights and writes a checkpoint, while the next epoch
begins. Resuming changes no bit of the result.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from novelcap.config.schema import Training
from novelcap.devices import mixed_precision
from novelcap.errors import UserError
from novelcap.storage.weights import is_whole, mark_stored_elsewhere, own_weights, save_tensors
from novelcap.training.checkpoints import History, Progress, checkpoint_tensors, load_checkpoint, save_checkpoint
from novelcap.training.workers import Worker

WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
STRETCH = 500  # steps. Changing it changes the random draws of longer epochs.
CHECKPOINT_SECONDS = 300
_LARGEST_RATE = torch.finfo(torch.float32).max  # PyTorch raises for a larger one, which should count as diverging
_EXPLOSION = 100  # times the untrained model's loss

Metrics = dict[str, float]


class Diverged(UserError):
    """The loss exploded, or stopped being a number."""


class Task:
    """What to train. Every worker builds the same one."""

    model: nn.Module
    steps_per_epoch: int
    loss_names: tuple[str, ...] = ("loss",)
    compared_batches = 2  # how many batches an estimate looks at, to find a usual and a large one

    def batches(self, rng: np.random.Generator) -> Iterable[Any]:
        """One epoch."""
        raise NotImplementedError

    def batches_between(self, rng: np.random.Generator, start: int, stop: int) -> Iterator[Any]:
        """Part of one epoch. Override it if making a batch only to skip it is costly."""
        return islice(self.batches(rng), start, stop)

    def size_of(self, batch: Any) -> int:
        """A number that grows with the batch's cost, such as its words."""
        return 1

    def losses(self, batch: Any) -> dict[str, Tensor]:
        """This worker's part of each mean loss, so that the workers' parts add up. Empty if it has no rows."""
        raise NotImplementedError

    def rate_scale(self, parameter: str, epoch: int, epochs: int) -> float:
        return 1.0

    def validate(self, epoch: int, epochs: int) -> tuple[nn.Module, Callable[[], Metrics]]:
        """The model to keep for this epoch, and a function for its metrics, which must not use the model.

        The highest `selection` wins, or else the last epoch.
        """
        return self.model, dict


@dataclass
class Observer:
    """What `fit` calls as it goes."""

    # On every worker, after each update.
    on_step: Callable[[int, int], None] = field(default=lambda done, total: None)
    # On the leader, once an epoch is scored and stored, and on every worker on resuming after one.
    on_epoch: Callable[[History], None] = field(default=lambda history: None)
    # On the leader, after a checkpoint within an epoch.
    on_checkpoint: Callable[[], None] = field(default=lambda: None)


def steps_and_epochs(task: Task, settings: Training) -> tuple[int, int]:
    """The length of a training that does not stop early. `max_steps` may cut its last epoch short."""
    steps = int(min(settings.epochs * task.steps_per_epoch, settings.max_steps or math.inf))
    return steps, math.ceil(steps / task.steps_per_epoch)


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
    run = _Run(task, settings, folder, seed, worker, observer)
    if run.progress.history:
        observer.on_epoch(run.progress.history)
    with ThreadPoolExecutor(1) as scorer:
        for epoch in range(len(run.progress.history), run.epochs):
            # The last score is waited for only if it could end the training.
            if _has_stalled(run.progress.history, epoch, patience):
                run.share_history()
                if _has_stalled(run.progress.history, epoch, patience):
                    break
            losses = run.train_epoch(epoch)
            run.share_history()
            run.finish_epoch(epoch, losses, scorer)
        run.share_history()
    return run.progress.history


def _has_stalled(history: History, epochs: int, patience: int | None) -> bool:
    """After this many epochs, if any that `history` still lacks was no better."""
    return bool(epochs and patience and epochs - 1 - best_epoch(history) >= patience)


class _Run:
    """The state of one call of `fit`."""

    def __init__(
        self, task: Task, settings: Training, folder: Path, seed: int, worker: Worker, observer: Observer
    ) -> None:
        self.task, self.settings, self.folder = task, settings, folder
        self.seed, self.worker, self.observer = seed, worker, observer
        self.model = task.model.to(worker.device)
        self.parameters = {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}
        mark_stored_elsewhere(self.parameters.values(), False)  # even if a later epoch freezes them again
        self.steps, self.epochs = steps_and_epochs(task, settings)
        scales = {
            name: tuple(task.rate_scale(name, epoch, self.epochs) for epoch in range(self.epochs))
            for name in self.parameters
        }
        self.optimizer = make_optimizer(self.parameters, settings, scales)
        self.progress, self.saved_at = Progress(), time.monotonic()
        self.scoring: Future[History] | None = None  # on the leader, the history with the epoch that has just ended
        # A damaged file costs the training's progress, not the job.
        if is_whole(folder / CHECKPOINT) and (is_whole(folder / WEIGHTS) or not (folder / WEIGHTS).exists()):
            self.progress = load_checkpoint(self.model, self.optimizer, folder / CHECKPOINT)

    def train_epoch(self, epoch: int) -> dict[str, float]:
        """Takes the steps that are left of the current epoch. Returns its mean losses."""
        task, progress = self.task, self.progress
        first = epoch * task.steps_per_epoch
        end = min(self.steps, first + task.steps_per_epoch)
        scales = [group["scales"][epoch] for group in self.optimizer.param_groups]
        for group, scale in zip(self.optimizer.param_groups, scales, strict=True):
            for parameter in group["params"]:
                parameter.requires_grad_(scale > 0)
        self.model.train()
        batches = task.batches_between(np.random.default_rng([self.seed, epoch]), progress.step - first, end - first)
        sums = torch.tensor(progress.loss_sums or [0.0] * len(task.loss_names))
        while progress.step < end:
            # Seeding each stretch anew lets a resumed run draw the same dropout without storing the generators.
            stretch = (progress.step - first) // STRETCH
            entropy = [self.seed, epoch, self.worker.rank, 1 + stretch]
            torch.manual_seed(int(np.random.default_rng(entropy).integers(2**31)))
            sums += self._train_stretch(batches, min(STRETCH, end - progress.step), scales)
            progress.loss_sums = sums.tolist()
            if self.worker.leads and progress.step < end and time.monotonic() - self.saved_at >= CHECKPOINT_SECONDS:
                self._take_score()
                save_checkpoint(checkpoint_tensors(self.model, self.optimizer), progress, self.folder / CHECKPOINT)
                self.saved_at = time.monotonic()
                self.observer.on_checkpoint()
        return dict(zip(task.loss_names, (sums / (end - first)).tolist(), strict=True))

    def finish_epoch(self, epoch: int, losses: Metrics, scorer: ThreadPoolExecutor) -> None:
        self.progress.loss_sums = []
        if not self.worker.leads:
            return
        kept, score = self.task.validate(epoch, self.epochs)
        progress, copies = replace(self.progress), dict[int, Tensor]()
        originals = own_weights(kept), checkpoint_tensors(self.model, self.optimizer)
        weights, checkpoint = (_copied(tensors, copies) for tensors in originals)

        def score_and_store() -> History:
            progress.history = [*progress.history, {"epoch": epoch + 1} | losses | score()]
            if best_epoch(progress.history) == epoch:
                save_tensors(weights, self.folder / WEIGHTS, {}, checksum=True)
            save_checkpoint(checkpoint, progress, self.folder / CHECKPOINT)
            return progress.history

        self.scoring, self.saved_at = scorer.submit(score_and_store), time.monotonic()

    def share_history(self) -> None:
        """Every worker must call it at the same point."""
        self._take_score()
        self.progress.history = self.worker.from_leader(self.progress.history)

    def _take_score(self) -> None:
        if self.scoring:
            self.progress.history, self.scoring = self.scoring.result(), None
            self.observer.on_epoch(self.progress.history)

    def _train_stretch(self, batches: Iterator[Any], steps: int, scales: list[float]) -> Tensor:
        """Each loss, summed over the steps and the workers."""
        progress, sums = self.progress, torch.zeros(len(self.task.loss_names), device=self.worker.device)
        for _ in range(steps):
            for group, scale in zip(self.optimizer.param_groups, scales, strict=True):
                group["lr"] = min(scale * learning_rate(self.settings, progress.step, self.steps), _LARGEST_RATE)
            losses = train_step(self.task, next(batches), self.optimizer, self.settings, self.worker)
            sums += losses
            if progress.step == 0:
                progress.first_loss = float(self.worker.sum(losses.sum()))
            progress.step += 1
            if self.scoring and self.scoring.done():
                self._take_score()
            self.observer.on_step(progress.step, self.steps)
        sums = self.worker.sum(sums).cpu()
        self._refuse_divergence(float(sums.sum()) / steps)
        return sums

    def _refuse_divergence(self, loss: float) -> None:
        first = self.progress.first_loss
        if not math.isfinite(loss):
            what = "became NaN or infinite"
        elif loss > _EXPLOSION * max(1.0, abs(first)):
            what = f"exploded from {first:.3g} to {loss:.3g}"
        else:
            return
        self._take_score()
        epoch = math.ceil(self.progress.step / self.task.steps_per_epoch)
        raise Diverged(
            f"The loss {what} by step {self.progress.step:,}, in epoch {epoch}. "
            f"Lower the rate from {self.settings.rate}, or set `clip`."
        )


def _copied(tensors: Mapping[str, Tensor], copies: dict[int, Tensor]) -> dict[str, Tensor]:
    """On the CPU, where training cannot change them. `copies` holds those made so far, so that none is made twice."""
    for tensor in tensors.values():
        if id(tensor) not in copies:
            copies[id(tensor)] = tensor.detach().to("cpu", copy=True)
    return {name: copies[id(tensor)] for name, tensor in tensors.items()}


def train_step(task: Task, batch: Any, optimizer: torch.optim.Optimizer, settings: Training, worker: Worker) -> Tensor:
    """One update. Returns this worker's part of each loss, still on the device."""
    optimizer.zero_grad()
    with mixed_precision(worker.device):
        losses = task.losses(batch)
    zero = torch.zeros((), device=worker.device)
    parts = torch.stack([losses.get(name, zero).float() for name in task.loss_names])
    if parts.requires_grad:
        parts.sum().backward()
    moving = [parameter for parameter in task.model.parameters() if parameter.requires_grad]
    worker.sum_gradients(moving)
    if settings.clip:
        nn.utils.clip_grad_norm_(moving, settings.clip)
    optimizer.step()
    return parts.detach()


def learning_rate(settings: Training, step: int, total: int) -> float:
    rate = settings.rate * min(1, (step + 1) / (settings.warm_up + 1))
    if settings.schedule == "cosine":
        return rate * (1 + math.cos(math.pi * step / total)) / 2
    if settings.schedule == "step":
        return rate * settings.step_factor ** (step // settings.step_every)
    return rate


def make_optimizer(
    named: dict[str, nn.Parameter], settings: Training, scales: Mapping[str, tuple[float, ...]] | None = None
) -> torch.optim.Optimizer:
    """`scales` holds each parameter's share of the rate in each epoch.

    Parameters that are treated alike form one group, since a GPU updates a group in a few kernel calls.
    """
    alike = defaultdict(list)
    for name, weight in named.items():
        # Weight decay is Eq. 10's L2 term, which leaves biases out.
        alike[settings.weight_decay if weight.ndim > 1 else 0.0, scales[name] if scales else ()].append(weight)
    groups = [{"params": weights, "weight_decay": decay, "scales": own} for (decay, own), weights in alike.items()]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, lr=settings.rate, momentum=settings.momentum)
    return torch.optim.Adam(groups, lr=settings.rate, fused=True, decoupled_weight_decay=settings.optimizer == "adamw")
