import json
import shutil
import sys

import pytest

from helpers import Project
from novelcap.cluster.scheduler import Cluster
from novelcap.stages.runner import Runner

PLUGIN = """
from novelcap.models.lrcn import Lrcn

from own_layers import SCALE


class Mine(Lrcn):
    def pair_loss(self, images, text):
        return SCALE * super().pair_loss(images, text)
"""


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch, no_ray):
    monkeypatch.setattr(Cluster, "ensure", lambda self, targets: Runner().ensure(each for each, _ in targets) or {})
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PYTHONPATH", "")


def forget_plugin():
    for name in ("own_model", "own_layers"):
        sys.modules.pop(name, None)


def test_a_report_copied_with_the_data_gives_the_same_captions(project, cli, tmp_path_factory):
    (code := project.root / "code").mkdir()
    (code / "own_model.py").write_text(PLUGIN)
    (code / "own_layers.py").write_text("SCALE = 2\n")
    sys.path.insert(0, str(code))
    changes = {"model.kind": "own_model:Mine", "train.epochs": 1}
    assert cli(project, "run", project.job(changes))[0] == 0
    elsewhere = Project(tmp_path_factory.mktemp("elsewhere"))
    report = shutil.copytree(project.report(), elsewhere.root / "report")
    shutil.copytree(project.data, elsewhere.data, copy_function=shutil.copyfile)
    shutil.rmtree(project.root)
    forget_plugin()

    assert "add --trust-code" in cli(elsewhere, "reproduce", report)[2]
    status, output, errors = cli(elsewhere, "reproduce", report, "--trust-code")

    assert (status, "The results agree: all 50 captions" in output, "differ in" in errors) == (0, True, False)
    assert list(json.loads((report / "reproduce.json").read_text())["threads"].values()) == [1]
    path = next(report.glob("captions/*-test.json"))
    first, *others = json.loads(path.read_text())
    path.write_text(json.dumps([first | {"caption": "something else"}, *others]))
    vectors, photo = elsewhere.data / "vectors.txt", next((elsewhere.data / "scenes" / "train2014").iterdir())
    vectors.write_text(vectors.read_text().replace("king ", "kong "))
    photo.write_bytes(photo.read_bytes().replace(b"JFIF\x00\x01\x01", b"JFIF\x00\x01\x02"))
    status, output, errors = cli(elsewhere, "reproduce", report, "--trust-code")
    forget_plugin()
    assert (status, "1 of 25" in output, "the data differ in the word vectors" in errors) == (1, True, True)
    assert "the data differ in the captioned images" in errors
