"""One real training step of a small job's captioner on a device, compared with the same step on the CPU."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from novelcap.cache.entries import Cache
from novelcap.config import dotted
from novelcap.config.schema import Job
from novelcap.devices import computing_with
from novelcap.planning.planner import Planner
from novelcap.stages.captioner import CaptionerStage
from novelcap.stages.runner import Runner
from novelcap.stages.trained import Session, stepper
from novelcap.training.workers import Worker

# bf16 keeps 8 bits of a number, so a sound card differs by a percent or so. A faulty one differs by far more.
TOLERANCE = 0.1
# Plain SGD, so that the update is proportional to the gradient. Adam's first keeps only its signs.
_TRAINING = {"epochs": 1, "batch_size": 16, "optimizer": "sgd", "rate": 0.1}
_BRIEF = {"train": {"epochs": 1, "max_steps": 2}}
SMALL_JOB = {
    "name": "doctor",
    "data": {"paired": {"kind": "scenes", "root": ".", "scenes": 60}, "held_out": ["star"]},
    "backbone": {"name": "timm/test_resnet", "weights": "random", "image_size": 64, "grid": 2},
    "detector": _BRIEF,
    "lexical": _BRIEF,
    "text": _BRIEF | {"min_count": 1},
    "model": {"words": "one_hot", "embedding": 24, "hidden": 48, "dropout": 0, "dcc": {"transfer": "none"}},
    "train": _TRAINING | {"text_batch_size": 16, "image_batch_size": 8, "imagined": None},
}


@dataclass(frozen=True)
class Difference:
    """Relative to the CPU's result."""

    losses: float
    update: float

    @property
    def acceptable(self) -> bool:
        """False for NaN too."""
        return self.losses < TOLERANCE and self.update < TOLERANCE

    def __str__(self) -> str:
        return f"the losses differ from the CPU's by {self.losses:.2%}, and the update by {self.update:.2%}"


def small_captioner(folder: Path, changes: dict[str, Any]) -> CaptionerStage:
    """That of a job on generated scenes, with these dotted settings. What it needs is computed on the CPU."""
    job = Job.model_validate(dotted.apply(SMALL_JOB, changes))
    captioner = Planner(job, Cache(folder), folder).plan(job, 0).models[0].captioner
    with computing_with(threads=1, gpu=False):
        Runner().ensure(captioner.needs)
    captioner.folder.mkdir(parents=True, exist_ok=True)
    return captioner


def compare_with_cpu(kind: str, device: torch.device, folder: Path) -> Difference:
    """`folder` is scratch space, which several calls can share."""
    captioner = small_captioner(folder, {"model.kind": kind})
    losses, update = _step(captioner, device)
    cpu_losses, cpu_update = _step(captioner, torch.device("cpu"))
    return Difference(_relative(losses, cpu_losses), _relative(update, cpu_update))


def _relative(value: Tensor, expected: Tensor) -> float:
    return float((value - expected).norm() / expected.norm())


def _step(captioner: CaptionerStage, device: torch.device) -> tuple[Tensor, Tensor]:
    """The losses, and the change of all weights."""
    worker = Worker(device=device)
    task = captioner.task(Session(worker))
    for module in task.model.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0  # each device has its own random numbers
    before = nn.utils.parameters_to_vector(task.model.parameters()).detach().cpu()
    batch = next(iter(task.batches(np.random.default_rng(0))))
    losses = stepper(task, captioner.training, worker)(batch)
    after = nn.utils.parameters_to_vector(task.model.parameters()).detach().cpu()
    return losses.cpu(), after - before
