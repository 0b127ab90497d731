"""A job as a user runs it, and its bare computation: the same stages in one process, without Ray, MLflow or report."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import timed
from novelcap.config.loader import load_job, with_settings
from novelcap.pipeline.plan import Planner
from novelcap.pipeline.runner import Runner
from novelcap.pipeline.scores import Judge, ScoresStage
from novelcap.pipeline.store import Store
from novelcap.scoring.scorer import WarmMeteor

NOVELCAP = [sys.executable, "-m", "novelcap"]


def command(job: Path) -> list[str]:
    return [*NOVELCAP, "run", str(job), "--workspace", str(job.parent / "workspace"), "--address", "local"]


def run(arguments: list[str]) -> float:
    seconds, done = timed(lambda: subprocess.run(arguments, capture_output=True, text=True))
    assert done.returncode == 0, done.stderr
    return seconds


def results(job: Path) -> list[dict]:
    return json.loads((job.parent / "workspace" / "reports" / job.stem / "results.json").read_text())["rows"]


def bare_trials(job: Path) -> Iterator[float]:
    """Trains and scores each point of the job's sweep in turn, and yields its validation score."""
    (row,) = load_job(job).rows
    planner = Planner(row.job, Store(job.parent / "bare"), job.parent)
    with WarmMeteor() as meteor:
        judge = Judge(meteor)
        for point in row.space.grid():
            plan = planner.plan(with_settings(row.job, point), 0)
            scores = ScoresStage(plan.captions["val"], judge, row.job.evaluate.resamples, row.job.selection)
            Runner().ensure([scores])
            yield scores.facts["selection"]
