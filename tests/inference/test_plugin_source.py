import json
import sys

import mlflow
import pytest

import novelcap
from helpers import cached_project
from novelcap.cli.main import app
from novelcap.errors import UserError
from novelcap.inference.export import export_model, model_card
from novelcap.inference.pyfunc import save_pyfunc

MODEL = """
import psutil
import torch

from novelcap import Captioner


class Model(Captioner):
    def __init__(self, setup):
        super().__init__(setup)
        self.image = torch.nn.Linear(setup.feature_width, len(setup.vocabulary))
        self.words = torch.nn.Embedding(len(setup.vocabulary), len(setup.vocabulary))

    def start(self, images):
        return (self.image(self.standardize(images.features)),)

    def step(self, words, state):
        from carried_layers import SIGN

        return (SIGN * (self.words(words) + state[0])).log_softmax(1), state
"""
MODULES = ("carried_plugin", "carried_plugin.model", "carried_layers")


def forget_modules():
    for name in MODULES:
        sys.modules.pop(name, None)


@pytest.fixture(scope="module")
def plugin(table, tmp_path_factory):
    """A saved plug-in model, its code's folder, which is not on the import path, some photos and their captions."""
    code, model = tmp_path_factory.mktemp("code"), tmp_path_factory.mktemp("plugin") / "model"
    (code / "carried_plugin").mkdir()
    (code / "carried_plugin" / "__init__.py").touch()
    (code / "carried_plugin" / "model.py").write_text(MODEL)
    (code / "carried_layers.py").write_text("SIGN = 1\n")
    project = cached_project(table, tmp_path_factory.mktemp("project"))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(code)
        plan = project.trained({"model.kind": "carried_plugin.model:Model"})
    (code / "carried_layers.py").write_text("SIGN = -1  # edited before the job saves its model\n")
    export_model(model_card(plan, "plug-in"), project.cache.root, model)
    rows, captions = plan.captions["test"].captions()
    return model, code, [str(plan.captioner.dataset.path(row)) for row in rows], captions


@pytest.fixture(autouse=True)
def not_imported(plugin):
    forget_modules()
    yield
    forget_modules()


def test_carried_source_runs_only_with_trust(plugin):
    model, _, photos, captions = plugin
    assert novelcap.load_model(model, trust_code=True).caption(photos) == captions
    with pytest.raises(UserError, match="pass --trust-code"):
        novelcap.load_model(model)
    assert not sys.modules.keys() & MODULES


def test_edited_code_gives_a_warning_and_trust_gives_the_trained_code(plugin, monkeypatch, caplog):
    model, code, photos, captions = plugin
    monkeypatch.syspath_prepend(code)
    assert novelcap.load_model(model).caption(photos) != captions
    assert "carried_layers has changed since the model was trained" in caplog.text
    assert novelcap.load_model(model, trust_code=True).caption(photos) == captions
    assert sys.modules["carried_layers"].SIGN == -1


def test_the_command_takes_the_flag(plugin, capsys):
    model, _, photos, captions = plugin
    app(["caption", "--model", str(model), "--trust-code", "--json", *photos], standalone_mode=False)
    assert [each["caption"] for each in json.loads(capsys.readouterr().out)] == captions


def test_the_mlflow_model_takes_trust_and_lists_the_plugins_packages(plugin, tmp_path, monkeypatch):
    model, _, photos, captions = plugin
    monkeypatch.setattr("sys.path", list(sys.path))  # MLflow adds the model's code to it
    folder = save_pyfunc(model, tmp_path / "pyfunc")
    with pytest.raises(UserError, match="trust_code=True"):
        mlflow.pyfunc.load_model(str(folder))
    assert mlflow.pyfunc.load_model(str(folder), model_config={"trust_code": True}).predict(photos) == captions
    assert "psutil==" in (folder / "requirements.txt").read_text()
