"""The heads that turn features into the probabilities of words."""

from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from novelcap.config import schema
from novelcap.data.standardize import Standardize
from novelcap.storage.files import write_json

FORMAT = 1


class Head(nn.Module):
    """Losses are sums over the batch. `targets` and `known` are (batch, words), of 0 and 1."""

    reads_regions: ClassVar[bool] = False
    settings_class: ClassVar[type[schema.Head]]

    def __init__(self, settings: Any, width: int, words: list[str], spare_outputs: int = 0) -> None:
        super().__init__()
        self.settings, self.width, self.words = settings, width, words
        self.standardize = Standardize(width)
        hidden = [nn.Linear(width, settings.hidden), nn.GELU()] if settings.hidden else []
        self.body = nn.Sequential(nn.Dropout(settings.dropout), *hidden)
        self.output = nn.Linear(settings.hidden or width, len(words) + spare_outputs)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def logits(self, features: Tensor) -> Tensor:
        return self.output(self.body(self.standardize(features))).float()

    def start_at(self, priors: Tensor, regions: int) -> None:
        """Sets the bias so that each word's probability starts at its share of the images."""

    def loss(self, features: Tensor, targets: Tensor, known: Tensor) -> Tensor:
        raise NotImplementedError

    def describe(self, folder: Path) -> None:
        kind = next(name for name, each in HEADS.items() if each is type(self))
        about = {"kind": kind, "settings": self.settings.model_dump(), "width": self.width, "words": self.words}
        write_json(folder / "detector.json", {"format": FORMAT} | about)


class Mil(Head):
    """Multiple-instance learning (Fang et al., CVPR 2015): an image has a word if any region has."""

    reads_regions = True
    settings_class = schema.Detector
    calibration: Tensor  # slope and shift of the log-odds

    def __init__(self, settings: schema.Detector, width: int, words: list[str]) -> None:
        super().__init__(settings, width, words)
        self.attention = nn.Linear(self.output.in_features, len(words)) if settings.pooling == "attention" else None
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))

    @torch.no_grad()
    def start_at(self, priors: Tensor, regions: int) -> None:
        per_region = priors if self.attention is not None else -torch.expm1(torch.log1p(-priors) / regions)
        self.output.bias[:] = torch.logit(per_region) if self.settings.bias is None else self.settings.bias

    def log_odds(self, regions: Tensor) -> Tensor:
        """(batch, regions, width) to (batch, words), before calibration."""
        hidden = self.body(self.standardize(regions))
        logits = self.output(hidden).float()
        if self.attention is not None:
            return (logits * self.attention(hidden).float().softmax(1)).sum(1)
        absent = functional.softplus(logits).sum(1) + 1e-12  # noisy-OR: -log(1 - P)
        return torch.log(-torch.expm1(-absent)) + absent

    def calibrated(self, regions: Tensor) -> Tensor:
        return self.calibration[0] * self.log_odds(regions) + self.calibration[1]

    def forward(self, regions: Tensor) -> Tensor:
        return torch.sigmoid(self.calibrated(regions))

    def loss(self, features: Tensor, targets: Tensor, known: Tensor) -> Tensor:
        loss = functional.binary_cross_entropy_with_logits(self.log_odds(features), targets, reduction="sum")
        return float(self.settings.loss_weight) * loss

    def calibrate(self, log_odds: Tensor, targets: Tensor) -> None:
        """Platt scaling, shared by all words because a rare one has too few examples for its own."""
        fitted = self.calibration.clone().requires_grad_()
        optimizer = torch.optim.LBFGS([fitted], max_iter=50, line_search_fn="strong_wolfe")

        def closure() -> Tensor:
            optimizer.zero_grad()
            loss = (
                functional.binary_cross_entropy_with_logits(fitted[0] * log_odds + fitted[1], targets)
                * targets.shape[1]
            )
            loss.backward()
            return loss

        optimizer.step(closure)
        self.calibration.copy_(fitted.detach())


class Softmax(Head):
    """One class an image. With `background`, an image without a label belongs to a class that is never named."""

    settings_class = schema.Classifier

    def __init__(self, settings: schema.Classifier, width: int, words: list[str]) -> None:
        super().__init__(settings, width, words, spare_outputs=int(settings.background))

    def forward(self, features: Tensor) -> Tensor:
        return self.logits(features).softmax(1)[:, : len(self.words)]

    def loss(self, features: Tensor, targets: Tensor, known: Tensor) -> Tensor:
        classes = torch.where(targets.any(1), targets.argmax(1), len(self.words))
        return functional.cross_entropy(self.logits(features), classes, reduction="sum")


class Lexical(Head):
    """DCC's independent classifier for each concept."""

    settings_class = schema.Lexical

    @torch.no_grad()
    def start_at(self, priors: Tensor, regions: int) -> None:
        self.output.bias[:] = torch.logit(priors)

    def forward(self, features: Tensor) -> Tensor:
        return torch.sigmoid(self.logits(features))

    def loss(self, features: Tensor, targets: Tensor, known: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(self.logits(features), targets, known, reduction="sum")


HEADS: dict[str, type[Head]] = {"mil": Mil, "softmax": Softmax, "lexical": Lexical}


class Detector(nn.Module):
    """A head on cached features or, when fine-tuned, on a backbone of its own."""

    def __init__(self, head: Head, backbone: Any = None) -> None:
        super().__init__()
        self.head, self.backbone = head, backbone
        self.words, self.arrays = head.words, ("regions" if head.reads_regions else "pooled",)

    def features(self, inputs: Tensor) -> Tensor:
        if self.backbone is None:
            return inputs
        pooled, regions = self.backbone(inputs)
        return regions if self.head.reads_regions else pooled

    def forward(self, inputs: Tensor) -> Tensor:
        """Pixels if it has a backbone, else the head's features, to (batch, words)."""
        probabilities: Tensor = self.head(self.features(inputs))
        return probabilities

    def train(self, mode: bool = True) -> "Detector":
        super().train(mode)
        # Batches of a few images would ruin the pretrained statistics.
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self


def described_head(about: dict[str, Any]) -> Head:
    """The untrained head that `Head.describe` wrote down."""
    kind = HEADS[about["kind"]]
    return kind(kind.settings_class(**about["settings"]), about["width"], about["words"])
