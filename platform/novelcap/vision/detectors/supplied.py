"""Someone else's detections, from the files that `detector.scores` names.

A word's score in an image is the best of the detections whose labels stand for it, and 0 if there is none. It scores
only the job's own images, so a row that uses it saves no model for other photos.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from novelcap.config import schema
from novelcap.config.schema.vision import Detections
from novelcap.data.dataset import Dataset
from novelcap.data.folders import is_image_name
from novelcap.data.readers.common import Photo, image_id
from novelcap.errors import UserError, examples
from novelcap.storage.paths import within
from novelcap.vision.detection_files import Scores, read_detections
from novelcap.vision.detectors.contract import Detector, DetectorSetup, JobData, Material
from novelcap.vision.label_words import LabelWords, Names, named, names_in_json, read_label_names

_LISTED = 2000  # more than Open Images or LVIS has labels


class Supplied(Detector):
    name = "supplied"
    settings_class = Detections
    track = "open"
    reads = ("rows",)
    scores: Tensor  # (the data set's images, words)

    def __init__(self, setup: DetectorSetup) -> None:
        super().__init__(setup)
        self.register_buffer("scores", torch.zeros(setup.details["images"], len(self.words), dtype=torch.float16))

    def forward(self, rows: Tensor) -> Tensor:
        return self.scores[rows]

    @classmethod
    def chosen_by(cls, section: schema.Detector) -> bool:
        return section.scores is not None

    @classmethod
    def data_files(cls, settings: Detections) -> list[str]:
        return [*settings.files, *filter(None, [settings.labels])]

    @classmethod
    def choose_words(cls, settings: Detections, data: JobData) -> list[str]:
        return MatchedDetections(settings, data).words

    @classmethod
    def notes(cls, settings: Detections, data: JobData) -> list[str]:
        return MatchedDetections(settings, data).notes

    @classmethod
    def prepared(cls, setup: DetectorSetup, material: Material) -> Self:
        scores = MatchedDetections(setup.settings, material.data).scores()
        detector = cls(replace(setup, details={"images": len(scores)}))
        detector.scores.copy_(torch.from_numpy(scores))
        return detector


class _File(NamedTuple):
    scores: Scores
    names: Names
    notes: list[str]


@lru_cache(maxsize=2)
def _read(paths: tuple[Path, ...], labels: Path | None, contents: tuple[str, ...]) -> list[_File]:
    """Once for all rows, seeds and trials. `contents` are the files' digests, so that a changed one is read again."""
    given_names = read_label_names(labels) if labels else {}
    files = []
    for path in paths:
        scores, categories = read_detections(path)
        used = {label for detected in scores.values() for label in detected}
        names, notes = named(used, names_in_json(categories, path) or given_names, path)
        files.append(_File(scores, names, notes))
    return files


class MatchedDetections:
    """The files' images matched with the job's, and their labels with its words. Refuses files that do not fit."""

    def __init__(self, settings: Detections, data: JobData) -> None:
        self.dataset, self.source = data.image_words.dataset, examples(settings.files)
        paths = tuple(within(data.root, name) for name in settings.files)
        labels = within(data.root, settings.labels) if settings.labels else None
        self.files = _read(paths, labels, tuple(data.contents.values()))
        self.notes = [note for file in self.files for note in file.notes]
        self.rows = [_rows_of(file.scores, self.dataset) for file in self.files]
        self._check_images(data.splits)
        self.words_of = self._match_labels(LabelWords(data, settings.label_words))
        detected = {word for words in self.words_of.values() for word in words}
        self.words = sorted(detected.union(data.image_words.novel))
        unlabelled = [novel.name for novel in self.dataset.objects if detected.isdisjoint(novel.tokens)]
        if unlabelled:
            self.notes.append(
                f"No label in {self.source} stands for the novel objects {examples(unlabelled, _LISTED)}, so they "
                "score 0 in every image. If one should, say so in detector.label_words."
            )
        self.notes.append(f"{self.source} covers only this job's images, so its rows save no model for other photos.")

    def scores(self) -> np.ndarray:
        """(the data set's images, words)."""
        column_of = {word: column for column, word in enumerate(self.words)}
        table = np.zeros((len(self.dataset.photos), len(self.words)), np.float16)
        for file, rows in zip(self.files, self.rows, strict=True):
            words_of = {label: self.words_of[tuple(names)] for label, names in file.names.items()}
            for image, row in rows.items():
                for label, score in file.scores[image].items():
                    for word in words_of[label]:
                        table[row, column_of[word]] = max(score, table[row, column_of[word]])
        return table

    def _match_labels(self, finder: LabelWords) -> dict[tuple[str, ...], list[str]]:
        """The words for each label, by its names."""
        labels = sorted({tuple(names) for file in self.files for names in file.names.values()})
        finder.refuse_unused(labels)
        words_of, shortened, unmapped = {}, [], []
        for names in labels:
            words = finder.whole(names)
            if words is None:
                words = finder.shortened(names[0])
                if words:
                    shortened.append(f"{names[0]} as {words[0]}")
                else:
                    unmapped.append(names[0])
            words_of[names] = words
        mend = "detector.label_words gives a label other words."
        if not any(words_of.values()):
            raise UserError(f"No label in {self.source} is a word of the captioner's: {examples(unmapped)}. {mend}")
        if shortened:
            self.notes.append(f"Labels in {self.source} are read by one word: {examples(shortened, _LISTED)}. {mend}")
        if unmapped:
            self.notes.append(
                f"Left out {len(unmapped):,} of the {len(labels):,} labels in {self.source}, which are neither novel "
                f"objects nor caption words: {examples(unmapped, _LISTED)}. {mend}"
            )
        return words_of

    def _check_images(self, splits: Sequence[str]) -> None:
        """An image in which nothing was found may be absent. Most of a split being absent means that it was not run."""
        dataset = self.dataset
        present = [row for rows in self.rows for row in rows.values()]
        needed = {split: dataset.evaluation_indices(split) for split in ("val", "test")}
        needed["train"] = dataset.captioned_indices("train")
        covered = {split: np.isin(rows, present) for split, rows in needed.items() if len(rows)}
        best_share = max(is_there.mean() for is_there in covered.values())
        for split in splits:
            if split not in covered or covered[split].all():
                continue
            absent = [dataset.photos[row].id for row in needed[split][~covered[split]]]
            problem = f"{self.source} lacks {len(absent):,} of the {len(needed[split]):,} {split} images"
            if covered[split].mean() <= best_share / 4:
                why = "A captioner that copies learns from them. " if split == "train" else ""
                held = examples(image for file in self.files for image in islice(file.scores, 3))
                raise UserError(
                    f"{problem}: {examples(absent)}. {why}Images are found by id or file name, and it holds {held}. "
                    "Add their detections: detector.scores takes a list of files."
                )
            self.notes.append(f"{problem}, so nothing is detected in them: {examples(absent)}.")


def _rows_of(images: Collection[str], dataset: Dataset) -> dict[str, int]:
    """The row of each image that the job has.

    A file names all its images in one way, which is taken to be the one that fits the most. For nocaps, 9 is a
    validation image's id in one file, and the name of COCO's 000000000009.jpg in another.
    """
    ways: list[tuple[Callable[[str], str], Callable[[Photo], str]]] = [
        (_stem, lambda photo: photo.id),
        (_stem, lambda photo: _stem(photo.file)),
        (_folder_and_stem, lambda photo: _folder_and_stem(photo.file)),
    ]
    matches = []
    for key_of_image, key_of_photo in ways:
        keys = [key_of_photo(photo) for photo in dataset.photos]
        counts = Counter(keys)
        row_of = {key: row for row, key in enumerate(keys) if counts[key] == 1}
        rows = {image: row_of.get(key_of_image(image)) for image in images}
        matches.append({image: row for image, row in rows.items() if row is not None})
    return max(matches, key=len)


def _stem(name: str) -> str:
    """42 for `val2017/000000000042.jpg`."""
    file = name.replace("\\", "/").rpartition("/")[2]
    stem = file.rpartition(".")[0] if is_image_name(file) else file
    return image_id(stem or name, name)


def _folder_and_stem(name: str) -> str:
    folders = name.replace("\\", "/").split("/")[:-1]
    return "/".join([*folders[-1:], _stem(name)])
