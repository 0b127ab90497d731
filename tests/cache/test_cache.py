import json
import os
import pickle
import threading
from pathlib import Path

import numpy as np
import pytest

from helpers import CPU
from novelcap.cache import keys
from novelcap.cache.entries import Cache
from novelcap.cache.stage import upstream
from novelcap.errors import UserError
from novelcap.stages.features import FeaturesStage
from novelcap.stages.runner import Runner
from novelcap.stages.scores import ScoresStage

OUTPUTS = {"captions val", "captions test", "scores val", "scores test"}
CAPTIONER = OUTPUTS | {"captioner"}
DETECTOR = CAPTIONER | {"detector", "objects"}
TEXT = CAPTIONER | {"vocabulary", "language"}


def stage_keys(project, changes=None, seed=0):
    plan = project.plan(changes, seed)
    stages = upstream(ScoresStage(captions, None, 100, []) for captions in plan.captions.values())
    return {stage.label if stage.name in ("captions", "scores") else stage.name: stage.key for stage in stages}


def changed(before, after):
    return {name for name in before if before[name] != after[name]}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"model.lambda": 0.7}, CAPTIONER),
        ({"train.rate": 0.5}, CAPTIONER),
        ({"model.hidden": 7}, CAPTIONER | {"language"}),
        ({"text.train.epochs": 9}, CAPTIONER | {"language"}),
        ({"text.max_words": 9}, TEXT),
        ({"detector.train.rate": 0.5}, DETECTOR),
        ({"backbone.grid": 1}, DETECTOR | {"features"}),
        ({"backbone.image_size": 96}, DETECTOR | {"features", "backbone"}),
        ({"data.held_out": ["star"]}, DETECTOR | TEXT),
        ({"decode.method": "beam"}, OUTPUTS),
        ({"decode.lambda": 0.9}, OUTPUTS),
        ({"decode.beam_size": 9, "model.dcc.transfer": "none", "lexical.count": 3, "train.image_weight": 3}, set()),
        ({"resources.train.workers": 2, "description": "x", "evaluate.test": "none"}, set()),
    ],
)
def test_a_setting_invalidates_exactly_what_it_affects(project, changes, expected):
    assert changed(stage_keys(project), stage_keys(project, changes)) == expected


def test_a_seed_invalidates_every_training(project):
    assert changed(stage_keys(project), stage_keys(project, seed=1)) == DETECTOR | {"language"}


@pytest.mark.parametrize(
    ("edited", "expected"),
    [
        ("train", DETECTOR | TEXT),
        ("val", CAPTIONER),
        ("test", {"scores test"}),
        ("image", DETECTOR | {"features"}),
        ("glove", TEXT),
    ],
)
def test_a_file_invalidates_exactly_what_it_affects(project, edited, expected):
    before, dataset = stage_keys(project), project.plan().captioner.dataset
    if edited in ("image", "glove"):
        os.utime(dataset.path(0) if edited == "image" else project.data / "vectors.txt", (1, 1))
    else:
        path = project.data / "scenes" / "annotations" / f"captions_{'train' if edited == 'train' else 'val'}2014.json"
        content, image = json.loads(path.read_text()), int(dataset.photos[dataset.captioned_rows(edited)[0]].id)
        next(each for each in content["annotations"] if each["image_id"] == image)["caption"] += " Again."
        path.write_text(json.dumps(content))
    assert changed(before, stage_keys(project)) == expected


def test_code_counts_through_its_imports_but_comments_do_not(tmp_path, monkeypatch):
    (package := tmp_path / "mine").mkdir()
    (package / "__init__.py").touch()
    (package / "model.py").write_text("from . import layers\n")
    monkeypatch.syspath_prepend(tmp_path)

    def digest_with(layers):
        (package / "layers.py").write_text(layers)
        keys._read_module.cache_clear()
        return keys.code_digest(["mine.model"])

    assert (
        digest_with('"""One."""\nwidth = 1\n')
        == digest_with('"""Two."""\nwidth  =  1  # why\n')
        != digest_with("width = 2\n")
    )


def test_editing_one_model_leaves_features_and_other_models_alone(project, monkeypatch):
    before = stage_keys(project), stage_keys(project, {"model.kind": "noc"})
    read = keys._read_module
    monkeypatch.setattr(
        keys, "_read_module", lambda name: ("edited", read(name)[1]) if name.endswith("lstm_c") else read(name)
    )
    assert changed(before[0], stage_keys(project)) == CAPTIONER | {"language"}
    assert changed(before[1], stage_keys(project, {"model.kind": "noc"})) == set()


def test_extraction_goes_on_from_the_last_shard(project, monkeypatch):
    stage, ran, run_shard = project.plan().captioner.features.stages[0], [], FeaturesStage.run_shard

    def dying(self, work, index, place):
        ran.append(index)
        if len(ran) == 4:
            raise KeyboardInterrupt
        run_shard(self, work, index, place)

    monkeypatch.setattr(FeaturesStage, "run_shard", dying)
    with pytest.raises(KeyboardInterrupt):
        Runner().ensure([stage])
    assert not stage.done
    Runner().ensure([stage])
    assert ran == [0, 1, 2, 3, 3, 4, 5, 6, 7]
    project.store = Cache(project.root / "other")
    Runner().ensure([whole := project.plan().captioner.features.stages[0]])
    np.testing.assert_array_equal(stage.array("regions"), whole.array("regions"))


def test_recompute_redoes_a_stage_and_those_after_it_once(project):
    project.trained()
    before = project.manifests()
    project.store = Cache(project.store.root, frozenset({"language"}))
    project.trained()
    after = project.manifests()
    assert {path.parts[-3] for path in before if before[path] != after[path]} == {"language", "captioner", "captions"}
    project.trained()
    assert project.manifests() == after


def test_runners_that_start_together_compute_a_stage_once(project, monkeypatch):
    ran, run_shard = [], FeaturesStage.run_shard
    monkeypatch.setattr(
        FeaturesStage,
        "run_shard",
        lambda self, work, index, place: (ran.append(index), run_shard(self, work, index, place)),
    )
    threads = [
        threading.Thread(target=Runner().ensure, args=[project.plan().captioner.features.stages]) for _ in range(3)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert ran == list(range(8))


def test_a_later_format_is_refused(project):
    stage = project.plan().captioner.vocabulary
    Runner().ensure([stage])
    (stage.folder / "manifest.json").write_text('{"format": 99}')
    with pytest.raises(UserError, match="Upgrade novelcap"):
        stage.entry.manifest()


def test_a_stage_is_sent_whole_while_another_thread_fills_its_cached_properties(project):
    captions = project.trained().captions["val"]
    captioner = captions.captioner
    for owner, name in ((captioner.image_words, "counts"), (captioner.dataset, "tokenizer")):
        vars(owner).pop(name, None)

    class OtherThread:
        def __reduce__(self):
            return list, (
                [captioner.metadata, captioner.dataset.tokenizer("a"), captioner.image_words.counts["a"] > 0],
            )

    captioner.dataset.captioned.notes = OtherThread()

    sent = pickle.loads(pickle.dumps(captions))

    assert (sent.key, sent.captioner.dataset.captioned.notes) == (captions.key, [captioner.metadata, ["a"], True])


def test_features_are_mapped_so_that_a_nodes_trials_share_them(project, monkeypatch, tmp_path):
    monkeypatch.setenv("NOVELCAP_NODE_CACHE", str(tmp_path / "node"))
    Runner().ensure(project.plan().captioner.features.stages)
    files = []
    for on_cluster in (False, True, True):
        project.store = Cache(project.store.root, on_cluster=on_cluster)
        (part,) = project.plan().captioner.features.rows("regions", CPU).parts
        files.append(Path(part.base.filename))
    assert files[0].is_relative_to(project.workspace)
    assert files[1] == files[2]
    assert files[1].is_relative_to(tmp_path / "node")
