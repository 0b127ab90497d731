"""Which edits to code change a key."""

import importlib
import sys
from dataclasses import replace

import pytest

from helpers import changed, stage_keys
from novelcap.cache import source
from novelcap.cache.source import source_digest, user_modules
from novelcap.errors import InfrastructureError, UserError
from novelcap.stages.runner import Runner

PLUGIN = """
import my_layers
from novelcap.models.lrcn import Lrcn


class Mine(Lrcn):
    def step(self, words, state):
        scores, state = super().step(words, state)
        return scores * my_layers.SCALE, state
"""
KIND = {"model.kind": "my_model:Mine"}
TRAINED = {"captioner", "captions val", "captions test", "scores val", "scores test"}


@pytest.fixture
def layers(tmp_path, monkeypatch):
    """The file beside a plug-in that the plug-in imports."""
    (tmp_path / "my_model.py").write_text(PLUGIN)
    (path := tmp_path / "my_layers.py").write_text("SCALE = 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield path
    start_a_new_process()


def start_a_new_process():
    for name in ("my_model", "my_layers"):
        sys.modules.pop(name, None)
    importlib.invalidate_caches()


def edit_built_in(monkeypatch, module, old, new):
    read = source._read

    def edited(name):
        found = read(name)
        if name != module:
            return found
        assert old.encode() in found.source
        return replace(found, source=found.source.replace(old.encode(), new.encode()))

    monkeypatch.setattr(source, "_read", edited)


def test_a_module_beside_a_plugin_counts(project, layers):
    before = stage_keys(project, KIND)
    layers.write_text("SCALE = 20\n")
    start_a_new_process()
    assert changed(before, stage_keys(project, KIND)) == TRAINED
    assert user_modules(["my_model"]) == {"my_layers": layers, "my_model": layers.with_name("my_model.py")}


def test_relative_imports_count_but_comments_and_messages_do_not(tmp_path, monkeypatch):
    (package := tmp_path / "mine").mkdir()
    (package / "__init__.py").touch()
    (package / "model.py").write_text("import torch\nfrom . import layers\n")
    monkeypatch.syspath_prepend(tmp_path)

    def digest_with(text):
        (package / "layers.py").write_text(text)
        return source_digest(["mine.model"])

    first = digest_with('"""One."""\nwidth = 1\nif width < 0: raise ValueError("Bad.")\n')
    assert first == digest_with('"""Two."""\nwidth  =  1  # why\nif width < 0: raise ValueError(f"{width} is bad.")\n')
    assert first != digest_with('width = 2\nif width < 0: raise ValueError("Bad.")\n')
    assert set(user_modules(["mine.model"])) == {"mine", "mine.layers", "mine.model"}


def test_editing_one_model_leaves_features_and_other_models_alone(project, monkeypatch):
    before = stage_keys(project), stage_keys(project, {"model.kind": "noc"})
    edit_built_in(monkeypatch, "novelcap.models.lstm_c", "torch.tanh(", "torch.sigmoid(")
    assert changed(before[0], stage_keys(project)) == TRAINED | {"language"}
    assert changed(before[1], stage_keys(project, {"model.kind": "noc"})) == set()


def test_renaming_a_models_private_function_changes_no_key(project, monkeypatch):
    before = stage_keys(project)
    edit_built_in(monkeypatch, "novelcap.models.lstm_c", "_delta(", "_detector_scores(")
    assert stage_keys(project) == before


def test_nothing_of_novelcap_but_the_models_is_hashed():
    names = {module.name for module in source._reachable(["novelcap.models.lstm_c"])}
    assert "novelcap.models.words" in names
    assert all(name.startswith("novelcap.models.") for name in names)


def test_an_edit_during_a_run_is_not_stored_under_the_old_key(project, layers):
    captioner = project.plan(KIND).captioner
    layers.write_text("SCALE = 20\n")
    start_a_new_process()  # as a worker is
    with pytest.raises(InfrastructureError, match="edited while the job was running"):
        Runner().ensure([captioner])
    assert not captioner.entry.complete


def test_an_edit_that_this_process_has_not_loaded_is_refused(project, layers):
    project.plan(KIND)
    layers.write_text("SCALE = 20\n")
    with pytest.raises(UserError, match=r"my_layers\.py has changed since Python imported it"):
        source.refuse_edited(["my_model"])
