"""What captions are scored against. This is the only place that tells one protocol from another."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from novelcap.data.dataset import Dataset
from novelcap.data.objects import PROTOCOLS, Matcher, NovelObject
from novelcap.data.readers.common import Photo
from novelcap.errors import UserError, nearest
from novelcap.evaluation.predictions import coco_id
from novelcap.storage.paths import within

QUALITY = ("repeated_phrases", "empty", "length", "vocabulary_size")
_DEFAULT_METRICS = ("f1", "novel", "accuracy", "repeats", "meteor", "cider", "rouge_l", "bleu", *QUALITY)
_NOCAPS_DOMAINS = ("in-domain", "near-domain", "out-domain")
_MAX_SUBSETS = 50


@dataclass(frozen=True)
class Benchmark:
    """Evaluation images with all that is known of them. Every list here is in the order of `photos`."""

    version: ClassVar[int] = 1  # raise it when the same data give other positives or subsets

    name: str
    photos: Sequence[Photo]
    objects: tuple[NovelObject, ...] = ()  # the novel objects
    classes: Sequence[int] | None = None  # where images have a class and no references: its index in `objects`
    subset_fields: tuple[str, ...] = ()
    root: Path | None = None  # the folder of the image files, if they are at hand

    def __len__(self) -> int:
        return len(self.photos)

    @cached_property
    def ids(self) -> list[str]:
        return [photo.id for photo in self.photos]

    @cached_property
    def references(self) -> list[list[str]]:
        """Each image's reference captions. The lists are empty where a benchmark has none, or hides them."""
        return [photo.captions for photo in self.photos]

    @cached_property
    def images(self) -> list[Path]:
        assert self.root, "A metric that reads the images must name them in `needs`."
        return [within(self.root, photo.file) for photo in self.photos]

    @cached_property
    def positives(self) -> list[set[int]]:
        """For each image, the indices of the novel objects that it shows."""
        if self.classes is not None:
            return [{label} for label in self.classes]
        matcher = Matcher([each.positive for each in self.objects])
        return [matcher(*captions) for captions in self.references]

    @cached_property
    def showing(self) -> dict[str, list[int]]:
        """For each novel object's name, the indices of the images that show it."""
        found: dict[str, list[int]] = {each.name: [] for each in self.objects}
        for index, present in enumerate(self.positives):
            for each in present:
                found[self.objects[each].name].append(index)
        return found

    @cached_property
    def subsets(self) -> dict[str, list[int]]:
        """For each named subset, the indices of its images."""
        found: dict[str, list[int]] = {}
        for field in self.subset_fields:
            prefix = f"{field}_" if len(self.subset_fields) > 1 else ""
            for index, photo in enumerate(self.photos):
                if photo.fields.get(field) not in (None, ""):
                    found.setdefault(f"{prefix}{photo.fields[field]}", []).append(index)
        names = sorted(found)
        return {safe: found[name] for name, safe in zip(names, safe_names(names), strict=True)}

    @property
    def offers(self) -> set[str]:
        """Which of the things that a metric may need are here."""
        present = {
            "references": any(self.references),
            "objects": bool(self.objects) and (self.classes is not None or any(self.references)),
            "classes": self.classes is not None,
            "images": self.root is not None,
        }
        return {name for name, there in present.items() if there}

    @property
    def default_metrics(self) -> tuple[str, ...]:
        """Those among them whose needs are not met are left out."""
        return _DEFAULT_METRICS

    @property
    def default_selection(self) -> list[str]:
        if self.classes is not None:
            return ["accuracy"]
        return ["f1_average", "cider"] if self.objects and self.name != "nocaps" else ["cider"]

    def take(self, indices: Sequence[int]) -> "Benchmark":
        """Some of the images, as a corpus of their own with no subsets."""
        classes = None if self.classes is None else [self.classes[index] for index in indices]
        return replace(self, photos=[self.photos[index] for index in indices], classes=classes, subset_fields=())

    def with_shown_objects(self) -> "Benchmark":
        """Without the novel objects that none of the images shows."""
        kept = [index for index, each in enumerate(self.objects) if self.showing[each.name]]
        renumbered = {old: new for new, old in enumerate(kept)}
        classes = None if self.classes is None else [renumbered[label] for label in self.classes]
        return replace(self, objects=tuple(self.objects[index] for index in kept), classes=classes)

    def leave_out(self, turn: int) -> tuple["Benchmark", list[str]]:
        """The benchmark without one reference of each image, and those references."""
        photos, left_out = [], []
        for photo in self.photos:
            others = list(photo.captions)
            left_out.append(others.pop(turn % len(others)))
            photos.append(replace(photo, captions=others))
        return replace(self, photos=photos), left_out

    @cached_property
    def digest(self) -> str:
        """Changes with the images' ids, the references, the objects' forms, the classes and the subsets."""
        forms = [(each.name, each.positive, each.mention) for each in self.objects]
        content = [self.version, self.ids, self.references, forms, self.classes, self.subsets]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:20]

    def as_coco(self) -> dict[str, Any]:
        """The images and their references in COCO's annotation format, which `score` and pycocoevalcap read."""
        images = [
            {field: photo.fields[field] for field in self.subset_fields if field in photo.fields}
            | {"id": coco_id(photo.id), "file_name": photo.file}
            for photo in self.photos
        ]
        pairs = [(photo.id, caption) for photo in self.photos for caption in photo.captions]
        annotations = [
            {"id": number, "image_id": coco_id(key), "caption": caption} for number, (key, caption) in enumerate(pairs)
        ]
        return {"info": {"description": self.name}, "licenses": [], "images": images, "annotations": annotations}


def split_benchmark(
    dataset: Dataset, split: str, rows: np.ndarray | None = None, subsets: Sequence[str] = ()
) -> Benchmark:
    """A split of a job's data, or only `rows` of it. `subsets` are fields of the images."""
    if rows is None:
        rows = dataset.evaluation_rows(split)
    photos = [dataset.photos[row] for row in rows]
    benchmark = Benchmark(
        dataset.protocol,
        photos,
        dataset.objects,
        classes=dataset.label_of(rows).tolist() if dataset.classes else None,
        subset_fields=_subset_fields(photos, subsets),
        root=(dataset.classes or dataset.captioned).root,
    )
    # Open Images has hundreds of names that no reference uses, and each would count as an F1 of 0.
    return benchmark.with_shown_objects() if benchmark.name == "nocaps" else benchmark


def file_benchmark(
    photos: Sequence[Photo], objects: tuple[NovelObject, ...], subsets: Sequence[str] = (), root: Path | None = None
) -> Benchmark:
    """The images of a file of references."""
    if objects:
        name = next((name for name, listed in PROTOCOLS.items() if listed == objects), "heldout-custom")
    else:
        name = "nocaps" if _has_nocaps_domains(photos) else "plain"
    return Benchmark(name, photos, objects, subset_fields=_subset_fields(photos, subsets), root=root)


def safe_names(names: Iterable[str]) -> list[str]:
    """Names as parts of a metric's name: what MLflow would refuse becomes `_`, and they stay distinct."""
    found: dict[str, None] = {}
    for name in names:
        safe = re.sub(r"[^\w.\- ]", "_", name if name.strip(".") else "_" * len(name))[:200]
        while safe in found:
            safe += "_"
        found[safe] = None
    return list(found)


def _has_nocaps_domains(photos: Sequence[Photo]) -> bool:
    return all(photo.fields.get("domain") in _NOCAPS_DOMAINS for photo in photos)


def _subset_fields(photos: Sequence[Photo], wanted: Sequence[str]) -> tuple[str, ...]:
    for field in wanted:
        values = {str(photo.fields[field]) for photo in photos if field in photo.fields}
        if not values:
            known = {name for photo in photos for name in photo.fields}
            raise UserError(f"No image has the field '{field}' to name subsets by. {nearest(field, known)}")
        if len(values) > _MAX_SUBSETS:
            raise UserError(
                f"The field '{field}' has {len(values):,} values, over the limit of {_MAX_SUBSETS} subsets. "
                "Choose a field that groups the images."
            )
    return tuple(dict.fromkeys(["domain", *wanted] if _has_nocaps_domains(photos) else wanted))
