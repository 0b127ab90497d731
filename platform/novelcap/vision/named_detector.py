"""A detector that needs only a word's name, alone or joined with a trained one.

An image's match with a name is the cosine of their SigLIP vectors. Some names match every image better than others do,
so the match is counted in standard deviations above the training images' mean for that name.
"""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from novelcap.config import schema
from novelcap.storage.files import write_json
from novelcap.vision.detectors import FORMAT, Mil

KIND = "named"


class NamedDetector(nn.Module):
    """`named` are those of its `words` that have a name's vector. With a trained head, the others are that head's."""

    backbone = None  # it reads cached features
    columns: Tensor  # (named,) where each stands in `words`
    vectors: Tensor  # (named, width)
    usual: Tensor  # (2, named) the mean and the deviation of each name's match
    bias: Tensor  # (named,)

    def __init__(
        self, settings: schema.Detector, source: str, words: list[str], named: list[str], widths: list[int]
    ) -> None:
        """`source` is SigLIP's name or folder. `widths` are those of the pooled features and of the regions."""
        super().__init__()
        assert settings.names
        self.settings, self.names, self.source = settings, settings.names, source
        self.words, self.named, self.widths = words, named, widths
        self.trained = Mil(settings, widths[1], words) if self.names.share < 1 else None
        self.arrays = ("pooled", "regions") if self.trained else ("pooled",)
        self.register_buffer("columns", torch.tensor([words.index(word) for word in named]), persistent=False)
        self.register_buffer("vectors", torch.zeros(len(named), widths[0]))
        self.register_buffer("usual", torch.zeros(2, len(named)))
        self.register_buffer("bias", torch.full((len(named),), -self.names.slope * self.names.threshold))

    def forward(self, pooled: Tensor, regions: Tensor | None = None) -> Tensor:
        """(batch, words) probabilities."""
        return self.log_odds(pooled, regions).sigmoid()

    def log_odds(self, pooled: Tensor, regions: Tensor | None = None) -> Tensor:
        by_name = self.names.share * self.names.slope * standard_match(pooled, self.vectors, self.usual) + self.bias
        if self.trained is None or regions is None:
            return by_name
        log_odds = self.trained.calibrated(regions)
        return log_odds.index_copy(1, self.columns, by_name + (1 - self.names.share) * log_odds[:, self.columns])

    def calibrate(self, log_odds: Tensor, shares: Tensor) -> None:
        """Shifts each named word until its mean probability over `log_odds` (images, words) is its share (words,)."""
        log_odds, shares = log_odds[:, self.columns], shares[self.columns]
        low, high = torch.full_like(shares, -50.0), torch.full_like(shares, 50.0)
        for _ in range(30):
            middle = (low + high) / 2
            too_high = (log_odds + middle).sigmoid().mean(0) > shares
            low, high = low.where(too_high, middle), middle.where(too_high, high)
        self.bias += low

    def describe(self, folder: Path) -> None:
        about = {name: getattr(self, name) for name in ("source", "words", "named", "widths")}
        write_json(
            folder / "detector.json", {"format": FORMAT, "kind": KIND, "settings": self.settings.model_dump()} | about
        )

    @classmethod
    def described(cls, about: dict[str, Any]) -> "NamedDetector":
        settings = schema.Detector(**about["settings"])
        return cls(settings, about["source"], about["words"], about["named"], about["widths"])


def usual_match(pooled: Tensor, vectors: Tensor) -> Tensor:
    """(2, names): the mean and the deviation of each name's match with these images."""
    matches = normalize(pooled) @ vectors.T
    return torch.stack([matches.mean(0), matches.std(0, correction=0) + 1e-6])


def standard_match(pooled: Tensor, vectors: Tensor, usual: Tensor) -> Tensor:
    """(images, names), in standard deviations."""
    return (normalize(pooled) @ vectors.T - usual[0]) / usual[1]
