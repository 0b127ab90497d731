"""Hallucination: how often captions name an object that is not in the picture."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from novelcap.config.schema.evaluation import ObjectLabels
from novelcap.errors import UserError, examples
from novelcap.evaluation.coco_objects import ObjectFinder, read_labels
from novelcap.evaluation.counting import percent
from novelcap.evaluation.metric import OfCounts
from novelcap.storage.paths import within

SYNONYMS = "chair/synonyms.txt"


class _Hallucination(OfCounts):
    higher_is_better = False
    independent = True
    as_published: ClassVar[bool] = False

    @cached_property
    def finder(self) -> ObjectFinder:
        path = within(self.data_root, SYNONYMS)
        if not path.is_file():
            raise UserError(f"{self.name} needs CHAIR's synonyms, {path}. Run `novelcap fetch chair`, or check --data.")
        return ObjectFinder(path, self.as_published)

    def labels(self) -> list[set[str]]:
        """The classes that each image is known to show, whatever its references say."""
        return [set() for _ in self.benchmark.photos]

    def statistics(self, captions: Sequence[str]) -> np.ndarray:
        """For each caption: 1, whether it has a false mention, how many it has, and how many mentions in all."""
        rows = []
        for mentions, shown in zip(map(self.finder, captions), self._shown, strict=True):
            false = sum(name not in shown for name in mentions)
            rows.append((1, false > 0, false, len(mentions)))
        return np.array(rows, dtype=np.float64)

    def inputs(self) -> Any:
        return {"synonyms": self.finder.class_of, "labels": [sorted(names) for names in self.labels()]}

    @cached_property
    def _shown(self) -> list[set[str]]:
        return [
            labels.union(*map(self.finder, references))
            for labels, references in zip(self.labels(), self.benchmark.references, strict=True)
        ]


class Chair(_Hallucination):
    """The share of captions with a false mention, and the share of mentions that are false, as published."""

    name = "chair"
    parts: ClassVar = {"chair_s": "CHAIRs", "chair_i": "CHAIRi"}
    settings_class = ObjectLabels
    as_published = True

    def labels(self) -> list[set[str]]:
        if not self.settings.objects_in_images:
            raise UserError(
                "CHAIR needs the objects in each image: give COCO's instances file as --objects-in-images, or in a job "
                "as evaluate.objects_in_images. Without such labels, use the metric unsupported_objects."
            )
        path, class_of = within(self.data_root, self.settings.objects_in_images), self.finder.class_of
        listed = [
            {name.lower().replace("_", " ") for name in names} for names in read_labels(path, self.benchmark.photos)
        ]
        labels = [{class_of[name] for name in names if name in class_of} for names in listed]
        if any(listed) and not any(labels):
            raise UserError(f"{path} names none of COCO's classes. It has {examples(sorted(set().union(*listed)))}.")
        return labels

    def notes(self) -> list[str]:
        if "references" in self.benchmark.offers:
            return []
        return [
            f"Published CHAIR also accepts what references name, so {self.name} is higher unless the labels hold that."
        ]

    def per_image(self, statistics: np.ndarray) -> dict[str, np.ndarray]:
        captions, with_false, false, mentions = statistics.T
        return dict(zip(self.parts, (percent(with_false, captions), percent(false, mentions)), strict=True))


class FixedChair(Chair):
    """CHAIR that also finds "bus", and the few other names that the original misses."""

    name = "chair_fixed"
    parts: ClassVar = {"chair_s_fixed": "CHAIRs fixed", "chair_i_fixed": "CHAIRi fixed"}
    as_published = False


class UnsupportedObjects(_Hallucination):
    """The share of captions that name an object which no reference does. References omit much, so it is not CHAIR."""

    name, title = "unsupported_objects", "Unsupported objects"
    needs = ("references",)

    def per_image(self, statistics: np.ndarray) -> dict[str, np.ndarray]:
        return {self.name: percent(statistics[:, 1], statistics[:, 0])}
