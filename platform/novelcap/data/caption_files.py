"""Reference captions and results from anyone's files, matched by image."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from novelcap.data.caption_checks import check_variety
from novelcap.data.folders import is_image_name
from novelcap.data.markers import leftover_warnings, tidy_captions
from novelcap.data.pairing import pair_with_images
from novelcap.data.readers.any_file import CaptionSource, read_caption_file
from novelcap.data.readers.common import Listing, Photo, note_on, some_names, split_name
from novelcap.data.readers.fields import Fields
from novelcap.data.splits import take_splits_from_folders
from novelcap.data.tokens import has_letters
from novelcap.errors import UserError, examples


@dataclass
class Results:
    """One caption for each image to score, under the references' ids and in their order."""

    captions: dict[str, str]
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_references(
    path: CaptionSource, *, split: str | None = None, id_field: str | None = None, caption_field: str | None = None
) -> Listing:
    """The images of a file of references, sorted by id. In a mere list of images, none has a caption."""
    fields = Fields("references", id_field, caption_field)
    listing = read_caption_file(path, fields)
    photos = sorted(listing.photos, key=lambda photo: photo.id)
    if split:
        take_splits_from_folders(photos)
        splits = sorted({photo.split for photo in photos if photo.split})
        photos = [photo for photo in photos if photo.split == (split_name(split) or split.lower())]
        if not photos:
            raise UserError(f"{path} has no split '{split}'. It has: {some_names(splits)}. Check --split.")
    notes = listing.notes + tidy_captions(photos, path)
    if not any(photo.captions for photo in photos):
        return Listing(photos, notes=notes)
    notes += check_variety(photos, path, fields)
    for photo in photos:
        photo.captions = [caption for caption in photo.captions if caption]
    uncaptioned = [photo for photo in photos if not photo.captions]
    if len(uncaptioned) == len(photos):
        raise UserError(f"{path} has only empty captions. Is --reference-caption-field needed?")
    notes += note_on([photo.id for photo in uncaptioned], f"images of {path} have no caption and are left out")
    return Listing([photo for photo in photos if photo.captions], notes=notes, uncaptioned=uncaptioned)


def read_results(
    path: CaptionSource,
    photos: Sequence[Photo],
    *,
    source: str = "the references",
    ignored: Sequence[Photo] = (),
    id_field: str | None = None,
    caption_field: str | None = None,
    by_id: bool = False,
    subset: bool = False,
    common: bool = False,
) -> Results:
    """The file's caption for each of `photos`, which come from `source`.

    `subset` allows fewer images, and `common` allows others as well. The file may also have those of `ignored`.
    `by_id` says that the user named the field of the photos' ids, so that no other numbering is tried.
    """
    fields = Fields("results", id_field, caption_field)
    listing = read_caption_file(path, fields)
    notes = listing.notes + tidy_captions(listing.photos, path, generated=True)
    warnings = check_variety(listing.photos, path, fields)
    pairing = pair_with_images(listing.photos, [*photos, *ignored], str(path), source, by_id)
    given, foreign = pairing.captions, pairing.foreign
    if pairing.rule != "id":
        notes.append(f"the images of {path} are matched to {source} by {pairing.rule}.")
    several = [key for key, captions in given.items() if len(set(captions)) > 1]
    if several:
        raise UserError(
            f"{path} has several captions for {len(several):,} images ({examples(several)}). Keep one each."
        )
    repeats = sum(len(captions[1:]) for captions in given.values())
    if repeats:
        notes.append(f"{repeats:,} identical duplicates in {path} count once.")
    captions = {photo.id: (given[photo.id] or [""])[0] for photo in photos if photo.id in given}
    is_implausible = not captions or pairing.is_chance
    if is_implausible or (foreign and not common):
        mend = "Are both of the same split? To score only the images that both have, pass --common."
        if is_implausible or pairing.is_unrelated:
            mend = "They may be of another split, or numbered another way: see --id-field and --reference-id-field."
        raise UserError(
            f"{len(foreign):,} of the {len(listing.photos):,} images in {path} are not in {source} "
            f"({examples(foreign)}; the references have {examples(photo.id for photo in photos)}). {mend}"
        )
    notes += note_on(foreign, f"images of {path} are not in {source} and are left out")
    missing = [photo for photo in photos if photo.id not in captions]
    if missing:
        lack = f"{path} has no caption for {len(missing):,} of the {len(photos):,} images"
        if not (subset or common):
            splits = {photo.split for photo in photos if photo.id in captions}
            mend = "To score only those that it has, pass --subset."
            if len(splits) == 1 and splits.isdisjoint(photo.split for photo in missing):
                mend = f"It has the whole of one split: pass --split {splits.pop()}."
            raise UserError(f"{lack} ({examples(photo.id for photo in missing)}). {mend}")
        notes.append(f"{lack}, so {len(captions):,} are scored.")
    if pairing.is_unrelated:
        warnings.append(
            f"The captions of {path} fit their own images' references no better than other images'. "
            "Are the images numbered alike in both? See --id-field and --reference-id-field."
        )
    warnings += leftover_warnings(list(captions.values()), path)
    wordless = [key for key, caption in captions.items() if _is_an_id(caption)]
    if wordless:
        warnings.append(
            f"{len(wordless):,} captions of {path} hold no word, only a number or a file name ({examples(wordless)}). "
            "If another field has the captions, pass --caption-field."
        )
    return Results(captions, notes, warnings)


def _is_an_id(caption: str) -> bool:
    is_numbers = any(map(str.isdigit, caption)) and not has_letters(caption)
    return is_numbers or (is_image_name(caption) and " " not in caption)
