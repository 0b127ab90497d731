"""Jobs and results for the tests of reports."""

from dataclasses import replace

import numpy as np
import pytest
import yaml

import novelcap
from novelcap.config import shipped
from novelcap.config.loader import load_job
from novelcap.data.protocols import BENCHMARKS
from novelcap.driver.prepare import prepare
from novelcap.evaluation.intervals import interval
from novelcap.evaluation.job_results import JobResults, SweepResult
from novelcap.evaluation.run_result import RunResult, Scores
from novelcap.reports.folder import write_results
from novelcap.reports.render import render
from novelcap.reports.results_file import with_caption_files
from novelcap.stages.runner import Runner

TABLE1_ROWS = list(yaml.safe_load((shipped.folder("jobs") / "flickr8k-table1.yaml").read_text())["rows"])[:7]
TABLE1_OBJECTS = [novel.name for novel in BENCHMARKS.find("heldout-flickr8k").objects]


def finish(project, job):
    """Runs a job whose captions are cached."""
    # Beside a sweep, even missing scores would start Ray.
    fixed = prepare(load_job(job), replace(project.cache), project.data).fixed
    Runner().ensure(run.plan.scores["val"] for run in fixed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("novelcap.cluster.scheduler.ray_session", lambda *_: pytest.fail("a cached job started Ray"))
        return novelcap.run(job, workspace=project.workspace, data=project.data)


def made_up(scores, seeds=(0,), objects=TABLE1_OBJECTS, protocol="heldout-flickr8k", departures=()):
    """The results of a job too large to run here. `scores` gives each row's F1, which a seed raises."""
    rng, runs = np.random.default_rng(0), []
    for name, f1 in scores.items():
        for seed in seeds:
            metrics = {"f1_average": f1 + seed} | {f"f1/{novel}": f1 + seed for novel in objects}
            metrics |= {"meteor": 20 + f1 / 10, "meteor_novel": 15 + f1 / 10, "cider": 100 + f1 + seed}
            resampled = {metric: rng.normal(value, 2, 200).round(3).tolist() for metric, value in metrics.items()}
            intervals = {metric: interval(values) for metric, values in resampled.items()}
            counts = [{"object": novel, "positives": 40, "hits": 9, "f1": f1 + seed} for novel in objects]
            on_test = Scores(metrics, intervals, resampled, counts, images="the same", departures=list(departures))
            params, best = {"model.lambda": 0.2, "data.held_out": name}, f1 == max(scores.values())
            run = RunResult(name, name, "lstm_c", "paper", params, seed, in_table=True, best=best)
            runs.append(replace(run, splits={"test": on_test}))
    return JobResults("made-up", protocol, with_caption_files(runs), selection=["f1_average", "cider"])


def like_table1(**changes):
    """With the first seven rows of flickr8k-table1. The last is a sweep's winner, so its name gains its lambda."""
    results = made_up({name: 10.0 * number for number, name in enumerate(TABLE1_ROWS, 1)}, **changes)
    runs = [replace(run, trial=0) if run.row == TABLE1_ROWS[-1] else run for run in results.runs]
    by = ["selection"]
    sweep = SweepResult(TABLE1_ROWS[-1], "study", "grid", {"grid": 1}, ["model.lambda"], by, by, [0], {}, {})
    return replace(results, runs=runs, sweeps=[sweep])


def write_report(folder, results):
    write_results(folder, results, gallery=None)
    render(folder)
    return folder
