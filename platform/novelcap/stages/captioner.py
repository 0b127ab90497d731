"""Stages: the pre-trained language model, and the captioner with its epoch picked on validation."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from novelcap.cache.entries import Cache
from novelcap.cache.keys import non_defaults
from novelcap.cache.source import write_user_modules
from novelcap.cache.stage import Stage
from novelcap.cache.work import Step
from novelcap.config import schema
from novelcap.data.labels import ImageWords
from novelcap.data.vocabulary import END
from novelcap.decoding.decode import decode
from novelcap.evaluation.evaluator import Evaluator
from novelcap.evaluation.registry import selection_tracks
from novelcap.models.contract import Captioner, GeneratingCaptioner, Setup
from novelcap.models.registry import captioner_class
from novelcap.models.saved_captioner import describe_captioner, load_captioner
from novelcap.models.section import readable_part
from novelcap.models.settings import own_settings, settings_read_by
from novelcap.registry import SOURCE, Choice, files_named_by
from novelcap.stages.features import Features
from novelcap.stages.frozen import FrozenStage
from novelcap.stages.inputs import Detections, ImageInputs
from novelcap.stages.objects import ObjectsStage
from novelcap.stages.trained import Session, Trained
from novelcap.stages.vocabulary import VocabularyStage
from novelcap.storage.weights import load_weights
from novelcap.training.arrays import Labels, chunks
from novelcap.training.captioner_data import CaptionerData
from novelcap.training.captioning import CaptionerTask, LanguageTask
from novelcap.training.loop import WEIGHTS, Metrics, Task

_TIMED_IMAGES = 256


def _corpus_weights(job: schema.Job, vocabulary: VocabularyStage) -> list[float]:
    return [job.data.corpora[corpus.title].weight for corpus in vocabulary.corpora]


def _model_inputs(model: type, section: schema.Model, cache: Cache) -> dict[str, Any]:
    """The part of a key that holds what a captioner's or a language model's class may read."""
    inputs = {"model": settings_read_by(model, section, defaults=False)}
    files = files_named_by(settings_read_by(model, section).get("options", {}), cache.digests)
    return inputs | {"files": files} if files else inputs


class LanguageStage(Trained):
    name = "language"
    version = 2
    to_shrink = "Lower text.train.batch_size or text.max_vocabulary, or raise resources.train.workers"

    def __init__(self, cache: Cache, job: schema.Job, vocabulary: VocabularyStage, seed: int) -> None:
        self.job, self.vocabulary, self.seed = job, vocabulary, seed
        self.training = job.text.train
        captioner = captioner_class(job.model.kind)
        kind = captioner.language_model
        assert kind
        inputs = {
            "class": kind.__qualname__,
            **_model_inputs(kind, job.model, cache),
            "train": job.text.train,
            "weights": _corpus_weights(job, vocabulary),
            "seed": seed,
        }
        words = job.model.model_dump()["words"]
        about = f"{captioner.title or job.model.kind} {words} on {'+'.join(job.text.corpora)}"
        super().__init__(cache, [vocabulary], inputs, about, [kind.__module__])

    def task(self, session: Session) -> Task:
        kind, settings = captioner_class(self.job.model.kind).language_model, self.job.text.train
        assert kind
        torch.manual_seed(self.seed)
        text = self.vocabulary.text(_corpus_weights(self.job, self.vocabulary))
        model = kind(readable_part(kind, self.job.model), self.vocabulary.vocabulary())
        return LanguageTask(model, text, settings.batch_size, session.worker, settings.token_weight)


class CaptionerStage(Trained):
    name = "captioner"
    to_shrink = "Lower train.batch_size and train.text_batch_size, or raise resources.train.workers"

    def __init__(
        self,
        cache: Cache,
        job: schema.Job,
        evaluator: Evaluator,
        image_words: ImageWords,
        vocabulary: VocabularyStage,
        features: Features,
        objects: list[ObjectsStage],
        language: LanguageStage | None,
        frozen: FrozenStage | None,
        seed: int,
    ) -> None:
        self.frozen = frozen
        self.job, self.image_words, self.dataset, self.seed = job, image_words, image_words.dataset, seed
        self.vocabulary, self.features, self.objects, self.language = vocabulary, features, objects, language
        self.evaluator, self.training, self.patience = evaluator, job.train, job.train.patience
        kind = captioner_class(job.model.kind)
        # Epochs are compared by greedy decoding, so that trying another decoder trains nothing again.
        self.decoding = schema.Decode(**job.decode.model_dump(include={"ban_previous", "name_once", "max_words"}))
        self.extra_inputs = kind.extra_inputs(readable_part(kind, job.model))
        unused = set()
        if "text" not in kind.unpaired:
            unused |= {"text_batch_size", "text_weight"}
        if "images" not in kind.unpaired:
            unused |= {"image_batch_size", "image_weight"}
        inputs = {
            "kind": job.model.kind,
            "version": kind.version,
            **_model_inputs(kind, job.model, cache),
            "train": non_defaults(job.train, exclude=unused),
            "weights": _corpus_weights(job, vocabulary),
            "decode": self.decoding,
            "selection": evaluator.selection_key,
            "val": self.dataset.digest("val"),
            "seed": seed,
        }
        if "files" in self.extra_inputs:
            inputs["images"] = [[photo.id, photo.file] for photo in self.dataset.photos]
        needs: list[Stage] = [vocabulary, *features.stages, *objects, *filter(None, [language, frozen])]
        self.model_code = Choice(job.model.kind, kind, own_settings(kind, job.model)).modules
        code = [*self.model_code, *evaluator.selection_code]
        super().__init__(cache, needs, inputs, kind.title or job.model.kind, code)

    def task(self, session: Session) -> Task:
        images, kind = self.image_inputs(session.worker.device), captioner_class(self.job.model.kind)
        paired = self.features.usable(self.dataset.paired_indices)
        detections, region_width = images.detections, images.regions.shape[2] if images.regions else 0
        torch.manual_seed(self.seed)
        declared = readable_part(kind, self.job.model)
        shapes = images.features.shape[1], detections.words, region_width
        model = kind(Setup(declared, detections.vocabulary, *shapes, self._pretrained))
        if self.job.model.standardize:
            model.standardize.fit(images.features.sample(paired))
        if self.language:
            load_weights(model.language, self.language.folder / WEIGHTS)
        model.begin_paired_training()
        if session.worker.leads:
            describe_captioner(model.setup, self.folder)
        data = self.training_data(images, paired)
        return CaptionerTask(model, data, self.job.train, session.worker, self.validation(images), self.seed)

    def validation_steps(self, task: Any) -> list[Step]:
        rows = self.dataset.evaluation_indices("val")
        sample = rows[:_TIMED_IMAGES]
        images, settings = task.data.images(sample), self.at_usual_length(self.decoding)
        return [Step(lambda: decode(task.model, images, settings), len(rows) / len(sample))]

    def at_usual_length(self, settings: schema.Decode) -> schema.Decode:
        """For timing, since an untrained model ends no caption by itself."""
        captions, _ = self.vocabulary.captions()
        usual = round(captions.lengths.mean())
        return settings.model_copy(update={"max_words": min(usual, settings.max_words)})

    def image_inputs(self, device: torch.device) -> ImageInputs:
        detections = Detections(self.objects, self.vocabulary.vocabulary(), device)
        return ImageInputs(self.dataset, self.features, detections, self.extra_inputs)

    def validation(self, images: ImageInputs) -> Callable[[Captioner], Callable[[], Metrics]]:
        """A function that captions the validation images, and returns another that scores the captions."""
        rows = self.features.usable(self.dataset.evaluation_indices("val"))
        scorer = self.evaluator.epoch_scorer(rows)
        # A user's metric, or one with a network, may draw PyTorch's random numbers, so it cannot run beside training.
        at_once = self.evaluator.selection_code or "open" in selection_tracks(self.job)

        def caption(model: Captioner) -> Callable[[], Metrics]:
            texts = [caption.text for part in chunks(rows) for caption in decode(model, images(part), self.decoding)]
            return scorer(texts).copy if at_once else partial(scorer, texts)

        return caption

    def training_data(self, images: ImageInputs, paired: np.ndarray, labelled: bool = False) -> CaptionerData:
        """`labelled` fills in the images' words even if the model's own training does not need them."""
        dataset, vocabulary = self.dataset, images.detections.vocabulary
        captions, caption_rows = self.vocabulary.captions()
        training = self.features.usable(
            np.concatenate([dataset.captioned_indices("train"), dataset.class_indices("train")])
        )
        kind, weights = captioner_class(self.job.model.kind), _corpus_weights(self.job, self.vocabulary)
        words, written = {}, []
        if issubclass(kind, GeneratingCaptioner):
            written = [text for row in dataset.captioned_indices("train") for text in dataset.photos[row].captions]
        if labelled or "images" in kind.unpaired or self.job.train.imagined:
            # A class image has no sentence. With the end token as a label, its caption would end at once.
            words = {
                row: [END, *labels] if dataset.photos[row].captions else labels
                for row, labels in self.image_words.label_sets(training, vocabulary.words).items()
            }
        return CaptionerData(
            images,
            captions,
            caption_rows,
            pairs=np.flatnonzero(np.isin(caption_rows, paired)),
            text=self.vocabulary.text(weights),
            image_only=np.setdiff1d(training, paired),
            image_words=Labels(words, len(vocabulary)),
            unpaired=self.vocabulary.unpaired_text(weights) if self.job.train.imagined else None,
            written=written,
        )

    @property
    def _pretrained(self) -> str | None:
        return str(self.frozen.folder) if self.frozen else None

    def load(self, device: torch.device, lambda_: float | None = None) -> Captioner:
        """The trained model."""
        return load_captioner(self.folder, self.vocabulary.vocabulary(), device, lambda_, self._pretrained)

    def network(self) -> Captioner:
        return self.load(torch.device("cpu"))

    def finish(self) -> dict[str, Any]:
        model = self.network()
        write_user_modules(self.model_code, self.folder / SOURCE)
        return super().finish() | {"tables": model.tables()}
