"""What a benchmark declares, and how a job or `score` chooses one. The built-in ones are in novelcap/protocols."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from novelcap.config.schema import Settings
from novelcap.data.objects import NovelObject, ObjectList, load_objects
from novelcap.data.readers.common import Photo
from novelcap.data.tokens import split_words
from novelcap.errors import UserError, nearest
from novelcap.registry import Part, Registry, is_built_in
from novelcap.storage.paths import within

QUALITY = ("repeated_phrases", "empty", "length", "vocabulary_size")


class BenchmarkRules(Part):
    """A benchmark apart from its images: which objects are novel, how captions are scored, and what is comparable.

    Attributes:
        objects: Its novel objects, in any form that `data.held_out` takes. With None, the user names them.
        holds_out: Whether their captions are kept from training. If not, the list is an open one: every pair is kept,
            and only the objects that a split shows are scored on it.
        subsets: Fields of the images whose values name subsets.
        metrics: Those that are always computed, if the images have what they need.
        selection: The default of `select.metrics`. If it is empty: CIDEr, with F1 where there are objects.
        published_counts: What `check` shows beside the job's own counts, by the names that it prints.
        official_ids: For each split, the `ids_digest` of its official list.
        official_sizes: The images in train, val and test of published splits whose ids are not recorded.

    Example:
        class Pets(novelcap.BenchmarkRules):
            name = "pets"
            objects = {"dog": ["puppy"], "cat": ["kitten"]}
            selection = ("f1_average",)
    """

    objects: ClassVar[ObjectList | None] = None
    holds_out: ClassVar[bool] = True
    subsets: ClassVar[Sequence[str]] = ()
    metrics: ClassVar[Sequence[str]] = (
        *("f1", "novel", "accuracy", "repeats"),
        *("meteor", "cider", "rouge_l", "bleu"),
        *QUALITY,
    )
    selection: ClassVar[Sequence[str]] = ()
    published_counts: ClassVar[Mapping[str, int]] = {}
    official_ids: ClassVar[Mapping[str, str]] = {}
    official_sizes: ClassVar[Sequence[tuple[int, int, int]]] = ()

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or self.settings_class()

    def mention_words(self, caption: str) -> list[str]:
        """The words of a scored caption, among which the objects' forms are looked for."""
        return split_words(caption)

    def novel_among(self, listed: Sequence[NovelObject], captions: Sequence[str]) -> Sequence[NovelObject]:
        """Which of the listed objects are novel, given the training captions. `score` has no such captions."""
        return listed

    def departures(self, photos: Sequence[Photo], seeded: bool) -> list[str]:
        """Why a job on these photos is not comparable with published results. `seeded`: one split was drawn."""
        if self.official_ids and seeded:
            return ["a seeded split in place of the official lists"]
        differing = [split for split, digest in self.official_ids.items() if _split_digest(photos, split) != digest]
        return [f"other images than the official lists' in {', '.join(differing)}"] if differing else []

    @classmethod
    def recognized_subsets(cls, photos: Sequence[Photo]) -> list[str]:
        """If these are this built-in benchmark's own images: their subsets' fields, which hold under any rules."""
        return []


BENCHMARKS = Registry(BenchmarkRules, "novelcap.protocols", "benchmark")


def choose_rules(name: str, options: Mapping[str, Any]) -> BenchmarkRules:
    """A built-in benchmark by its name, or a user's as `module:Class`, with `data.benchmark_options` checked."""
    choice = BENCHMARKS.choose(name, options, "data.benchmark_options")
    own_name = getattr(choice.part, "name", "")
    # The name decides which published results a report shows beside the job's.
    if not own_name or (own_name in BENCHMARKS.built_in and not is_built_in(choice.part)):
        raise UserError(f"{name} needs a `name` of its own, such as name = 'my-benchmark'.")
    return choice.part(choice.settings)


def benchmark_of_objects(listed: ObjectList | None, root: Path) -> str:
    """The benchmark that `data.held_out` or `--objects` stands for, where no other is named."""
    if not listed:
        return "plain"
    objects = _listed_objects(listed, root)
    same = (name for name, rules in BENCHMARKS.built_in.items() if _listed_objects(rules.objects, root) == objects)
    return next(same, "heldout-custom")


def novel_objects(
    rules: BenchmarkRules, listed: ObjectList | None, root: Path, photos: Sequence[Photo] = ()
) -> tuple[NovelObject, ...]:
    """The benchmark's own objects, or else those that the user `listed`. `photos` give the training captions."""
    objects = _listed_objects(listed, root)
    if rules.objects is not None:
        own = _listed_objects(rules.objects, root)
        if objects not in ((), own):
            raise UserError(
                f"The benchmark {rules.name} decides the novel objects, so leave out --objects or data.held_out."
            )
        objects = own
    captions = [caption for photo in photos if photo.split == "train" for caption in photo.captions]
    objects = tuple(rules.novel_among(objects, captions))
    return objects if rules.holds_out else tuple(replace(novel, removal=()) for novel in objects)


def _listed_objects(listed: ObjectList | None, root: Path) -> tuple[NovelObject, ...]:
    if isinstance(listed, str) and listed:
        named = {name: rules.objects for name, rules in BENCHMARKS.built_in.items() if rules.objects}
        if listed not in named and not within(root, listed).is_file():
            raise UserError(f"'{listed}' is neither a file of objects nor a protocol. {nearest(listed, named)}")
        listed = named.get(listed, listed)
    return load_objects(listed, root) if listed else ()


def is_official_split(photos: Sequence[Photo]) -> bool:
    """Whether the photos are split as a benchmark was published. Its lists then stay as they are, faults included."""
    counts = Counter(photo.split for photo in photos)
    sizes = (counts["train"], counts["val"], counts["test"])
    return any(
        sizes in rules.official_sizes or (rules.official_ids and not rules().departures(photos, seeded=False))
        for rules in BENCHMARKS.built_in.values()
    )


def ids_digest(ids: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(sorted(ids)).encode()).hexdigest()[:16]


def _split_digest(photos: Sequence[Photo], split: str) -> str:
    return ids_digest([photo.id for photo in photos if photo.split == split])
