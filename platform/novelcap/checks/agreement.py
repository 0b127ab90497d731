"""One real training step of a captioner on a device, compared with the same step on the CPU."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from novelcap.checks import generated
from novelcap.checks.steps import training_step
from novelcap.config import schema

# bf16 keeps 8 bits of a number, so a sound card differs by a percent or so. A faulty one differs by far more.
TOLERANCE = 0.1
_SHAPES = generated.Shapes(words=200, detected=24, feature_width=32)
# Plain SGD, so that the update is proportional to the gradient. Adam's first keeps only its signs.
_TRAINING = schema.CaptionerTraining(batch_size=16, text_batch_size=16, image_batch_size=8, optimizer="sgd", rate=0.1)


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


def compare_with_cpu(kind: str, device: torch.device) -> Difference:
    pairs = zip(_step(kind, device), _step(kind, torch.device("cpu")), strict=True)
    return Difference(*(float((found - expected).norm() / expected.norm()) for found, expected in pairs))


def _step(kind: str, device: torch.device) -> tuple[Tensor, Tensor]:
    """The losses, and the change of all weights."""
    torch.manual_seed(0)
    model = generated.captioner(schema.Model(kind=kind, embedding=24, hidden=48, dropout=0), _SHAPES)
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0  # each device has its own random numbers
    before = nn.utils.parameters_to_vector(model.parameters()).detach()
    losses = training_step(generated.captioner_task(model, _TRAINING, _SHAPES, device), _TRAINING, device).run()
    after = nn.utils.parameters_to_vector(model.parameters()).detach()
    return torch.as_tensor(losses).cpu(), after.cpu() - before
