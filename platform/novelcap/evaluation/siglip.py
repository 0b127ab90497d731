"""SigLIP as a judge of captions."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from novelcap.devices import default_device
from novelcap.errors import UserError
from novelcap.storage import hub
from novelcap.storage.digests import photo_digests
from novelcap.vision import name_vectors
from novelcap.vision.images import BadImage, load_rgb

_BATCH = 16


class Siglip:
    """It remembers the embeddings of images, since every row and epoch is scored on the same ones."""

    def __init__(self, source: str) -> None:
        self.device = default_device()
        self.model = name_vectors.load_siglip(source, "image_text")
        self.processor = hub.load("AutoProcessor", source)
        self._known: dict[tuple[Path, str], torch.Tensor] = {}

    @torch.inference_mode()
    def match(self, images: Sequence[Path], captions: Sequence[str]) -> np.ndarray:
        """For each pair, the probability that the caption is the image's."""
        cosines = (self._embed_images(images) * self._embed_texts(captions)).sum(dim=1)
        logits = cosines.double() * self.model.logit_scale.exp().item() + self.model.logit_bias.item()
        return logits.sigmoid().numpy()

    def _embed_images(self, paths: Sequence[Path]) -> torch.Tensor:
        files = list(zip(paths, photo_digests(paths), strict=True))
        new = [file for file in dict.fromkeys(files) if file not in self._known]
        for start in range(0, len(new), _BATCH):
            batch = new[start : start + _BATCH]
            inputs = self.processor(images=[_picture(path) for path, _ in batch], return_tensors="pt")
            embedded = self.model.get_image_features(**inputs.to(self.device)).pooler_output
            self._known.update(zip(batch, _unit(embedded), strict=True))
        return torch.stack([self._known[file] for file in files])

    def _embed_texts(self, captions: Sequence[str]) -> torch.Tensor:
        texts = list(dict.fromkeys(captions))
        found = dict(zip(texts, name_vectors.text_vectors(self.model, self.processor.tokenizer, texts), strict=True))
        return torch.stack([found[caption] for caption in captions])


@lru_cache(maxsize=1)
def load_siglip(source: str, identity: str) -> Siglip:
    """`identity` makes a folder with new weights load again."""
    return Siglip(source)


def _unit(embeddings: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.normalize(embeddings, dim=1).cpu()


def _picture(path: Path) -> Image.Image:
    try:
        return load_rgb(path)
    except BadImage as error:
        raise UserError(f"image_text cannot read {path}: {error}. Mend the file, or the images' folder.") from error
