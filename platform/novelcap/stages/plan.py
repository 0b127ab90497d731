"""From settings to the stages that a run needs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from novelcap.cache.entries import Cache
from novelcap.cache.keys import digest, non_defaults
from novelcap.cache.stage import upstream
from novelcap.config import schema
from novelcap.config.schema import Job
from novelcap.config.schema.evaluation import Pretrained
from novelcap.config.validation import validate
from novelcap.data.dataset import Dataset, load_dataset
from novelcap.data.labels import ImageWords
from novelcap.errors import UserError, examples, nearest
from novelcap.evaluation.evaluator import Evaluator
from novelcap.models.registry import captioner_class
from novelcap.stages.backbone import BackboneStage
from novelcap.stages.captioner import CaptionerStage, LanguageStage
from novelcap.stages.corpus import CorpusStage
from novelcap.stages.detector import DetectorStage
from novelcap.stages.features import Features, FeaturesStage
from novelcap.stages.given_features import GivenFeaturesStage
from novelcap.stages.image_files import ImageFiles
from novelcap.stages.mismatch import refuse_mismatch
from novelcap.stages.named_detector import NamedDetectorStage, NamesStage
from novelcap.stages.objects import ObjectsStage
from novelcap.stages.predictions import PredictionsStage
from novelcap.stages.pretrained import PretrainedCaptionsStage
from novelcap.stages.runner import Runner
from novelcap.stages.scenes import ScenesStage
from novelcap.stages.scores import ScoresStage
from novelcap.stages.self_critical import SelfCriticalStage
from novelcap.stages.split_captions import CaptionsStage
from novelcap.stages.supplied import FileCaptionsStage, HumanCaptionsStage
from novelcap.stages.trained import Trained
from novelcap.stages.vocabulary import VocabularyStage
from novelcap.storage.paths import within
from novelcap.storage.text_files import read_lines


@dataclass(frozen=True)
class Plan:
    """The stages of one trained model with one seed. `captions` and `scores` are by split."""

    job: Job
    seed: int
    captioner: CaptionerStage
    captions: Mapping[str, CaptionsStage]
    scores: Mapping[str, ScoresStage]

    def trainings(self) -> dict[str, Trained]:
        """By names that are the same on any machine, as keys are not, since those hold the times of files."""
        sections = {"backbone", "detector", "classifier", "lexical", "text", "model", "train", "self_critical"}
        settings = digest([non_defaults(self.job, include=sections), self.seed])[:10]
        stages = upstream([self.captions["val"]])
        return {f"{stage.label} {settings}": stage for stage in stages if isinstance(stage, Trained)}


@dataclass(frozen=True)
class UntrainedPlan:
    """The stages of a row whose captions come from files, from people or from a pretrained model."""

    job: Job
    seed: int
    captions: Mapping[str, PredictionsStage]  # of the splits that it has
    scores: Mapping[str, ScoresStage]


class Planner:
    """Reads a job's data once, and plans any of its rows and trials on it."""

    def __init__(self, job: Job, cache: Cache, data_root: Path, threads: Mapping[str, int] | None = None) -> None:
        """`threads` fixes those of the trainings that it names, as `Plan.trainings` does."""
        self.cache, self.data_root, self.threads = cache, data_root, threads or {}
        self.dataset = read_data(job, cache, data_root)
        self.evaluator = Evaluator(self.dataset, job.evaluate, job.select, data_root)
        self.image_words = ImageWords(self.dataset)
        self._scenes = ScenesStage(cache, job.data.paired) if job.data.paired.kind == "scenes" else None
        self._corpora: dict[str, CorpusStage] = {}
        self._given: dict[tuple[Path, int], Features] = {}

    @cached_property
    def files(self) -> list[ImageFiles]:
        """Looked at only when a row needs them, so that a job of results files needs no photos."""
        files = [ImageFiles.of(self.dataset.captioned, self._scenes.key if self._scenes else "")]
        if self.dataset.classes:
            files.append(ImageFiles.of(self.dataset.classes))
        return files

    def shared_objects(self) -> list[object]:
        """The large things that all of its stages refer to."""
        return [self.cache, self.dataset, self.evaluator, self.image_words, *self.files]

    def keys_of(self, plans: Iterable[Plan | UntrainedPlan]) -> list[str]:
        """Of every cache entry that these plans may use."""
        keys = [stage.key for stage in upstream(stage for plan in plans for stage in plan.scores.values())]
        return [self._scenes.key, *keys] if self._scenes else keys

    def plan_untrained(self, job: Job) -> UntrainedPlan:
        captions: dict[str, PredictionsStage] = {}
        for split in ("val", "test"):
            if job.predictions:
                if name := getattr(job.predictions, split):
                    captions[split] = FileCaptionsStage(self.cache, self.dataset, split, self.path(name), job.smoke)
            elif job.model.kind == "pretrained":
                options = _pretrained_options(job)
                captions[split] = PretrainedCaptionsStage(
                    self.cache, self.dataset, split, options, self.data_root, job.data.max_bad_images
                )
            elif split == "val" or HumanCaptionsStage.possible(self.dataset, split):
                captions[split] = HumanCaptionsStage(self.cache, self.dataset, split)
        return UntrainedPlan(job, job.seeds[0], captions, self._scores(captions))

    def plan(self, job: Job, seed: int) -> Plan:
        kind = captioner_class(job.model.kind)
        refuse_mismatch(job, kind)
        features, vocabulary = self.features(job), self._vocabulary(job)
        objects = self._objects(job, features, seed) if kind.detector == "objects" else []
        if kind.detector == "concepts":
            objects = [self._concepts(job, features, seed)]
        language = LanguageStage(self.cache, job, vocabulary, seed) if kind.language_model else None
        captioner = CaptionerStage(
            self.cache, job, self.evaluator, self.image_words, vocabulary, features, objects, language, seed
        )
        if job.self_critical:
            captioner = SelfCriticalStage(captioner, job.self_critical)
        constrainers = []
        if job.decode.method == "constrained":
            constrainers = objects if kind.detector == "objects" else self._objects(job, features, seed)
        captions = {
            split: CaptionsStage(self.cache, captioner, job.decode, constrainers, split) for split in ("val", "test")
        }
        plan = Plan(job, seed, captioner, captions, self._scores(captions))
        if self.threads:
            for name, stage in plan.trainings().items():
                stage.threads = self.threads.get(name)
        return plan

    def features(self, job: Job) -> Features:
        if job.backbone.features:
            return self._given_features(self.path(job.backbone.features), job.backbone.grid)
        for files in self.files:
            files.refuse_too_many([f"{name} (missing or empty)" for name in files.empty], job.data.max_bad_images)
        backbone = BackboneStage(self.cache, job.backbone, self.data_root)
        return Features([FeaturesStage(self.cache, files, backbone, job.data.max_bad_images) for files in self.files])

    def path(self, name: str) -> Path:
        return within(self.data_root, name)

    def _given_features(self, path: Path, grid: int) -> Features:
        """Planned once for all rows and seeds, since its key lists a file for each image."""
        if (path, grid) not in self._given:
            stages = [GivenFeaturesStage(self.cache, files, path, grid) for files in self.files]
            self._given[path, grid] = Features(stages)
        return self._given[path, grid]

    def _vocabulary(self, job: Job) -> VocabularyStage:
        def corpus(name: str) -> CorpusStage:
            settings = job.data.corpora[name]
            if (key := digest([name, settings])) not in self._corpora:
                self._corpora[key] = CorpusStage(self.cache, name, settings, self.data_root, self.dataset, job.smoke)
            return self._corpora[key]

        corpora = [corpus(name) for name in sorted(set(job.text.corpora) - {"captions"})]
        return VocabularyStage(self.cache, self.dataset, job.text, corpora, self._glove(job))

    def _glove(self, job: Job) -> Path | None:
        if not job.data.glove:
            return None
        path = self.path(job.data.glove)
        matches = sorted(path.parent.glob(path.name)) if "*" in path.name else []
        if len(matches) > 1:
            raise UserError(f"data.glove matches {examples(each.name for each in matches)}. Name one of them.")
        return matches[0] if matches else path

    def _objects(self, job: Job, features: Features, seed: int) -> list[ObjectsStage]:
        by_name = job.detector.names
        words = self.image_words.for_mil(job.detector.words, job.text.min_count)
        if by_name and by_name.share == 1:
            return [self._named(job, [*words, *self.image_words.class_words], None, features)]
        if not job.backbone.grid and not job.detector.finetune:
            raise UserError(
                "backbone.grid is 0, so no regions are kept for the detector. Raise it, or set detector.finetune."
            )
        mil = self._detector(job, "mil", job.detector, words, features, seed)
        stages = [self._named(job, words, mil, features) if by_name else ObjectsStage(self.cache, mil, features)]
        if self.dataset.classes:
            softmax = self._detector(job, "softmax", job.classifier, self.image_words.class_words, features, seed)
            stages.append(ObjectsStage(self.cache, softmax, features))
        return stages

    def _named(self, job: Job, words: list[str], trained: DetectorStage | None, features: Features) -> ObjectsStage:
        names = NamesStage(self.cache, job, self.image_words.names_of(words), self.data_root)
        detector = NamedDetectorStage(self.cache, job.detector, names, trained, self.image_words, features)
        return ObjectsStage(self.cache, detector, features)

    def _concepts(self, job: Job, features: Features, seed: int) -> ObjectsStage:
        listed = None
        if job.lexical.concepts:
            if not (path := self.path(job.lexical.concepts)).is_file():
                raise UserError(
                    f"Cannot find the concepts {path}. Run `novelcap fetch dcc-lists`, or check lexical.concepts."
                )
            listed = [line for _, line in read_lines(path)]
        words = self.image_words.for_lexical(job.lexical.count, job.text.min_count, listed)
        return ObjectsStage(self.cache, self._detector(job, "lexical", job.lexical, words, features, seed), features)

    def _detector(
        self, job: Job, kind: str, settings: schema.Head, words: list[str], features: Features, seed: int
    ) -> DetectorStage:
        backbone = None
        if finetune := getattr(settings, "finetune", None):
            resized = job.backbone.model_copy(update={"image_size": finetune.image_size or job.backbone.image_size})
            backbone = BackboneStage(self.cache, resized, self.data_root)
        return DetectorStage(self.cache, kind, settings, words, self.image_words, features, backbone, seed)

    def _scores(self, captions: Mapping[str, PredictionsStage]) -> dict[str, ScoresStage]:
        return {split: ScoresStage(stage, self.evaluator) for split, stage in captions.items()}


def _pretrained_options(job: Job) -> Pretrained:
    def unknown(key: str) -> str:
        return f"there is no option '{key}'. {nearest(key, Pretrained.model_fields)}"

    return validate(Pretrained, job.model.options, {}, "model.options of a pretrained row", unknown)


def read_data(job: Job, cache: Cache, data_root: Path) -> Dataset:
    settings = job.data
    if settings.paired.kind == "scenes":
        Runner().compute(scenes := ScenesStage(cache, settings.paired))
        settings = settings.model_copy(
            update={"paired": settings.paired.model_copy(update={"root": str(scenes.entry.home / "scenes")})}
        )
    if job.backbone.features:
        settings = settings.model_copy(update={"paired": settings.paired.model_copy(update={"needs_photos": False})})
    dataset = load_dataset(settings, data_root, job.smoke)
    if settings.paired.kind == "scenes":
        dataset.departures.append("generated scenes, not photographs")
    return dataset
