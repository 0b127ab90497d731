"""The paper's detector of caption words, by multiple-instance learning (Fang et al., CVPR 2015)."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from novelcap.config.schema.vision import MilSettings
from novelcap.registry import Track
from novelcap.vision.detectors.contract import DetectorSetup
from novelcap.vision.detectors.head import Head


class Mil(Head):
    """An image has a word if any of its regions has."""

    name = "mil"
    settings_class = MilSettings
    word_settings = ("words",)
    reads = ("regions",)
    calibration: Tensor  # slope and shift of the log-odds

    def __init__(self, setup: DetectorSetup) -> None:
        super().__init__(setup)
        attends = self.settings.pooling == "attention"
        self.attention = nn.Linear(self.output.in_features, len(self.words)) if attends else None
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))

    @classmethod
    def track_with(cls, settings: MilSettings) -> Track:
        return "paper" if settings.pooling == "noisy_or" else "closed"

    @torch.no_grad()
    def start_at(self, priors: Tensor, regions: int) -> None:
        """Sets the bias so that each word's probability starts at its share of the images."""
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

    def logits(self, features: Tensor) -> Tensor:
        return self.calibration[0] * self.log_odds(features) + self.calibration[1]

    def loss(self, features: Tensor, targets: Tensor, known: Tensor) -> Tensor:
        loss = functional.binary_cross_entropy_with_logits(self.log_odds(features), targets, reduction="sum")
        return float(self.settings.loss_weight) * loss

    def calibrate(self, batches: Iterable[Tensor], targets: Tensor) -> None:
        """Platt scaling, shared by all words because a rare one has too few examples for its own."""
        with torch.no_grad():
            log_odds = torch.cat([self.log_odds(regions) for regions in batches])
        fitted = self.calibration.clone().requires_grad_()
        optimizer = torch.optim.LBFGS([fitted], max_iter=50, line_search_fn="strong_wolfe")

        def closure() -> Tensor:
            optimizer.zero_grad()
            mean_loss = functional.binary_cross_entropy_with_logits(fitted[0] * log_odds + fitted[1], targets)
            loss = mean_loss * targets.shape[1]
            loss.backward()
            return loss

        optimizer.step(closure)
        self.calibration.copy_(fitted.detach())
