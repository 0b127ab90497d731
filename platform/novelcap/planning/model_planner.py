"""The stages that train one model on one split of the data, and caption with it."""

from novelcap.config import schema
from novelcap.config.schema import Job
from novelcap.data.labels import ImageWords
from novelcap.errors import UserError
from novelcap.evaluation.evaluator import Evaluator
from novelcap.models.contract import Captioner
from novelcap.models.registry import captioner_class
from novelcap.planning.mismatch import refuse_mismatch
from novelcap.planning.plans import Plan
from novelcap.planning.shared_inputs import SharedInputs
from novelcap.stages.backbone import BackboneStage
from novelcap.stages.captioner import CaptionerStage, LanguageStage
from novelcap.stages.detector import DetectorStage
from novelcap.stages.features import Features
from novelcap.stages.named_detector import NamedDetectorStage, NamesStage
from novelcap.stages.objects import ObjectsStage
from novelcap.stages.scores import ScoresStage
from novelcap.stages.self_critical import SelfCriticalStage
from novelcap.stages.split_captions import CaptionsStage
from novelcap.stages.vocabulary import VocabularyStage
from novelcap.storage.text_files import read_lines


def _with_defaults(job: Job, captioner: type[Captioner]) -> Job:
    defaults = captioner.defaults_under(job.train)
    unset = {name: value for name, value in defaults.items() if getattr(job.model, name) is None}
    return job.model_copy(update={"model": job.model.model_copy(update=unset)})


class ModelPlanner:
    """A job has one, or one for each fold."""

    def __init__(self, inputs: SharedInputs, evaluator: Evaluator) -> None:
        self.inputs, self.evaluator, self.dataset = inputs, evaluator, evaluator.dataset
        self.cache, self.data_root, self.image_words = inputs.cache, inputs.data_root, ImageWords(self.dataset)

    def plan(self, job: Job, seed: int) -> Plan:
        kind = captioner_class(job.model.kind)
        job = _with_defaults(job, kind)
        refuse_mismatch(job, kind)
        features, vocabulary = self.inputs.features(job), self._vocabulary(job)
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
        scores = {split: ScoresStage(stage, self.evaluator) for split, stage in captions.items()}
        return Plan(job, seed, captioner, captions, scores)

    def _vocabulary(self, job: Job) -> VocabularyStage:
        corpora = [self.inputs.corpus(job, name) for name in sorted(set(job.text.corpora) - {"captions"})]
        return VocabularyStage(self.cache, self.dataset, job.text, corpora, self.inputs.glove(job))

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
            if not (path := self.inputs.path(job.lexical.concepts)).is_file():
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
