"""From settings to the stages that a run needs."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from novelcap.cache.entries import Cache
from novelcap.cache.stage import upstream
from novelcap.config.schema import Job
from novelcap.config.schema.evaluation import Pretrained
from novelcap.config.validation import validate
from novelcap.data.folds import CrossValidation
from novelcap.errors import nearest
from novelcap.evaluation.evaluator import Evaluator
from novelcap.planning.data import read_data as read_data
from novelcap.planning.model_planner import ModelPlanner
from novelcap.planning.plans import AnyPlan, Plan, PooledPlan, TrainedPlan, UntrainedPlan
from novelcap.planning.shared_inputs import SharedInputs
from novelcap.stages.pooled_captions import PooledCaptionsStage
from novelcap.stages.predictions import PredictionsStage
from novelcap.stages.pretrained import PretrainedCaptionsStage
from novelcap.stages.scores import ScoresStage
from novelcap.stages.supplied import FileCaptionsStage, HumanCaptionsStage


class Planner:
    """Reads a job's data once, and plans any of its rows and trials on it."""

    def __init__(self, job: Job, cache: Cache, data_root: Path, threads: Mapping[str, int] | None = None) -> None:
        """`threads` fixes those of the trainings that it names, as `Plan.trainings` does."""
        self.cache, self.data_root, self.threads = cache, data_root, threads or {}
        self.dataset = read_data(job, cache, data_root)
        self.evaluator = Evaluator(self.dataset, job.evaluate, job.select, data_root)
        self.inputs = SharedInputs(cache, self.dataset, data_root)
        self.folds = self.dataset.folds if isinstance(self.dataset, CrossValidation) else []
        evaluators = [Evaluator(fold, job.evaluate, job.select, data_root) for fold in self.folds]
        self._planners = [ModelPlanner(self.inputs, each) for each in evaluators or [self.evaluator]]

    def shared_objects(self) -> list[object]:
        """The large things that all of its stages refer to."""
        of_models = [each for one in self._planners for each in (one.dataset, one.evaluator, one.image_words)]
        return [self.cache, self.dataset, self.evaluator, *of_models, *self.inputs.files]

    def keys_of(self, plans: Iterable[AnyPlan]) -> list[str]:
        """Of every cache entry that these plans may use."""
        keys = [stage.key for stage in upstream(stage for plan in plans for stage in plan.scores.values())]
        photos = self.dataset.captioned.written_by
        return [photos, *keys] if photos else keys

    def plan_untrained(self, job: Job) -> UntrainedPlan:
        captions: dict[str, PredictionsStage] = {}
        for split in ("val", "test"):
            if job.predictions:
                if name := getattr(job.predictions, split):
                    path = self.inputs.path(name)
                    captions[split] = FileCaptionsStage(self.cache, self.dataset, split, path, job.smoke)
            elif job.model.kind == "pretrained":
                options = _pretrained_options(job)
                captions[split] = PretrainedCaptionsStage(
                    self.cache, self.dataset, split, options, self.data_root, job.data.max_bad_images
                )
            elif split == "val" or HumanCaptionsStage.possible(self.dataset, split):
                captions[split] = HumanCaptionsStage(self.cache, self.dataset, split)
        scores = {split: ScoresStage(stage, self.evaluator) for split, stage in captions.items()}
        return UntrainedPlan(job, job.seeds[0], captions, scores)

    def plan(self, job: Job, seed: int) -> TrainedPlan:
        models = [planner.plan(job, seed) for planner in self._planners]
        for number, model in enumerate(models, 1):
            if self.folds:
                for stage in model.trainings().values():
                    stage.label += f", fold {number}"
            if self.threads:
                for name, stage in model.trainings().items():
                    stage.threads = self.threads.get(name)
        return self.pool(job, models) if self.folds else models[0]

    def pool(self, job: Job, models: Sequence[Plan]) -> PooledPlan:
        """`models` has one for each fold, and their settings may differ."""
        captions, scores = {}, {}
        for split in ("val", "test"):
            captions[split] = PooledCaptionsStage(self.dataset, [model.captions[split] for model in models])
            scores[split] = ScoresStage(captions[split], self.evaluator, [model.scores[split] for model in models])
        return PooledPlan(job, models[0].seed, models, captions, scores)


def _pretrained_options(job: Job) -> Pretrained:
    def unknown(key: str) -> str:
        return f"there is no option '{key}'. {nearest(key, Pretrained.model_fields)}"

    return validate(Pretrained, job.model.options, {}, "model.options of a pretrained row", unknown)
