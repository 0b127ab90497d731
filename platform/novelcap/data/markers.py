"""A decoder's special tokens, such as `<start>` and `</s>`, which are not words."""

import re
from collections import Counter
from collections.abc import Sequence

from novelcap.data.answers import keep_answers
from novelcap.data.caption_checks import UNSPACED, check_scorable
from novelcap.data.readers.common import Photo, clean
from novelcap.errors import examples

_SAMPLE = 1_000
_NAMES = "s|start|begin|end|stop|go|bos|sos|eos|boc|eoc|eol|eot|pad|cls|sep|mask|null|unk|unknown|oov|image"
_MARKER = re.compile(
    rf"< ?/? ?(?:{_NAMES}|(?:start|end|begin)_?(?:of_?[a-z]+|seq|token)|extra_id_\d+) ?>|</(?:answer|conclusion)>"
    r"|<[|｜][^<>\s]{1,40}[|｜]>"
    r"|\[ ?(?:start|end|bos|sos|eos|pad|cls|sep|mask|unk|dec|enc|unused\d+) ?\]"
    r"|\b(?:(?:start|end)_?(?:of_?)?seq|[se]ostok|_+(?:start|end|unk)_*|(?:start|end)_+|(?-i:UNK))\b",
    re.IGNORECASE,
)
# These two match a marker's name: its letters and slash. A new turn of a chat ends the caption too.
_END = re.compile(
    r"(?:end|eo)(?!.*(?:image|img|vision|i$)).*|/s|/answer|/conclusion|im(?:end|start)|stop|sep|return|user"
)
_UNKNOWN = re.compile(r"unk(?:nown)?|oov")
_GOES_ON = re.compile(r",? [a-z]|[.,]")
_ANY_TAG = r"<(?!unk|person)[^<>\s]{1,40}>|\[\|\w{1,40}\|\]"
_BARE_START = re.compile(rf"^(?:(?:start|sos|bos) |(?:{_ANY_TAG}) ?)", re.IGNORECASE)
_BARE_END = re.compile(rf"(?: (?:end|eos)| ?(?:{_ANY_TAG}|###))$", re.IGNORECASE)
_OTHER_TAG = re.compile(r"</?[A-Za-z_][\w-]{0,30}>|\[/?[A-Z_]{3,30}\]|&lt;/?\w{1,30}&gt;")
_LEFTOVERS = {
    "a tokenizer's word pieces": re.compile(r"\w@@(?: |$)| ##\w|[▁Ġ]\w|\w</w>"),
    "part of a printed value": re.compile(r"""^[\[({]+\s*['"]|^```|^(?:\w+\()?\w+=['"\[]"""),
    "text without spaces between its words": UNSPACED,
}


def _markers_in(text: str) -> list[re.Match[str]]:
    # This test is far quicker than the pattern, which a corpus or COCO would run a million times.
    lower = text.lower()
    may_have = "<" in text or "[" in text or "_" in text or "UNK" in text or "seq" in lower or "ostok" in lower
    return list(_MARKER.finditer(text)) if may_have else []


def _name(marker: re.Match[str]) -> str:
    return re.sub("[^a-z/]", "", marker[0].lower())


def without_markers(text: str) -> str:
    return re.sub(" +", " ", _MARKER.sub(" ", text)).strip() if _markers_in(text) else text


def _drop_markers(text: str, usual: set[str], keeps_unknown: bool) -> tuple[str, list[str]]:
    """The text up to its end marker, without the other markers, and the markers that went.

    `usual` are the markers that most captions of the file have. Any other may be a word, as in "the [END] key".
    """
    dropped: list[str] = []
    kept, start = "", 0
    for marker in _markers_in(text):
        before = kept + text[start : marker.start()]
        is_end = before.strip() and _END.fullmatch(_name(marker))
        is_in_sentence = re.fullmatch(r"[\w,] ", before[-2:]) and _GOES_ON.match(text, marker.end()) and not dropped
        if is_end and is_in_sentence and marker[0] not in usual and marker[0][:2] != "<|":
            continue
        if keeps_unknown and _UNKNOWN.fullmatch(_name(marker)):
            continue  # leaving out an unknown word would raise the score
        dropped.append(marker[0])
        if is_end:
            return before.strip(), dropped
        kept, start = before.rstrip() + " ", marker.end()
        start += text.startswith(" ", start)
    return (kept + text[start:]).strip(), dropped


def _bare_markers(sample: Sequence[str]) -> list[re.Pattern[str]]:
    """A bare "start" or "end", or any other tag, is a marker only if nearly every caption opens or closes with one."""

    def is_usual(pattern: re.Pattern[str]) -> bool:
        return sum(bool(pattern.search(caption)) for caption in sample) >= max(2, 0.9 * len(sample))

    # A caption that reached the decoder's limit has a start and no end.
    return [_BARE_START, _BARE_END] if is_usual(_BARE_START) else list(filter(is_usual, [_BARE_END]))


def _usual_markers(sample: Sequence[str]) -> set[str]:
    counts = Counter(marker for caption in sample for marker in {match[0] for match in _markers_in(caption)})
    return {marker for marker, count in counts.items() if count > max(1, len(sample) / 2)}


def tidy_captions(photos: Sequence[Photo], source: object, generated: bool = False) -> list[str]:
    """Leaves only the captions' own words, in place, and returns notes on what went. Refuses what cannot be scored.

    References and results are treated alike, except that `generated` captions keep their unknown-word markers.
    """
    notes = keep_answers(photos, source)
    sample = [caption for photo in photos[:_SAMPLE] for caption in photo.captions if caption]
    usual = _usual_markers(sample)
    where = str(source)
    bare = _bare_markers([_drop_markers(clean(caption, where), usual, generated)[0] for caption in sample])
    markers, changed = Counter[str](), 0
    for photo in photos:
        for at, caption in enumerate(photo.captions):
            caption, dropped = _drop_markers(clean(caption, where), usual, generated)
            for pattern in bare:
                dropped += [marker.strip() for marker in pattern.findall(caption)]
                caption = pattern.sub("", caption)
            photo.captions[at] = caption
            if dropped:
                markers.update(dropped)
                changed += 1
    check_scorable(photos, source)
    if changed:
        notes.append(f"the markers {examples(markers, 6)} are dropped from {changed:,} captions of {source}.")
    return notes if generated else notes + _other_tags([text for photo in photos for text in photo.captions], source)


def _other_tags(captions: Sequence[str], source: object) -> list[str]:
    """A tag of no known decoder may stand for a word, as <PERSON> does, so it is named and left in."""
    suspects = (text for text in captions if "<" in text or "[" in text or "&" in text)
    tags = _first_matches(_OTHER_TAG, [without_markers(text) for text in suspects])
    if not tags:
        return []
    return [f"{len(tags):,} captions of {source} hold a tag such as {tags[0]}, which counts as a word."]


def _first_matches(pattern: re.Pattern[str], captions: Sequence[str]) -> list[str]:
    return [match[0].strip() for match in map(pattern.search, captions) if match]


def leftover_warnings(captions: Sequence[str], source: object) -> list[str]:
    """About what a program left in generated captions that cannot be undone."""
    warnings = _other_tags(captions, source)
    for what, pattern in ({"a marker": _MARKER} | _LEFTOVERS).items():
        matches = _first_matches(pattern, captions)
        if matches:
            warnings.append(f"{len(matches):,} captions of {source} hold {what} ({matches[0]:.20}), scored as words.")
    return warnings
