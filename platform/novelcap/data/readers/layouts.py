"""Where each kind of data set keeps its captions and its images."""

import posixpath
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from novelcap.config.schema import Paired
from novelcap.data.folders import has_images, image_files, is_image_name, splits_of_folders
from novelcap.data.readers.any_file import read_caption_file
from novelcap.data.readers.common import Listing, Photo, first_existing
from novelcap.data.readers.fields import Fields
from novelcap.data.readers.names import match_names
from novelcap.data.readers.sidecars import read_sidecars
from novelcap.data.splits import take_splits_from_folders
from novelcap.errors import UserError, examples
from novelcap.storage.paths import within
from novelcap.storage.places import place

_SET_CAPTIONS = "Set data.paired.captions."
_ABSOLUTE = re.compile(r"/|~|[A-Za-z]:/|\w+://")  # on any system, or a URL
_METADATA = ("metadata.jsonl", "metadata.csv", "metadata.parquet")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".json", ".jsonl")
_TABLES = (
    *("captions.csv", "captions.tsv", "captions.txt", "results.csv"),
    *("captions.xlsx", "captions.parquet", "captions.json", "captions.jsonl"),
)


def _fetch(name: str) -> str:
    return f"Set --data to the folder that holds it, or run `novelcap fetch {name}`."


def _read(settings: Paired, root: Path, name: str, folders: Sequence[str], split: str | None = None) -> Listing:
    """The file of captions `name`, whose photos are in one of `folders`. With a `split`, all belong to that."""
    listing = read_caption_file(within(root, name), Fields("job", settings.image_column, settings.caption_column))
    for photo in listing.photos:
        photo.split = split or photo.split
    return _in_folder(listing, root, folders)


def _given_or(setting: str | None, usual: Sequence[str]) -> Sequence[str]:
    return [setting] if setting else usual


def _photo_folder(settings: Paired, root: Path, folders: Sequence[str], what: str, mend: str) -> str:
    if not settings.needs_photos and not any(within(root, folder).exists() for folder in folders):
        return folders[0]
    return first_existing(root, folders, what, mend)


def _exists(root: Path, folder: str, name: str) -> bool:
    with suppress(OSError, UserError, RuntimeError):  # a path of another computer may be closed to us, or be a URL
        return within(root, posixpath.join(folder, name)).exists()
    return False


def _find_by_name(photos: Sequence[Photo], files: Sequence[str], home: Path) -> list[tuple[str, str]]:
    """Points each photo at the one of `files` that its name means. Returns those names, each with its file."""
    candidates = [Photo(file, file) for file in files]
    matched = match_names([photo.file for photo in photos], candidates, "the table", str(home)).photos
    moved = []
    for photo in photos:
        if photo.file in matched:
            written, photo.file = photo.file, matched[photo.file].file
            # The id seeds the split, which must not depend on how the table spells the name.
            photo.id = photo.file if photo.id == written else photo.id
            moved.append((written, photo.file))
    return moved


def _relocate(listing: Listing, root: Path, folder: str) -> None:
    """Finds by their file names the photos whose paths are those of another computer, or of another folder."""
    with_folders = [photo for photo in listing.photos if "/" in photo.file]
    # A file that is missing from a folder that is here is just missing.
    parents = {posixpath.dirname(photo.file) for photo in with_folders if _ABSOLUTE.match(photo.file)}
    foreign = {parent for parent in parents if not _exists(root, folder, parent)}
    lost = [photo for photo in with_folders if posixpath.dirname(photo.file) in foreign]
    relative = [photo for photo in with_folders if not _ABSOLUTE.match(photo.file)]
    if not any(_exists(root, folder, photo.file) for photo in relative[:: 1 + len(relative) // 100]):
        lost += relative
    if not lost:
        return
    home, names = within(root, folder), {posixpath.basename(photo.file) for photo in lost}
    lost_ids = {photo.id for photo in lost}
    others = (photo.file for photo in listing.photos if photo.id not in lost_ids)
    taken = {within(home, file) for file in others if posixpath.basename(file) in names}
    namesakes = (name for name in image_files(home) if posixpath.basename(name) in names)
    moved = _find_by_name(lost, [name for name in namesakes if within(home, name) not in taken], home)
    if moved:
        written, file = moved[0]
        listing.notes.append(
            f"{len(moved):,} paths lead to no file here, so the files of their names in {home} are read: "
            f"{file} for {written}."
        )


def _in_folder(listing: Listing, root: Path, folders: Sequence[str]) -> Listing:
    """Puts the images in whichever of `folders` has them, and finds those named without their suffix or subfolder."""
    sample = [photo.file for photo in listing.photos[:100]]
    folder = folders[0]
    if len(folders) > 1:
        folder = max(folders, key=lambda folder: sum(_exists(root, folder, name) for name in sample))
    bare = [photo for photo in listing.photos if not is_image_name(photo.file)]
    if len(bare) <= len(listing.photos) / 2:
        bare = [photo for photo in listing.photos if "/" not in photo.file]
    if bare and not any(_exists(root, folder, photo.file) for photo in bare[:100]):
        _find_by_name(bare, image_files(within(root, folder)), within(root, folder))
    _relocate(listing, root, folder)
    for photo in listing.photos:
        photo.file = posixpath.join(folder, photo.file)
    return listing


def _joined(parts: Sequence[Listing]) -> Listing:
    return Listing(
        [photo for part in parts for photo in part.photos], notes=[note for part in parts for note in part.notes]
    )


def _coco_part(settings: Paired, root: Path, part: str, year: int, split: str) -> Listing:
    name = first_existing(root, [f"annotations/captions_{part}{year}.json"], "COCO's captions", _fetch(f"coco{year}"))
    folders = [f"{parent}/{part}{year}" for parent in _given_or(settings.images, [".", "images"])]
    folder = _photo_folder(settings, root, folders, "COCO's images", _fetch(f"coco{year}"))
    return _read(settings, root, name, [folder], split)


def read_coco(settings: Paired, root: Path) -> Listing:
    if settings.captions:
        name = first_existing(root, [settings.captions], "the captions", "Check data.paired.captions.")
        return _read(settings, root, name, [settings.images or "."])
    years = [settings.year] if settings.year else [2014, 2017]
    names = {f"annotations/captions_train{year}.json": year for year in years}
    year = names[first_existing(root, names, "COCO's captions", _fetch(f"coco{years[0]}"))]
    return _joined(
        [_coco_part(settings, root, "train", year, "train"), _coco_part(settings, root, "val", year, "val+test")]
    )


def read_nocaps(settings: Paired, root: Path) -> Listing:
    """COCO 2017's pairs to train on, and nocaps' images to evaluate."""
    parts = [_coco_part(settings, within(root, "coco2017"), "train", 2017, "train")]
    for photo in parts[0].photos:
        # The two number their images alike, and nocaps' server needs its own ids unchanged.
        photo.id, photo.file = f"coco-{photo.id}", posixpath.join("coco2017", photo.file)
    for split, name in (("val", "nocaps_val_4500_captions.json"), ("test", "nocaps_test_image_info.json")):
        file = first_existing(root, [f"nocaps/{name}"], f"nocaps' {split} file", "Download it from nocaps.org.")
        parts.append(_read(settings, root, file, [f"nocaps/{split}"], split))
    listing = _joined(parts)
    listing.hidden_test = True
    return listing


def read_karpathy(settings: Paired, root: Path) -> Listing:
    names = _given_or(settings.captions, sorted(path.name for path in root.glob("dataset_*.json")))
    if len(names) > 1:
        raise UserError(f"{root} holds {' and '.join(names)}. Name one in data.paired.captions.")
    name = first_existing(root, names or ["dataset_*.json"], "Karpathy's file", _SET_CAPTIONS)
    return _read(settings, root, name, [settings.images or "."])


def read_flickr8k(settings: Paired, root: Path) -> Listing:
    names = _given_or(settings.captions, ["Flickr8k_text/Flickr8k.token.txt", "Flickr8k.token.txt"])
    tokens = first_existing(root, names, "Flickr8k's captions", _fetch("flickr8k"))
    # The original archive misspells its folder.
    folders = _given_or(settings.images, ["Flicker8k_Dataset", "Flickr8k_Dataset", "Images"])
    folder = _photo_folder(settings, root, folders, "Flickr8k's photos", _fetch("flickr8k"))
    listing = _read(settings, root, tokens, [folder])
    for split, name in {"train": "train", "val": "dev", "test": "test"}.items():
        listing.split_files[split] = within(root, tokens).with_name(f"Flickr_8k.{name}Images.txt")
    return listing


def read_flickr(settings: Paired, root: Path) -> Listing:
    tokens = first_existing(root, [settings.captions or "results_20130124.token"], "the token file", _SET_CAPTIONS)
    folders = _given_or(settings.images, ["flickr30k-images", "images", "."])
    folder = _photo_folder(settings, root, folders, "the photos", "Set data.paired.images.")
    return _read(settings, root, tokens, [folder])


def read_table(settings: Paired, root: Path) -> Listing:
    """One table, or else one for each split, or else a caption beside each photo."""
    folders = _given_or(settings.images, [".", "images", "Images", "flickr30k_images"])
    has_one = settings.captions or any(within(root, name).exists() for name in _TABLES)
    tables = {} if has_one else _split_tables(root)
    if not tables:
        beside = None if has_one else _beside(settings, root)
        if beside:
            return beside
        name = first_existing(root, _given_or(settings.captions, _TABLES), "the table of captions", _SET_CAPTIONS)
        return _read(settings, root, name, folders)
    parts = []
    for name, split in tables.items():
        # The same file name may recur in each split, so the split's own folder comes first.
        inner = (
            posixpath.normpath(f"{folder}/{sub}")
            for folder in folders
            for sub in place(within(root, folder)).subfolders()
        )
        places = [folder for folder, named in splits_of_folders(inner).items() if named == split] + list(folders)
        parts.append(_read(settings, root, name, places))
        for photo in parts[-1].photos:
            photo.id = posixpath.normpath(photo.file)
            # A training table may set some of its rows aside.
            photo.split = (photo.split or split) if split == "train" else split
    listing = _joined(parts)
    listing.notes.append(f"the splits are taken from the names of the tables {examples(tables, 6)}.")
    return listing


def _beside(settings: Paired, root: Path) -> Listing | None:
    folder = settings.images or "."
    listing = read_sidecars(root, folder, settings.caption_column)
    return _in_folder(listing, root, [folder]) if listing else None


def has_table(root: Path) -> bool:
    """Whether a table of a usual name is there. Parquet does not count, as it may hold the photos too."""
    names = [name for name in _TABLES if within(root, name).exists()] + list(_metadata_files(root).values())
    # A JSON or text file that is named after a split may be a mere list of shards.
    names += [name for name in _split_tables(root) if not name.endswith((".json", ".txt"))]
    return any(not name.endswith(".parquet") for name in names)


def _split_tables(root: Path) -> dict[str, str]:
    """The split of each table such as `train.csv` or `test/captions.csv`, if one is for training."""
    names = [name for name in place(root).names() if name.endswith(_TABLE_SUFFIXES)]
    inner = (f"{folder}/{name}" for folder in splits_of_folders(place(root).subfolders()) for name in _TABLES)
    splits = splits_of_folders([name for name in inner if within(root, name).exists()] or names)
    return splits if "train" in splits.values() else {}


def read_imagefolder(settings: Paired, root: Path) -> Listing:
    """Hugging Face's layout: a metadata file in each split's folder, or one for all in the root."""
    files = {".": settings.captions} if settings.captions else _metadata_files(root)
    if not files:
        beside = _beside(settings, root)
        if beside:
            return beside
        raise UserError(
            f"Cannot find {' or '.join(_METADATA)} in {root} or its folders, nor a .txt beside a photo, nor shards. "
            "Check data.paired.root."
        )
    splits = splits_of_folders(files)
    # A folder without a split's name may hold anything, so it is read only where no folder has one.
    chosen = list(splits) or (["."] if "." in files else list(files))
    if "." in files and splits and "train" not in splits.values():
        chosen.insert(0, ".")
    parts = []
    for folder in chosen:
        parts.append(_read(settings, root, files[folder], [folder]))
        if folder == "." and splits:
            take_splits_from_folders(parts[-1].photos)
        for photo in parts[-1].photos:
            photo.split = splits.get(folder, photo.split)
            if len(chosen) > 1:
                photo.id = f"{folder}/{photo.id}"
    listing = _joined(parts)
    unread = [name for folder, name in files.items() if folder not in chosen]
    if unread:
        listing.notes.append(f"{examples(unread)} in {root} is left out, since it names no split of its own.")
    used = {posixpath.normpath(photo.file).partition("/")[0] for photo in listing.photos}
    unused = [folder for folder in place(root).subfolders() if folder not in used and has_images(root / folder)]
    if unused:
        listing.notes.append(f"no caption is read for the images in {examples(unused, 8)}, so they are left out.")
    return listing


def _metadata_files(root: Path) -> dict[str, str]:
    """By folder. Those in `data/train` count too."""
    files = {}
    folders = [".", *place(root).subfolders()]
    for folder in folders:
        names = (posixpath.normpath(f"{folder}/{name}") for name in _METADATA)
        metadata = next((name for name in names if within(root, name).exists()), None)
        if metadata:
            files[folder] = metadata
        elif folder != "." and "/" not in folder:
            folders += [f"{folder}/{inner}" for inner in place(root / folder).subfolders()]
    return files


READERS: dict[str, Callable[[Paired, Path], Listing]] = {
    "flickr8k": read_flickr8k,
    "flickr": read_flickr,
    "coco": read_coco,
    "scenes": read_coco,
    "nocaps": read_nocaps,
    "karpathy": read_karpathy,
    "table": read_table,
    "imagefolder": read_imagefolder,
}
