"""What a run looks like in MLflow: its tags, metrics, tables and data sets, and a write that is harmless to repeat."""

import json
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from novelcap.evaluation.benchmark import Benchmark
from novelcap.evaluation.job_results import JobResults
from novelcap.evaluation.run_result import RunResult, Scores
from novelcap.tracking import names

_CAPTION_TABLE_ROWS = 1000


@dataclass(frozen=True)
class TrackedJob:
    """What MLflow records of a job as a whole."""

    key: str  # the same for runs of a job that compute the same models, which then share a parent run
    name: str
    description: str
    protocol: str
    params: dict[str, Any]
    tags: dict[str, Any]
    source: str  # where the images are
    digests: dict[str, str]  # of each split
    benchmarks: dict[str, Benchmark]  # of validation and test


def write(
    client: Any,
    run_id: str,
    params: Mapping[str, Any] | None = None,
    metrics: Mapping[str, float] | None = None,
    tags: Mapping[str, Any] | None = None,
) -> None:
    from mlflow.entities import Metric, Param, RunTag

    if params or metrics:
        logged = client.get_run(run_id).data
        # A moved data folder or a renamed corpus changes a setting but not the result; the first value stays.
        params = {name: value for name, value in (params or {}).items() if _name(name) not in logged.params}
        metrics = {name: value for name, value in (metrics or {}).items() if logged.metrics.get(name) != value}
    client.log_batch(
        run_id,
        metrics=[Metric(name, value, _now(), 0) for name, value in (metrics or {}).items()],
        params=[Param(_name(name), _text(value)) for name, value in (params or {}).items()],
        tags=[RunTag(_name(name), _text(value)) for name, value in (tags or {}).items()],
    )


def write_epochs(client: Any, run_id: str, history: Sequence[Mapping[str, float]]) -> None:
    """Those that the run lacks."""
    from mlflow.entities import Metric

    def named(name: str) -> str:
        return name if name == "epoch" else f"{'train' if name.endswith('loss') else 'val_by_epoch'}/{name}"

    for record in history[int(client.get_run(run_id).data.metrics.get("epoch", 0)) :]:
        epoch = int(record["epoch"])
        client.log_batch(run_id, metrics=[Metric(named(name), value, _now(), epoch) for name, value in record.items()])


def write_outputs(client: Any, run_id: str, run: RunResult, job: TrackedJob) -> None:
    write(client, run_id, tags={f"ran.{stage['stage']}": stage["ran"] for stage in run.stages})
    tables = run.tables | {"stages": run.stages}
    for split, scores in run.splits.items():
        tables[f"objects_{split}"] = scores.objects
        tables[f"captions_{split}"] = _caption_table(scores, job.benchmarks[split])
    listed = []
    # MLflow's log_table appends, so its file and its tag are written directly.
    for name, lines in tables.items():
        if lines:
            table = {"columns": list(lines[0]), "data": [list(line.values()) for line in lines]}
            client.log_text(run_id, json.dumps(table), f"tables/{name}.json")
            listed.append({"path": f"tables/{name}.json", "type": "table"})
    if run.card:
        client.log_dict(run_id, run.card, "model.json")
    client.set_tag(run_id, "mlflow.loggedArtifacts", json.dumps(listed))
    _write_datasets(client, run_id, job, ["train", *run.splits] if run.card else list(run.splits))


def write_job(client: Any, parent: str, job: TrackedJob, best: RunResult | None) -> None:
    """The parent run gets the job's settings, and the scores of the model that it holds."""
    tags, metrics = dict(job.tags), {}
    if best:
        tags |= {"best_run": best.run_id, "best_model": best.title}
        # Under cross-validation the saved model is the first fold's, whose own test images had no part in the choice.
        metrics = final_metrics(best.folds[0] if best.folds else best)
    write(client, parent, job.params, metrics, tags)
    _write_datasets(client, parent, job, list(job.digests))


def write_headlines(client: Any, results: JobResults) -> None:
    """Gives every run a copy of its headline metrics, with names such as `Test F1`.

    MLflow's Compare page sorts metrics by name, capitals first, in a box that shows six.
    """
    titles = {metric: _name(results.title(metric)) for metric in results.headline()}
    for run in results.runs:
        for part in (run, *run.folds):
            metrics = {
                f"{split.capitalize()} {title}": scores.metrics[metric]
                for split, scores in part.splits.items()
                for metric, title in titles.items()
                if scores.metrics.get(metric) is not None
            }
            if part.run_id and metrics:
                write(client, part.run_id, metrics=metrics)


def write_report_file(client: Any, parent: str, path: Path) -> None:
    if path.is_file():
        client.log_artifact(parent, str(path), "report")
    else:
        client.log_artifacts(parent, str(path), f"report/{path.name}")


def _caption_table(scores: Scores, benchmark: Benchmark) -> list[dict[str, Any]]:
    """The first images' captions, references and scores. A score that an image does not have is empty."""
    references = dict(zip(benchmark.ids, benchmark.references, strict=True))
    per_image = scores.per_image()
    metrics = dict.fromkeys(metric for image_scores in per_image.values() for metric in image_scores)
    lines = []
    for image, caption in islice(scores.predictions().captions.items(), _CAPTION_TABLE_ROWS):
        line = {"image_id": image, "caption": caption, "references": " | ".join(references[image])}
        lines.append(line | {metric: per_image.get(image, {}).get(metric) for metric in metrics})
    return lines


def _write_datasets(client: Any, run_id: str, job: TrackedJob, splits: Sequence[str]) -> None:
    from mlflow import entities

    inputs = [
        entities.DatasetInput(
            entities.Dataset(f"{job.protocol} {split}", job.digests[split], "local", json.dumps({"uri": job.source})),
            [entities.InputTag("mlflow.data.context", split)],
        )
        for split in splits
    ]
    client.log_inputs(run_id, inputs)


def first_tags(run: RunResult) -> dict[str, str]:
    """What is known of a run when it begins."""
    kind = "fold" if run.fold else "row" if run.trial is None else "trial"
    tags = {"kind": kind} | {name: getattr(run, name) for name in ("row", "model", "seed", "track", "trial", "fold")}
    return {name: str(value) for name, value in tags.items() if value is not None}


def final_tags(run: RunResult) -> dict[str, Any]:
    marks = {name: getattr(run, name) for name in ("status", "selected", "best", "in_table", "comparable", "track")}
    labels = {"label.row": names.row_label(run)}
    if run.trial is not None:
        labels["label.trial"] = names.trial_label(run)
    hardware = {"cost.training_hardware": run.cost.training_hardware}
    hardware["cost.captioning_hardware"] = run.cost.captioning_hardware
    known_hardware = {name: text for name, text in hardware.items() if text}
    return marks | labels | known_hardware | {"error": run.error or "", "in_report": True}


def final_metrics(run: RunResult) -> dict[str, float]:
    metrics = {f"cost/{name}": value for name, value in run.cost.numbers().items()}
    for split, scores in run.splits.items():
        values: dict[str, float | None] = {**scores.metrics, "selection": scores.selection}
        objects = [name.removeprefix("f1/") for name in values if name.startswith("f1/")]
        for name, counts in zip(objects, scores.objects, strict=True):
            values[f"detector_ap/{name}"] = counts.get("detector_ap")
        for name, (low, high) in scores.intervals.items():
            values |= {f"interval/{name}_low": low, f"interval/{name}_high": high}
        metrics |= {f"{split}/{name}": value for name, value in values.items() if value is not None}
    return metrics


def _name(name: str) -> str:
    return re.sub(r"[^\w.\- ]", "_", name)[:250]


def _text(value: Any) -> str:
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))[:5000]


def _now() -> int:
    return int(1000 * time.time())
