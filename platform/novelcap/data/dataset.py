"""A job's images, captions and novel objects, split as the protocol says."""

import hashlib
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from novelcap.config import smoke as smoke_sizes
from novelcap.config.schema import Data, Paired
from novelcap.data.classes import read_classes
from novelcap.data.copies import leaked_note, with_their_copies
from novelcap.data.markers import tidy_captions
from novelcap.data.objects import Matcher, NovelObject
from novelcap.data.protocols import BENCHMARKS, BenchmarkRules, benchmark_of_objects, choose_rules, novel_objects
from novelcap.data.readers.common import Listing, Photo
from novelcap.data.readers.layouts import READERS
from novelcap.data.splits import SPLITS, assign_splits
from novelcap.data.tokens import Tokenizer
from novelcap.errors import UserError
from novelcap.storage.identical import identical_files
from novelcap.storage.paths import within
from novelcap.storage.pickling import Sendable


@dataclass
class ImageSet:
    """Photos under one folder."""

    root: Path
    photos: list[Photo]
    notes: Sequence[str] = ()  # what was left out, and why
    written_by: str = ""  # the key of the stage that wrote the files, if they are in the cache

    def path(self, index: int) -> Path:
        return within(self.root, self.photos[index].file)


@dataclass
class Dataset(Sendable):
    """An image is known by its index: the captioned ones come first, then those of the class folders."""

    captioned: ImageSet
    objects: tuple[NovelObject, ...]
    classes: ImageSet | None = None
    labels: Sequence[int] = ()  # the object of each class image
    departures: list[str] = field(default_factory=list)  # why results are not comparable with published ones
    rules: BenchmarkRules = field(default_factory=BenchmarkRules)
    _digests: dict[str, str] = field(default_factory=dict)

    @cached_property
    def photos(self) -> list[Photo]:
        return self.captioned.photos + (self.classes.photos if self.classes else [])

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer([form for held_out in self.objects for form in held_out.forms])

    @property
    def protocol(self) -> str:
        return self.rules.name

    @property
    def published_counts(self) -> Mapping[str, int]:
        return self.rules.published_counts

    def path(self, image: int) -> Path:
        first = len(self.captioned.photos)
        return self.classes.path(image - first) if self.classes and image >= first else self.captioned.path(image)

    def captioned_indices(self, split: str) -> np.ndarray:
        return np.flatnonzero([photo.split == split for photo in self.captioned.photos])

    def class_indices(self, split: str) -> np.ndarray:
        in_split = [photo.split == split for photo in self.classes.photos] if self.classes else []
        return np.flatnonzero(in_split) + len(self.captioned.photos)

    def evaluation_indices(self, split: str) -> np.ndarray:
        return self.class_indices(split) if self.classes else self.captioned_indices(split)

    def label_of(self, images: np.ndarray) -> np.ndarray:
        return np.asarray(self.labels, dtype=np.int64)[images - len(self.captioned.photos)]

    @cached_property
    def removed_by(self) -> dict[int, set[int]]:
        """By captioned training image, the objects whose removal words its captions, or its copies', have."""
        matcher = Matcher([held_out.removal for held_out in self.objects])
        removed = {int(image): matcher(*self.photos[image].captions) for image in self.captioned_indices("train")}
        copied = [image for image in removed if self.photos[image].original]
        for indices in with_their_copies([self.photos[image] for image in copied]).values():
            copies = [copied[index] for index in indices]
            removed.update(dict.fromkeys(copies, set[int]().union(*(removed[image] for image in copies))))
        return removed

    @cached_property
    def paired_indices(self) -> np.ndarray:
        """The training images that keep their captions."""
        return np.array([image for image, objects in self.removed_by.items() if not objects], dtype=np.int64)

    def objects_in(self, split: str, images: np.ndarray | None = None) -> list[set[int]]:
        """The novel objects of each of the split's evaluation images, or of `images` among them."""
        images = self.evaluation_indices(split) if images is None else images
        if self.classes:
            return [{int(label)} for label in self.label_of(images)]
        matcher = Matcher([held_out.positive for held_out in self.objects])
        return [matcher(*self.photos[image].captions) for image in images]

    def digest(self, split: str) -> str:
        """Changes when the split's images, their order, captions or classes do. A caption's spacing does not count."""
        if split not in self._digests:
            labels = [self.labels[image - len(self.captioned.photos)] for image in self.class_indices(split)]
            content = hashlib.sha256(repr(labels).encode())
            for image, photo in enumerate(self.photos):
                if photo.split == split:
                    captions = [" ".join(caption.split()) for caption in photo.captions]
                    content.update(repr((image, photo.id, captions)).encode())
            self._digests[split] = content.hexdigest()[:20]
        return self._digests[split]


def read_captioned(settings: Paired, data_root: Path, listing: Listing | None = None) -> tuple[ImageSet, bool]:
    """The captioned images, and whether a seed made one of their splits. A `listing` stands in for the reader's."""
    root = within(data_root, settings.root)
    listing = listing or READERS[settings.kind](settings, root)
    listing.notes += tidy_captions(listing.photos, root)
    for photo in listing.photos:
        photo.file = posixpath.normpath(photo.file)
    photos, seeded = assign_splits(listing, settings, data_root)
    return ImageSet(root, photos, listing.notes), seeded


def load_dataset(settings: Data, data_root: Path, smoke: bool = False, listing: Listing | None = None) -> Dataset:
    rules = choose_rules(settings.benchmark or _implied_benchmark(settings, data_root), settings.benchmark_options)
    captioned, seeded = read_captioned(settings.paired, data_root, listing)
    if settings.classes:
        if rules.objects is not None:
            raise UserError(f"The benchmark {rules.name} decides the novel objects, so leave out data.classes.")
        classes = read_classes(settings.classes, data_root)
        images = ImageSet(within(data_root, settings.classes.root), classes.photos)
        captioned.notes = [*captioned.notes, *classes.notes]
        _leave_out_class_images(captioned, images)
        dataset = Dataset(captioned, tuple(classes.objects), images, classes.labels, classes.departures, rules)
    else:
        dataset = Dataset(captioned, novel_objects(rules, settings.held_out, data_root, captioned.photos), rules=rules)
    if smoke:
        return _few_images(dataset)
    if not settings.paired.folds:
        dataset.departures = rules.departures(captioned.photos, seeded) + dataset.departures
    if not len(dataset.paired_indices):
        raise UserError("Every training image names a novel object, so no pair is left to train on.")
    return dataset


def _implied_benchmark(settings: Data, data_root: Path) -> str:
    """The default of `data.benchmark`."""
    if settings.classes:
        return "imagenet"
    if settings.paired.kind in BENCHMARKS.built_in:
        return settings.paired.kind
    return benchmark_of_objects(settings.held_out, data_root)


def _leave_out_class_images(captioned: ImageSet, classes: ImageSet) -> None:
    """A captioned training image may be a copy of a class's validation or test image."""
    training = {_whole_name(captioned, photo): photo.file for photo in captioned.photos if photo.split == "train"}
    evaluated = {_whole_name(classes, photo): photo.file for photo in classes.photos if photo.split != "train"}
    leaked = {training[name]: evaluated[name] for name in sorted(training.keys() & evaluated.keys())}
    for names in identical_files(captioned.root, training | evaluated):
        kept = [evaluated[name] for name in names if name in evaluated]
        leaked |= {training[name]: kept[0] for name in names if kept and name in training}
    if leaked:
        captioned.photos = [photo for photo in captioned.photos if photo.file not in leaked]
        captioned.notes = [*captioned.notes, leaked_note(list(leaked.items()), "train", "the classes' val or test")]


def _whole_name(images: ImageSet, photo: Photo) -> str:
    return posixpath.join(str(images.root.absolute()), photo.file)


def _few_images(dataset: Dataset) -> Dataset:
    """Half with novel objects and half without, so that every branch of every stage runs."""
    matcher = Matcher([held_out.removal for held_out in dataset.objects])
    photos = []
    for split in SPLITS:
        groups: tuple[list[Photo], list[Photo]] = ([], [])
        for image in dataset.captioned_indices(split)[:2000]:
            groups[bool(matcher(*dataset.photos[image].captions))].append(dataset.photos[image])
        novel = groups[1][: smoke_sizes.IMAGES[split] // 2]
        photos += novel + groups[0][: smoke_sizes.IMAGES[split] - len(novel)]
    few = Dataset(ImageSet(dataset.captioned.root, photos), dataset.objects, rules=dataset.rules)
    few.departures = ["a smoke run on a few images"]
    if dataset.classes:
        kept: dict[tuple[int, str | None], Photo] = {}
        for photo, label in zip(dataset.classes.photos, dataset.labels, strict=True):
            if label < smoke_sizes.CLASSES:
                kept.setdefault((label, photo.split), photo)
        few.classes, few.labels = ImageSet(dataset.classes.root, list(kept.values())), [label for label, _ in kept]
    return few
