"""Text that is no caption, or that the metrics cannot score, is refused before a number comes of it."""

import re
from collections.abc import Sequence

from novelcap.data.answers import is_request, shared_start
from novelcap.data.readers.common import Photo
from novelcap.data.readers.fields import Fields
from novelcap.errors import UserError

MAX_CAPTION_WORDS = 1_000
MAX_CAPTION_CHARACTERS = 20_000
_LONG_START = 8  # words

# Roughly what the metrics count: words, whatever parts them, and symbols that are not punctuation.
_SCORED_WORD = re.compile(r"""\w+(?:[-'’.]\w+)?|[^\w\s.,;:!?'"‘’“”–—-]""")
# Longer than a word, in a script that is written without spaces: Chinese and Japanese; Thai, Lao, Burmese and Khmer.
UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]{5,}|[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]{13,}")


def check_scorable(photos: Sequence[Photo], source: object) -> None:
    """Refuses a caption that is over the limits, and a file in which the words are not spaced."""
    for photo in photos:
        for caption in photo.captions:
            if len(caption) > MAX_CAPTION_WORDS and _is_too_long(caption):
                raise UserError(
                    f"A caption of {photo.id} in {source} is longer than the limit of {MAX_CAPTION_WORDS:,} words or "
                    f"{MAX_CAPTION_CHARACTERS:,} characters. Shorten it."
                )
    captions = [caption for photo in photos for caption in photo.captions if caption]
    unspaced = [caption for caption in captions if not caption.isascii() and _is_unspaced(caption)]
    if len(unspaced) > len(captions) / 3:
        raise UserError(
            f"{len(unspaced):,} of the {len(captions):,} captions of {source} have no spaces between their words "
            f"('{unspaced[0]:.20}'), so the metrics' English tokenizer cannot split them. "
            "Put spaces in with a word segmenter for the language."
        )


def _is_too_long(caption: str) -> bool:
    return len(caption) > MAX_CAPTION_CHARACTERS or len(_SCORED_WORD.findall(caption)) > MAX_CAPTION_WORDS


def _is_unspaced(caption: str) -> bool:
    """An English caption may quote a Chinese sign, and segmented text may have a long word."""
    return sum(map(len, UNSPACED.findall(caption))) > len(caption) / 2


def check_variety(photos: Sequence[Photo], source: object, fields: Fields) -> list[str]:
    """Refuses captions that are all one prompt, or all start with one. Returns a warning where they may be meant so.

    A constant caption is also a baseline, and what a collapsed model writes. So it is scored if the user named its
    field, or if it asks for nothing and the file has no other field that could have been meant.
    """
    captioned = [photo for photo in photos if any(photo.captions)]
    if len(captioned) < 3:
        return []
    captions = {caption for photo in captioned for caption in photo.captions if caption}
    if len(captions) == 1:
        [caption] = captions
        finding = f"All the captions of {source} are the same: '{caption:.80}'."
        has_other_text = any(" " in text for photo in captioned for text in photo.fields.values())
        is_suspect = is_request(caption) or has_other_text
    else:
        start = shared_start(list(captions)).split(" ")[:-1]
        if len(start) < 3:
            return []
        finding = f"All the captions of {source} start with '{' '.join(start):.80}'."
        is_suspect = len(start) >= _LONG_START or is_request(" ".join(start))
    if is_suspect and not fields.caption:
        raise UserError(
            f"{finding} If that is a prompt, remove it. Name the captions' field in {fields.caption_option} "
            "to read another one, or to score this one as it is."
        )
    return [f"{finding} If that is a prompt, the scores are not the captions'."]
