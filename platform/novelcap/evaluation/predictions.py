"""Captions to be scored, wherever they came from."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from novelcap.data.corpora import split_sentences

Origin = Literal["trained", "pretrained", "file", "references"]


@dataclass(frozen=True)
class Predictions:
    """One caption for each image, by image id.

    With the origin `references`, `captions` holds each image's first reference, for display. The scorer then takes
    every reference in turn and scores it against the others.
    """

    captions: Mapping[str, str]
    origin: Origin = "file"
    caveats: Sequence[str] = ()  # what about their source keeps their scores from standing beside published ones

    def first_sentences(self) -> "Predictions":
        """With each caption cut to its first sentence. The references are never cut."""
        captions = {key: _first_sentence(caption) for key, caption in self.captions.items()}
        if self.origin == "references" or captions == self.captions:
            return self
        return replace(
            self, captions=captions, caveats=[*self.caveats, "only each caption's first sentence was scored"]
        )

    def records(self) -> list[dict[str, Any]]:
        """COCO's results format, which EvalAI takes too."""
        return [{"image_id": coco_id(key), "caption": caption} for key, caption in self.captions.items()]


def coco_id(key: str) -> int | str:
    """In COCO's formats, a numeric id is a number."""
    return int(key) if key.isascii() and key.isdigit() else key


def _first_sentence(caption: str) -> str:
    # Where all is in lower case, no capital marks the next sentence.
    sentences = re.split(r"(?<=[.!?])\s", caption) if caption.islower() else split_sentences(caption)
    return sentences[0] if len(sentences) > 1 else caption
