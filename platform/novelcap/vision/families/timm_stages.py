"""timm's networks whose last features are no map: class tokens alone, or the tokens of several branches."""

from torch import Tensor

from novelcap.vision.families.timm_models import Timm, TimmNetwork


class LastStageNetwork(TimmNetwork):
    """Takes its map from the last stage, before the head's own steps."""

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        raw, (cells,) = self.model.forward_intermediates(pixels, indices=1, norm=True)
        return self.model.forward_head(raw, pre_logits=True), cells


class TimmStages(Timm):
    name = "timm_stages"
    prefixes = ("timm/coat_", "timm/crossvit_", "timm/efficientvim_", "timm/pit_", "timm/volo_")
    network_class = LastStageNetwork

    @property
    def checkpoint_version(self) -> int:
        return self.version
