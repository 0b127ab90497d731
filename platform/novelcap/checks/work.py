"""What a planned stage has to do: which steps, how many of each, and how much it writes."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from novelcap.cache.stage import Stage, upstream
from novelcap.checks.generated import Shapes
from novelcap.checks.measure import Step
from novelcap.checks.steps import (
    CaptionerStep,
    DecodingStep,
    DetectionStep,
    DetectorStep,
    ExtractionStep,
    LanguageStep,
    feature_shapes,
)
from novelcap.checks.text_sizes import corpus_size, vocabulary_size
from novelcap.config import schema
from novelcap.stages.backbone import BackboneStage
from novelcap.stages.captioner import CaptionerStage, LanguageStage
from novelcap.stages.corpus import CorpusStage
from novelcap.stages.detector import DetectorStage
from novelcap.stages.features import FeaturesStage
from novelcap.stages.given_features import GivenFeaturesStage
from novelcap.stages.image_files import ImageFiles
from novelcap.stages.objects import ObjectsStage
from novelcap.stages.self_critical import SelfCriticalStage
from novelcap.stages.split_captions import CaptionsStage
from novelcap.stages.vocabulary import VocabularyStage
from novelcap.vision.backbones import build, preprocessing_of

TrainingT = TypeVar("TrainingT", bound=schema.Training)

_FLOAT16, _INT32 = 2, 4
_BYTES_IN_A_CAPTION = 150  # with its words' copied shares, and its scores
_BYTES_IN_A_CORPUS_WORD = 2.5  # as compressed text
_PHOTOS = 32


@dataclass(frozen=True)
class Work:
    """For a training, `steps` are those of each of its workers. A sharded stage's workers divide theirs."""

    amount: str = ""  # in the user's words
    steps: list[tuple[Step, int]] = field(default_factory=list)  # each with its number of training steps or images
    seconds: float = 0.0  # beyond the steps
    disk: float = 0.0  # bytes, beyond a training's weights
    arrays: int = 0  # bytes of features and scores that it keeps on a GPU that has room for them


def work_of(stage: Stage, workers: int = 1) -> Work | None:
    """None for a stage whose cost is not known, such as a pretrained model's."""
    if any(isinstance(each, GivenFeaturesStage) for each in upstream([stage])):
        return None
    match stage:
        case BackboneStage():
            return Work(disk=sum(tensor.nbytes for tensor in build(stage.settings).state_dict().values()))
        case CorpusStage():
            size = corpus_size(stage)
            disk = _BYTES_IN_A_CORPUS_WORD * size.words(stage.settings.max_words)
            return Work(f"{size.sentences:,.0f} sentences", seconds=size.seconds, disk=disk)
        case VocabularyStage():
            return _vocabulary(stage)
        case FeaturesStage():
            width, regions = feature_shapes(stage.backbone.settings)
            step = ExtractionStep(stage.backbone.settings, _photos(stage.files))
            return _on_images(step, stage.images, _FLOAT16 * (width + math.prod(regions)))
        case DetectorStage():
            return _detector(stage, workers)
        case ObjectsStage():
            # Matching names costs little beside the trained head.
            head = stage.detector if isinstance(stage.detector, DetectorStage) else stage.detector.trained
            if not head:
                return Work(disk=stage.images * _FLOAT16 * len(stage.words))
            detection = DetectionStep(_detector_step(head, 1), _photos(stage.features.stages[0].files))
            return _on_images(detection, stage.images, _FLOAT16 * len(stage.words))
        case LanguageStage():
            return _language(stage, workers)
        case SelfCriticalStage():
            return None
        case CaptionerStage():
            return _captioner(stage, workers)
        case CaptionsStage():
            trained = stage.captioner
            decoding = DecodingStep(_model(trained.job), stage.settings, _captioner_shapes(trained), shares=True)
            return _on_images(decoding, len(stage.rows), _BYTES_IN_A_CAPTION)
    return None


def _on_images(step: Step, images: int, bytes_each: int) -> Work:
    return Work(f"{images:,} images", [(step, images)], disk=images * bytes_each)


def _vocabulary(stage: VocabularyStage) -> Work:
    size = vocabulary_size(stage)
    texts = [size.captions, *size.corpora.values()]
    numbers = sum(text.words(stage.settings.max_words) + 2 * text.sentences for text in texts)
    disk = _INT32 * (numbers + size.words * size.vector_width) + 8 * size.captions.sentences
    # A corpus comes encoded from its own stage.
    return Work(f"{size.words:,} words", seconds=2 * size.captions.seconds, disk=disk)


def _detector(stage: DetectorStage, workers: int) -> Work:
    _, steps = _length(stage.settings.train, len(stage.rows))
    step, arrays = _detector_step(stage, workers), 0
    if not stage.backbone:
        arrays = _FLOAT16 * sum(each.images for each in stage.features.stages) * math.prod(step.feature_shape())
    return Work(f"{steps:,} steps", [(step, steps)], arrays=arrays)


def _detector_step(stage: DetectorStage, workers: int) -> DetectorStep:
    settings = stage.settings.model_copy(update={"train": _training(stage.settings.train, workers)})
    backbone = stage.backbone or stage.features.backbone
    assert backbone
    return DetectorStep(stage.kind, settings, len(stage.words), backbone.settings)


def _language(stage: LanguageStage, workers: int) -> Work:
    text = stage.job.text
    shapes, sentences = _text_shapes(stage.job, stage.vocabulary)
    _, steps = _length(text.train, sentences)
    step = LanguageStep(_model(stage.job), _training(text.train, workers), shapes, text.max_words)
    return Work(f"{steps:,} steps", [(step, steps)])


def _captioner(stage: CaptionerStage, workers: int) -> Work:
    job, dataset, shapes = stage.job, stage.dataset, _captioner_shapes(stage)
    epochs, steps = _length(job.train, sum(len(dataset.photos[row].captions) for row in dataset.paired_rows))
    training = CaptionerStep(_model(job), _training(job.train, workers), shapes, job.text.max_words)
    validation = DecodingStep(_model(job), stage.decoding, shapes, shares=False)
    regions = math.prod(shapes.regions) if "regions" in stage.extra_inputs else 0
    stops_early = job.train.patience is not None and job.train.patience < epochs - 1
    return Work(
        f"up to {steps:,} steps" if stops_early else f"{steps:,} steps",
        [(training, steps), (validation, epochs * len(dataset.evaluation_rows("val")))],
        arrays=_FLOAT16 * len(dataset.photos) * (shapes.feature_width + shapes.detected + regions),
    )


def _length(settings: schema.Training, items: float) -> tuple[int, int]:
    """Epochs and steps."""
    per_epoch = max(1, math.ceil(items / settings.batch_size))
    steps = min(settings.epochs * per_epoch, settings.max_steps or settings.epochs * per_epoch)
    return math.ceil(steps / per_epoch), steps


def _text_shapes(job: schema.Job, vocabulary: VocabularyStage) -> tuple[Shapes, float]:
    """And the sentences in one of the language model's epochs."""
    size, cut = vocabulary_size(vocabulary), job.text.max_words
    weighted = [(job.data.corpora[title].weight, corpus) for title, corpus in size.corpora.items()]
    if vocabulary.captions_are_text:
        weighted.append((1.0, size.captions))
    sentences = sum(weight * text.sentences for weight, text in weighted)
    shapes = Shapes(
        words=size.words,
        vector_width=size.vector_width,
        objects=len(vocabulary.dataset.objects),
        caption_words=size.captions.words(cut) / size.captions.sentences,
        # A sample may hold none of the few sentences that a corpus keeps.
        text_words=sum(weight * text.words(cut) for weight, text in weighted) / sentences if sentences else cut,
    )
    return shapes, sentences


def _captioner_shapes(stage: CaptionerStage) -> Shapes:
    shapes, _ = _text_shapes(stage.job, stage.vocabulary)
    width, regions = feature_shapes(stage.job.backbone)
    detected, size = sum(len(each.words) for each in stage.objects), preprocessing_of(stage.job.backbone).size
    return replace(shapes, feature_width=width, regions=regions, detected=detected, image_size=size)


def _model(job: schema.Job) -> schema.Model:
    """With one lambda for all, so that Figure 4's trials have one step."""
    return job.model.model_copy(update={"lambda_": schema.Model().lambda_})


def _training(settings: TrainingT, workers: int) -> TrainingT:
    """One worker's share of each batch, without the settings that leave a step's cost alone."""
    # The rate is tiny so that random weights stay finite.
    changes = {"epochs": 1, "max_steps": None, "rate": 1e-9}
    for name, size in settings:
        if name.endswith("batch_size"):
            changes[name] = math.ceil(size / workers)
    return settings.model_copy(update=changes)


def _photos(files: ImageFiles) -> tuple[Path, ...]:
    count = len(files.images.photos)
    return tuple(files.images.path(row) for row in range(0, count, math.ceil(count / _PHOTOS)))
