"""Seeded outputs of every stage and model, beside their keys.

A stage that gives another output under the same key would let a cache hand out old results for new code: raise its
class's `version`. A key that changes without need costs users their cache. `make golden` records an intended change.
"""

import hashlib
import importlib
import json
import os
import pkgutil
import re
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image
from safetensors.numpy import load_file

import novelcap.stages
from golden.inputs import write_inputs
from helpers import TINY_JOB
from novelcap.cache.entries import Cache
from novelcap.cache.stage import Stage, stage_classes, upstream
from novelcap.config import dotted
from novelcap.config.schema import Job
from novelcap.endpoint.client import Answer, Client
from novelcap.planning.planner import Planner
from novelcap.stages.runner import Runner
from novelcap.training import loop
from novelcap.vision.families import siglip

RECORD = Path(__file__).with_name("outputs.jsonl")
# No dropout, whose draws differ between CPUs, and mostly SGD, since Adam blows up the rounding of a tiny gradient.
SGD = {"optimizer": "sgd", "epochs": 1, "batch_size": 16, "rate": 0.1}
BASE = dotted.apply(
    TINY_JOB,
    {
        "name": "golden",
        "data.paired": {"kind": "scenes", "root": ".", "scenes": 90},
        "data.corpora": {"notes": {"path": "notes.txt"}},
        "text": {"corpora": ["captions", "notes"], "train": SGD},
        "detector.train": {"epochs": 2, "rate": 0.01},
        "lexical.train": SGD,
        "classifier.train": SGD,
        "train": SGD,
        "model": {"novel_words": "both", "copy_rate": 1, "noc": {"image_dropout": 0}},
    },
)
CLASSES = {"data.held_out": None, "data.classes": {"root": "classes"}}
TRANSFORMER = {
    "model": {"kind": "transformer", "transformer": {"width": 16, "dropout": 0, "image_dropout": 0, "detections": 100}},
    "train": {"rate": 0.01, "imagined": {}},
}
PACKED = {"data.paired": {"kind": "table", "root": "packed"}}
BY_NAME = {
    "backbone": {"name": "google/siglip-base-patch16-224", "weights": "siglip/model.safetensors", "image_size": None},
    "detector.names": {"model": "siglip", "prompts": ["a {}"]},
    "detector.train": SGD | {"rate": 0.01},
}
PRETRAINED = {"model.kind": "pretrained", "model.options": {"name": "blip", "max_tokens": 4, "precision": "float32"}}
CASES = {
    "LSTM-C": {},
    "LSTM-C by default": {"model": {"novel_words": "copy_only", "copy_rate": None}, "train.rate": 0.01},
    "LRCN": {"model.kind": "lrcn"},
    "DCC": {"model.kind": "dcc"},
    "NOC": {"model.kind": "noc"},
    "transformer": TRANSFORMER,
    "prompted": {"model": {"kind": "prompted", "prompted": {"name": "gpt2", "image_dropout": 0}}, "train.rate": 0.001},
    "consensus": {"decode": {"method": "beam", "consensus": True, "samples": 3, "ban_repeats": 2, "ban_echo": True}},
    "beam": {"decode.method": "beam"},
    "constrained": {"decode.method": "constrained", "decode.constraints.threshold": 0.2},
    "sample": {"decode.method": "sample", "decode.samples": 2},
    "fine-tuned": {"detector.finetune": {"from_block": 3}, "detector.train": SGD | {"rate": 1e-4}},
    "classes": CLASSES,
    "human": {"model.kind": "human"},
    "self-critical": {"self_critical": SGD | {"rate": 0.01, "max_steps": 2}},
    "folds": {"model.kind": "lrcn", "data.paired.folds": 2},
    "given features": PACKED | {"model.kind": "lrcn", "backbone.features": "features.npz"},
    "by name": PACKED | BY_NAME,
    "given detections": PACKED | {"detector.scores": "detections.csv"},
    "pretrained": PACKED | PRETRAINED,
    "endpoint": PACKED | {"model.kind": "endpoint", "model.options": {"name": "vlm", "url": "http://127.0.0.1/v1"}},
    "file": PACKED | {"predictions": {"val": "results.json"}},
}


def planned(folder, changes, cache="cache"):
    """The stages of one case. Only untrained rows are scored, as a model's captions may differ by a rounding."""
    job = Job.model_validate(dotted.apply(BASE, changes))
    planner = Planner(job, Cache(folder / cache), folder)
    plan = planner.plan(job, 0)
    return upstream([plan.captions["val"] if plan.models else plan.scores["val"]])


def outline(array):
    """Its length, and its projection on a fixed direction."""
    values = np.asarray(array, dtype=np.float64).ravel()
    direction = np.cos(np.arange(len(values)) ** 1.5)
    return [float(f"{each:.6g}") for each in (np.linalg.norm(values), values @ direction)]


def pixels_digest(folder):
    """Of the decoded images, since another build of an encoder may give other bytes."""
    paths = sorted(path for path in folder.rglob("*") if path.suffix in (".png", ".jpg", ".bmp"))
    assert paths
    return hashlib.sha256(b"".join(Image.open(path).tobytes() for path in paths)).hexdigest()[:12]


def output_of(stage):
    if stage.name == "scores":
        found = {name: [value] for name, value in stage.metadata["metrics"].items()} | stage.metadata["intervals"]
        return {name: [round(each, 4) for each in values] for name, values in found.items()}
    if stage.name == "captions":
        return {"captions": stage.captions()[1][:10]}
    if stage.name == "frozen":
        return {"weights": outline(load_file(stage.folder / "model.safetensors")["transformer.wte.weight"])}
    if stage.name in ("scenes", "photos"):
        return {"files": [pixels_digest(stage.folder)]}
    output = {}
    for path in sorted(stage.folder.iterdir()):
        if path.name == "history.json":
            for epoch in json.loads(path.read_text()):
                output |= {name: [round(value, 5)] for name, value in epoch.items() if name.endswith("loss")}
        elif path.suffix == ".safetensors":
            tensors = load_file(path)
            if len(tensors) > 30:
                tensors = {"all": np.concatenate([tensors[name].ravel() for name in sorted(tensors)])}
            output |= {f"{path.stem}/{name}": outline(tensors[name]) for name in sorted(tensors)}
        elif path.suffix == ".npy" and path.stem != "images":
            output[path.name] = outline(np.load(path))
        elif path.suffix == ".parquet":
            output[path.name] = [hashlib.sha256(str(pq.read_table(path).to_pydict()).encode()).hexdigest()[:12]]
        elif path.suffix in (".words", ".lengths"):
            output[path.name] = [hashlib.sha256(path.read_bytes()).hexdigest()[:12]]
    return output


def differences(then, now):
    """The parts of an output that have moved by more than CPUs differ in their rounding."""

    def same(name):
        if name not in then or name not in now or len(then[name]) != len(now[name]):
            return False
        if name == "captions":
            return sum(old != new for old, new in zip(then[name], now[name], strict=True)) <= 1
        if isinstance(then[name][0], str):
            return then[name] == now[name]
        return np.allclose(then[name], now[name], rtol=0, atol=2e-3 * abs(then[name][0]) + 1e-5)

    return sorted(name for name in then.keys() | now.keys() if not same(name))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("golden")
    write_inputs(folder)
    return folder


def recorded():
    return {line["stage"]: line for line in map(json.loads, RECORD.read_text().splitlines())}


@pytest.fixture(scope="module")
def computed(data):
    """Each stage that the cases compute, those of planning too, under its name in the record."""
    stages, compute = {}, Runner.compute

    def compute_and_note(runner, stage, wait=True):
        stages.setdefault(stage.key, (f"{case}: {stage.label}", stage))
        compute(runner, stage, wait)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Runner, "compute", compute_and_note)
        patch.setattr(siglip, "SiglipNetwork", partial(siglip.SiglipNetwork, embed_dim=32, depth=1, num_heads=2))
        patch.setattr(Client, "ask", lambda client, photo: Answer("<think>A ring?</think> A red star."))
        for case in CASES:
            Runner().ensure(planned(data, CASES[case]))
    return list(stages.values())


def test_every_kind_of_stage_has_a_case(computed):
    for module in pkgutil.walk_packages(novelcap.stages.__path__, "novelcap.stages."):
        importlib.import_module(module.name)
    # Those of `inference` only run a saved model, and its tests compare them with the job's own stages.
    ours = {kind for kind in stage_classes() if re.match(r"novelcap\.(?!inference\.)", kind.__module__)}
    concrete = {kind for kind in ours if kind.finish is not Stage.finish}
    assert concrete - {type(stage) for _, stage in computed} == set(), "add a case, and run `make golden`"


def test_every_stage_gives_its_recorded_output_under_its_recorded_key(computed):
    now, repeats = [], Counter()
    for name, stage in computed:
        repeats[name] += 1
        number = f" ({repeats[name]})" if repeats[name] > 1 else ""
        now.append({"stage": name + number, "key": stage.key, "output": output_of(stage)})
    by_key = {line["key"]: line for line in recorded().values()}
    stale = {
        line["stage"]: moved
        for line in now
        if line["key"] in by_key and (moved := differences(by_key[line["key"]]["output"], line["output"]))
    }
    assert stale == {}, "another output under the same key: raise the version of the first such stage"
    if os.environ.get("NOVELCAP_RECORD_GOLDEN"):
        RECORD.write_text("".join(json.dumps(by_key.get(line["key"], line)) + "\n" for line in now))
    then = recorded()
    moved = [
        line["stage"]
        for line in now
        if line["stage"] in then and differences(then[line["stage"]]["output"], line["output"])
    ]
    keys = {name: line["key"] for name, line in then.items()}
    advice = f"if these keys are meant to change, run `make golden`. The outputs that changed too: {moved}"
    assert {line["stage"]: line["key"] for line in now} == keys, advice


def test_a_small_change_of_arithmetic_is_caught(data, monkeypatch):
    learning_rate = loop.learning_rate
    monkeypatch.setattr(loop, "learning_rate", lambda *arguments: 1.05 * learning_rate(*arguments))
    language = next(stage for stage in planned(data, {}, "other") if stage.name == "language")
    Runner().ensure([language])
    then = recorded()[f"LSTM-C: {language.label}"]
    assert language.key == then["key"]
    assert differences(then["output"], output_of(language))
