"""Which objects a data set could hold out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from novelcap.data.english import likely_nouns, likely_subjects
from novelcap.data.inflection import singulars
from novelcap.data.objects import Matcher, NovelObject
from novelcap.data.readers.common import Photo
from novelcap.data.splits import SPLITS
from novelcap.data.tokens import split_words

# Nouns that captions use for the picture, for a part or position, or for a quantity.
_NOT_OBJECTS = """
    air area background back bottom bunch camera close corner couple distance edge end foreground front group image kind
    left lot middle number pair part photo photograph picture piece right row scene set side top type variety view way
"""


@dataclass(frozen=True)
class Candidate:
    """An object, with the images that name it."""

    name: str
    forms: dict[str, int]  # each form that occurs, with its number of training captions
    images: dict[str, int]  # by split
    agreement: float  # the share of its training images' captions that name it


def suggest_objects(photos: Sequence[Photo], max_images: int | None, min_images: int) -> list[Candidate]:
    """The nouns that are in between `min_images` and `max_images` training images.

    Those come first that many of an image's captions name, since such an object is plain to see, and that many
    validation images have, since its F1 can then be measured. No test caption has a say.
    """
    sentences = [split_words(caption) for photo in photos if photo.split == "train" for caption in photo.captions]
    words = likely_nouns(sentences, min_images) | likely_subjects(sentences, min_images)
    nouns = {(singulars(noun) or [noun])[0] for noun in words if noun.isalpha()}
    counted = count_objects(photos, [NovelObject.inflected(name) for name in sorted(nouns - set(_NOT_OBJECTS.split()))])
    training = sum(photo.split == "train" for photo in photos)
    # Each object costs its pairs, but in a small set even a rare one has a large share.
    most = max_images or max(training // 20, min(50, training // 2))
    usable = [candidate for candidate in counted if min_images <= candidate.images["train"] <= most]
    return sorted(
        usable,
        key=lambda candidate: (-(candidate.agreement**2) * (candidate.images["val"] + 0.1) ** 0.5, candidate.name),
    )


def count_objects(photos: Sequence[Photo], objects: Sequence[NovelObject]) -> list[Candidate]:
    """The images and captions that name each object. Every photo must have its split."""
    forms = [(index, form) for index, novel in enumerate(objects) for form in novel.forms]
    matcher = Matcher([[form] for _, form in forms])
    images = [dict.fromkeys(SPLITS, 0) for _ in objects]
    with_form = [Counter[str]() for _ in objects]
    naming, captions = Counter[int](), Counter[int]()
    for photo in photos:
        matches = [[forms[number] for number in matcher(caption)] for caption in photo.captions]
        named = Counter(index for match in matches for index in dict(match))
        for index in named:
            images[index][str(photo.split)] += 1
        if photo.split == "train":
            for index, form in chain.from_iterable(matches):
                with_form[index][form] += 1
            naming.update(named)
            captions.update(dict.fromkeys(named, len(photo.captions)))
    return [
        Candidate(novel.name, dict(with_form[at].most_common()), images[at], naming[at] / max(1, captions[at]))
        for at, novel in enumerate(objects)
    ]
