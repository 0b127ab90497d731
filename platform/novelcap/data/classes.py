"""The novel objects of the ImageNet protocol: classes of images, each split into train, val and test."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from novelcap.config.schema import Classes
from novelcap.data.class_folders import ClassFolders, class_names, find_class_folders
from novelcap.data.class_lists import ListedImage, class_object, read_class_list, read_image_list
from novelcap.data.copies import mark_copies, with_their_copies, without_leaked_copies
from novelcap.data.objects import NovelObject, check_objects
from novelcap.data.readers.common import Photo, repeated
from novelcap.data.sources import SOURCES
from novelcap.data.splits import stable_order
from novelcap.errors import UserError, examples
from novelcap.storage.paths import within

MIN_IMAGES = 3  # to train, validate and test


@dataclass
class ClassImages:
    """The classes, their photos with splits, and each photo's class."""

    objects: list[NovelObject] = field(default_factory=list)
    photos: list[Photo] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    departures: list[str] = field(default_factory=list)

    def add(self, novel: NovelObject, photos: Sequence[Photo]) -> None:
        self.labels += [len(self.objects)] * len(photos)
        self.objects.append(novel)
        self.photos += photos


def read_classes(settings: Classes, data_root: Path) -> ClassImages:
    folders = find_class_folders(settings, data_root)
    classes = (_from_image_lists if settings.splits else _from_folders)(folders, settings, data_root)
    classes.notes += folders.notes
    _leave_out_copies(classes)
    return classes


def _leave_out_copies(classes: ClassImages) -> None:
    """Those that lists put in two splits, or that are filed under two classes."""
    label_of = {photo.id: label for photo, label in zip(classes.photos, classes.labels, strict=True)}
    classes.photos = without_leaked_copies(classes.photos, classes.notes)
    classes.labels = [label_of[photo.id] for photo in classes.photos]
    remaining = {(label_of[photo.id], photo.split) for photo in classes.photos}
    for label, novel in enumerate(classes.objects):
        for split in ("train", "val"):
            if (label, split) not in remaining:
                raise UserError(
                    f"Every {split} image of the class '{novel.name}' is a copy of an image of another split. "
                    "Add other images, or leave the class out."
                )


def _shuffled(photos: Sequence[Photo], prefix: str = "") -> list[list[Photo]]:
    """A class's photos in a stable order, with the copies of one photo in one list. `prefix` of an id has no say."""
    groups = [[photos[index] for index in indices] for indices in with_their_copies(photos).values()]
    return [groups[index] for index in stable_order([group[0].id.removeprefix(prefix) for group in groups])]


def _move(groups: Sequence[list[Photo]], split: str) -> None:
    for group in groups:
        for photo in group:
            photo.split = split


def _photo(folders: ClassFolders, folder: str, name: str, split: str) -> Photo:
    return Photo(f"{folder}/{name}", f"{folders.paths[folder]}/{name}".removeprefix("./"), [], split)


def _share(count: int, share: float, keep: int) -> int:
    """At least one of `count`, but so that `keep` remain."""
    return min(count - keep, max(1, round(count * share)))


def _from_folders(folders: ClassFolders, settings: Classes, data_root: Path) -> ClassImages:
    available = class_names(folders, settings, data_root)
    chosen = {folder: names[:1] for folder, names in available.items()}
    if settings.list:
        chosen = read_class_list(within(data_root, settings.list), available)
    objects = list(map(class_object, chosen.values()))
    check_objects(objects, f"{settings.list or folders.root} (`novelcap classes` builds a list without clashes)")
    classes = ClassImages()
    by_folder = {
        folder: [_photo(folders, folder, name, "train") for name in folders.files(folder)] for folder in chosen
    }
    mark_copies([photo for photos in by_folder.values() for photo in photos], folders.root)
    for (folder, photos), novel in zip(by_folder.items(), objects, strict=True):
        order = _shuffled(photos, prefix=f"{folder}/")
        if len(order) < MIN_IMAGES:
            raise UserError(
                f"{within(folders.root, folders.paths[folder])} has {len(order)} distinct images; a class needs "
                f"{MIN_IMAGES}, to train, validate and test. `novelcap classes` builds a list without it."
            )
        tests = _share(len(order), settings.test_share, keep=2)
        vals = _share(len(order) - tests, settings.val_share, keep=1)
        _move(order[:tests], "test")
        _move(order[tests : tests + vals], "val")
        classes.add(novel, photos)
    return classes


def _from_image_lists(folders: ClassFolders, settings: Classes, data_root: Path) -> ClassImages:
    """The lists' classes and split. Without a val list, a share of each class's training images validates."""
    lists = {split: read_image_list(within(data_root, name)) for split, name in settings.splits.items()}
    listed = [(split, image) for split, images in lists.items() for image in images]
    twice = repeated(image.file for _, image in listed)
    if twice:
        raise UserError(f"data.classes.splits lists {len(twice):,} images twice ({examples(twice)}). Keep one.")
    words = _listed_words([image for _, image in listed], folders, settings, data_root)
    by_class: dict[str, list[Photo]] = {word: [] for word in sorted(set(words.values()))}
    on_disk: dict[str, dict[str, str]] = {}
    absent = []
    for split, image in listed:
        folder = image.wordnet_id if image.wordnet_id in folders.paths else image.folder
        if folder not in on_disk:
            files = folders.files(folder) if folder in folders.paths else []
            on_disk[folder] = {name.rpartition("/")[2].lower(): name for name in files}
        name = on_disk[folder].get(image.file.lower())
        if name:
            by_class[words[image.wordnet_id]].append(_photo(folders, folder, name, split))
        else:
            absent.append(image.file)
    if not _are_nocs_lists(settings):
        mark_copies([photo for photos in by_class.values() for photo in photos], folders.root)
    classes, incomplete = ClassImages(), []
    for word, photos in by_class.items():
        photos.sort(key=lambda photo: photo.id)
        tested = {photo.original for photo in photos if photo.split == "test" and photo.original}
        training = _shuffled([photo for photo in photos if photo.split == "train" and photo.original not in tested])
        if "val" not in lists and len(training) > 1:
            _move(training[: _share(len(training), settings.val_share, keep=1)], "val")
        if {photo.split for photo in photos} == {"train", "val", "test"}:
            # The lists decide the classes, so a plural that is another class's name goes to that class.
            others = [form for form in class_object([word]).forms if form not in by_class]
            classes.add(NovelObject.of(word, others), photos)
        else:
            incomplete.append(word)
    if not classes.objects:
        raise UserError(
            f"{folders.root} has too few of the images in data.classes.splits for any class "
            f"({len(absent):,} of {len(listed):,} are missing: {examples(absent)}). Check data.classes.root."
        )
    check_objects(classes.objects, "data.classes.splits")
    if "val" not in lists:
        classes.notes.append("the image lists have no val split, so it is drawn from each class's training images.")
    if absent:
        classes.departures.append(f"{len(absent):,} listed images are not in {folders.root} ({examples(absent)})")
    if incomplete:
        classes.departures.append(f"{len(incomplete):,} listed classes lack images in a split ({examples(incomplete)})")
    return classes


def _are_nocs_lists(settings: Classes) -> bool:
    """Those stay as they were published."""
    names = {name.rpartition("/")[2] for name in settings.splits.values()}
    return names == {download.name for download in SOURCES["noc-lists"].downloads}


def _listed_words(
    images: Sequence[ListedImage], folders: ClassFolders, settings: Classes, data_root: Path
) -> dict[str, str]:
    """Each WordNet id's name: the lists' own word for it, or else the mapping's."""
    words: dict[str, str] = {}
    for image in images:
        if image.word and words.setdefault(image.wordnet_id, image.word) != image.word:
            raise UserError(
                f"data.classes.splits calls {image.wordnet_id} both '{words[image.wordnet_id]}' and '{image.word}'. "
                "Give each image its class's name as its folder or label."
            )
    unnamed = {image.wordnet_id for image in images} - words.keys()
    names = class_names(folders, settings, data_root) if unnamed else {}
    return words | {synset: names.get(synset, [synset])[0] for synset in unnamed}
