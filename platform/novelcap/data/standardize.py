"""Feature scaling that travels with a model's weights."""

import torch
from torch import Tensor, nn


class Standardize(nn.Module):
    """The identity until `fit` has seen training features."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit(self, features: Tensor) -> None:
        rows = features.flatten(0, -2).float()
        deviation = rows.std(0, correction=0)
        self.mean.copy_(rows.mean(0))
        # The floor keeps a unit that is nearly dead on these images from exploding on others.
        self.scale.copy_(deviation.clamp(min=0.1 * float(deviation.mean()) + 1e-6))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.scale
