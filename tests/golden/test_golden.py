"""Seeded outputs of every stage and model, beside their keys.

A stage that gives another output under the same key would let a cache hand out old results for new code: raise its
class's `version`. A key that changes without need costs users their cache. `make golden` records an intended change.
"""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image
from safetensors.numpy import load_file

from helpers import TINY_JOB, write_vectors
from novelcap.cache.entries import Cache
from novelcap.cache.stage import upstream
from novelcap.config import dotted
from novelcap.config.schema import Job
from novelcap.data.scenes import SHAPES
from novelcap.planning.planner import Planner
from novelcap.stages.runner import Runner
from novelcap.training import loop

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
CASES = {
    "LSTM-C": {},
    "LSTM-C by default": {"model": {"novel_words": "copy_only", "copy_rate": None}, "train.rate": 0.01},
    "LRCN": {"model.kind": "lrcn"},
    "DCC": {"model.kind": "dcc"},
    "NOC": {"model.kind": "noc"},
    "transformer": TRANSFORMER,
    "consensus": {"decode": {"method": "beam", "consensus": True, "samples": 3, "ban_repeats": 2, "ban_echo": True}},
    "beam": {"decode.method": "beam"},
    "constrained": {"decode.method": "constrained", "decode.constraints.threshold": 0.2},
    "sample": {"decode.method": "sample", "decode.samples": 2},
    "fine-tuned": {"detector.finetune": {"from_block": 3}, "detector.train": SGD | {"rate": 1e-4}},
    "classes": CLASSES,
    "human": {"model.kind": "human"},
}


def write_data(folder):
    write_vectors(folder / "vectors.txt", [*SHAPES, "red", "blue", "green", "wall", "a", "wombat", "crab"])
    (folder / "notes.txt").write_text(
        "".join(f"The {shape} is a shape. A {shape} lies on a wall.\n" for shape in SHAPES)
    )
    rng = np.random.default_rng(0)
    for name in ("crab", "wombat"):
        (folder / "classes" / name).mkdir(parents=True)
        colour = rng.integers(0, 200, 3)
        for number in range(12):
            pixels = (colour + rng.integers(0, 50, (32, 32, 3))).astype(np.uint8)
            Image.fromarray(pixels).save(folder / "classes" / name / f"{number}.bmp")


def planned(folder, changes, cache="cache"):
    """The stages of one case. Only the human row is scored, as a model's captions may differ by a rounding."""
    job = Job.model_validate(dotted.apply(BASE, changes))
    planner = Planner(job, Cache(folder / cache), folder)
    return upstream([planner.plan(job, 0).captions["val"] if job.trains else planner.plan_untrained(job).scores["val"]])


def outline(array):
    """Its length, and its projection on a fixed direction."""
    values = np.asarray(array, dtype=np.float64).ravel()
    direction = np.cos(np.arange(len(values)) ** 1.5)
    return [float(f"{each:.6g}") for each in (np.linalg.norm(values), values @ direction)]


def output_of(stage):
    if stage.name == "scores":
        found = {name: [value] for name, value in stage.metadata["metrics"].items()} | stage.metadata["intervals"]
        return {name: [round(each, 4) for each in values] for name, values in found.items()}
    if stage.name == "captions":
        return {"captions": stage.captions()[1][:10]}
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
    write_data(folder := tmp_path_factory.mktemp("golden"))
    return folder


def recorded():
    return {line["stage"]: line for line in map(json.loads, RECORD.read_text().splitlines())}


def test_every_stage_gives_its_recorded_output_under_its_recorded_key(data):
    found = {}
    for case, changes in CASES.items():
        Runner().ensure(stages := planned(data, changes))
        for stage in stages:
            found.setdefault(
                stage.key, {"stage": f"{case}: {stage.label}", "key": stage.key, "output": output_of(stage)}
            )
    now, by_key = list(found.values()), {line["key"]: line for line in recorded().values()}
    stale = {
        line["stage"]: moved
        for line in now
        if line["key"] in by_key and (moved := differences(by_key[line["key"]]["output"], line["output"]))
    }
    assert stale == {}, "another output under the same key: raise the version of the first such stage"
    if os.environ.get("NOVELCAP_RECORD_GOLDEN"):
        RECORD.write_text("".join(json.dumps(by_key.get(line["key"], line)) + "\n" for line in now))
    keys = {name: line["key"] for name, line in recorded().items()}
    assert {line["stage"]: line["key"] for line in now} == keys, "if these keys are meant to change, run `make golden`"


def test_a_small_change_of_arithmetic_is_caught(data, monkeypatch):
    learning_rate = loop.learning_rate
    monkeypatch.setattr(loop, "learning_rate", lambda *arguments: 1.05 * learning_rate(*arguments))
    language = next(stage for stage in planned(data, {}, "other") if stage.name == "language")
    Runner().ensure([language])
    then = recorded()[f"LSTM-C: {language.label}"]
    assert language.key == then["key"]
    assert differences(then["output"], output_of(language))
