"""The stages that make a job's detectors and score every image with them."""

from dataclasses import replace

from novelcap.config.schema import Job
from novelcap.data.labels import ImageWords
from novelcap.errors import UserError, examples
from novelcap.planning.shared_inputs import SharedInputs
from novelcap.registry import Track, is_built_in
from novelcap.stages.backbone import BackboneStage
from novelcap.stages.detector import DetectorStage, PreparedDetectorStage, TrainedDetectorStage
from novelcap.stages.features import Features
from novelcap.stages.named_detector import NamesStage
from novelcap.stages.objects import ObjectsStage
from novelcap.storage.digests import content_digest
from novelcap.vision.chosen_detector import ChosenDetector
from novelcap.vision.detectors.contract import JobData
from novelcap.vision.families import chosen_family


def vision_tracks(job: Job) -> list[Track]:
    """The tracks of the job's backbone and of its detector."""
    return [_backbone_track(job), ChosenDetector.of_caption_words(job).track]


def _backbone_track(job: Job) -> Track:
    backbone = job.backbone
    if backbone.features or backbone.weights not in ("pretrained", "random"):
        return "open"
    family = chosen_family(backbone)
    # A user's family may load weights whatever it is asked for.
    return "paper" if backbone.weights == "random" and is_built_in(family.part) else family.track


class DetectorPlanner:
    """Plans detectors on one split of the data."""

    def __init__(self, inputs: SharedInputs, image_words: ImageWords) -> None:
        self.inputs, self.cache, self.image_words = inputs, inputs.cache, image_words
        self._contents: dict[str, str] = {}

    def objects(self, job: Job, features: Features, seed: int, for_training: bool = True) -> list[ObjectsStage]:
        """The detector of caption words, and the classifier of `data.classes` if the first knows none of them.

        `for_training` says whether the captioner learns from their scores. If not, only the search reads them.
        """
        detectors = [self._detector(job, ChosenDetector.of_caption_words(job), features, seed, for_training)]
        classes = set(self.image_words.class_words)
        if classes and classes.isdisjoint(detectors[0].words):
            detectors.append(self._detector(job, ChosenDetector.named("softmax", job), features, seed))
        return [ObjectsStage(self.cache, detector, features) for detector in detectors]

    def concepts(self, job: Job, features: Features, seed: int) -> list[ObjectsStage]:
        """DCC's lexical classifier."""
        detector = self._detector(job, ChosenDetector.named("lexical", job), features, seed)
        return [ObjectsStage(self.cache, detector, features)]

    def _detector(
        self, job: Job, chosen: ChosenDetector, features: Features, seed: int, for_training: bool = True
    ) -> DetectorStage:
        part, settings = chosen.choice.part, chosen.choice.settings
        data = self._job_data(job, part.data_files(settings), for_training)
        words = _checked_words(chosen, data)
        _refuse_missing_inputs(job, chosen)
        if part.trains:
            backbone = self._to_fine_tune(job, chosen)
            return TrainedDetectorStage(self.cache, chosen, words, self.image_words, features, backbone, seed)
        names, trained = None, None
        prompting, base = part.asks_for_names(settings), part.builds_on(settings)
        if prompting:
            names = NamesStage(self.cache, job.backbone, prompting, self.image_words.names_of(words), data.root)
        if base:
            trained = self._detector(job, replace(chosen, choice=base), features, seed)
        return PreparedDetectorStage(self.cache, chosen, words, data, features, names, trained)

    def _job_data(self, job: Job, files: list[str], for_training: bool) -> JobData:
        usual_words = self.image_words.for_mil(job.detector.words, job.text.min_count)
        contents = {name: self._content_of(name) for name in files}
        # A smoke run has so few images that a split may well have no detection.
        needed = {"train": for_training, "val": True, "test": job.evaluate.test != "none"}
        splits = tuple(split for split, is_needed in needed.items() if is_needed and not job.smoke)
        return JobData(self.image_words, usual_words, job.text.min_count, self.inputs.data_root, contents, splits)

    def _content_of(self, name: str) -> str:
        if name not in self._contents:
            path = self.inputs.path(name)
            if not path.exists():
                raise UserError(f"Cannot find the detector's file {path}. Check the job's detector section and --data.")
            self._contents[name] = content_digest(path, memory=self.cache.digests)
        return self._contents[name]

    def _to_fine_tune(self, job: Job, chosen: ChosenDetector) -> BackboneStage | None:
        finetune = chosen.recipe.finetune
        if not finetune:
            return None
        resized = job.backbone.model_copy(update={"image_size": finetune.image_size or job.backbone.image_size})
        return BackboneStage(self.cache, resized, self.inputs.data_root)


def _checked_words(chosen: ChosenDetector, data: JobData) -> list[str]:
    name = chosen.choice.name
    words = list(chosen.choice.part.choose_words(chosen.choice.settings, data))
    if not words or len(set(words)) < len(words):
        raise UserError(f"The detector {name} must have at least one word, and each word only once.")
    unknown = [word for word in words if not data.can_say(word)]
    if unknown:
        raise UserError(
            f"The detector {name} has words that the captioner cannot say: {examples(unknown)}. "
            "In `choose_words`, keep only those for which `data.can_say(word)`."
        )
    return words


def _refuse_missing_inputs(job: Job, chosen: ChosenDetector) -> None:
    part, name = chosen.choice.part, chosen.choice.name
    reads = part.inputs(chosen.choice.settings)
    finetunes = part.trains and chosen.recipe.finetune
    needs_photos = {
        f"{part.section}.finetune": finetunes,
        f"{part.section}.names": part.asks_for_names(chosen.choice.settings),
        f"The detector {name}": "photos" in reads,
    }
    for needy, needs in needs_photos.items():
        if needs and job.backbone.features:
            raise UserError(f"{needy} needs the photos and the backbone, which backbone.features replaces. Drop one.")
    if "regions" in reads and not job.backbone.grid and not finetunes:
        raise UserError(
            "backbone.grid is 0, so no regions are kept for the detector. Raise it, or set detector.finetune."
        )
