"""Reference captions and results from anyone's files, matched by image."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from novelcap.data.readers.coco import captions_by_image
from novelcap.data.readers.common import Listing, Photo, image_id, list_of
from novelcap.errors import UserError, examples
from novelcap.storage.text_files import read_json_or_lines


@dataclass
class Results:
    """One caption for each image to score, under the references' ids and in their order."""

    captions: dict[str, str]
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_references(
    path: Path, *, split: str | None = None, id_field: str | None = None, caption_field: str | None = None
) -> Listing:
    """The images of a file of references, sorted by id. In a mere list of images, none has a caption."""
    content = read_json_or_lines(path)
    photos = {}
    if isinstance(content, dict) and "caption" not in content:
        for image in content.get("images", []):
            key = image_id(image["id"], str(path))
            photos[key] = Photo(key, image.get("file_name", key), fields=image)
        content = content.get("annotations", []) if photos else list_of(content, "annotations", str(path))
    for key, captions in captions_by_image(content if isinstance(content, list) else [content], path).items():
        photos.setdefault(key, Photo(key, key)).captions = [caption for caption in captions if caption]
    return Listing([photos[key] for key in sorted(photos)])


def read_results(
    path: Path,
    photos: Sequence[Photo],
    *,
    source: str = "the references",
    id_field: str | None = None,
    caption_field: str | None = None,
    subset: bool = False,
    common: bool = False,
) -> Results:
    """The file's caption for each of `photos`. `subset` allows fewer images, and `common` also allows others."""
    results = captions_by_image(read_json_or_lines(path), path)
    if repeated := [key for key, captions in results.items() if len(set(captions)) > 1]:
        raise UserError(f"{path} has several captions for {len(repeated):,} images ({examples(repeated)}).")
    known = {photo.id for photo in photos}
    if not common and (foreign := [key for key in results if key not in known]):
        raise UserError(f"{len(foreign):,} images in {path} are not in {source} ({examples(foreign)}).")
    if not (subset or common) and (missing := [key for key in known if key not in results]):
        raise UserError(f"{path} has no caption for {len(missing):,} images ({examples(missing)}). Pass --subset.")
    return Results({photo.id: results[photo.id][0] for photo in photos if photo.id in results})
