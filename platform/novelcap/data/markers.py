"""A decoder's special tokens, such as `<start>` and `</s>`, which are not words."""

import re
from collections import Counter
from collections.abc import Sequence

from novelcap.data.readers.common import Photo
from novelcap.errors import UserError, examples

MAX_CAPTION_WORDS = 1_000
MAX_CAPTION_CHARACTERS = 20_000

_NAMES = "s|start|end|stop|go|bos|sos|eos|boc|eoc|eot|pad|cls|sep|mask|null|unk|unknown|oov|image"
_MARKER = re.compile(
    rf"</?(?:{_NAMES}|(?:start|end|begin)_?(?:of_?[a-z]+|seq|token)|extra_id_\d+)>"
    r"|<[|｜][^<>\s]{1,40}[|｜]>"
    r"|\[(?:start|end|bos|sos|eos|pad|cls|sep|mask|unk|dec|enc)\]"
    r"|\b(?:startseq|endseq|__start__|__end__|__unk__)\b",
    re.IGNORECASE,
)
_END = re.compile(r"</s>|<(?:end|eos|stop|\|endoftext\|)>|\[(?:end|eos|sep)\]|endseq", re.IGNORECASE)
_UNKNOWN = re.compile(r"unk|oov", re.IGNORECASE)
_BARE_WRAPPING = re.compile(r"(start|sos|bos) (.*) (end|eos)", re.IGNORECASE)
_WORD_PIECE = re.compile(r"\w@@(?: |$)| ##\w|[▁Ġ]\w|\w</w>")


def _may_have_marker(text: str) -> bool:
    """Far quicker than the pattern, which a corpus or COCO would run a million times."""
    return "<" in text or "[" in text or "__" in text or "seq" in text.lower()


def without_markers(text: str) -> str:
    return re.sub(" +", " ", _MARKER.sub(" ", text)).strip() if _may_have_marker(text) else text


def _generated(text: str) -> str:
    """A model's caption ends at its end marker. An unknown word stays, since leaving it out would raise the score."""
    for end in _END.finditer(text):
        if without_markers(text[: end.start()]).strip():
            text = text[: end.start()]
            break
    return " ".join(_MARKER.sub(lambda found: found[0] if _UNKNOWN.search(found[0]) else " ", text).split())


def tidy_captions(photos: Sequence[Photo], source: object, generated: bool = False) -> list[str]:
    """Drops the markers from the captions, in place, and returns a note if there were any. Refuses endless ones."""
    markers, changed = Counter[str](), 0
    captions = [caption for photo in photos for caption in photo.captions if caption]
    # Without brackets these are also words, so they count only if they wrap every caption.
    wrapped = len(captions) > 1 and all(map(_BARE_WRAPPING.fullmatch, captions))
    for photo in photos:
        for at, caption in enumerate(photo.captions):
            if wrapped and (parts := _BARE_WRAPPING.fullmatch(caption)):
                tidy, found = without_markers(parts[2]), [parts[1], parts[3]]
            elif _may_have_marker(caption):
                tidy = _generated(caption) if generated else without_markers(caption)
                found = [marker for marker in _MARKER.findall(caption) if marker not in tidy]
            else:
                tidy, found = caption, []
            if tidy != caption:
                photo.captions[at] = tidy
                markers.update(found)
                changed += 1
            if tidy.count(" ") >= MAX_CAPTION_WORDS or len(tidy) > MAX_CAPTION_CHARACTERS:
                raise UserError(
                    f"A caption of {photo.id} in {source} is longer than the limit of {MAX_CAPTION_WORDS:,} words or "
                    f"{MAX_CAPTION_CHARACTERS:,} characters. Shorten it."
                )
    if not changed:
        return []
    return [f"the markers {examples(markers, 6)} are dropped from {changed:,} captions of {source}."]


def leftover_warnings(captions: Sequence[str], source: object) -> list[str]:
    """About what a tokenizer left in generated captions that cannot be undone."""
    warnings = []
    for pattern, what in ((_MARKER, "an unknown-word marker"), (_WORD_PIECE, "a tokenizer's word pieces")):
        if found := [match[0].strip() for caption in captions if (match := pattern.search(caption))]:
            warnings.append(f"{len(found):,} captions of {source} hold {what} ({found[0]}), scored as wrong words.")
    return warnings
