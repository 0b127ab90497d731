"""Counts per split and per object, which show a wrong split before any time is spent on it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from novelcap.data.dataset import Dataset
from novelcap.errors import UserError, examples


@dataclass(frozen=True)
class Census:
    """How many images each split has, in all and for each object."""

    totals: dict[str, int]
    published: dict[str, int]  # the same totals on the protocol's full data, where known
    per_object: dict[str, dict[str, int]]  # name to images in train, val and test
    forms: dict[str, tuple[str, ...]]  # name to the words that stand for it
    holds_out: bool  # whether each object was chosen to be learnt and measured, unlike nocaps' open list

    @classmethod
    def of(cls, dataset: Dataset) -> "Census":
        shown = {split: dataset.objects_in(split) for split in ("val", "test")}
        totals = {"training images": len(dataset.removed_by), "paired training images": len(dataset.paired_indices)}
        if dataset.classes or not dataset.rules.holds_out:
            shown["train"] = dataset.objects_in("train")
        else:
            shown["train"] = list(dataset.removed_by.values())
        if dataset.classes:
            totals["class training images"] = len(shown["train"])
        for split in ("val", "test"):
            totals[f"{split} images"] = len(shown[split])
            if dataset.objects:
                totals[f"{split} positives"] = sum(map(bool, shown[split]))
        counts = {split: Counter(chain.from_iterable(images)) for split, images in shown.items()}
        per_object = {
            novel.name: {split: counts[split][index] for split in ("train", "val", "test")}
            for index, novel in enumerate(dataset.objects)
        }
        forms = {novel.name: novel.forms for novel in dataset.objects}
        return cls(totals, dict(dataset.published_counts), per_object, forms, dataset.rules.holds_out)

    def lacking(self, split: str) -> list[str]:
        return [name for name, counts in self.per_object.items() if not counts[split]]

    def refuse_unusable_objects(self, splits: Sequence[str] = ("train", "test")) -> None:
        for split in splits:
            why = "no detector can learn it" if split == "train" else "its F1 cannot be measured"
            names = self.lacking(split)
            if self.holds_out and names:
                raise UserError(
                    f"No {split} image has {examples(map(repr, names), 8)}, so {why}. "
                    "Check the spelling in data.held_out, add its other forms, or leave it out."
                )
