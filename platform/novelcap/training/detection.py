"""What the loop trains for a detector."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from novelcap.training.arrays import Labels, chunks
from novelcap.training.batches import shuffled_batches
from novelcap.training.loop import Metrics, Task
from novelcap.training.workers import Worker
from novelcap.vision.chosen_detector import Recipe
from novelcap.vision.detector_network import DetectorNetwork
from novelcap.vision.detectors.contract import TrainedDetector


@dataclass(frozen=True)
class DetectorData:
    rows: np.ndarray
    labels: Labels
    inputs: Callable[[list[np.ndarray]], Iterable[Tensor]]  # features or pixels for each batch of rows, in order
    exclusive: list[int]  # on an image that has one of these labels, only these are known
    calibration_rows: np.ndarray


class DetectorTask(Task):
    """Fits a head to each image's labels, with its backbone if that is fine-tuned."""

    model: DetectorNetwork

    def __init__(self, model: DetectorNetwork, recipe: Recipe, data: DetectorData, worker: Worker) -> None:
        self.model, self.data, self.worker = model, data, worker
        self.head = cast(TrainedDetector, model.head)
        self.finetune, self.batch_size = recipe.finetune, recipe.train.batch_size
        self.steps_per_epoch = math.ceil(len(data.rows) / self.batch_size)
        self.exclusive = torch.zeros(data.labels.width, device=worker.device)
        self.exclusive[data.exclusive] = 1

    def batches(self, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, Tensor | None]]:
        return self.batches_between(rng, 0, self.steps_per_epoch)

    def batches_between(
        self, rng: np.random.Generator, start: int, stop: int
    ) -> Iterator[tuple[np.ndarray, Tensor | None]]:
        batches = shuffled_batches(self.data.rows, self.batch_size, rng)[start:stop]
        shares = [self.worker.share(batch) for batch in batches]
        inputs = iter(self.data.inputs([share for share in shares if len(share)]))
        for batch, share in zip(batches, shares, strict=True):
            yield batch, next(inputs) if len(share) else None

    def size_of(self, batch: tuple[np.ndarray, Tensor | None]) -> int:
        return len(batch[0])

    def losses(self, batch: tuple[np.ndarray, Tensor | None]) -> dict[str, Tensor]:
        rows, inputs = batch
        if inputs is None:
            return {}
        if self.finetune and self.finetune.mirror:
            flipped = torch.rand(len(inputs), 1, 1, 1, device=inputs.device) < 0.5
            inputs = torch.where(flipped, inputs.flip(2), inputs)
        targets = self.data.labels.dense(self.worker.share(rows), self.worker.device)
        known = torch.where((targets * self.exclusive).any(1, keepdim=True), self.exclusive, 1.0)
        return {"loss": self.head.loss(self.model.features(inputs), targets, known) / len(rows)}

    def rate_scale(self, parameter: str, epoch: int, epochs: int) -> float:
        return self.finetune.head_rate if self.finetune and parameter.startswith("head.") else 1.0

    def validate(self, epoch: int, epochs: int) -> tuple[nn.Module, Callable[[], Metrics]]:
        rows = self.data.calibration_rows
        if epoch == epochs - 1 and len(rows):
            self.model.eval()
            features = map(torch.no_grad()(self.model.features), self.data.inputs(chunks(rows, self.batch_size)))
            self.head.calibrate(features, self.data.labels.dense(rows, self.worker.device))
        return self.model, dict
