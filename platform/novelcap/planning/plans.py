"""A plan holds the stages that one run needs. `models` are the plans in it that train a captioner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from novelcap.cache.keys import digest, non_defaults
from novelcap.cache.stage import upstream
from novelcap.config.schema import Job
from novelcap.stages.captioner import CaptionerStage
from novelcap.stages.predictions import PredictionsStage
from novelcap.stages.scores import ScoresStage
from novelcap.stages.split_captions import CaptionsStage
from novelcap.stages.trained import Trained


@dataclass(frozen=True)
class Plan:
    """The stages of one trained model with one seed. `captions` and `scores` are by split."""

    job: Job
    seed: int
    captioner: CaptionerStage
    captions: Mapping[str, CaptionsStage]
    scores: Mapping[str, ScoresStage]

    @property
    def models(self) -> Sequence["Plan"]:
        return [self]

    def trainings(self) -> dict[str, Trained]:
        """By names that are the same on any machine, as keys are not, since those hold the times of files."""
        sections = {"backbone", "detector", "classifier", "lexical", "text", "model", "train", "self_critical"}
        settings = digest([non_defaults(self.job, include=sections), self.seed])[:10]
        stages = upstream([self.captions["val"]])
        return {f"{stage.label} {settings}": stage for stage in stages if isinstance(stage, Trained)}


@dataclass(frozen=True)
class PooledPlan:
    """Captions that are not those of one trained model. `models` has one for each fold, or none if nothing trains."""

    job: Job
    seed: int
    models: Sequence[Plan]
    captions: Mapping[str, PredictionsStage]  # of the splits that it has
    scores: Mapping[str, ScoresStage]


AnyPlan = Plan | PooledPlan
