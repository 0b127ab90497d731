import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import torch

from helpers import CPU
from novelcap.cache.entries import Cache
from novelcap.stages import features as module
from novelcap.stages.features import FeaturesStage
from novelcap.stages.runner import Runner


@pytest.fixture
def extracted(monkeypatch):
    """The names of the files that the backbone has been shown."""
    names, extract = [], module.extract

    def watching(network, preprocessing, paths, device):
        names.extend(path.name for path in paths)
        return extract(network, preprocessing, paths, device)

    monkeypatch.setattr(module, "extract", watching)
    return names


def pooled_by_name(project, changes=None):
    captioner = project.plan(changes).captioner
    Runner().ensure(captioner.features.stages)
    rows = captioner.features.usable(np.arange(len(captioner.dataset.photos)))
    pooled = captioner.features.rows("pooled", CPU)[rows]
    return {captioner.dataset.path(row).name: vector for row, vector in zip(rows, pooled, strict=True)}


def edit_training_images(project, edit):
    path = project.data / "scenes" / "annotations" / "captions_train2014.json"
    content = json.loads(path.read_text())
    edit(content)
    path.write_text(json.dumps(content))


def test_another_split_or_order_extracts_nothing(project, extracted):
    first = pooled_by_name(project)
    edit_training_images(project, lambda content: (content["images"].reverse(), content["annotations"].reverse()))
    torch.testing.assert_close(pooled_by_name(project, {"data.paired.split_seed": 7}), first, atol=0, rtol=0)
    assert len(extracted) == 150
    assert len(list(project.workspace.glob("cache/features/*/"))) == 1


def test_a_set_that_grows_extracts_only_what_is_new_or_changed(project, extracted):
    folder = project.data / "scenes" / "train2014"
    whole = (folder / "scene_000007.jpg").read_bytes()
    (folder / "scene_000007.jpg").write_text("not a picture")
    first = pooled_by_name(project)
    assert "scene_000007.jpg" not in first
    extracted.clear()

    def add(content):
        content["images"].append({"id": 999, "file_name": "scene_000003b.jpg"})
        content["annotations"].append({"id": 9999, "image_id": 999, "caption": "A red square."})

    edit_training_images(project, add)
    shutil.copy(folder / "scene_000050.jpg", folder / "scene_000003b.jpg")
    (folder / "scene_000007.jpg").write_bytes(whole)
    grown = pooled_by_name(project)

    assert extracted == ["scene_000003b.jpg", "scene_000007.jpg"]
    torch.testing.assert_close({name: grown[name] for name in first}, first, atol=0, rtol=0)
    project.cache = Cache(project.root / "other")
    torch.testing.assert_close(grown, pooled_by_name(project), atol=1e-3, rtol=1e-2)


def test_extraction_goes_on_from_the_last_shard(project, monkeypatch):
    stage, ran, run_shard = project.plan().captioner.features.stages[0], [], FeaturesStage._run_shard

    def dying(self, work, index, place):
        ran.append(index)
        if len(ran) == 4:
            raise KeyboardInterrupt
        run_shard(self, work, index, place)

    monkeypatch.setattr(FeaturesStage, "_run_shard", dying)
    with pytest.raises(KeyboardInterrupt):
        Runner().ensure([stage])
    assert not stage.done
    Runner().ensure([stage])
    assert ran == [0, 1, 2, 3, 3, 4, 5, 6, 7]
    project.cache = Cache(project.root / "other")
    Runner().ensure([whole := project.plan().captioner.features.stages[0]])
    np.testing.assert_array_equal(stage.array("regions"), whole.array("regions"))


def test_runners_that_start_together_compute_a_stage_once(project, extracted):
    threads = [
        threading.Thread(target=Runner().ensure, args=[project.plan().captioner.features.stages]) for _ in range(3)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(extracted) == 150


def test_features_are_mapped_so_that_a_nodes_trials_share_them(project, monkeypatch, tmp_path):
    monkeypatch.setenv("NOVELCAP_NODE_CACHE", str(tmp_path / "node"))
    Runner().ensure(project.plan().captioner.features.stages)
    files = []
    for on_cluster in (False, True, True):
        project.cache = Cache(project.cache.root, on_cluster=on_cluster)
        (part,) = project.plan().captioner.features.rows("regions", CPU).parts
        files.append(Path(part.base.filename))
    assert files[0].is_relative_to(project.workspace)
    assert files[1] == files[2]
    assert files[1].is_relative_to(tmp_path / "node")
