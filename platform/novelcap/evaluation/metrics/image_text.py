"""How well a caption matches its picture, in SigLIP's eyes. It needs no references."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from novelcap.config.schema.evaluation import ImageTextModel
from novelcap.evaluation.metric import Metric
from novelcap.storage import hub
from novelcap.storage.digests import photo_digests


class ImageText(Metric):
    """The mean over images of SigLIP's probability that the caption belongs to the picture."""

    name, title = "image_text", "Image-text"
    settings_class = ImageTextModel
    track = "open"
    needs = ("images",)
    independent = True

    def statistics(self, captions: Sequence[str]) -> np.ndarray:
        from novelcap.evaluation.siglip import load_siglip

        return 100 * load_siglip(self._source, hub.identity(self._source)).match(self.benchmark.images, captions)

    def inputs(self) -> Any:
        hub.require_transformers("The metric image_text")
        return {"model": hub.identity(self._source), "images": photo_digests(self.benchmark.images)}

    @cached_property
    def _source(self) -> str:
        return hub.locate(self.settings.image_text_model, self.data_root)
