"""The layers that the built-in trained detectors share."""

from torch import Tensor, nn

from novelcap.vision.detectors.contract import DetectorSetup, TrainedDetector


class Head(TrainedDetector):
    """Dropout, a hidden layer if the settings ask for one, and a linear output that starts at zero."""

    track = "paper"

    def __init__(self, setup: DetectorSetup, spare_outputs: int = 0) -> None:
        super().__init__(setup)
        settings, width = setup.settings, setup.widths[self.reads[0]]
        hidden = [nn.Linear(width, settings.hidden), nn.GELU()] if settings.hidden else []
        self.body = nn.Sequential(nn.Dropout(settings.dropout), *hidden)
        self.output = nn.Linear(settings.hidden or width, len(setup.words) + spare_outputs)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def logits(self, features: Tensor) -> Tensor:
        return self.output(self.body(self.standardize(features))).float()
