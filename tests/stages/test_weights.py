"""Weights, features and photos count by their content, or by their commit on the Hub."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save

from helpers import CPU, Project
from novelcap.cache.entries import Cache
from novelcap.cache.hub_commits import commit_of, using_commits
from novelcap.config.loader import load_job
from novelcap.driver.prepare import prepare
from novelcap.errors import InfrastructureError, UserError
from novelcap.stages.features import FeaturesStage
from novelcap.stages.runner import Runner
from novelcap.storage import hub
from rewriting import unzip

REPOSITORY = "timm/test_resnet.r160_in1k"
FIRST, SECOND, THIRD = "1" * 40, "2" * 40, "3" * 40
PRETRAINED = {"backbone.weights": "pretrained"}


def weights(seed):
    torch.manual_seed(seed)
    return save(timm.create_model("test_resnet").state_dict())


def features(project, changes=None):
    """The stage, once it is computed, and how many images the backbone was shown."""
    stage = project.plan(changes).captioner.features.stages[0]
    Runner().ensure([stage.backbone])
    was_done = stage.done
    Runner().ensure([stage])
    return stage, 0 if was_done else int(stage._to_extract.sum())


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """An empty Hub cache with no network, and a function that puts a commit in it as the main branch."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def add(commit, files, repository=REPOSITORY):
        folder = tmp_path / "hub" / f"models--{repository.replace('/', '--')}"
        for name, content in files.items():
            unzip(folder / "snapshots" / commit / name, content)
        unzip(folder / "refs" / "main", commit.encode())

    return add


def test_weights_files_of_one_size_and_time_give_their_own_features(project):
    pooled = []
    for name, seed in [("a", 1), ("b", 2), ("a", 2)]:
        unzip(project.data / f"{name}.safetensors", weights(seed))
        stage, extracted = features(project, {"backbone.weights": f"{name}.safetensors"})
        pooled.append(stage.array("pooled"))
    assert not np.allclose(pooled[0], pooled[1])
    np.testing.assert_array_equal(pooled[1], pooled[2])
    assert extracted == 0


def test_weights_that_change_after_planning_are_not_stored_under_the_old_key(project):
    path = unzip(project.data / "a.safetensors", weights(1))
    stage = project.plan({"backbone.weights": path.name}).captioner.features.backbone
    unzip(path, weights(2))
    with pytest.raises(InfrastructureError, match="changed while the job was running"):
        Runner().ensure([stage])


def test_given_features_of_one_size_and_time_are_told_apart(project):
    photos = project.plan().captioner.dataset.photos
    for value in (1.0, 2.0):
        unzip(project.data / "own.safetensors", save({photo.id: torch.full((2, 4), value) for photo in photos}))
        given = project.plan({"backbone.features": "own.safetensors"}).captioner.features
        Runner().ensure(given.stages)
        assert given.rows("pooled", CPU)[np.arange(3)].unique().tolist() == [value]


def test_a_models_folder_counts_by_content(tmp_path):
    first, second = (unzip(tmp_path / name / "model.safetensors", name.encode()).parent for name in "ab")
    copy = shutil.copytree(first, tmp_path / "copy", copy_function=shutil.copyfile)
    assert hub.identity(str(copy)) == hub.identity(str(first)) != hub.identity(str(second))


def test_the_key_holds_the_commit_and_the_same_weights_extract_nothing_again(project, publish):
    publish(FIRST, {"model.safetensors": weights(1)})
    planned = project.plan(PRETRAINED).captioner.features.stages[0]
    publish(SECOND, {"model.safetensors": weights(2)})
    Runner().ensure([planned])
    second, extracted = features(project, PRETRAINED)
    assert (planned.backbone.commit, second.backbone.commit, extracted) == (FIRST, SECOND, 150)
    assert not np.allclose(planned.array("pooled"), second.array("pooled"))

    publish(THIRD, {"model.safetensors": weights(1)})
    third, extracted = features(project, PRETRAINED)
    assert (third.key != planned.key, extracted) == (True, 0)
    np.testing.assert_array_equal(third.array("pooled"), planned.array("pooled"))
    assert features(project, PRETRAINED | {"backbone.revision": FIRST})[0].key == planned.key
    with using_commits({REPOSITORY: FIRST}):
        assert features(project, PRETRAINED)[0].key == planned.key


def test_a_finished_job_is_planned_without_timm_the_network_or_the_hubs_cache(project, publish, tmp_path):
    publish(FIRST, {"model.safetensors": weights(1)})
    features(project, PRETRAINED)
    program = """
import sys
from pathlib import Path
from novelcap.cache.entries import Cache
from novelcap.config.loader import load_job
from novelcap.planning.planner import Planner

job = load_job("planned.yaml").job
plan = Planner(job, Cache(Path("workspace/cache")), Path("data")).plan(job, 0)
print(plan.captioner.features.stages[0].done, "timm" in sys.modules)
"""
    environment = project.environment | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=project.root, env=environment, text=True)
    assert printed.split() == ["True", "False"]


def test_one_run_keeps_to_one_commit_and_an_unknown_model_is_named(project, publish):
    publish(FIRST, {})
    assert commit_of(project.cache, REPOSITORY) == FIRST
    publish(SECOND, {})
    assert commit_of(project.cache, REPOSITORY) == FIRST
    assert commit_of(Cache(project.cache.root), REPOSITORY) == SECOND
    with pytest.raises(UserError, match="Cannot find 'nobody/nothing' as a folder or on the Hugging Face Hub"):
        commit_of(project.cache, "nobody/nothing")


def test_workers_score_with_the_planned_commit_and_the_record_names_it(project, publish):
    transformers = pytest.importorskip("transformers")
    for commit, width in [(SECOND, 2), (FIRST, 1)]:
        publish(commit, {"config.json": json.dumps({"model_type": "gpt2", "n_embd": width}).encode()}, "some/judge")
    job = project.job({"evaluate.metrics": ["image_text"], "evaluate.image_text_model": "some/judge"})
    prepared = prepare(load_job(job), project.cache, project.data)
    publish(SECOND, {}, "some/judge")
    (metric,) = [metric for metric in prepared.planner.evaluator.scorer("val").metrics if metric.name == "image_text"]
    assert hub.load("AutoConfig", metric._source).n_embd == 1
    tags = prepared.tracked_job().tags
    assert (tags["version.hub.some/judge"], tags["version.transformers"]) == (FIRST, transformers.__version__)


def test_features_of_the_last_release_are_copied_except_for_a_photo_that_was_rewritten(project, tmp_path):
    def git(*arguments):
        return subprocess.run(["git", *arguments], cwd=Path(__file__).parents[2], capture_output=True)

    if not shutil.which("git") or git("archive", "-o", tmp_path / "release.zip", "af1d8d2", "platform").returncode:
        pytest.skip("no git history, so no source of the release")
    shutil.unpack_archive(tmp_path / "release.zip", tmp_path / "release")
    changes = {"backbone.weights": unzip(project.data / "a.safetensors", weights(1)).name}
    project.job(changes, name="planned")
    program = """
from pathlib import Path
from novelcap.cache.entries import Cache
from novelcap.config.loader import load_job
from novelcap.stages.plan import Planner
from novelcap.stages.runner import Runner

job = load_job("planned.yaml").job
Runner().ensure(Planner(job, Cache(Path("workspace/cache")), Path("data")).plan(job, 0).captioner.features.stages)
"""
    environment = project.environment | {"PYTHONPATH": str(tmp_path / "release" / "platform")}
    subprocess.run([sys.executable, "-c", program], cwd=project.root, env=environment, check=True)
    (released,) = project.cache.entries(FeaturesStage.name)
    assert released.manifest().format == 2
    photo = project.data / "scenes" / "train2014" / "scene_000007.jpg"
    unzip(photo, photo.read_bytes().replace(b"JFIF\0\1\1", b"JFIF\0\1\2"), photo.stat().st_mtime_ns)

    stage, extracted = features(Project(project.root), changes)

    assert extracted == 1
    np.testing.assert_allclose(stage.array("regions"), np.load(released.folder / "regions.npy"), atol=1e-3, rtol=1e-2)
