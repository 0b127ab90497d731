"""The stages that train one model on one split of the data, and caption with it."""

from novelcap.config.schema import Job
from novelcap.data.labels import ImageWords
from novelcap.errors import UserError
from novelcap.evaluation.evaluator import Evaluator
from novelcap.models.contract import Captioner, GeneratingCaptioner
from novelcap.models.registry import captioner_class
from novelcap.models.section import refuse_undeclared
from novelcap.models.settings import own_settings
from novelcap.planning.detectors import DetectorPlanner
from novelcap.planning.plans import Plan
from novelcap.planning.shared_inputs import SharedInputs
from novelcap.stages.captioner import CaptionerStage, LanguageStage
from novelcap.stages.frozen import FrozenStage
from novelcap.stages.scores import ScoresStage
from novelcap.stages.self_critical import SelfCriticalStage
from novelcap.stages.split_captions import CaptionsStage
from novelcap.stages.vocabulary import VocabularyStage


def _with_defaults(job: Job, captioner: type[Captioner]) -> Job:
    defaults = captioner.defaults_under(job.train)
    unset = {name: value for name, value in defaults.items() if getattr(job.model, name) is None}
    return job.model_copy(update={"model": job.model.model_copy(update=unset)})


class ModelPlanner:
    """A job has one, or one for each fold."""

    def __init__(self, inputs: SharedInputs, evaluator: Evaluator) -> None:
        self.inputs, self.evaluator, self.dataset = inputs, evaluator, evaluator.dataset
        self.cache, self.data_root, self.image_words = inputs.cache, inputs.data_root, ImageWords(self.dataset)
        self.detectors = DetectorPlanner(inputs, self.image_words)

    def plan(self, job: Job, seed: int) -> Plan:
        kind = captioner_class(job.model.kind)
        job = _with_defaults(job, kind)
        _refuse_mismatch(job, kind)
        features, vocabulary = self.inputs.features(job), self._vocabulary(job)
        objects = self.detectors.objects(job, features, seed) if kind.detector == "objects" else []
        if kind.detector == "concepts":
            objects = self.detectors.concepts(job, features, seed)
        language = LanguageStage(self.cache, job, vocabulary, seed) if kind.language_model else None
        pretrained = kind.pretrained_name(own_settings(kind, job.model))
        frozen = FrozenStage(self.cache, pretrained, self.data_root) if pretrained else None
        captioner = CaptionerStage(
            self.cache, job, self.evaluator, self.image_words, vocabulary, features, objects, language, frozen, seed
        )
        if job.self_critical:
            captioner = SelfCriticalStage(captioner, job.self_critical)
        constrainers = []
        if job.decode.method == "constrained":
            constrainers = objects
            if kind.detector != "objects":
                constrainers = self.detectors.objects(job, features, seed, for_training=False)
        captions = {
            split: CaptionsStage(self.cache, captioner, job.decode, constrainers, split) for split in ("val", "test")
        }
        scores = {split: ScoresStage(stage, self.evaluator) for split, stage in captions.items()}
        return Plan(job, seed, captioner, captions, scores)

    def _vocabulary(self, job: Job) -> VocabularyStage:
        corpora = [self.inputs.corpus(job, name) for name in sorted(set(job.text.corpora) - {"captions"})]
        return VocabularyStage(self.cache, self.dataset, job.text, corpora, self.inputs.glove(job))


def _refuse_mismatch(job: Job, kind: type[Captioner]) -> None:
    """Refuses settings that are each valid, but that this captioner cannot run with."""
    refuse_undeclared(kind)
    name, extras = kind.title or job.model.kind, kind.extra_inputs(job.model)
    if kind.language_model and kind.spell is not Captioner.spell:
        raise UserError(f"{name} has tokens of its own, and a `language_model` is pre-trained on words. Drop one.")
    if kind.needs_glove(job.model) and not job.data.glove:
        raise UserError(
            f"{name} needs word vectors. "
            "Set data.glove (`novelcap fetch glove` gets them), or use model.words=one_hot "
            "(for DCC, with model.dcc.transfer=none)."
        )
    if job.decode.lambda_ is not None and not kind.has_fixed_lambda(job.model):
        raise UserError("decode.lambda replaces LSTM-C's fixed lambda, and this model has none.")
    if "regions" in extras and not job.backbone.grid:
        raise UserError(f"{name} attends to regions, and backbone.grid is 0, so none are kept. Raise it.")
    for extra in ("pixels", "files"):
        if extra in extras and job.train.imagined:
            raise UserError(f"{name} reads {extra}, which cannot be imagined. Set train.imagined to null.")
    if "pixels" in extras and job.backbone.features:
        raise UserError(f"{name} needs the photos and the backbone, which backbone.features replaces. Drop one.")
    if job.self_critical and kind.finished is not Captioner.finished:
        raise UserError(f"{name} is put together after each epoch, which self_critical would undo. Set it to null.")
    if issubclass(kind, GeneratingCaptioner) and (job.self_critical or job.decode.method == "constrained"):
        setting = "self_critical" if job.self_critical else "decode.method=constrained"
        raise UserError(f"{name} generates its own captions, and {setting} needs `start` and `step`.")
