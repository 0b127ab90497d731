"""A saved model that captions images, exactly as the job's evaluation did."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from novelcap.config.schema import Decode
from novelcap.data.vocabulary import Vocabulary
from novelcap.decoding.constraints import object_scores
from novelcap.decoding.decode import decode
from novelcap.decoding.seeds import sampling_seeds
from novelcap.devices import default_device
from novelcap.errors import UserError
from novelcap.inference.card import detectors_of
from novelcap.inference.carried_source import plugin_imports
from novelcap.inference.given_images import GivenImage, named_picture, one_or_many
from novelcap.inference.model_files import frozen_source
from novelcap.inference.prototype import Prototype
from novelcap.inference.taught import SEEN_FROM, Lesson, Taught
from novelcap.models.contract import Images
from novelcap.models.saved_captioner import load_captioner
from novelcap.vision.extraction import extract
from novelcap.vision.images import ImageSource
from novelcap.vision.saved_backbone import for_inference, load_backbone
from novelcap.vision.saved_detector import load_detector

_AT_ONCE = 256
_SHOWN_ABOVE = 0.1


@dataclass(frozen=True)
class Captioned:
    """One image's result, as `novelcap caption --json` prints it."""

    image: str  # its path, or `image N` for the Nth one given, from 0
    caption: str | None  # None if the image could not be read
    objects: dict[str, float]  # the novel objects that the detector sees, with their scores
    error: str | None = None


class SavedModel:
    """A backbone, detectors and a captioner, in memory. `novelcap.load_model` returns one."""

    def __init__(
        self, card: dict[str, Any], root: Path, decoding: Decode | None = None, trust_code: bool = False
    ) -> None:
        """`root` holds the card's parts. `decoding` replaces the settings that the model was saved with."""
        self.card, self.name, self.device = card, str(card["name"]), default_device()
        self.decoding = decoding or Decode(**card["decode"])
        self._plugin_imports = plugin_imports(card, root, trust_code)
        self._constrainers: list[str] = card["constrainers"] or card["detectors"]
        self.vocabulary = Vocabulary.load(root / card["vocabulary"])
        lessons = []
        for lesson in card.get("lessons", []):
            prototype = Prototype.load(root / lesson["part"], self.device)
            lessons.append(Lesson(lesson["word"], lesson["like"], prototype, lesson["by_name"]))
        with self._plugin_imports():
            backbone = load_backbone(root / card["backbone"], card["fit"], card["grid"])
            self.backbone = for_inference(backbone, self.device)
            self._detectors = {part: load_detector(root / part, self.device) for part in detectors_of(card)}
            self.captioner = load_captioner(
                root / card["captioner"], self.vocabulary, self.device, self.decoding.lambda_, frozen_source(card, root)
            )
            self._taught = Taught(self.captioner, lessons, self.decoding) if lessons else None
        if self.decoding.method == "constrained" and not self._constrainers:
            raise UserError(
                f"Constrained search needs a detector, and {self.name} was saved without one. "
                "Choose another decode.method."
            )

    def caption(self, images: GivenImage | Iterable[GivenImage]) -> list[str]:
        """A caption for each path, file's bytes, PIL image or array. An unreadable image is an error."""
        results = self.describe(images)
        for result in results:
            if result.error:
                raise UserError(f"Cannot read {result.image}: {result.error}.")
        return [result.caption or "" for result in results]

    def describe(self, images: GivenImage | Iterable[GivenImage]) -> list[Captioned]:
        """As `caption`, but with the novel objects' scores, and it goes on past an unreadable image."""
        waiting = (named_picture(image, index) for index, image in enumerate(one_or_many(images)))
        results = []
        while batch := list(islice(waiting, _AT_ONCE)):
            with self._plugin_imports():
                results += self._describe([name for name, _ in batch], [picture for _, picture in batch])
        return results

    @torch.inference_mode()
    def see(self, pictures: Sequence[ImageSource]) -> tuple[Images, Tensor | None, dict[int, str]]:
        """What the captioner takes, the novel objects' scores (images, objects), and the bad files' causes."""
        extras = self.captioner.extra_inputs(self.captioner.setup.settings)

        def network(pixels: Tensor) -> list[Tensor]:
            return [*self.backbone(pixels), pixels if "pixels" in extras else pixels[:, :0]]

        with self._plugin_imports():
            arrays, bad = extract(network, self.backbone.preprocessing, pictures, self.device)
            pooled, regions, pixels = (torch.from_numpy(array).to(self.device).float() for array in arrays)
            features, rows = {"pooled": pooled, "regions": regions}, np.arange(len(pictures))
            scores = {part: detector.detect(features, rows, pictures) for part, detector in self._detectors.items()}

        def side_by_side(parts: list[str]) -> Tensor:
            return torch.cat([pooled[:, :0], *(scores[part].to(pooled) for part in parts)], dim=1)

        images = Images(
            pooled,
            side_by_side(self.card["detectors"]),
            regions if "regions" in extras else None,
            pixels.byte() if "pixels" in extras else None,
        )
        if "files" in extras:
            paths = [picture for picture in pictures if not isinstance(picture, bytes | Image.Image)]
            if len(paths) < len(pictures):
                raise UserError(f"{self.name} reads its images' files, so give it paths.")
            images = replace(images, ids=[path.stem for path in paths], paths=paths)
        if not self._constrainers:
            return images, None, bad
        words = self.vocabulary.encode(word for part in self._constrainers for word in self._detectors[part].head.words)
        return images, object_scores(side_by_side(self._constrainers), words, self.vocabulary), bad

    def _describe(self, names: list[str], pictures: list[ImageSource]) -> list[Captioned]:
        images, detected, bad = self.see(pictures)
        seeds = sampling_seeds(self.decoding, self.card["seed"], pictures)
        captions = decode(self.captioner, images, self.decoding, detected, seeds=seeds)
        objects = list(self.vocabulary.objects)
        scores = [[0.0] * len(objects)] * len(pictures) if detected is None else detected.tolist()
        if self._taught and detected is not None:
            # Any other photo keeps the caption that the untaught model gives it.
            taught = self._taught.scores(images)
            shown = (taught.amax(1) >= SEEN_FROM).nonzero()[:, 0]
            own_seeds = seeds and [seeds[index] for index in shown.tolist()]
            again = self._taught.captions(images.select(shown), detected[shown], own_seeds)
            for index, caption in zip(shown.tolist(), again, strict=True):
                captions[index] = caption
            objects += [lesson.word for lesson in self._taught.lessons]
            scores = torch.cat([detected, taught], dim=1).tolist()
        results = []
        for index, name in enumerate(names):
            if index in bad:
                results.append(Captioned(name, None, {}, bad[index]))
            else:
                pairs = zip(objects, scores[index], strict=True)
                seen = {word: round(score, 3) for word, score in pairs if score > _SHOWN_ABOVE}
                results.append(Captioned(name, captions[index].text, seen))
        return results
