"""When a stored output counts, and when it is computed again."""

import pytest

from novelcap.cache.entries import Cache
from novelcap.cache.stage import upstream
from novelcap.errors import InfrastructureError, UserError
from novelcap.stages.features import FeaturesStage
from novelcap.stages.runner import Runner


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


def test_a_cut_shard_of_an_interrupted_run_is_extracted_again(project, monkeypatch):
    stage = project.plan().captioner.features.stages[0]
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(FeaturesStage, "finish", lambda self: 1 / 0)
        Runner().ensure([stage])
    cut(stage.shard_path(2, "pooled.npy"))
    stage.prepare()
    assert stage.missing_shards() == [2]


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
