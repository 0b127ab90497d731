"""SPICE (Anderson et al., ECCV 2016): how well a caption's scene graph matches that of its references."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from novelcap.errors import UserError, examples
from novelcap.evaluation.metrics.overlap import OfTokens
from novelcap.evaluation.text import spice
from novelcap.storage.digests import content_digest


class Spice(OfTokens):
    """The mean of the images' F-scores, from pycocoevalcap's own jar on the same tokens as it would give that."""

    name, title = "spice", "SPICE"
    seconds_a_caption = 0.1  # with its references; a guess

    def statistics(self, captions: Sequence[str]) -> np.ndarray:
        tokenized = self.tokenize(captions)
        mend = "Pass --first-sentence, or set evaluate.first_sentence in a job."
        self._refuse_long([[caption] for caption in tokenized], "captions", mend)
        return spice.f_scores(tokenized, self.references, spice.corenlp_jars(self.data_root))

    def inputs(self) -> Any:
        corenlp = spice.corenlp_jars(self.data_root)
        spice.checked_java()
        self._refuse_long(self.benchmark.references, "references", "Shorten them, or leave out SPICE.")
        return {"scorer": self.settings.scorer, "corenlp": [content_digest(jar) for jar in corenlp]}

    def _refuse_long(self, texts: Sequence[Sequence[str]], called: str, mend: str) -> None:
        too_long = [
            key
            for key, of_image in zip(self.benchmark.ids, texts, strict=True)
            if any(len(text.split()) > spice.MAX_WORDS for text in of_image)
        ]
        if too_long:
            raise UserError(
                f"SPICE parses a caption as one sentence, of at most {spice.MAX_WORDS} words. "
                f"{len(too_long):,} images have longer {called} ({examples(too_long)}). {mend}"
            )
