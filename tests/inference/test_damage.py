import json
import os
import shutil

import pytest

import novelcap
from novelcap.cache.entries import Cache
from novelcap.commands.find_model import model_in_cache
from novelcap.errors import UserError
from novelcap.inference.card import parts_of
from novelcap.inference.export import export_model, model_card
from novelcap.stages.runner import Runner
from novelcap.storage.workspace import Workspace


@pytest.fixture
def export(table, tmp_path):
    """A card, a cache that holds its parts, and the model that was exported from it."""
    card = json.loads((table.workspace / "models" / "table" / "model.json").read_text())
    del card["builds"], card["sha256"]
    for part in parts_of(card):
        shutil.copytree(table.cache.root / part, tmp_path / "cache" / part)
    export_model(card, tmp_path / "cache", tmp_path / "model")
    return card, tmp_path / "cache", tmp_path / "model"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def flip_last_byte(path):
    with path.open("r+b") as file:
        last = file.read()[-1]
        file.seek(-1, os.SEEK_END)
        file.write(bytes([last ^ 1]))


@pytest.mark.parametrize("damage", [cut, flip_last_byte, os.remove])
def test_damage_to_the_cache_never_reaches_the_saved_model(export, damage):
    card, cache, model = export
    good = contents(model)
    damage(cache / card["captioner"] / "weights.safetensors")
    export_model(card | {"name": "renamed"}, cache, model)
    export_model(card, cache, model)
    assert contents(model) == good


@pytest.mark.parametrize("name", ["weights.safetensors", "captioner.json"])
def test_a_damaged_new_model_does_not_replace_the_good_one(export, name):
    card, cache, model = export
    good = contents(model)
    cut(shutil.copytree(cache / card["captioner"], cache / "captioner" / "other") / name)
    with pytest.raises(UserError, match=f"{name} has changed since it was saved.*--recompute captioner"):
        export_model(card | {"captioner": "captioner/other"}, cache, model)
    assert contents(model) == good


@pytest.mark.parametrize("damage", [cut, flip_last_byte, os.remove])
def test_a_damaged_model_is_refused_and_the_next_export_mends_it(export, damage):
    card, cache, model = export
    good = contents(model)
    for path in good:
        damage(path)
        with pytest.raises(UserError, match=path.name):
            novelcap.load_model(model)
        export_model(card, cache, model)
        assert contents(model) == good


def test_a_model_without_checksums_is_still_checked(export):
    card, _, model = export
    (model / "model.json").write_text(json.dumps(card))
    cut(model / card["backbone"] / "weights.safetensors")
    with pytest.raises(UserError, match=r"is damaged: .*weights\.safetensors is cut short"):
        novelcap.load_model(model)


def test_a_runs_model_is_refused_once_its_detector_has_been_trained_again(project):
    plan = project.trained({"train.epochs": 1, "detector.train.epochs": 1})
    card, workspace = model_card(plan, "run"), Workspace(project.workspace)
    assert model_in_cache(card, workspace)[0] == card
    (detections,) = plan.captioner.objects
    detections.detector.entry.remove()
    with pytest.raises(UserError, match="lacks its part detector/"):
        model_in_cache(card, workspace)
    project.cache = Cache(workspace.cache, frozenset(["detector"]))
    Runner().ensure(project.plan({"detector.train.epochs": 1}).captioner.objects)
    with pytest.raises(UserError, match="has since been computed again"):
        model_in_cache(card, workspace)
