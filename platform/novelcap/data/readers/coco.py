"""COCO's caption files, which nocaps and VizWiz follow, and Karpathy's dataset_*.json."""

from pathlib import Path
from typing import Any

from novelcap.data.caption_values import captions_in, is_flagged, unflagged
from novelcap.data.readers.common import Listing, Photo, field_of, image_id, list_of, other_fields, split_name
from novelcap.data.readers.fields import Fields
from novelcap.data.readers.records import flagged_note
from novelcap.errors import UserError


def _first(content: Any, name: str) -> dict[str, Any]:
    """The first record of one of the file's lists, or nothing."""
    records = content.get(name) if isinstance(content, dict) else None
    return records[0] if isinstance(records, list) and records and isinstance(records[0], dict) else {}


def is_karpathy(content: Any) -> bool:
    return {"filename", "sentences"} <= _first(content, "images").keys()


def is_coco(content: Any, fields: Fields) -> bool:
    image = _first(content, "images")
    if "id" not in image:
        return False
    if content.get("annotations"):
        return "image_id" in _first(content, "annotations")
    return not fields.caption_fields(list(image))  # a mere list of images


def coco_listing(content: dict[str, Any], path: Path, fields: Fields) -> Listing:
    # Scoring needs no image files, so it takes the loose lists of images that converters write.
    is_job = fields.purpose == "job"
    photos: dict[str, Photo] = {}
    for number, image in enumerate(list_of(content, "images", str(path)), 1):
        where = f"{path}, image {number}"
        key = image_id(field_of(image, ["id"], where), where)
        if is_job and key in photos:
            raise UserError(f"{where}: the id {key} is repeated.")
        file = field_of(image, ["file_name", "filename"] if is_job else ["file_name", "filename", "id"], where)
        others = other_fields(image, ("id", "file_name", "filename"))
        photos[key] = Photo(key, str(file), [], split_name(image.get("split")), others)
    annotations = list_of(content, "annotations", str(path)) if content.get("annotations") else []
    names = fields.caption_fields(list(annotations[0])) if annotations else [["caption"]]
    if not names:
        raise fields.lacking("caption", list(annotations[0]), f"{path}, annotation 1")
    flagged = 0
    for number, record in enumerate(annotations, 1):
        where = f"{path}, caption {number}"
        key = image_id(field_of(record, ["image_id"], where), where)
        if key not in photos:
            if is_job:
                raise UserError(f"{path}: a caption belongs to image {key}, which 'images' does not list.")
            photos[key] = Photo(key, key)
        if is_flagged(record):
            flagged += 1
        else:
            photos[key].captions += captions_in(field_of(record, names[0], where), where)
    return _with_named_ids(Listing(list(photos.values()), notes=flagged_note(flagged, path)), content, path, fields)


def karpathy_listing(content: dict[str, Any], path: Path, fields: Fields) -> Listing:
    photos, flagged = [], 0
    for number, image in enumerate(content["images"], 1):
        where = f"{path}, image {number}"
        name = field_of(image, ["filename"], where)
        split = split_name(image.get("split"))
        if not split and fields.purpose == "job":
            raise UserError(f"{where}: the split '{field_of(image, ['split'], where)}' is not train, val or test.")
        sentences, dropped = unflagged(list_of(image, "sentences", where), image)
        flagged += dropped
        photos.append(
            Photo(
                image_id(image.get("cocoid", name), where),
                f"{image['filepath']}/{name}" if image.get("filepath") else str(name),
                [caption for sentence in sentences for caption in captions_in(sentence, where)],
                split,
                other_fields(image, ("cocoid", "filename", "filepath")),
            )
        )
    return _with_named_ids(Listing(photos, notes=flagged_note(flagged, path)), content, path, fields)


def _with_named_ids(listing: Listing, content: dict[str, Any], path: Path, fields: Fields) -> Listing:
    """Results may know the images by another of their fields, such as Karpathy's `imgid`."""
    if not fields.image or fields.image == "image_id" or fields.purpose == "job":
        return listing
    if fields.image not in content["images"][0]:
        raise fields.lacking("image", list(content["images"][0]), f"{path}, image 1")
    for photo in listing.photos:
        name = photo.file if fields.image in ("file_name", "filename") else photo.fields.get(fields.image, photo.id)
        photo.id = image_id(name, str(path))
    return listing
