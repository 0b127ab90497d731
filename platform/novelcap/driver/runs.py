"""A run is one model with one seed: a table row's, or a trial's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from novelcap.cache.keys import digest
from novelcap.config import dotted
from novelcap.config.schema import Job
from novelcap.decoding import decode
from novelcap.models.registry import captioner_class, settings_used
from novelcap.reports.tables import setting_text
from novelcap.stages.plan import Plan
from novelcap.stages.scores import ScoresStage

_WORDS = {"one_hot": "one-hot", "glove": "GloVe", "one_hot+glove": "one-hot+GloVe"}


@dataclass
class Run:
    row: str  # the table row that it belongs to
    name: str
    plan: Plan
    trial: int | None = None
    swept: dict[str, Any] = field(default_factory=dict)
    status: str = "running"  # then finished, failed or pruned
    error: str | None = None
    scores: dict[str, ScoresStage] = field(default_factory=dict)  # by split
    in_table: bool = False  # a fixed row, or its sweep's winner
    selected: bool = False
    best: bool = False
    run_id: str | None = None

    @property
    def key(self) -> str:
        return digest([self.row, self.trial, self.plan.seed, self.plan.captions["val"].key])

    @property
    def title(self) -> str:
        return f"{self.name} seed={self.plan.seed}" if len(self.plan.job.seeds) > 1 else self.name

    @property
    def params(self) -> dict[str, Any]:
        """The settings that bear on this run, by dotted path."""
        job, kind = self.plan.job, captioner_class(self.plan.job.model.kind)
        tree = job.model_dump(include={"data", "backbone", "text", "train"})
        tree["model"] = {"kind": job.model.kind} | settings_used(job.model, kind.uses)
        tree["decode"], tree["select"] = decode.settings_used(job.decode), {"metrics": job.selection}
        sections = {"mil": "detector", "softmax": "classifier", "lexical": "lexical"}
        for stage in (*self.plan.captioner.objects, *self.plan.captions["val"].constrainers):
            tree[sections[stage.detector.kind]] = stage.detector.settings.model_dump()
        return {
            path: value for path, value in dotted.flatten(tree).items() if value is not None and value != {}
        } | self.swept

    def departures(self, split: str) -> list[str]:
        """Why this run's scores cannot stand beside published ones."""
        found = list(self.plan.captioner.dataset.departures)
        if split in self.scores and (skipped := self.plan.captions[split].metadata["skipped"]):
            found.append(f"{skipped} unreadable {split} images were skipped")
        if self.plan.job.backbone.weights == "random":
            found.append("the backbone has random weights")
        return found


def model_name(job: Job, swept: dict[str, Any] | None = None) -> str:
    """Such as `LSTM-C one-hot+GloVe λ=0.2`, followed by whatever else a sweep has set."""
    kind = captioner_class(job.model.kind)
    parts = [kind.title or job.model.kind.rpartition(":")[2]]
    if "words" in (kind.uses or ()):
        parts.append(_WORDS[job.model.words])
    if "lambda" in (kind.uses or ()):
        parts.append("learnt λ" if job.model.gate == "learnt" else f"λ={job.model.lambda_:.3g}")
    if job.decode.lambda_ is not None:
        parts.append(f"re-decoded at λ={job.decode.lambda_:.3g}")
    for path, value in (swept or {}).items():
        if path not in ("model.kind", "model.words", "model.lambda", "decode.lambda"):
            parts.append(setting_text(path, value))
    return " ".join(parts)


def validation_score(runs: Sequence[Run], metric: str = "selection") -> float:
    """The mean over a model's seeds."""
    facts = [run.scores["val"].metadata for run in runs]
    return fmean(each["selection"] if metric == "selection" else each["metrics"][metric] for each in facts)


def choose(runs: Sequence[Run]) -> None:
    """Marks each row's winner and the job's best model, on validation. Ties go to the earlier one."""
    models: dict[tuple[str, int | None], list[Run]] = {}
    for run in runs:
        models.setdefault((run.row, run.trial), []).append(run)
    whole = [seeds for seeds in models.values() if all(run.status == "finished" for run in seeds)]
    rows = dict.fromkeys(seeds[0].row for seeds in whole)
    winners = [max((seeds for seeds in whole if seeds[0].row == row), key=validation_score) for row in rows]
    best = max(winners, key=validation_score, default=[])
    for seeds in winners:
        for run in seeds:
            run.in_table, run.selected = True, run.trial is not None or seeds is best
    if best:
        max(best, key=lambda run: validation_score([run])).best = True
