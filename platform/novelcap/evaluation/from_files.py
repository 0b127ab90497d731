"""A benchmark and predictions from anyone's files, with no job."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from novelcap.config.schema import Evaluate
from novelcap.data.caption_files import read_references, read_results
from novelcap.data.inflection import inflections
from novelcap.data.objects import NovelObject, ObjectList
from novelcap.data.protocols import BENCHMARKS, BenchmarkRules, benchmark_of_objects, choose_rules, novel_objects
from novelcap.data.readers.any_file import CaptionSource, InMemory
from novelcap.data.readers.common import Photo
from novelcap.errors import UserError, examples
from novelcap.evaluation.benchmark import Benchmark
from novelcap.evaluation.coco_objects import labelled_images
from novelcap.evaluation.metric import Metric
from novelcap.evaluation.predictions import Predictions
from novelcap.evaluation.scoring import Scorer, metric_classes
from novelcap.storage.paths import resolve_path
from novelcap.storage.workspace import data_root

Objects = ObjectList | Path


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `score` and `compare`, under the names of their flags."""

    objects: Objects | None = None
    benchmark: str | None = None
    metrics: str | type[Metric] | Sequence[str | type[Metric]] = ()
    objects_in_images: str | Path | None = None
    images: str | Path | None = None
    image_text_model: str | Path | None = None
    subsets_by: str | Sequence[str] = ()
    scorer: str = "python"
    data: str | Path | None = None
    subset: bool = False
    common: bool = False
    first_sentence: bool = False
    split: str | None = None
    id_field: str | None = None
    caption_field: str | None = None
    reference_id_field: str | None = None
    reference_caption_field: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.objects_in_images, str | Path | None):
            raise UserError("objects_in_images must be the path of a file. Save the labels as JSON.")

    def settings(self) -> Evaluate:
        given: dict[str, Any] = {"subsets": _names(self.subsets_by)}
        if self.objects_in_images:
            given["objects_in_images"] = str(resolve_path(self.objects_in_images))
        if self.image_text_model:
            given["image_text_model"] = str(self.image_text_model)
        try:
            return Evaluate.model_validate(given | {"scorer": self.scorer})
        except ValidationError as error:
            raise UserError(f"The scorer must be python or java, not '{self.scorer}'.") from error


def references_and_options(references: CaptionSource | None, **flags: Any) -> tuple[CaptionSource, Options]:
    """Without references, CHAIR is computed on those images of `--objects-in-images` that the results have."""
    options = Options(**{name: value for name, value in flags.items() if value is not None})
    if references is not None:
        return references, options
    if not options.objects_in_images:
        raise UserError("Give --references. Only CHAIR can do without, when it has --objects-in-images.")
    images = labelled_images(resolve_path(options.objects_in_images))
    source = InMemory(str(options.objects_in_images), json.dumps({"images": images}))
    return source, replace(options, subset=True, metrics=["chair", *_names(options.metrics)])


class CaptionFiles:
    """References and results, read and checked. Only the images that all the results have are scored."""

    def __init__(self, references: CaptionSource, results: Sequence[CaptionSource], options: Options) -> None:
        self.options, self.settings = options, options.settings()
        listing = read_references(
            references,
            split=options.split,
            id_field=options.reference_id_field,
            caption_field=options.reference_caption_field,
        )
        self.rules, self.objects = _rules_and_objects(options, listing.photos)
        read = [
            read_results(
                path,
                listing.photos,
                source=str(references),
                ignored=listing.uncaptioned,
                id_field=options.id_field,
                caption_field=options.caption_field,
                by_id=bool(options.reference_id_field),
                subset=options.subset,
                common=options.common,
            )
            for path in results
        ]
        photos = [photo for photo in listing.photos if all(photo.id in system.captions for system in read)]
        if not photos:
            raise UserError("The results files have no image in common. Are they all of the same split?")
        self.departures = []
        left_out = len(listing.photos) - len(photos)
        if left_out:
            self.departures.append(f"{left_out:,} of the references' {len(listing.photos):,} images were left out")
        self.predictions = [Predictions({photo.id: system.captions[photo.id] for photo in photos}) for system in read]
        if options.first_sentence:
            self.predictions = [predictions.first_sentences() for predictions in self.predictions]
        self.scorer = self.scorer_of(photos)
        self.notes = [*listing.notes, *(note for system in read for note in system.notes), *self._forms_note()]
        if any(len(system.captions) > len(photos) for system in read):
            self.notes.append(f"Only the {len(photos):,} images that every results file has are scored.")
        self.warnings = [*(warning for system in read for warning in system.warnings), *self.scorer.notes()]
        if "references" not in self.scorer.benchmark.offers:
            self.warnings.append(f"{references} has no captions, so only the metrics that need none are computed.")

    def scorer_of(self, photos: Sequence[Photo]) -> Scorer:
        folder = resolve_path(self.options.images) if self.options.images else None
        benchmark = Benchmark(self.rules.name, photos, self.objects, root=folder, rules=self.rules)
        benchmark = benchmark.ready_to_score(self.settings.subsets)
        classes = metric_classes(benchmark, _names(self.options.metrics))
        scorer = Scorer(benchmark, classes, self.settings, data_root(self.options.data))
        scorer.inputs()
        return scorer

    def _forms_note(self) -> list[str]:
        """`rabbit, parrot` on one line of a file is one object with two forms, which its writer may not have meant."""
        file = self.options.objects
        if not isinstance(file, str | Path) or file in BENCHMARKS.built_in:
            return []
        joined = []
        for novel in self.objects:
            others = [form for form in novel.forms[1:] if form not in inflections(novel.forms[0])]
            if others:
                joined.append(f"'{novel.name}' ({examples(others)})")
        return [f"{file} has one object a line, with its other forms: {examples(joined)}."] if joined else []


def _rules_and_objects(options: Options, photos: Sequence[Photo]) -> tuple[BenchmarkRules, tuple[NovelObject, ...]]:
    listed = str(options.objects) if isinstance(options.objects, Path) else options.objects
    name = options.benchmark
    if not name and not listed:
        recognized = (rules.name for rules in BENCHMARKS.built_in.values() if rules.recognized_subsets(photos))
        name = next(recognized, None)
    rules = choose_rules(name or benchmark_of_objects(listed, Path()), {})
    return rules, novel_objects(rules, listed, Path())


def _names(given: Any) -> list[Any]:
    """From `a,b` or a list of such. Classes stay as they are."""
    names = []
    for entry in given if isinstance(given, list | tuple | set) else [given]:
        names += [name.strip() for name in entry.split(",")] if isinstance(entry, str) else [entry]
    return [name for name in names if name]
