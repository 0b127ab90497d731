"""Jobs and results for the tests of reports."""

from dataclasses import replace

import numpy as np
import pytest
import yaml

import novelcap
from novelcap.config import shipped
from novelcap.config.loader import load_job
from novelcap.data.objects import PROTOCOLS
from novelcap.driver.prepare import prepare
from novelcap.evaluation.intervals import interval
from novelcap.reports.folder import caption_files
from novelcap.reports.render import render
from novelcap.stages.runner import Runner
from novelcap.storage.files import write_json

TABLE1_ROWS = list(yaml.safe_load((shipped.folder("jobs") / "flickr8k-table1.yaml").read_text())["rows"])[:7]
TABLE1_OBJECTS = [each.name for each in PROTOCOLS["heldout-flickr8k"]]


def finish(project, job):
    """Runs a job whose captions are cached."""
    # Beside a sweep, even missing scores would start Ray.
    fixed = prepare(load_job(job), replace(project.cache), project.data).fixed
    Runner().ensure(run.plan.scores["val"] for run in fixed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("novelcap.cluster.scheduler.ray_session", lambda *_: pytest.fail("a cached job started Ray"))
        return novelcap.run(job, workspace=project.workspace, data=project.data)


def made_up(scores, seeds=(0,), objects=TABLE1_OBJECTS, protocol="heldout-flickr8k", departures=()):
    """The results and resamples of a job too large to run here. `scores` gives each row's F1, which a seed raises."""
    rng, rows, draws = np.random.default_rng(0), [], []
    for name, f1 in scores.items():
        for seed in seeds:
            metrics = {"f1_average": f1 + seed} | {f"f1/{each}": f1 + seed for each in objects}
            metrics |= {"meteor": 20 + f1 / 10, "meteor_novel": 15 + f1 / 10, "cider": 100 + f1 + seed}
            draws.append({metric: rng.normal(value, 2, 200).round(3).tolist() for metric, value in metrics.items()})
            rows.append(
                dict.fromkeys(["trial", "run_id", "selection", "error"])
                | {"name": name, "row": name, "model": "lstm_c", "track": "paper", "seed": seed, "split": "test"}
                | {"status": "finished", "in_table": True, "selected": False, "best": f1 == max(scores.values())}
                | {"comparable": not departures, "departures": list(departures), "images": "the same"}
                | {"params": {"model.lambda": 0.2, "data.held_out": name}, "metrics": metrics}
                | {"intervals": {metric: interval(np.array(values)) for metric, values in draws[-1].items()}}
                | {"objects": [{"object": each, "positives": 40, "hits": 9, "f1": f1 + seed} for each in objects]}
            )
    for row, path in zip(rows, caption_files(rows), strict=True):
        row["captions"] = path
    about = {"format": 1, "job": "made-up", "protocol": protocol, "description": "", "identity": "", "counts": None}
    results = about | {"selection": ["f1_average", "cider"], "versions": {}, "sweeps": [], "rows": rows}
    return results, {row["captions"]: each for row, each in zip(rows, draws, strict=True)}


def like_table1(**changes):
    """With the first seven rows of flickr8k-table1. The last is a sweep's winner, so its name gains its lambda."""
    results, resampled = made_up({name: 10.0 * number for number, name in enumerate(TABLE1_ROWS, 1)}, **changes)
    for row in results["rows"]:
        row |= {"trial": 0, "selection": 1.0} if row["row"] == TABLE1_ROWS[-1] else {}
    sweep = {"row": TABLE1_ROWS[-1], "sampler": "grid", "parameters": ["model.lambda"], "objectives": ["selection"]}
    return results | {"sweeps": [sweep | {"pareto": [0], "importances": {}}]}, resampled


def write_report(folder, results, resampled, gallery=None):
    write_json(folder / "results.json", results)
    write_json(folder / "details.json", {"format": 1, "resampled": resampled, "gallery": gallery})
    render(folder)
    return folder
