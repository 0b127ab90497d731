"""One step of each stage, with random weights and the stage's own code.

A step is a plain value, so it can be sent to a node, and two stages whose steps are equal are measured once.
"""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import torch

from novelcap.checks import generated
from novelcap.checks.generated import Shapes
from novelcap.checks.measure import Ready
from novelcap.config import schema
from novelcap.decoding.decode import decode
from novelcap.training.loop import Task, make_optimizer, train_step
from novelcap.training.workers import Worker
from novelcap.vision.backbones import build
from novelcap.vision.detectors import HEADS, Detector
from novelcap.vision.extraction import extract
from novelcap.vision.saved_backbone import for_inference
from novelcap.vision.saved_detector import detect_in_files

# Pixels, and then images, in a run: about two of the real stage's batches.
_PIXELS = {"cpu": 8 * 224**2, "cuda": 256 * 224**2}
_DECODED = {"cpu": 256, "cuda": 2048}
_SCORED = 32


def training_step(task: Task, settings: schema.Training, device: torch.device) -> Ready:
    named = {name: parameter for name, parameter in task.model.named_parameters() if parameter.requires_grad}
    optimizer, rng = make_optimizer(named, settings), np.random.default_rng(0)
    # An optimiser makes its state at its first update, and every later step has to fit beside that.
    for parameter in named.values():
        parameter.grad = torch.zeros_like(parameter)
    optimizer.step()
    optimizer.zero_grad()
    task.model.train()
    worker = Worker(device=device)
    return Ready(task.model, lambda: train_step(task, next(iter(task.batches(rng))), optimizer, settings, worker))


def _lengthened(shapes: Shapes, max_words: int) -> Shapes:
    return replace(shapes, caption_words=max_words, text_words=max_words)


@dataclass(frozen=True)
class LanguageStep:
    model: schema.Model
    training: schema.Training
    shapes: Shapes
    max_words: int

    def prepare(self, device: torch.device, longest: bool) -> Ready:
        shapes = _lengthened(self.shapes, self.max_words) if longest else self.shapes
        task = generated.language_task(self.model, self.training.batch_size, shapes, device)
        return training_step(task, self.training, device)


@dataclass(frozen=True)
class CaptionerStep:
    model: schema.Model
    training: schema.CaptionerTraining
    shapes: Shapes
    max_words: int

    def prepare(self, device: torch.device, longest: bool) -> Ready:
        shapes = _lengthened(self.shapes, self.max_words) if longest else self.shapes
        task = generated.captioner_task(generated.captioner(self.model, shapes), self.training, shapes, device)
        return training_step(task, self.training, device)


@dataclass(frozen=True)
class DecodingStep:
    model: schema.Model
    settings: schema.Decode
    shapes: Shapes
    shares: bool  # whether it also computes how much of each word was copied

    def prepare(self, device: torch.device, longest: bool) -> Ready:
        # With random weights no caption ends by itself.
        typical = min(self.settings.max_words, round(self.shapes.caption_words) + 1)
        settings = self.settings if longest else self.settings.model_copy(update={"max_words": typical})
        model, count = generated.captioner(self.model, self.shapes).to(device), _DECODED[device.type]
        images = generated.ImageInputs(count, self.shapes, device, model.extra_inputs(self.model))(np.arange(count))
        detected = torch.rand(count, self.shapes.objects, device=device)
        return Ready(model, lambda: decode(model, images, settings, detected, shares=self.shares), count)


@dataclass(frozen=True)
class ExtractionStep:
    backbone: schema.Backbone
    photos: tuple[Path, ...]  # real ones, since decoding them is part of the cost

    def prepare(self, device: torch.device, longest: bool) -> Ready:
        network = for_inference(build(self.backbone), device)
        paths = _two_batches(self.photos, network.preprocessing.size, device)
        return Ready(network, lambda: extract(network, network.preprocessing, paths, device), len(paths))


@dataclass(frozen=True)
class DetectorStep:
    kind: str
    settings: schema.Head
    words: int
    backbone: schema.Backbone  # the one that it fine-tunes, or whose features it reads

    def prepare(self, device: torch.device, longest: bool) -> Ready:
        return training_step(generated.detector_task(*self.detector(), device), self.settings.train, device)

    def feature_shape(self) -> tuple[int, ...]:
        """Of what the head reads of one image."""
        width, regions = feature_shapes(self.backbone)
        return regions if HEADS[self.kind].reads_regions else (width,)

    def detector(self) -> tuple[Detector, tuple[int, ...]]:
        """The detector, and the shape of its input for one image."""
        shape, finetune = self.feature_shape(), getattr(self.settings, "finetune", None)
        head = HEADS[self.kind](self.settings, shape[-1], [f"word{number}" for number in range(self.words)])
        if not finetune:
            return Detector(head), shape
        backbone = build(self.backbone.model_copy(update={"fit": finetune.fit})).requires_grad_(False)
        backbone.grid = None
        backbone.to(memory_format=torch.channels_last)
        for block in backbone.network.blocks()[finetune.from_block - 1 :]:
            for parameter in block:
                parameter.requires_grad_()
        return Detector(head, backbone), (backbone.preprocessing.size, backbone.preprocessing.size, 3)


@dataclass(frozen=True)
class DetectionStep:
    """A trained detector scores images."""

    training: DetectorStep
    photos: tuple[Path, ...]

    def prepare(self, device: torch.device, longest: bool) -> Ready:
        model, shape = self.training.detector()
        model.to(device).eval().requires_grad_(False)
        if model.backbone is None:
            features = generated.rows(_SCORED, shape, device)
            return Ready(model, lambda: model(features[np.arange(_SCORED)]), _SCORED)
        paths = _two_batches(self.photos, shape[0], device)
        return Ready(model, lambda: detect_in_files(model, paths, device), len(paths))


def _two_batches(photos: tuple[Path, ...], size: int, device: torch.device) -> list[Path]:
    return [photos[number % len(photos)] for number in range(max(1, _PIXELS[device.type] // size**2))]


@cache
@torch.no_grad()
def feature_shapes(settings: schema.Backbone) -> tuple[int, tuple[int, int]]:
    """The width of an image's pooled feature, and the number and width of its regions."""
    backbone = build(settings)
    size = backbone.preprocessing.size
    pooled, regions = backbone(torch.zeros(1, size, size, 3, dtype=torch.uint8))
    return pooled.shape[1], (regions.shape[1], regions.shape[2])
