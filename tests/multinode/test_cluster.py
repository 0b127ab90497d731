"""In order: later tests find the shared stages in the bucket, and the last searches what all of them left."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from safetensors.numpy import load_file

from helpers import NOVELCAP
from multinode.researcher import Researcher
from multinode.rig import BIN, DASHBOARD, GCS, WORKERS, until
from novelcap.cache.entries import Cache
from novelcap.config.loader import load_job, with_settings
from novelcap.planning.planner import Planner
from novelcap.stages.runner import Runner
from novelcap.storage.files import read_json
from novelcap.storage.places import place
from tiny_language_model import write_language_model

TWO_WORKERS = {"resources.train.workers": 2}
LONG = {"train.epochs": 40, "train.patience": None}
# With the tiny backbone, the first actor to start may finish every shard before the second is up.
SLOW_BACKBONE = {"backbone.name": "timm/resnet18.a1_in1k", "backbone.image_size": 384}


def alone(researcher, job, changes=None):
    """The same model, planned for this process and the laptop's own folders."""
    file = load_job(job)
    settings = with_settings(file.job, changes or {})
    return Planner(settings, researcher.project.cache, researcher.project.data).plan(settings, 0)


def nodes_of(entry):
    return {place.split(",")[0] for place in entry.manifest().places}


def leader_of(entry):
    return read_json(entry.home / "worker-0.place").split(",")[0]


def assert_same_features(entry, plan):
    Runner().ensure([expected := plan.captioner.features.stages[0]])
    assert sum(entry.manifest().places.values()) == expected.shards
    for name in ("pooled", "regions"):
        np.testing.assert_allclose(np.load(entry.folder / f"{name}.npy"), expected.array(name), atol=1e-3)


def driver_of(rig, submission):
    return int(until(lambda: rig.ask(f"/api/jobs/{submission}")["driver_info"], "the driver")["pid"])


def test_a_submitted_job_spreads_over_the_nodes_and_agrees_with_one_node(rig, researcher):
    (researcher.project.root / "space.yaml").write_text("model.lambda: {grid: [0.1, 0.6]}\n")
    storage = f"{rig.database}/optuna"
    rows = {"two workers": TWO_WORKERS, "swept": {"sweep.space": "space.yaml", "sweep.storage": storage}}
    job = researcher.job("spread", SLOW_BACKBONE | {"backbone.image_size": 288}, rows=rows)

    output = researcher.run(job)

    assert "Report: s3://lab/workspace/reports/spread/index.html" in output
    researcher.assert_whole("spread", trials=2, storage=storage)
    (features,), captioners = researcher.entries("spread", "features"), researcher.entries("spread", "captioner")
    assert nodes_of(features) == set(WORKERS)
    assert set(WORKERS) in map(nodes_of, captioners)
    assert_same_features(features, alone(researcher, job))
    for row in researcher.results("spread")["rows"]:
        plan = alone(researcher, job, {"model.lambda": row["params"]["model.lambda"]})
        Runner().ensure([scores := plan.scores[row["split"]]])
        assert row["metrics"] == pytest.approx(scores.metadata["metrics"], abs=0.01)
        weights = load_file(plan.captioner.folder / "weights.safetensors")
        assert any(
            all(np.allclose(tensor, weights[name], atol=1e-3) for name, tensor in found.items())
            for found in (load_file(each.folder / "weights.safetensors") for each in captioners)
        )


def test_results_and_models_reach_the_users_machine(rig, researcher):
    assert "succeeded" in researcher.cli("status", "spread", "--address", DASHBOARD)
    report = Path(researcher.cli("report", "spread").strip())
    assert read_json(report.with_name("results.json")) == researcher.results("spread")
    photo = next((researcher.project.data / "scenes" / "val2014").iterdir())
    assert "\ta " in researcher.cli("caption", "--model", "spread", photo, *researcher.folders[:2])
    assert "features scenes" in researcher.cli("cache", "list", *researcher.folders[:2])


def test_a_saved_model_is_evaluated_on_the_buckets_data_and_sharded_over_the_nodes(rig, researcher):
    job = researcher.project.root / "spread.yaml"
    researcher.cli("evaluate", "--model", "spread", job, *researcher.folders)
    (stored,) = (researcher.workspace.root / "evaluations").glob("*/scores.json")
    (best,) = (row for row in researcher.results("spread")["rows"] if row["best"] and row["split"] == "test")
    assert read_json(stored)["metrics"] == best["metrics"]

    for copy in range(10):
        shutil.copytree(researcher.project.data / "scenes" / "val2014", rig.root / "photos" / str(copy))
    arguments = ["caption", "--model", "spread", rig.root / "photos", "--address", GCS, *researcher.folders[:2]]
    done = subprocess.run(rig.on_head([*NOVELCAP, *arguments]), capture_output=True, text=True, timeout=1200)
    captions = [line.split("\t")[1] for line in done.stdout.splitlines()]
    assert (len(captions), captions) == (500, captions[:50] * 10), done.stderr
    captioned = [entry for entry in Cache(researcher.workspace.cache).entries() if entry.names("captions.json")]
    (entry,) = (entry for entry in captioned if len(read_json(entry.home / "captions.json")) == 500)
    assert nodes_of(entry) <= set(WORKERS)


def test_trials_run_beside_a_row_whose_language_model_only_the_head_has(rig, researcher):
    write_language_model(rig.root / "node-1" / "lm")
    (researcher.project.root / "beside-space.yaml").write_text("model.lambda: {grid: [0.15, 0.25, 0.35]}\n")
    prompted = {"kind": "prompted", "prompted": {"name": str(rig.root / "tmp" / "lm")}}
    # One trial at a time leaves the row a node, although its language model is stored only after the sweep has begun.
    sweep = {"space": "beside-space.yaml", "concurrency": 1}
    rows = {"prompted": {"model": prompted, "train": {"epochs": 6, "patience": None}}, "swept": {"sweep": sweep}}

    researcher.run(researcher.job("beside", SLOW_BACKBONE | {"backbone.image_size": 288}, rows=rows))

    researcher.assert_whole("beside", trials=3)
    timeline = read_json(researcher.workspace.root / "reports" / "beside" / "details.json")["timeline"]
    row, *trials = sorted(
        (span for span in timeline if span["stage"] == "captioner"), key=lambda span: "LSTM" in span["label"]
    )
    beside = [trial for trial in trials if trial["start"] < row["end"] and row["start"] < trial["end"]]
    assert beside and all(trial["place"] != row["place"] for trial in beside)


def test_mistakes_end_with_one_message(rig, researcher):
    job = researcher.job("mistaken", {"seeds": [9]})
    assert "wants its token" in researcher.cli("status", "--address", DASHBOARD, status=2, RAY_AUTH_TOKEN="wrong")
    assert "needs 3 workers" in researcher.run(job, "resources.train.workers=3", status=2)
    # Only the head has this folder.
    private = rig.root / "tmp" / "workspace"
    refused = Researcher(researcher.project, private).run(job, status=2)
    assert f"2 of the 3 nodes cannot run this job. Node {WORKERS[0][:-1]}" in refused
    assert f"cannot use the workspace {private}" in refused


def test_a_plain_ray_job_works(rig, researcher):
    job = researcher.sweep("plain", [0.2, 0.3], {"backbone.grid": 1, "backbone.image_size": 32})
    command = [BIN / "ray", "job", "submit", "--address", DASHBOARD, "--", "novelcap", "run", job, *researcher.folders]
    done = subprocess.run(command, capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stdout + done.stderr
    researcher.assert_whole("plain", trials=2)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a node without CUDA")
def test_a_node_whose_gpu_has_no_cuda_is_named(rig, researcher):
    rig.kill(WORKERS[1])
    until(lambda: WORKERS[1] not in rig.nodes(), "Ray to miss the node")
    rig.start_worker(WORKERS[1], gpus=1)
    until(lambda: WORKERS[1] in rig.nodes(), "the node to join")
    try:
        refused = researcher.run(researcher.job("no-cuda", {"seeds": [8]}), status=2)
    finally:
        rig.kill(WORKERS[1])
    assert WORKERS[1] in refused
    assert "CUDA" in refused


def test_a_job_waits_for_the_cluster_to_grow(rig, researcher):
    rig.kill(WORKERS[1])
    until(lambda: WORKERS[1] not in rig.nodes(), "Ray to miss the node")
    submission = researcher.start(researcher.job("growing", TWO_WORKERS | {"resources.wait_minutes": 10, "seeds": [2]}))

    def log():
        return rig.ask(f"/api/jobs/{submission}/logs")["logs"]

    until(lambda: "Waiting up to 10 min for the cluster to fit resources.train" in log(), "the job to wait")
    rig.start_worker(WORKERS[1])

    researcher.wait(submission)
    researcher.assert_whole("growing")
    assert nodes_of(researcher.entries("growing", "captioner")[0]) == set(WORKERS)


def test_a_node_killed_during_extraction(rig, researcher):
    job = researcher.sweep("extraction", [0.2], SLOW_BACKBONE)
    submission = researcher.start(job)
    entry = researcher.unfinished("features", "shard-*.json", at_least=2)
    done = [read_json(entry.home / name)["place"] for name in entry.names("shard-*.json")]
    node = done[0].split(",")[0]
    rig.kill(node)

    assert f"Lost the node {node}" in researcher.wait(submission)

    researcher.assert_whole("extraction", trials=1)
    assert entry.manifest().places[done[0]] >= done.count(done[0])
    assert_same_features(entry, alone(researcher, job))


def test_a_node_killed_during_training(rig, researcher):
    job = researcher.job("training", TWO_WORKERS | LONG)
    submission = researcher.start(job)
    entry = researcher.unfinished("captioner", "checkpoint.safetensors")
    before, leader = read_json(entry.home / "history.json"), leader_of(entry)
    rig.kill(leader)

    assert f"Lost the node {leader}" in researcher.wait(submission)

    researcher.assert_whole("training")
    assert read_json(entry.home / "history.json")[: len(before)] == before


def test_a_node_killed_during_a_trial(rig, researcher):
    submission = researcher.start(researcher.sweep("trial", [0.35], LONG))
    rig.kill(leader_of(researcher.unfinished("captioner", "checkpoint.safetensors")))
    researcher.wait(submission)
    researcher.assert_whole("trial", trials=1)


def test_the_driver_killed_mid_sweep_and_then_stopped(rig, researcher):
    job = researcher.sweep("driver", [0.4, 0.45, 0.5], LONG, concurrency=1)
    submission = researcher.start(job)
    until(lambda: researcher.runs("driver", status="finished"), "a trial to end")
    researcher.unfinished("captioner", "checkpoint.safetensors")
    os.kill(driver_of(rig, submission), signal.SIGKILL)
    researcher.wait(submission, status=137)

    submission = researcher.start(job)
    until(lambda: researcher.runs("driver", trial="2"), "the last trial")
    assert "stopped" in researcher.cli("stop", "driver", "--address", DASHBOARD)
    assert "RUNNING" not in {run.info.status for run in researcher.runs("driver")}

    researcher.run(job)
    researcher.assert_whole("driver", trials=3)


def test_the_tracking_server_away_for_30_seconds(rig, researcher):
    submission = researcher.start(researcher.sweep("away", [0.55, 0.65, 0.7], LONG, concurrency=1))
    entry = researcher.unfinished("captioner", "checkpoint.safetensors")
    rig.kill("mlflow")
    time.sleep(30)
    until(lambda: entry.complete, "the training to end without the server")
    rig.start_mlflow()

    output = researcher.wait(submission)

    assert output.index("MLflow is away") < output.index("MLflow is back")
    researcher.assert_whole("away", trials=3)


def test_two_jobs_on_one_workspace_share_their_stages(rig, researcher):
    changes = {"seeds": [1], "backbone.image_size": 48}
    submissions = [researcher.start(researcher.sweep(name, [0.2], changes)) for name in ("first", "second")]
    for submission, name in zip(submissions, ("first", "second"), strict=True):
        researcher.wait(submission)
        researcher.assert_whole(name, trials=1)
    first, second = (researcher.results(name) for name in ("first", "second"))
    assert first["stages"] == second["stages"]
    assert [row["metrics"] for row in first["rows"]] == [row["metrics"] for row in second["rows"]]
    (features,) = researcher.entries("first", "features")
    assert_same_features(features, alone(researcher, researcher.project.root / "first.yaml"))


def test_a_full_disk_and_then_ctrl_c_on_a_shared_folder(rig, researcher):
    job = researcher.sweep("folder", [0.2, 0.3], LONG, concurrency=1)
    user = Researcher(researcher.project, rig.shared / "workspace", researcher.project.data)
    researcher.output.append(user.output)
    submission = user.start(job)
    user.unfinished("captioner", "checkpoint.safetensors")
    with (filler := rig.shared / "filler").open("wb", buffering=0) as file:
        while rig.ask(f"/api/jobs/{submission}")["status"] == "RUNNING":
            with pytest.raises(OSError, match="No space left"):
                while True:
                    file.write(bytes(1 << 20))
            time.sleep(0.1)
    assert "error: The disk is full." in user.wait(submission, status=1)
    filler.unlink()

    def working():
        titles = (
            " ".join(each.info["cmdline"] or []) for each in psutil.process_iter(["cmdline"]) if each.pid not in older
        )
        return [title for title in titles if "novelcap run" in title or "ImplicitFunc" in title]

    older = psutil.pids()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    driver = subprocess.Popen(rig.on_head([*NOVELCAP, "run", job, "--address", GCS, *user.folders]))
    until(lambda: driver.poll() is not None or user.runs("folder", status="finished"), "a trial to end")
    assert working()
    driver.send_signal(signal.SIGINT)
    assert driver.wait(600) == 130
    until(lambda: not working(), "the job's processes to end")
    assert "RUNNING" not in {run.info.status for run in user.runs("folder")}

    user.run(job)
    user.assert_whole("folder", trials=2)
    assert_same_features(user.entries("folder", "features")[0], alone(researcher, job))


def test_no_secret_is_written_down_and_nothing_looked_for_a_way_out(rig, researcher):
    stored = researcher.workspace.root
    texts = {name: place(stored / name).read() for name in place(stored).stamps() if not name.startswith("cache/")}
    folders = [rig.root / "artifacts", rig.shared, researcher.project.root / "workspace"]
    paths = [path for folder in folders for path in folder.rglob("*")]
    paths += rig.root.glob("node-*/ray/session_2*/logs/**/*")
    texts |= {str(path): path.read_bytes() for path in paths if path.is_file()}
    names = {name.split("/")[1] for name in place(stored).stamps() if name.startswith("reports/")}
    records = [run.to_dictionary() for name in names for run in researcher.runs(name)]
    texts["the rest"] = json.dumps([researcher.output, records, rig.ask("/api/jobs/")], default=str).encode()
    assert b"postgresql://novelcap:***@" in texts["reports/spread/job.yaml"]
    assert any("job-driver" in name for name in texts)
    assert [
        (name, key) for name, text in texts.items() for key, each in rig.secrets.items() if each.encode() in text
    ] == []
    assert [name for name, text in texts.items() if b"169.254.169.254" in text or b"metadata.google" in text] == []
