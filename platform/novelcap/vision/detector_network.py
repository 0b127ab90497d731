"""A detector with all that it needs to score images: cached features, the photos, or a fine-tuned backbone."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from novelcap.errors import UserError
from novelcap.vision.backbones import Backbone
from novelcap.vision.detectors.contract import Detector, Input
from novelcap.vision.extraction import extract
from novelcap.vision.images import BadImage, ImageSource, load_rgb

_AT_ONCE = 32


class DetectorNetwork(nn.Module):
    """`backbone` is the detector's own, if it is fine-tuned."""

    def __init__(self, head: Detector, backbone: Backbone | None = None) -> None:
        super().__init__()
        self.head, self.backbone = head, backbone

    def features(self, inputs: Tensor) -> Tensor:
        """What a trained head reads: from pixels if there is a backbone, and else the inputs as they are."""
        if self.backbone is None:
            return inputs
        pooled, regions = self.backbone(inputs)
        return regions if "regions" in self.head.reads else pooled

    def forward(self, inputs: Tensor) -> Tensor:
        probabilities: Tensor = self.head(self.features(inputs))
        return probabilities

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # Batches of a few images would ruin the pretrained statistics.
        for module in self.backbone.modules() if self.backbone else []:
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self

    @torch.no_grad()
    def detect(self, features: Mapping[str, Any], rows: np.ndarray, photos: Sequence[ImageSource]) -> Tensor:
        """(rows, words) probabilities on the CPU, rounded to float16 as the cache stores them.

        Args:
            features: The `pooled` features and the `regions`, each of which takes rows as its index.
            rows: The images to score.
            photos: One for each of `rows`. They are opened only if the detector needs them.
        """
        if self.backbone:
            preprocessing, device = self.backbone.preprocessing, self.backbone.mean.device
            (scores,), _ = extract(lambda pixels: [self(pixels)], preprocessing, photos, device)
            return self._checked(torch.from_numpy(scores), len(rows))

        def read(name: Input, batch: slice) -> Any:
            if name == "photos":
                return [_opened(photo) for photo in photos[batch]]
            return torch.from_numpy(rows[batch]) if name == "rows" else features[name][rows[batch]]

        batches = []
        for start in range(0, len(rows), _AT_ONCE):
            batch = slice(start, start + _AT_ONCE)
            inputs = [read(name, batch) for name in self.head.inputs(self.head.settings)]
            batches.append(self._checked(self.head(*inputs), len(rows[batch])))
        return torch.cat(batches)

    def _checked(self, scores: Tensor, images: int) -> Tensor:
        scores, name = torch.as_tensor(scores).half().cpu(), type(self.head).__name__
        expected = (images, len(self.head.words))
        if scores.shape != expected:
            raise UserError(f"The detector {name} must give (images, words), {expected}, not {tuple(scores.shape)}.")
        wrong = scores[~((scores >= 0) & (scores <= 1))]
        if len(wrong):
            raise UserError(f"The detector {name} must give probabilities from 0 to 1, and gave {wrong[0]:.3g}.")
        return scores


def _opened(photo: ImageSource) -> Image.Image:
    """A bad file is reported, and its scores left out, where the backbone reads it."""
    try:
        return load_rgb(photo)
    except BadImage:
        return Image.new("RGB", (224, 224))
