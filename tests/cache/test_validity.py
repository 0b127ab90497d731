"""When a stored output counts, and when it is computed again."""

import json
import shutil

import pytest
import torch

from novelcap.cache import manifest as manifest_module
from novelcap.cache.entries import Cache
from novelcap.cache.stage import upstream
from novelcap.errors import InfrastructureError, UserError
from novelcap.inference.export import export_model, model_card
from novelcap.stages.features import FeaturesStage
from novelcap.stages.runner import Runner
from novelcap.storage import digests
from novelcap.storage.paths import NODE_CACHE
from novelcap.storage.weights import is_whole, save_tensors
from rewriting import as_format_2, zero_the_end


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def rewritten(project, before):
    return {path.parts[-3] for path, time in project.manifests().items() if before.get(path) != time}


def test_recompute_redoes_a_stage_and_those_after_it_once(project):
    project.trained()
    before = project.manifests()
    project.cache = Cache(project.cache.root, frozenset({"language"}))
    project.trained()
    assert rewritten(project, before) == {"language", "captioner", "captions"}
    after = project.manifests()
    project.trained()
    assert project.manifests() == after


def test_recomputing_for_one_row_outdates_the_other_rows(project):
    other = {"model.lambda": 0.7}
    project.trained(other)
    usual, project.cache = project.cache, Cache(project.cache.root, frozenset({"detector"}))
    Runner().ensure(project.plan().captioner.objects)
    project.cache = usual
    missing = upstream(project.plan(other).captions.values(), only_missing=True)
    assert [stage.name for stage in missing] == ["captioner", "captions", "captions"]
    assert missing[0].outdated
    assert missing[0].history() == []


def test_damage_is_noticed_and_only_the_damaged_entry_is_computed_again(project):
    plan = project.trained()
    captions, captioner = plan.captions["val"].captions()[1], plan.captioner
    for stage, name in [
        (captioner, "weights.safetensors"),
        (captioner.features.stages[0], "regions.npy"),
        (captioner.vocabulary, "manifest.json"),
    ]:
        cut(stage.folder / name)
        before = project.manifests()
        assert not project.plan().captions["val"].done
        assert project.trained().captions["val"].captions()[1] == captions
        assert rewritten(project, before) == {stage.name}


@pytest.fixture
def all_files_large(monkeypatch, tmp_path):
    """So that a check goes by the files' stamps, as it does for gigabytes. Returns the names of the files it reads."""
    monkeypatch.setattr(manifest_module, "_SMALL", -1)
    monkeypatch.setattr(digests, "SETTLE_SECONDS", -1)
    monkeypatch.setenv(NODE_CACHE, str(tmp_path / "node"))
    names, read = [], digests.read_digest
    monkeypatch.setattr(digests, "read_digest", lambda path: names.append(path.name) or read(path))
    return names


@pytest.mark.parametrize("large", [False, True])
def test_zeroed_bytes_are_noticed_and_mended(project, request, large):
    if large:
        request.getfixturevalue("all_files_large")
    plan = project.trained()
    captions = plan.captions["val"].captions()[1]
    for stage, name in [(plan.captioner, "weights.safetensors"), (plan.captioner.features.stages[0], "pooled.npy")]:
        zero_the_end(stage.folder / name)
        assert stage.entry.damaged
        before = project.manifests()
        assert project.trained().captions["val"].captions()[1] == captions
        assert rewritten(project, before) == {stage.name}
    zero_the_end(plan.captioner.folder / "weights.safetensors")
    with pytest.raises(UserError, match="The model was not saved"):
        export_model(model_card(plan, "tiny"), project.cache.root, project.root / "model")


def test_a_rerun_reads_no_large_file_and_a_copied_workspace_reads_each_once(project, all_files_large):
    Runner().ensure(project.plan().captioner.features.stages)
    assert project.plan().captioner.features.stages[0].done
    assert "regions.npy" not in all_files_large
    project.cache = Cache(shutil.copytree(project.cache.root, project.root / "copy"))
    for _ in range(2):
        assert project.plan().captioner.features.stages[0].done
    assert all_files_large.count("regions.npy") == 1


def test_a_nodes_damaged_copy_is_fetched_again(project, all_files_large):
    project.cache = Cache(project.cache.root, on_cluster=True)
    Runner().ensure([stage := project.plan().captioner.vocabulary])
    zero_the_end(stage.folder / "vocabulary.safetensors")
    stored = (stage.entry.home / "vocabulary.safetensors").read_bytes()
    assert (stage.folder / "vocabulary.safetensors").read_bytes() == stored
    for folder in (stage.folder, stage.entry.home):
        zero_the_end(folder / "vocabulary.safetensors")
    with pytest.raises(InfrastructureError, match="differs from what was stored"):
        _ = stage.folder


def test_an_entry_of_format_2_counts_until_it_is_damaged(project):
    Runner().ensure([stage := project.plan().captioner.vocabulary])
    as_format_2(stage.entry)
    assert "checksums" not in json.loads((stage.folder / "manifest.json").read_text())
    assert project.plan().captioner.vocabulary.done
    zero_the_end(stage.folder / "vocabulary.safetensors")
    assert not project.plan().captioner.vocabulary.done


def test_a_checkpoints_own_checksum_shows_zeroed_bytes(tmp_path):
    tensors = {"weights": torch.rand(50, 50).bfloat16().T, "step": torch.tensor(3), "none": torch.ones(4, 0)}
    save_tensors(tensors, path := tmp_path / "checkpoint.safetensors", {}, checksum=True)
    assert is_whole(path)
    zero_the_end(path)
    assert not is_whole(path)


def test_a_damaged_shard_of_an_interrupted_run_is_extracted_again(project, monkeypatch):
    stage = project.plan().captioner.features.stages[0]
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(FeaturesStage, "finish", lambda self: 1 / 0)
        Runner().ensure([stage])
    cut(stage.shard_path(2, "pooled.npy"))
    zero_the_end(stage.shard_path(5, "regions.npy"))
    stage.prepare()
    assert stage.missing_shards() == [2, 5]


def test_an_input_that_is_replaced_while_it_is_read_is_not_built_on(project, monkeypatch):
    stage, finish = project.plan().captioner.features.stages[0], FeaturesStage.finish
    monkeypatch.setattr(FeaturesStage, "finish", lambda self: (finish(self), self.backbone.entry.remove())[0])
    with pytest.raises(InfrastructureError, match="replaced or damaged"):
        Runner().ensure([stage])
    assert not stage.entry.complete


def test_a_later_format_is_refused(project):
    stage = project.plan().captioner.vocabulary
    Runner().ensure([stage])
    (stage.folder / "manifest.json").write_text('{"format": 99}')
    with pytest.raises(UserError, match="Upgrade novelcap"):
        stage.entry.manifest()
