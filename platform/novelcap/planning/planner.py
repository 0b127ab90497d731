"""From settings to the stages that a run needs."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from novelcap.cache.entries import Cache
from novelcap.cache.stage import upstream
from novelcap.config.schema import Job, Settings
from novelcap.data.folds import CrossValidation
from novelcap.evaluation.evaluator import Evaluator
from novelcap.planning.captioners import captioner_of
from novelcap.planning.data import read_data
from novelcap.planning.model_planner import ModelPlanner
from novelcap.planning.plans import AnyPlan, Plan, PooledPlan
from novelcap.planning.shared_inputs import SharedInputs
from novelcap.stages.pooled_captions import PooledCaptionsStage
from novelcap.stages.predictions import Captioning, UntrainedCaptioner
from novelcap.stages.scores import ScoresStage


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
        self._planners = [ModelPlanner(self.inputs, evaluator) for evaluator in evaluators or [self.evaluator]]

    def shared_objects(self) -> list[object]:
        """The large things that all of its stages refer to."""
        shared = [self.cache, self.dataset, self.evaluator]
        for planner in self._planners:
            shared += [planner.dataset, planner.evaluator, planner.image_words]
        return [*shared, *self.inputs.files]

    def keys_of(self, plans: Iterable[AnyPlan]) -> list[str]:
        """Of every cache entry that these plans may use."""
        keys = [stage.key for stage in upstream(stage for plan in plans for stage in plan.scores.values())]
        photos = self.dataset.captioned.written_by
        return [photos, *keys] if photos else keys

    def plan(self, job: Job, seed: int) -> AnyPlan:
        """The stages of one row or trial with one seed."""
        captioner = captioner_of(job)
        if issubclass(captioner.part, UntrainedCaptioner):
            return self._untrained(job, seed, captioner.part, captioner.settings)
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

    def _untrained(self, job: Job, seed: int, captioner: type[UntrainedCaptioner], settings: Settings) -> PooledPlan:
        context = Captioning(self.cache, self.dataset, self.data_root, job.data.max_bad_images, job.smoke)
        captions, scores = {}, {}
        for split in ("val", "test"):
            stage = captioner.stage(settings, split, context)
            if stage:
                captions[split] = stage
                scores[split] = ScoresStage(stage, self.evaluator)
        return PooledPlan(job, seed, [], captions, scores)
