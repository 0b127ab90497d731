"""A run is one captioner with one seed: a table row's, or a trial's. It joins a plan to what has become of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from novelcap.cache.keys import digest
from novelcap.cache.stage import upstream
from novelcap.config import dotted
from novelcap.decoding import decode
from novelcap.planning.captioners import model_params
from novelcap.planning.plans import AnyPlan, Plan, PooledPlan
from novelcap.stages.scores import ScoresStage


@dataclass
class Run:
    """The driver fills in its status, scores and marks as the job goes on."""

    row: str  # the table row that it belongs to
    name: str
    plan: AnyPlan
    trial: int | None = None
    swept: dict[str, Any] = field(default_factory=dict)
    status: str = "running"  # then finished, failed or pruned
    error: str | None = None
    scores: dict[str, ScoresStage] = field(default_factory=dict)  # of the splits that have been evaluated
    in_table: bool = False  # a fixed row, or its sweep's winner
    selected: bool = False
    best: bool = False
    fold: int | None = None  # from 1, in a run that `folds` returns
    picked: Sequence["Run"] = ()  # for a swept row under cross-validation, the trial that each fold picked

    @property
    def key(self) -> str:
        return digest([self.row, self.trial, self.plan.seed, next(iter(self.plan.captions.values())).key])

    @property
    def title(self) -> str:
        return f"{self.name} seed={self.plan.seed}" if len(self.plan.job.seeds) > 1 else self.name

    @property
    def params(self) -> dict[str, Any]:
        """The settings that bear on this run, by dotted path. Those on which its folds differ are left out."""
        if self.picked:
            first, *others = (trial.params for trial in self.picked)
            return {path: value for path, value in first.items() if all(other.get(path) == value for other in others)}
        if self.plan.models:
            tree = _trained_settings(self.plan.models[0])
        else:
            job = self.plan.job
            tree = job.model_dump(include={"data", "predictions"})
            tree["model"] = model_params(job)
        return {path: value for path, value in dotted.flatten(tree).items() if value not in (None, {})} | self.swept

    def stages(self) -> list[dict[str, Any]]:
        """What computed each stage behind its captions, whether in this run of the job or an earlier one."""
        records = []
        for stage in upstream(self.plan.captions[split] for split in self.scores):
            manifest = stage.manifest()
            if manifest:
                records.append({"stage": stage.label, "ran": manifest.ran_on, "seconds": manifest.seconds})
        return records

    def folds(self) -> list["Run"]:
        """Under cross-validation, each fold's part of the run as it stands now."""
        if not isinstance(self.plan, PooledPlan):
            return []
        sources = self.picked or [self] * len(self.plan.models)
        return [
            Run(
                self.row,
                f"{source.name}, fold {number}",
                plan,
                source.trial,
                source.swept,
                self.status,
                self.error,
                {split: plan.scores[split] for split in self.scores},
                fold=number,
            )
            for number, (source, plan) in enumerate(zip(sources, self.plan.models, strict=True), 1)
        ]


def _trained_settings(plan: Plan) -> dict[str, Any]:
    job = plan.job
    tree = job.model_dump(include={"data", "backbone", "text", "train", "self_critical"})
    tree["model"] = model_params(job)
    tree["decode"] = decode.settings_used(job.decode)
    tree["select"] = {"metrics": plan.captioner.evaluator.selection}
    for stage in (*plan.captioner.objects, *plan.captions["val"].constrainers):
        tree |= stage.detector.chosen.params
    return tree


def validation_score(runs: Sequence[Run], metric: str = "selection") -> float:
    """The mean over a model's seeds."""
    scores = [run.scores["val"].metadata for run in runs]
    return fmean(seed["selection"] if metric == "selection" else seed["metrics"][metric] for seed in scores)
