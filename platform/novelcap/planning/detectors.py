"""The stages that make a job's detectors and score every image with them."""

from novelcap.config.schema import Job
from novelcap.data.labels import ImageWords
from novelcap.errors import UserError
from novelcap.planning.shared_inputs import SharedInputs
from novelcap.registry import Track, is_built_in
from novelcap.stages.backbone import BackboneStage
from novelcap.stages.detector import DetectorStage, PreparedDetectorStage, TrainedDetectorStage
from novelcap.stages.features import Features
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
        data = self._job_data(job, chosen.part.data_files(chosen.settings), for_training)
        _refuse_missing_inputs(job, chosen)
        if not chosen.part.trains:
            base = chosen.part.builds_on(chosen.settings)
            trained = self._detector(job, ChosenDetector.named(base, job), features, seed) if base else None
            return PreparedDetectorStage(self.cache, chosen, data, features, job.backbone, trained)
        backbone = None
        if chosen.finetune:
            size = chosen.finetune.image_size or job.backbone.image_size
            backbone = BackboneStage(self.cache, job.backbone.model_copy(update={"image_size": size}), data.root)
        return TrainedDetectorStage(self.cache, chosen, data, features, backbone, seed)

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


def _refuse_missing_inputs(job: Job, chosen: ChosenDetector) -> None:
    needs_photos = {
        f"{chosen.part.section}.finetune": chosen.finetune,
        f"{chosen.part.section}.names": chosen.part.asks_for_names(chosen.settings),
        f"The detector {chosen.name}": "photos" in chosen.reads,
    }
    for needy, needs in needs_photos.items():
        if needs and job.backbone.features:
            raise UserError(f"{needy} needs the photos and the backbone, which backbone.features replaces. Drop one.")
    if "regions" in chosen.reads and not job.backbone.grid and not chosen.finetune:
        raise UserError(
            "backbone.grid is 0, so no regions are kept for the detector. Raise it, or set detector.finetune."
        )
