"""Captions to be scored, wherever they came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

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

    def records(self) -> list[dict[str, Any]]:
        """COCO's results format, which EvalAI takes too."""
        return [{"image_id": coco_id(key), "caption": caption} for key, caption in self.captions.items()]


def coco_id(key: str) -> int | str:
    """In COCO's formats, a numeric id is a number."""
    return int(key) if key.isascii() and key.isdigit() else key
