"""Small generated data, jobs and models that many tests share."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import yaml

import novelcap
from novelcap.cache.entries import Cache
from novelcap.cache.stage import upstream
from novelcap.config import dotted
from novelcap.config.loader import load_job, with_settings
from novelcap.data.objects import NovelObject
from novelcap.data.scenes import SHAPES
from novelcap.data.sentences import Sentences
from novelcap.data.vocabulary import build_vocabulary
from novelcap.models.contract import Images, Setup
from novelcap.models.registry import captioner_class
from novelcap.models.section import ModelSection
from novelcap.models.text_batch import text_batch
from novelcap.planning.planner import Planner
from novelcap.stages.runner import Runner
from novelcap.storage.workspace import Workspace
from novelcap.tracking.client import open_store, search

CPU = torch.device("cpu")
NOVELCAP = [sys.executable, "-m", "novelcap"]
TINY_JOB = {
    "data": {"paired": {"kind": "coco", "root": "scenes"}, "held_out": ["star", "ring"], "glove": "vectors.txt"},
    "backbone": {"name": "timm/test_resnet", "weights": "random", "image_size": 64, "fit": "squash", "grid": 2},
    "detector": {"train": {"epochs": 10, "batch_size": 32, "rate": 0.02}},
    "lexical": {"train": {"epochs": 5, "batch_size": 32, "rate": 0.02}},
    "classifier": {"train": {"epochs": 5, "batch_size": 32, "rate": 0.02}},
    "text": {"min_count": 2, "train": {"epochs": 3, "batch_size": 32, "rate": 0.02}},
    "model": {"embedding": 16, "hidden": 32, "dropout": 0.0},
    "train": {"epochs": 2, "batch_size": 32, "text_batch_size": 16, "image_batch_size": 8, "rate": 0.02},
    "evaluate": {"resamples": 100},
}
TRANSFORMER = {
    "model.kind": "transformer",
    "model.transformer": {"width": 32, "layers": 1, "regions": 2, "dropout": 0.0, "image_dropout": 0.0},
    "train": {"optimizer": "adamw", "rate": 0.01, "warm_up": 5, "imagined": {"batch_size": 8}},
}
TABLE_ROWS = {"LRCN": {"model.kind": "lrcn"}, "DCC": {"model.kind": "dcc"}, "NOC": {"model.kind": "noc"}, "LSTM-C": {}}


def write_vectors(path, words, width=8):
    rng = np.random.default_rng(0)
    path.write_text("".join(f"{word} {' '.join(f'{x:.4f}' for x in rng.normal(size=width))}\n" for word in words))
    return path


class Project:
    """A user's folder: data, job files and a workspace."""

    def __init__(self, root, scenes=None):
        """Without `scenes`, the folder is taken as it is."""
        self.root, self.data, self.workspace = root, root / "data", root / "workspace"
        self.cache = Cache(self.workspace / "cache")
        if scenes:
            shutil.copytree(scenes, self.data / "scenes")
            words = [*SHAPES, "red", "blue", "green", "wall", "a", "wombat", "king", "crab"]
            write_vectors(self.data / "vectors.txt", words)

    def job(self, changes=None, name="tiny", **sections):
        path = self.root / f"{name}.yaml"
        path.write_text(yaml.safe_dump(dotted.apply(TINY_JOB, (changes or {}) | sections), sort_keys=False))
        return path

    def space(self, parameters):
        (self.root / "space.yaml").write_text(yaml.safe_dump(parameters, sort_keys=False))
        return "space.yaml"

    def plan(self, changes=None, seed=0):
        job = load_job(self.job(changes, name="planned")).job
        return Planner(job, replace(self.cache), self.data).plan(job, seed)

    def trained(self, changes=None):
        plan = self.plan(changes)
        Runner().ensure(plan.captions.values())
        return plan

    def compute(self, path, *overrides):
        """Fills the cache with all that the job needs."""
        file = load_job(path, *overrides)
        planner = Planner(file.job, replace(self.cache), self.data)
        for row in file.rows:
            for point in row.space.grid() if row.space else [{}]:
                job = with_settings(row.job, point)
                Runner().ensure(stage for seed in job.seeds for stage in planner.plan(job, seed).captions.values())

    @property
    def environment(self):
        return os.environ | {"NOVELCAP_WORKSPACE": str(self.workspace), "NOVELCAP_DATA": str(self.data)}

    def cli(self, *arguments, **environment):
        command = [*NOVELCAP, *map(str, arguments)]
        return subprocess.run(command, env=self.environment | environment, capture_output=True, text=True, timeout=900)

    def report(self, name="tiny"):
        return self.workspace / "reports" / name

    def results(self, name="tiny"):
        return json.loads((self.report(name) / "results.json").read_text())

    def mlflow_client(self):
        return open_store(Workspace(self.workspace))[0]

    def mlflow_runs(self, name="tiny", **tags):
        return search(*open_store(Workspace(self.workspace)), {"job": name} | tags)

    def manifests(self):
        """When each cached stage was written."""
        return {path: path.stat().st_mtime_ns for path in self.workspace.glob("cache/*/*/manifest.json")}

    def add_classes(self, names=("wombat", "king crab"), each=12):
        """Class folders, each of one flat colour with noise."""
        from PIL import Image

        rng = np.random.default_rng(0)
        for name in names:
            colour, folder = rng.integers(0, 200, 3), self.data / "classes" / name.replace(" ", "_")
            folder.mkdir(parents=True)
            for number in range(each):
                Image.fromarray((colour + rng.integers(0, 50, (32, 32, 3))).astype(np.uint8)).save(
                    folder / f"{number}.png"
                )
        return {"data.held_out": None, "data.classes": {"root": "classes"}}


def cached_project(finished, root):
    """A project with the data and the cache of a finished one, and no job yet."""
    shutil.copytree(finished.data, root / "data")
    shutil.copytree(finished.cache.root, root / "workspace" / "cache")
    return Project(root)


def stage_keys(project, changes=None, seed=0):
    plan = project.plan(changes, seed)
    stages = upstream(plan.scores.values())
    return {stage.label if stage.name in ("captions", "scores") else stage.name: stage.key for stage in stages}


def changed(before, after):
    return {name for name in before if before[name] != after[name]}


PAIRED = [
    text.split() for text in ("a dog on the grass", "the cat on a bed", "a dog with the cat", "a bed on the grass")
]
UNPAIRED = [text.split() for text in ("a zebra on the grass",)]


def small_setup(folder, **settings):
    """`zebra` is in the text but in no pair, and `okapi` is in no text."""
    words = sorted({word for sentence in PAIRED + UNPAIRED for word in sentence} | {"okapi"})
    objects = [NovelObject.of("zebra", []), NovelObject.of("okapi", [])]
    glove = write_vectors(Path(folder) / "vectors.txt", words, 5)
    vocabulary = build_vocabulary(PAIRED + UNPAIRED, PAIRED, {}, objects, min_count=1, glove=glove)
    transformer = {"width": 8, "heads": 2, "dropout": 0.0, "image_dropout": 0.0, "novel_in_pairs": True}
    model = ModelSection(**{"embedding": 6, "hidden": 8, "dropout": 0.0, "transformer": transformer} | settings)
    return Setup(model, vocabulary, 7, vocabulary.encode(["dog", "cat", "on", "zebra", "okapi"]), 3)


def small_model(folder, **settings):
    """With every weight random, so that no term of an equation can hide behind a zero."""
    setup = small_setup(folder, **settings)
    model = captioner_class(setup.settings.kind)(setup)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return model.eval()


def small_batch(model, sentences=PAIRED):
    encoded = Sentences.of(map(model.setup.vocabulary.encode, sentences), 20)
    detected = len(model.setup.detected_words)
    images = Images(torch.randn(len(sentences), model.setup.feature_width), torch.rand(len(sentences), detected))
    return images, text_batch(*encoded.padded(np.arange(len(sentences))), CPU)


def captions_of_job_and_saved_model(project, changes):
    project.compute(job := project.job(changes))
    novelcap.run(job, workspace=project.workspace, data=project.data)
    stage = project.plan(changes).captions["val"]
    rows, captions = stage.captions()
    saved = novelcap.load_model("tiny", workspace=project.workspace)
    return list(captions), saved.caption([stage.dataset.path(row) for row in rows])
