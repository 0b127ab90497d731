"""Which objects a data set could hold out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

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
    found = count_objects(photos, [NovelObject.inflected(name) for name in sorted(nouns - set(_NOT_OBJECTS.split()))])
    training = sum(photo.split == "train" for photo in photos)
    # Each object costs its pairs, but in a small set even a rare one has a large share.
    most = max_images or max(training // 20, min(50, training // 2))
    usable = [each for each in found if min_images <= each.images["train"] <= most]
    return sorted(usable, key=lambda each: (-(each.agreement**2) * (each.images["val"] + 0.1) ** 0.5, each.name))


def count_objects(photos: Sequence[Photo], objects: Sequence[NovelObject]) -> list[Candidate]:
    forms = [(index, form) for index, each in enumerate(objects) for form in each.forms]
    matcher = Matcher([[form] for _, form in forms])
    images = {split: Counter[int]() for split in SPLITS}
    with_form, naming, captions = Counter[int](), Counter[int](), Counter[int]()
    for photo in photos:
        matches = [matcher(caption) for caption in photo.captions]
        named = Counter(index for match in matches for index in {forms[form][0] for form in match})
        images[str(photo.split)].update(named.keys())
        if photo.split == "train":
            with_form.update(form for match in matches for form in match)
            naming.update(named)
            captions.update(dict.fromkeys(named, len(photo.captions)))
    found: list[dict[str, int]] = [{} for _ in objects]
    for form, count in with_form.most_common():
        found[forms[form][0]][forms[form][1]] = count
    return [
        Candidate(
            each.name,
            found[index],
            {split: images[split][index] for split in SPLITS},
            naming[index] / max(1, captions[index]),
        )
        for index, each in enumerate(objects)
    ]
