"""COCO's caption files, and Karpathy's dataset_*.json."""

from pathlib import Path
from typing import Any

from novelcap.config.schema import Paired
from novelcap.data.readers.common import Listing, Photo, clean, field_of, first_existing, image_id, list_of, split_name
from novelcap.errors import UserError
from novelcap.storage.paths import within
from novelcap.storage.text_files import read_json_or_lines

FETCH = "Set --data to the folder that holds it, or run `novelcap fetch coco2014`."


def read_coco(settings: Paired, root: Path) -> Listing:
    if settings.captions:
        name = first_existing(root, [settings.captions], "the captions", "Check data.paired.captions.")
        return Listing(_photos(within(root, name), settings.images or "."))
    years = [settings.year] if settings.year else [2014, 2017]
    train = first_existing(root, (f"annotations/captions_train{year}.json" for year in years), "COCO's captions", FETCH)
    year = train[-9:-5]
    photos = []
    for part in ("train", "val"):
        name = first_existing(root, [f"annotations/captions_{part}{year}.json"], "COCO's captions", FETCH)
        parents = [settings.images] if settings.images else [".", "images"]
        folder = first_existing(root, (f"{parent}/{part}{year}" for parent in parents), "COCO's images", FETCH)
        found = _photos(within(root, name), folder)
        for photo in found:
            photo.split = "train" if part == "train" else "val+test"
        photos += found
    return Listing(photos)


def _photos(path: Path, folder: str) -> list[Photo]:
    content = read_json_or_lines(path)
    photos: dict[str, Photo] = {}
    for number, image in enumerate(list_of(content, "images", str(path)), 1):
        place = f"{path}, image {number}"
        key = image_id(field_of(image, ["id"], place), place)
        if key in photos:
            raise UserError(f"{place}: the id {key} is repeated.")
        others = {name: value for name, value in image.items() if name not in ("id", "file_name")}
        photos[key] = Photo(key, f"{folder}/{field_of(image, ['file_name'], place)}", fields=others)
    for key, captions in captions_by_image(list_of(content, "annotations", str(path)), path).items():
        if key not in photos:
            raise UserError(f"{path}: a caption belongs to image {key}, which 'images' does not list.")
        photos[key].captions = captions
    return list(photos.values())


def captions_by_image(records: list[Any], path: Path | str) -> dict[str, list[str]]:
    captions: dict[str, list[str]] = {}
    for number, record in enumerate(records, 1):
        place = f"{path}, caption {number}"
        key = image_id(field_of(record, ["image_id"], place), place)
        captions.setdefault(key, []).append(clean(field_of(record, ["caption"], place), place))
    return captions


def read_karpathy(settings: Paired, root: Path) -> Listing:
    found = [settings.captions] if settings.captions else sorted(path.name for path in root.glob("dataset_*.json"))
    if len(found) > 1:
        raise UserError(f"{root} holds {' and '.join(found)}. Name one in data.paired.captions.")
    path = within(
        root, first_existing(root, found or ["dataset_*.json"], "Karpathy's file", "Set data.paired.captions.")
    )
    photos = []
    for number, image in enumerate(list_of(read_json_or_lines(path), "images", str(path)), 1):
        place = f"{path}, image {number}"
        name, split = field_of(image, ["filename"], place), field_of(image, ["split"], place)
        if split == "restval" and not settings.restval:
            continue
        photos.append(
            Photo(
                image_id(image.get("cocoid", name), place),
                f"{settings.images or '.'}/{image.get('filepath', '.')}/{name}",
                [clean(field_of(sentence, ["raw"], place), place) for sentence in list_of(image, "sentences", place)],
                "train" if split == "restval" else split_name(split, place),
            )
        )
    return Listing(photos, own_splits=True)
