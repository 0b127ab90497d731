"""Fills a project's workspace, and writes what it then holds to expected.json.

This runs on the source of a release, so its imports are that release's.
"""

import json
import sys
from contextlib import nullcontext
from pathlib import Path

import torch
from observations import interface, mlflow_runs, studies

import novelcap
import novelcap.driver.job
from novelcap.config.loader import load_job, with_settings

root, release = Path(sys.argv[1]), sys.argv[2]
if release == "a52e8fb":
    from novelcap.pipeline.plan import Planner
    from novelcap.pipeline.runner import Runner
    from novelcap.pipeline.store import Store as Cache
    from novelcap.scoring.scorer import WarmMeteor
    from novelcap.serving.references import locate
    from novelcap.serving.teach import teach
    from novelcap.workspace import Workspace
else:
    from novelcap.driver.find_model import locate
    from novelcap.stages.plan import Planner

    from novelcap.cache.entries import Cache
    from novelcap.inference.teach import teach
    from novelcap.stages.runner import Runner
    from novelcap.storage.workspace import Workspace

    WarmMeteor = nullcontext  # its METEOR needs no Java process
jobs = ["sweep", "plugin", "table"] + ([] if release == "a52e8fb" else ["later"])
workspace, data = root / "workspace", root / "data"
torch.set_num_threads(1)


def run_without_ray(path):
    file = load_job(path)
    planner = Planner(file.job, Cache(workspace / "cache"), data)
    for row in file.rows:
        for point in row.space.grid() if row.space else [{}]:
            Runner().ensure(planner.plan(with_settings(row.job, point), 0).captions.values())
    return novelcap.run(path, workspace=workspace, data=data)


with WarmMeteor() as meteor:
    novelcap.driver.job.WarmMeteor = lambda: nullcontext(meteor)
    results = {job: run_without_ray(root / f"{job}.yaml") for job in jobs}

wombats = sorted((data / "classes" / "wombat").iterdir())
with locate("sweep", Workspace(workspace)) as (card, parts):
    teach(card, parts, "wombat", wombats, root / "taught")

photos = [*sorted((data / "scenes" / "val2014").iterdir())[:12], *wombats[:4]]
runs = mlflow_runs(workspace)
expected = {
    "source": novelcap.__file__,
    "photos": list(map(str, photos)),
    "results": {job: json.loads(frame.to_json(orient="records")) for job, frame in results.items()},
    "caption_files": {
        job: [json.loads((workspace / "reports" / job / name).read_text()) for name in frame["captions"]]
        for job, frame in results.items()
    },
    "runs": runs,
    "interface": interface(root / "release" / "jobs"),
    "studies": studies(workspace),
    "captions": {
        reference: novelcap.load_model(reference, workspace=workspace).caption(photos)
        for reference in [*jobs, str(root / "taught"), *runs]
    },
}
(root / "expected.json").write_text(json.dumps(expected))
