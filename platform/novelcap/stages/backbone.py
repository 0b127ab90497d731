"""Stage: the backbone's weights. It runs on the driver, so that only the driver needs the internet."""

from pathlib import Path
from typing import Any

import torch

from novelcap.cache.entries import Cache
from novelcap.cache.stage import Stage
from novelcap.config import schema
from novelcap.errors import UserError
from novelcap.storage.paths import is_remote, size_and_time, within
from novelcap.storage.transfer import copy


class BackboneStage(Stage):
    name = "backbone"
    scratch = ("download-*",)

    def __init__(self, cache: Cache, settings: schema.Backbone, data_root: Path) -> None:
        self.settings = settings
        self.weights: str | Path = settings.weights
        if settings.weights not in ("pretrained", "random"):
            self.weights = within(data_root, settings.weights)
            if not self.weights.is_file():
                raise UserError(
                    f"backbone.weights must be pretrained, random or a file, and there is no {self.weights}."
                )
        inputs = settings.model_dump(include={"name", "layer", "image_size"})
        inputs["weights"] = self.weights if isinstance(self.weights, str) else size_and_time(self.weights)
        super().__init__(cache, [], inputs, settings.name)

    def check(self) -> None:
        # timm and torchvision take seconds to import, which a finished job should not pay.
        from novelcap.vision.backbones import preprocessing_of

        preprocessing_of(self.settings)

    def finish(self) -> dict[str, Any]:
        from novelcap.vision.backbones import build
        from novelcap.vision.saved_backbone import save_backbone

        torch.manual_seed(0)
        weights = self.weights
        if not isinstance(weights, str) and is_remote(weights):
            download = self.folder / f"download-{weights.name}"
            copy(weights, download)
            weights = download
        save_backbone(build(self.settings, weights), self.settings, self.folder)
        return {}
