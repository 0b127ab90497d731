"""results.json, which stores a `JobResults`. Its `rows` hold one record for each run and split."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from novelcap.earlier.reports import upgrade_results
from novelcap.evaluation.image_table import image_scores
from novelcap.evaluation.job_results import JobResults, SweepResult
from novelcap.evaluation.predictions import Predictions
from novelcap.evaluation.run_result import Cost, ImageScores, RunResult, Scores
from novelcap.storage.files import DamagedFile, read_json, read_versioned

FORMAT = 1

Record = dict[str, Any]
Resampled = Mapping[str, dict[str, list[float]]]  # each `Scores.resampled`, by its `captions`

_OF_A_JOB = [field.name for field in fields(JobResults) if field.name not in ("runs", "sweeps")]
_MARKS = ("status", "error", "in_table", "selected", "best")
_OF_A_RUN = ("name", "row", "model", "track", "params", "seed", "trial", "epoch", "run_id", *_MARKS)
_OF_A_SPLIT = ("metrics", "intervals", "objects", "selection", "images", "departures", "warnings", "captions")
_OF_A_FOLD = ("name", "run_id", "trial", "epoch", "selection", "metrics")


def as_json(results: JobResults) -> Record:
    about = {name: getattr(results, name) for name in _OF_A_JOB}
    sweeps = [asdict(sweep) for sweep in results.sweeps]
    return {"format": FORMAT} | about | {"sweeps": sweeps, "rows": records(results.runs)}


def records(runs: Sequence[RunResult]) -> list[Record]:
    """A run without scores has one record all the same, which holds its error."""
    return [_record(run, split) for run in runs for split in run.splits or ["val"]]


def read_results(path: Path, resampled: Resampled | None = None) -> JobResults:
    """Opens a results.json of any release. Without the `resampled` scores of its report there are no paired tests."""
    stored = read_versioned(path, FORMAT)
    try:
        content = upgrade_results(stored)
        by_run = groupby(content["rows"], itemgetter("row", "trial", "seed"))
        return JobResults(
            runs=[_run(list(of_run), path.parent, resampled or {}) for _, of_run in by_run],
            sweeps=[SweepResult(**sweep) for sweep in content["sweeps"]],
            **{name: content[name] for name in _OF_A_JOB if name in content},
        )
    except (KeyError, TypeError) as error:
        raise DamagedFile(f"{path} is damaged, or is not a job's results.") from error


def with_caption_files(runs: Sequence[RunResult]) -> list[RunResult]:
    """Gives each run's splits a file in the report's folder, such as `captions/lstm-c-trial3-seed1-test.json`."""
    seeded_rows = {run.row for run in runs if run.seed}
    taken, named_runs = set[str](), []
    for run in runs:
        # In lower case, since some file systems do not tell the cases apart.
        stem = "-".join(re.findall(r"\w+(?:\.\d+)?", run.row.lower()))[:50] or "row"
        if run.trial is not None:
            stem += f"-trial{run.trial}"
        if run.row in seeded_rows:
            stem += f"-seed{run.seed}"
        unique, copies = stem, 1
        while unique in taken:
            copies += 1
            unique = f"{stem}-{copies}"
        taken.add(unique)
        splits = {
            split: replace(scores, captions=f"captions/{unique}-{split}.json") for split, scores in run.splits.items()
        }
        named_runs.append(replace(run, splits=splits))
    return named_runs


def per_image_path(captions: Path) -> Path:
    """Where a report keeps the scores of each caption in this file."""
    return captions.parents[1] / "per-image" / f"{captions.stem}.csv"


def _record(run: RunResult, split: str) -> Record:
    scores = run.splits.get(split) or Scores({}, departures=run.departures)
    record = {name: getattr(run, name) for name in _OF_A_RUN}
    record |= {"split": split, "comparable": not scores.departures}
    record |= {name: getattr(scores, name) for name in _OF_A_SPLIT}
    record["cost"] = {name: value for name, value in asdict(run.cost).items() if name != "seconds"}
    if run.folds:
        of_folds = [_record(fold, split) for fold in run.folds]
        record["folds"] = [{name: fold[name] for name in _OF_A_FOLD} for fold in of_folds]
    return record


def _run(of_run: list[Record], folder: Path, resampled: Resampled) -> RunResult:
    splits = {record["split"]: _scores(record, folder, resampled) for record in of_run if record["captions"]}
    first = of_run[0]
    run = RunResult(**{name: first[name] for name in _OF_A_RUN}, departures=[] if splits else first["departures"])
    folds = [_fold(run, of_run, index) for index in range(len(first["folds"]))]
    return replace(run, splits=splits, folds=folds, cost=Cost(**first["cost"]))


def _scores(record: Record, folder: Path, resampled: Resampled) -> Scores:
    # By its name alone, so that a stored path cannot lead out of the folder.
    captions = folder / "captions" / Path(record["captions"]).name
    return Scores(
        resampled=resampled.get(record["captions"], {}),
        predictions=partial(_read_captions, captions),
        per_image=partial(_read_per_image, captions),
        **{name: record[name] for name in _OF_A_SPLIT},
    )


def _fold(pooled: RunResult, of_run: list[Record], index: int) -> RunResult:
    by_split = {record["split"]: record["folds"][index] for record in of_run}
    splits = {split: Scores(fold["metrics"], selection=fold["selection"]) for split, fold in by_split.items()}
    about = {name: value for name, value in of_run[0]["folds"][index].items() if name in _OF_A_RUN}
    return replace(pooled, splits=splits, **about)


def _read_captions(path: Path) -> Predictions:
    return Predictions({str(record["image_id"]): record["caption"] for record in read_json(path)})


def _read_per_image(captions: Path) -> ImageScores:
    """Trials have none, and nor have an earlier release's reports."""
    import pandas as pd

    if not per_image_path(captions).exists():
        return {}
    table = pd.read_csv(per_image_path(captions)).drop(columns=["image_id", "caption"])
    # The ids come from the captions, which are in the same order, since the CSV's are escaped for spreadsheets.
    return image_scores(list(_read_captions(captions).captions), {name: table[name].to_numpy() for name in table})
