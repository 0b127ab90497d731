"""What captions are scored against: some images with their references, under a benchmark's rules."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from novelcap.data.objects import Matcher, NovelObject
from novelcap.data.protocols import BENCHMARKS, BenchmarkRules
from novelcap.data.readers.common import Photo
from novelcap.errors import UserError, nearest
from novelcap.evaluation.predictions import coco_id
from novelcap.storage.paths import within

_MAX_SUBSETS = 50


@dataclass(frozen=True)
class Benchmark:
    """Evaluation images with all that is known of them. Every list here is in the order of `photos`."""

    name: str
    photos: Sequence[Photo]
    objects: tuple[NovelObject, ...] = ()  # the novel objects
    classes: Sequence[int] | None = None  # where images have a class and no references: its index in `objects`
    subset_fields: tuple[str, ...] = ()
    root: Path | None = None  # the folder of the image files, if they are at hand
    rules: BenchmarkRules = field(default_factory=BenchmarkRules)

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
        matcher = Matcher([novel.positive for novel in self.objects])
        return [matcher(*captions) for captions in self.references]

    @cached_property
    def mention_matcher(self) -> Matcher:
        """Finds the novel objects that a scored caption names."""
        return Matcher([novel.mention for novel in self.objects], self.rules.mention_words)

    @cached_property
    def showing(self) -> dict[str, list[int]]:
        """For each novel object's name, the indices of the images that show it."""
        images: dict[str, list[int]] = {novel.name: [] for novel in self.objects}
        for image, shown in enumerate(self.positives):
            for index in shown:
                images[self.objects[index].name].append(image)
        return images

    @cached_property
    def subsets(self) -> dict[str, list[int]]:
        """For each named subset, the indices of its images."""
        images: dict[str, list[int]] = {}
        for name in self.subset_fields:
            prefix = f"{name}_" if len(self.subset_fields) > 1 else ""
            for image, photo in enumerate(self.photos):
                if photo.fields.get(name) not in (None, ""):
                    images.setdefault(f"{prefix}{photo.fields[name]}", []).append(image)
        names = sorted(images)
        return {safe: images[name] for name, safe in zip(names, safe_names(names), strict=True)}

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
    def default_selection(self) -> Sequence[str]:
        return self.rules.selection or (["f1_average", "cider"] if self.objects else ["cider"])

    def ready_to_score(self, subsets: Sequence[str]) -> "Benchmark":
        """With the objects and the subsets that its rules score. `subsets` are more fields to name subsets by."""
        recognized = [name for rules in BENCHMARKS.built_in.values() for name in rules.recognized_subsets(self.photos)]
        wanted = [*self.rules.subsets, *subsets]
        for name in wanted:
            _check_subset_field(self.photos, name)
        benchmark = replace(self, subset_fields=tuple(dict.fromkeys(recognized + wanted)))
        # An open list, as of Open Images, has hundreds of names that no reference uses. Each would be an F1 of 0.
        return benchmark if self.rules.holds_out else benchmark.with_shown_objects()

    def take(self, indices: Sequence[int]) -> "Benchmark":
        """Some of the images, as a corpus of their own with no subsets."""
        classes = None if self.classes is None else [self.classes[index] for index in indices]
        return replace(self, photos=[self.photos[index] for index in indices], classes=classes, subset_fields=())

    def with_shown_objects(self) -> "Benchmark":
        """Without the novel objects that none of the images shows."""
        kept = [index for index, novel in enumerate(self.objects) if self.showing[novel.name]]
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
        forms = [(novel.name, novel.positive, novel.mention) for novel in self.objects]
        content = [self.rules.version, self.ids, self.references, forms, self.classes, self.subsets]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:20]

    def as_coco(self) -> dict[str, Any]:
        """The images and their references in COCO's annotation format, which `score` and pycocoevalcap read."""
        images = [
            {name: photo.fields[name] for name in self.subset_fields if name in photo.fields}
            | {"id": coco_id(photo.id), "file_name": photo.file}
            for photo in self.photos
        ]
        pairs = [(photo.id, caption) for photo in self.photos for caption in photo.captions]
        annotations = [
            {"id": number, "image_id": coco_id(key), "caption": caption} for number, (key, caption) in enumerate(pairs)
        ]
        return {"info": {"description": self.name}, "licenses": [], "images": images, "annotations": annotations}


def safe_names(names: Iterable[str]) -> list[str]:
    """Names as parts of a metric's name: what MLflow would refuse becomes `_`, and they stay distinct."""
    taken: dict[str, None] = {}
    for name in names:
        safe = re.sub(r"[^\w.\- ]", "_", name if name.strip(".") else "_" * len(name))[:200]
        while safe in taken:
            safe += "_"
        taken[safe] = None
    return list(taken)


def _check_subset_field(photos: Sequence[Photo], name: str) -> None:
    values = {str(photo.fields[name]) for photo in photos if name in photo.fields}
    if not values:
        known = {other for photo in photos for other in photo.fields}
        raise UserError(f"No image has the field '{name}' to name subsets by. {nearest(name, known)}")
    if len(values) > _MAX_SUBSETS:
        raise UserError(
            f"The field '{name}' has {len(values):,} values, over the limit of {_MAX_SUBSETS} subsets. "
            "Choose a field that groups the images."
        )
