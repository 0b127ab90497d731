"""A decoder's special tokens, such as `<start>` and `</s>`, which are not words."""

import re
from collections import Counter
from collections.abc import Sequence

from novelcap.data.readers.common import Photo
from novelcap.errors import UserError, examples

MAX_CAPTION_WORDS = 1_000
MAX_CAPTION_CHARACTERS = 20_000

_NAMES = "s|start|begin|end|stop|go|bos|sos|eos|boc|eoc|eol|eot|pad|cls|sep|mask|null|unk|unknown|oov|image"
_MARKER = re.compile(
    rf"< ?/? ?(?:{_NAMES}|(?:start|end|begin)_?(?:of_?[a-z]+|seq|token)|extra_id_\d+) ?>"
    r"|<[|｜][^<>\s]{1,40}[|｜]>"
    r"|\[(?:start|end|bos|sos|eos|pad|cls|sep|mask|unk|dec|enc|unused\d+)\]"
    r"|\b(?:(?:start|end)_?(?:of_?)?seq|[se]ostok|_+(?:start|end|unk)_*|(?:start|end)_+|(?-i:UNK))\b",
    re.IGNORECASE,
)
_END = re.compile(
    r"</s>|<(?:end|eos|stop|end_of_turn|\|(?:endoftext|im_end|eot_id)\|)>|\[(?:end|eos|sep)\]|endseq", re.IGNORECASE
)
_UNKNOWN = re.compile(r"unk|oov", re.IGNORECASE)
_BARE_START = re.compile(r"^(?:start|sos|bos) ", re.IGNORECASE)
_BARE_END = re.compile(r" (?:end|eos)$", re.IGNORECASE)
_OTHER_TAG = re.compile(r"</?[A-Za-z_][\w-]{0,30}>|\[/?[A-Z_]{3,30}\]|&lt;/?\w{1,30}&gt;")
_WORD_PIECE = re.compile(r"\w@@(?: |$)| ##\w|[▁Ġ]\w|\w</w>")


def _may_have_marker(text: str) -> bool:
    """Far quicker than the pattern, which a corpus or COCO would run a million times."""
    lower = text.lower()
    return "<" in text or "[" in text or "_" in text or "UNK" in text or "seq" in lower or "ostok" in lower


def without_markers(text: str) -> str:
    return re.sub(" +", " ", _MARKER.sub(" ", text)).strip() if _may_have_marker(text) else text


def _generated(text: str) -> str:
    """A model's caption ends at its end marker. An unknown word stays, since leaving it out would raise the score."""
    for end in _END.finditer(text):
        if without_markers(text[: end.start()]).strip():
            text = text[: end.start()]
            break
    return " ".join(_MARKER.sub(lambda found: found[0] if _UNKNOWN.search(found[0]) else " ", text).split())


def _bare_markers(captions: Sequence[str]) -> list[re.Pattern[str]]:
    """Without brackets "start" and "end" are also words, so they count only where nearly every caption has them."""
    sample = captions[:1000]

    def is_usual(pattern: re.Pattern[str]) -> bool:
        return sum(bool(pattern.search(caption)) for caption in sample) >= max(2, 0.9 * len(sample))

    # A caption that reached the decoder's limit has a start and no end.
    return [_BARE_START, _BARE_END] if is_usual(_BARE_START) else list(filter(is_usual, [_BARE_END]))


def tidy_captions(photos: Sequence[Photo], source: object, generated: bool = False) -> list[str]:
    """Drops the markers from the captions, in place, and returns notes on them. Refuses endless ones."""
    markers, changed = Counter[str](), 0
    bare = _bare_markers([caption for photo in photos for caption in photo.captions if caption])
    for photo in photos:
        for at, caption in enumerate(photo.captions):
            tidy, found = caption, []
            for pattern in bare:
                found += [marker.strip() for marker in pattern.findall(tidy)]
                tidy = pattern.sub("", tidy)
            if _may_have_marker(tidy):
                tidy = _generated(tidy) if generated else without_markers(tidy)
                found += [marker for marker in _MARKER.findall(caption) if marker not in tidy]
            if tidy != caption:
                photo.captions[at] = tidy
                markers.update(found)
                changed += 1
            if tidy.count(" ") >= MAX_CAPTION_WORDS or len(tidy) > MAX_CAPTION_CHARACTERS:
                raise UserError(
                    f"A caption of {photo.id} in {source} is longer than the limit of {MAX_CAPTION_WORDS:,} words or "
                    f"{MAX_CAPTION_CHARACTERS:,} characters. Shorten it."
                )
    notes = (
        [f"the markers {examples(markers, 6)} are dropped from {changed:,} captions of {source}."] if changed else []
    )
    return notes if generated else notes + _other_tags([text for photo in photos for text in photo.captions], source)


def _other_tags(captions: Sequence[str], source: object) -> list[str]:
    """A tag of no known decoder may stand for a word, as <PERSON> does, so it is named and left in."""
    suspects = (text for text in captions if "<" in text or "[" in text or "&" in text)
    tags = [match[0] for text in suspects if (match := _OTHER_TAG.search(without_markers(text)))]
    if not tags:
        return []
    return [f"{len(tags):,} captions of {source} hold a tag such as {tags[0]}, which counts as a word."]


def leftover_warnings(captions: Sequence[str], source: object) -> list[str]:
    """About what a tokenizer left in generated captions that cannot be undone."""
    warnings = _other_tags(captions, source)
    for pattern, what in ((_MARKER, "an unknown-word marker"), (_WORD_PIECE, "a tokenizer's word pieces")):
        if found := [match[0].strip() for caption in captions if (match := pattern.search(caption))]:
            warnings.append(f"{len(found):,} captions of {source} hold {what} ({found[0]}), scored as wrong words.")
    return warnings
