"""A detector made from a few example photos or a name: how closely a photo's features point the same way."""

from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import normalize

# The threshold gives up this share of the examples, each judged without itself, since the odd ones resemble anything.
_GIVEN_UP = 0.2
# And it lets through at most this share of ordinary photos.
_FALSE_ALARMS = 0.002
# A cosine this far above the threshold scores 0.73.
_SOFTNESS = 0.03
# A name is seen in a photo that matches it by this many standard deviations more than ordinary photos do.
_DEVIATIONS = 4.25
_WEIGHTS = "weights.safetensors"


@dataclass(frozen=True)
class Prototype:
    centre: Tensor  # (feature width,) the mean of ordinary photos
    direction: Tensor  # (feature width,) of length 1 for photos
    threshold: Tensor  # () the cosine that scores one half

    @classmethod
    def fit(cls, examples: Tensor, background: Tensor) -> tuple["Prototype", float]:
        """From features (photos, width). Also returns the share of examples that it finds when each is left out."""
        centre = background.mean(0)
        own = normalize(examples - centre)
        direction = normalize(own.sum(0), dim=0)
        left_out = (own * normalize(own.sum(0) - own)).sum(1)
        ordinary = normalize(background - centre) @ direction
        threshold = torch.maximum(left_out.quantile(_GIVEN_UP), ordinary.quantile(1 - _FALSE_ALARMS))
        return cls(centre, direction, threshold), float((left_out >= threshold).float().mean())

    @classmethod
    def of_name(cls, vector: Tensor, background: Tensor) -> "Prototype":
        """From SigLIP's vector for a name, and its features (photos, width) of ordinary photos."""
        ordinary = normalize(background) @ vector
        # Stretched so that each deviation is worth 2 in log-odds, which makes different names' scores comparable.
        stretch = 2 * _SOFTNESS / ordinary.std()
        threshold = ordinary.mean() + _DEVIATIONS * ordinary.std()
        return cls(torch.zeros_like(vector), stretch * vector, stretch * threshold)

    def __call__(self, features: Tensor) -> Tensor:
        """(photos, width) to (photos,) scores."""
        return torch.sigmoid((normalize(features - self.centre) @ self.direction - self.threshold) / _SOFTNESS)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        save_file({name: tensor.cpu().contiguous() for name, tensor in vars(self).items()}, folder / _WEIGHTS)

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> "Prototype":
        return cls(**load_file(folder / _WEIGHTS, str(device)))
