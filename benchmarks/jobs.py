"""A job as a user runs it, and its bare computation: the same stages in one process, without Ray, MLflow or report."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import timed
from novelcap.cache.entries import Cache
from novelcap.cache.stage import Ran
from novelcap.config.loader import load_job, with_settings
from novelcap.driver.prepare import Prepared, prepare
from novelcap.planning.planner import Planner
from novelcap.stages.runner import Runner

NOVELCAP = [sys.executable, "-m", "novelcap"]


def command(job: Path) -> list[str]:
    folders = ["--workspace", str(job.parent / "workspace"), "--data", str(job.parent)]
    return [*NOVELCAP, "run", str(job), *folders, "--address", "local"]


def run(arguments: list[str]) -> float:
    seconds, done = timed(lambda: subprocess.run(arguments, capture_output=True, text=True))
    assert done.returncode == 0, done.stderr
    return seconds


def results(job: Path) -> list[dict]:
    return json.loads((job.parent / "workspace" / "reports" / job.stem / "results.json").read_text())["rows"]


def bare_trials(job: Path) -> Iterator[float]:
    """Trains and scores each point of the job's sweep in turn, and yields its validation score."""
    (row,) = load_job(job).rows
    planner = Planner(row.job, Cache(job.parent / "bare"), job.parent)
    for point in row.space.grid():
        Runner().ensure([scores := planner.plan(with_settings(row.job, point), 0).scores["val"]])
        yield scores.metadata["selection"]


def prepared(job: Path) -> Prepared:
    return prepare(load_job(job), Cache(job.parent / "workspace" / "cache"), job.parent)


def make_features(job: Path, width: int, regions: tuple[int, int]) -> None:
    """Puts generated ones into the job's cache, in shards that are joined as extraction's are."""

    class Generated(Runner):
        def run_shards(self, stage: Any) -> Ran:
            rng, shapes = np.random.default_rng(0), {"pooled": (width,), "regions": regions}
            arrays = {
                name: rng.random((stage.shard_size, *shape), np.float32).astype(np.float16)
                for name, shape in shapes.items()
            }

            def work(index: int) -> dict[str, Any]:
                for name, array in arrays.items():
                    stage.write_shard(index, name, array[: len(stage.shard_rows(index))])
                return {"bad": {}}

            stage.run_shards(work, stage.missing_shards(), self.place)
            return Ran("a generator")

    Generated().ensure(prepared(job).plans[0].captioner.features.stages)
