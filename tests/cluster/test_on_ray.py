"""One embedded Ray serves this whole file."""

import os
from contextlib import suppress

import numpy as np
import optuna
import psutil
import pytest
import torch
from bs4 import BeautifulSoup
from safetensors.torch import load_file

import novelcap
from novelcap.cache.entries import Cache
from novelcap.cluster.scheduler import Cluster
from novelcap.cluster.start import embedded_ray
from novelcap.commands.find_model import locate
from novelcap.commands.housekeeping import prune_cache
from novelcap.errors import UserError
from novelcap.evaluation.detection import average_precision
from novelcap.inference.batch import caption_files
from novelcap.stages.runner import Runner
from novelcap.storage.workspace import Workspace

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module", autouse=True)
def ray():
    with embedded_ray(cpus=2, gpus=0):
        import ray

        yield ray


def on_ray(stage, plan):
    with Cluster(None) as cluster:
        assert cluster.ensure([(stage, plan.job.resources)]) == {}


def title_of(process):
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


def test_workers_have_the_users_home(ray):
    assert ray.get(ray.remote(lambda: os.environ["HOME"]).remote()) == os.environ["HOME"]


def test_a_two_worker_step_equals_a_one_worker_step(project):
    # Odd batches split unevenly, and a text batch of one leaves a worker with none.
    changes = {"train": {"max_steps": 1, "optimizer": "sgd", "rate": 0.1, "batch_size": 33, "text_batch_size": 1}}
    plan = project.trained(changes | {"resources.train.workers": 2})
    alone = load_file(plan.captioner.folder / "weights.safetensors")
    alone, losses = {name: tensor.clone() for name, tensor in alone.items()}, plan.captioner.history()[0]
    assert plan.captioner.entry.remove()

    on_ray(plan.captioner, plan)

    torch.testing.assert_close(load_file(plan.captioner.folder / "weights.safetensors"), alone, atol=1e-6, rtol=1e-5)
    assert plan.captioner.history()[0]["pair_loss"] == pytest.approx(losses["pair_loss"], rel=1e-5)
    pretrained = load_file(plan.captioner.language.folder / "weights.safetensors")
    assert (alone["language.generate.weight"] - pretrained["generate.weight"]).abs().max() > 1e-3


def test_ray_data_keeps_each_images_row_and_its_workers_end(project):
    plan = project.plan()
    on_ray(stage := plan.captioner.features.stages[0], plan)
    project.cache = Cache(project.root / "other")
    Runner().ensure([local := project.plan().captioner.features.stages[0]])
    np.testing.assert_allclose(stage.array("pooled"), local.array("pooled"), atol=1e-3)
    workers = [child for child in psutil.Process().children(recursive=True) if "MapWorker" in title_of(child)]
    assert psutil.wait_procs(workers, timeout=300)[1] == []


def test_fine_tuning_resnet18_on_streamed_images_learns(project):
    detector = {"finetune": {"from_block": 3, "image_size": 96}, "train": {"epochs": 4, "batch_size": 8, "rate": 2e-4}}
    plan = project.plan(
        {"backbone": {"name": "timm/resnet18.a1_in1k", "weights": "pretrained", "grid": 0}, "detector": detector}
    )
    objects, dataset = plan.captioner.objects[0], plan.captioner.dataset
    Runner().ensure(objects.detector.needs)

    on_ray(objects.detector, plan)

    Runner().ensure([objects])
    rows, words = np.arange(100, 150), ["red", "blue", "green", "star", "triangle", "ring"]
    truth = np.array([[word in " ".join(dataset.photos[row].captions) for word in words] for row in rows])
    scores = objects.array("scores")[rows][:, [objects.words.index(word) for word in words]]
    assert average_precision(scores, truth).mean() > 70 > 2 * 100 * truth.mean()
    before = load_file(objects.detector.backbone.folder / "weights.safetensors")
    after = load_file(objects.detector.folder / "weights.safetensors")
    moved = {name.split(".")[2] for name, tensor in before.items() if not tensor.equal(after[f"backbone.{name}"])}
    assert moved == {"layer2", "layer3", "layer4"}


def test_a_request_that_cannot_fit_is_refused_before_any_work(project):
    with pytest.raises(UserError, match=r"resources\.train needs 3 workers"):
        novelcap.run(project.job({"resources.train.workers": 3}), workspace=project.workspace, data=project.data)
    assert project.manifests() == {}
    assert {run.info.status for run in project.mlflow_runs()} == {"FAILED"}


def study_of(project):
    storage = Workspace(project.workspace).database("optuna")
    (name,) = optuna.get_all_study_names(storage)
    return optuna.load_study(study_name=name, storage=storage)


def test_a_sweep_survives_a_failed_trial_and_stops_a_poor_one_early(project):
    changes = {"train": {"optimizer": "sgd", "clip": None, "epochs": 3, "patience": None}}
    project.trained(changes)
    # 1e38 overflows float32 on every CPU. At 1e30 the loss stays finite with AVX-512.
    space = project.space({"train.rate": {"grid": [0.05, 1e38, 1e-9]}})
    job = project.job(changes, sweep={"space": space, "asha": {"reduction": 2}, "concurrency": 1})

    results = novelcap.run(job, workspace=project.workspace, data=project.data).query("split == 'val'")

    assert results["status"].tolist() == ["finished", "failed", "pruned"]
    assert results["selected"].tolist() == [True, False, False]
    assert [trial.state.name for trial in study_of(project).trials] == ["COMPLETE", "FAIL", "PRUNED"]
    runs = sorted(project.mlflow_runs(kind="trial"), key=lambda run: run.data.tags["trial"])
    assert [run.info.status for run in runs] == ["FINISHED", "FAILED", "KILLED"]
    assert "Lower the rate" in runs[1].data.tags["error"]
    again = project.cli("run", job)
    assert again.returncode == 1
    assert "Lower the rate" in again.stderr
    assert len(study_of(project).trials) == 3


def test_trials_with_two_workers(project):
    project.trained()
    job = project.job({"resources.train.workers": 2}, sweep={"space": project.space({"model.lambda": {"grid": [0.5]}})})
    results = novelcap.run(job, workspace=project.workspace, data=project.data)
    assert results["status"].tolist() == ["finished"] * 2
    (trial,) = project.mlflow_runs(kind="trial")
    assert trial.data.tags["ran.captioner LSTM-C"] == "Ray Train on 2 workers (127.0.0.1, 1 CPU)"
    assert trial.data.tags["ran.captions val"] == "Ray Data on 1 worker (127.0.0.1, 1 CPU)"
    page = BeautifulSoup((project.report() / "index.html").read_text(), "html.parser")
    lanes = [[bar.text for bar in lane.select("span")] for lane in page.select("#timeline .lane")]
    assert sum("captioner LSTM-C" in lane for lane in lanes) == 2
    assert not any("features" in label for lane in lanes for label in lane)  # an earlier run computed those


def test_many_photos_are_captioned_by_ray_data_and_pruning_waits(table, monkeypatch, tmp_path):
    paths, workspace = sorted((table.data / "scenes").glob("*2014/*.jpg")), Workspace(tmp_path)
    ensure = Cluster.ensure

    def ensure_and_try_to_prune(cluster, targets):
        errors = ensure(cluster, targets)
        with pytest.raises(UserError, match=r"caption-\w+ is running"):
            prune_cache(workspace, everything=True, dry_run=False)
        return errors

    monkeypatch.setattr(Cluster, "ensure", ensure_and_try_to_prune)
    with locate("table", Workspace(table.workspace)) as (card, root):
        described = caption_files(card, root, paths, workspace)

    expected = novelcap.load_model("table", workspace=table.workspace).caption(paths)
    assert [photo.caption for photo in described] == expected
    assert [entry.manifest().engine for entry in Cache(workspace.cache).entries("captions")] == ["Ray Data"]
