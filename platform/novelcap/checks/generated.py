"""The real training tasks on random data of given shapes. A step costs what it would on real data."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from novelcap.config import schema
from novelcap.data.sentences import Sentences
from novelcap.data.vocabulary import SPECIAL, Vocabulary
from novelcap.models.contract import Captioner, Extra, Images, Setup
from novelcap.models.registry import captioner_class
from novelcap.training.arrays import Labels, Rows
from novelcap.training.batches import TextMix
from novelcap.training.captioner_data import CaptionerData
from novelcap.training.captioning import CaptionerTask, LanguageTask
from novelcap.training.detection import DetectorData, DetectorTask
from novelcap.training.workers import Worker
from novelcap.vision.detectors import Detector


@dataclass(frozen=True)
class Shapes:
    """The sizes that a job's data and backbone decide. The defaults are tiny."""

    words: int = 40
    vector_width: int = 8  # of GloVe
    objects: int = 2
    detected: int = 10  # the words that the detectors score
    feature_width: int = 16
    regions: tuple[int, int] = (4, 8)  # an image's regions, and their channels
    image_size: int = 32
    caption_words: float = 5.0  # on average
    text_words: float = 5.0  # the same for the language model's sentences


def vocabulary(shapes: Shapes) -> Vocabulary:
    """The first words after the special ones are the novel objects, which no pair has."""
    words = [*SPECIAL, *(f"word{number}" for number in range(len(SPECIAL), shapes.words))]
    objects = {words[number]: [number] for number in range(len(SPECIAL), len(SPECIAL) + shapes.objects)}
    seen, everywhere = np.ones(shapes.words, np.int64), np.ones(shapes.words, bool)
    paired = np.where(np.arange(shapes.words) < len(SPECIAL) + shapes.objects, 0, seen)
    vectors = 0.3 * np.random.default_rng(0).standard_normal((shapes.words, shapes.vector_width), np.float32)
    return Vocabulary(words, objects, objects, seen, paired, everywhere, vectors, everywhere, np.zeros_like(seen))


def sentences(count: int, mean_words: float, shapes: Shapes) -> Sentences:
    """All of nearly one length, as a real batch's are once it is sorted."""
    rng = np.random.default_rng(0)
    lengths = np.diff(np.round(mean_words * np.arange(count + 1))).astype(int)
    first = len(SPECIAL) + shapes.objects
    return Sentences.of(
        (rng.integers(first, shapes.words, int(length)).tolist() for length in lengths), math.ceil(mean_words)
    )


def rows(count: int, shape: tuple[int, ...], device: torch.device) -> Rows:
    array = np.random.default_rng(0).random((count, *shape), np.float32).astype(np.float16)
    return Rows([array], device).keep_on_device()


def captioner(settings: schema.Model, shapes: Shapes) -> Captioner:
    detected = list(range(len(SPECIAL), len(SPECIAL) + shapes.detected))
    setup = Setup(settings, vocabulary(shapes), shapes.feature_width, detected, shapes.regions[1])
    model = captioner_class(settings.kind)(setup)
    model.begin_paired_training()
    return model


class ImageInputs:
    """What a captioner sees of `count` images, by row."""

    def __init__(self, count: int, shapes: Shapes, device: torch.device, extras: tuple[Extra, ...] = ()) -> None:
        self.features = rows(count, (shapes.feature_width,), device)
        self.objects = rows(count, (shapes.detected,), device)
        self.regions = rows(count, shapes.regions, device) if "regions" in extras else None
        size = (shapes.image_size, shapes.image_size, 3)
        self.picture = torch.randint(256, size, dtype=torch.uint8, device=device) if "pixels" in extras else None

    def __call__(self, chosen: np.ndarray) -> Images:
        return Images(
            self.features[chosen],
            self.objects[chosen],
            None if self.regions is None else self.regions[chosen],
            None if self.picture is None else self.picture.repeat(len(chosen), 1, 1, 1),
        )


def language_task(settings: schema.Model, batch_size: int, shapes: Shapes, device: torch.device) -> LanguageTask:
    kind = captioner_class(settings.kind).language_model
    assert kind
    text = TextMix([sentences(batch_size, shapes.text_words, shapes)], [1.0])
    return LanguageTask(kind(settings, vocabulary(shapes)).to(device), text, batch_size, Worker(device=device))


def captioner_task(
    model: Captioner, training: schema.CaptionerTraining, shapes: Shapes, device: torch.device
) -> CaptionerTask:
    """Its epoch is one batch."""
    pairs = np.arange(training.batch_size)
    count = len(pairs) + training.image_batch_size
    captions = sentences(len(pairs), shapes.caption_words, shapes)
    text = TextMix([sentences(training.text_batch_size, shapes.text_words, shapes)], [1.0])
    data = CaptionerData(
        ImageInputs(count, shapes, device, model.extra_inputs(model.setup.settings)),
        captions,
        caption_rows=pairs,
        pairs=pairs,
        text=text,
        image_only=np.arange(len(pairs), count),
        image_words=_labels(count, shapes.words),
        unpaired=text,
        written=[model.setup.vocabulary.decode(words[:-1]) for words in np.split(captions.words, captions.starts[1:])],
    )
    return CaptionerTask(model.to(device), data, training, Worker(device=device), lambda model: {})


def detector_task(model: Detector, shape: tuple[int, ...], device: torch.device) -> DetectorTask:
    """`shape` is that of an image's features, or of its pixels if the detector has a backbone."""
    count, words = model.head.settings.train.batch_size, len(model.head.words)
    inputs: Rows | torch.Tensor
    if model.backbone is None:
        inputs = rows(count, shape, device)
    else:
        inputs = torch.randint(0, 256, (count, *shape), dtype=torch.uint8, device=device)
    chosen = np.arange(count)
    data = DetectorData(
        chosen, _labels(count, words), lambda batches: (inputs[each] for each in batches), [words - 1], chosen[:0]
    )
    return DetectorTask(model.to(device), data, Worker(device=device))


def _labels(count: int, width: int) -> Labels:
    return Labels({row: [row % width] for row in range(count)}, width)
