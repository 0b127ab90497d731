"""What self-critical training rewards a sampled caption for."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from novelcap.data.sentences import Sentences
from novelcap.ngrams.cider import Cider


class CiderReward:
    """CIDEr-D as a fraction, with the paired images' frequencies.

    Unlike in the metric, the end token counts as a word. Without it, "a dog on a" would score as well as "a dog".
    """

    def __init__(self, captions: Sentences, caption_rows: np.ndarray, pairs: np.ndarray) -> None:
        references: dict[int, list[list[int]]] = defaultdict(list)
        for row, start, length in zip(
            caption_rows[pairs], captions.starts[pairs], captions.lengths[pairs], strict=True
        ):
            references[int(row)].append(captions.words[start : start + length].tolist())
        self.references = {row: image for image, row in enumerate(references)}
        """For each row of the data that has references, their place in `cider`."""
        self.cider = Cider(list(references.values()))

    def scores(self, rows: np.ndarray, samples: Sequence[list[int]]) -> np.ndarray:
        """For each sample, whose image is the row in the same place. An image without references rewards none."""
        images = np.array([self.references.get(row, -1) for row in rows.tolist()])
        rewards = self.cider.scores(samples, images.clip(min=0)) / 100
        return np.where(images >= 0, rewards, 0.0)


def object_f1(named: set[int], shown: set[int]) -> float:
    """Of one caption. Naming nothing in an image that shows nothing is right."""
    return 2 * len(named & shown) / (len(named) + len(shown)) if named or shown else 1.0
