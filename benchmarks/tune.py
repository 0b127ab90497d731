"""40 short tracked trials, against Ray Tune's own OptunaSearch and MLflowLoggerCallback with their defaults.

Both sides are whole commands, start from the same cached features, detector and language model, and train with the
same function. novelcap also decodes and scores each trial in full, and writes its report.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks import generated, jobs
from benchmarks.measure import report_times
from benchmarks.options import sized
from novelcap.cluster.start import embedded_ray
from novelcap.config.loader import with_settings
from novelcap.config.schema import Job
from novelcap.planning.planner import Planner
from novelcap.stages.runner import Runner

TRIALS = sized(40, 2)
RATES = (1e-4, 1e-2)


def train(config: dict[str, float], planner: Planner, job: Job) -> dict[str, Any]:
    stage = planner.plan(with_settings(job, {"train.rate": config["rate"]}), 0).captioner
    Runner().ensure([stage])
    return {"selection": stage.history()[-1]["selection"]}


def stock_tune(job: Path) -> None:
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    prepared = jobs.prepared(job)
    with embedded_ray():
        from ray import tune
        from ray.air.integrations.mlflow import MLflowLoggerCallback
        from ray.tune.search.optuna import OptunaSearch

        tracking = MLflowLoggerCallback(f"sqlite:///{job.parent / 'stock.db'}", experiment_name="stock")
        results = tune.Tuner(
            tune.with_parameters(train, planner=prepared.planner, job=prepared.job),
            param_space={"rate": tune.loguniform(*RATES)},
            tune_config=tune.TuneConfig(
                metric="selection", mode="max", search_alg=OptunaSearch(seed=0), num_samples=TRIALS
            ),
            run_config=tune.RunConfig(storage_path=str(job.parent / "tune"), callbacks=[tracking]),
        ).fit()
        assert (len(results), results.num_errors) == (TRIALS, 0)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        ours, stock = Path(name) / "ours", Path(name) / "stock"
        ours.mkdir()
        (ours / "space.yaml").write_text(f"train.rate: {{log: [{RATES[0]}, {RATES[1]}]}}")
        job = generated.job_file(
            ours,
            "tune",
            data=generated.captioned(Path(name) / "data", sized(2000, 200), 1000),
            text={"train": {"max_steps": 10}},
            train={"max_steps": 10},
            sweep={"space": "space.yaml", "sampler": "tpe", "trials": TRIALS},
        )
        Runner().ensure(jobs.prepared(job).plans[0].captioner.needs)
        shutil.copytree(ours, stock)
        seconds = jobs.run(jobs.command(job))
        assert [row["status"] for row in jobs.results(job)] == ["finished"] * TRIALS
        stock_seconds = jobs.run([sys.executable, "-m", "benchmarks.tune", str(stock / job.name)])
    report_times(f"{TRIALS} short trials, tracked", seconds, stock_seconds, 1)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        stock_tune(Path(sys.argv[1]))
    else:
        main()
