"""What a captioner may learn from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from novelcap.data.sentences import Sentences
from novelcap.models.contract import Images
from novelcap.training.arrays import Labels
from novelcap.training.batches import TextMix


@dataclass(frozen=True)
class CaptionerData:
    images: Callable[[np.ndarray], Images]  # by row
    captions: Sentences
    caption_rows: np.ndarray  # the image row of each caption
    pairs: np.ndarray  # the captions that may be seen with their image
    text: TextMix
    image_only: np.ndarray  # rows whose words may be seen, but not their sentences
    image_words: Labels
    unpaired: TextMix | None = None  # `text` without the pairs, for imagined inputs
    written: Sequence[str] = ()  # `captions` as they were written, for a model with its own tokenizer
