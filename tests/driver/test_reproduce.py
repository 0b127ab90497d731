import json
import os
import shutil
from dataclasses import replace

import pytest

from helpers import Project, changed
from novelcap.config.loader import load_job
from novelcap.driver.prepare import prepare
from novelcap.driver.recipe import content_fingerprints

PLUGIN = """
from novelcap.models.lrcn import Lrcn

from own_layers import SCALE


class Mine(Lrcn):
    def pair_loss(self, images, text):
        return SCALE * super().pair_loss(images, text)
"""


@pytest.mark.ray
def test_a_report_copied_with_the_data_gives_the_same_captions(project, tmp_path_factory):
    """Through the real commands, so that Ray's workers too must find the model's code in the report."""
    code = project.root / "code"
    code.mkdir()
    (code / "own_model.py").write_text(PLUGIN)
    (code / "own_layers.py").write_text("SCALE = 2\n")
    job = project.job({"model.kind": "own_model:Mine", "train.epochs": 1, "resources.train.cpus": 1})
    first_run = project.cli("run", job, PYTHONPATH=os.pathsep.join([str(code), os.environ.get("PYTHONPATH", "")]))
    assert first_run.returncode == 0, first_run.stderr
    elsewhere = Project(tmp_path_factory.mktemp("elsewhere"))
    report = shutil.copytree(project.report(), elsewhere.root / "report")
    shutil.copytree(project.data, elsewhere.data, copy_function=shutil.copyfile)
    shutil.rmtree(project.root)

    assert "add --trust-code" in elsewhere.cli("reproduce", report).stderr
    same = elsewhere.cli("reproduce", report, "--trust-code")
    assert (same.returncode, "The results agree: all 50 captions" in same.stdout) == (0, True), same.stderr
    assert "by Ray Train" in same.stderr and "differ in" not in same.stderr
    assert list(json.loads((report / "reproduce.json").read_text())["threads"].values()) == [1]

    path = next(report.glob("captions/*-test.json"))
    first, *others = json.loads(path.read_text())
    path.write_text(json.dumps([first | {"caption": "something else"}, *others]))
    recipe = json.loads((report / "reproduce.json").read_text())
    recipe["contents"] = dict.fromkeys(recipe["contents"], "of other files")
    (report / "reproduce.json").write_text(json.dumps(recipe))
    other = elsewhere.cli("reproduce", report, "--trust-code")
    assert (other.returncode, "1 of 25" in other.stdout) == (1, True)
    assert "the data differ in the word vectors" in other.stderr
    assert "the data differ in the captioned images" in other.stderr


def test_a_file_that_changes_within_its_size_gets_another_fingerprint(project):
    def fingerprints():
        return content_fingerprints(prepare(load_job(project.job()), replace(project.cache), project.data))

    before = fingerprints()
    vectors, photo = project.data / "vectors.txt", next((project.data / "scenes" / "train2014").iterdir())
    vectors.write_text(vectors.read_text().replace("king ", "kong "))
    photo.write_bytes(photo.read_bytes().replace(b"JFIF\x00\x01\x01", b"JFIF\x00\x01\x02"))
    assert changed(before, fingerprints()) == {"the word vectors vectors.txt", "the captioned images"}
