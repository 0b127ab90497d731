import json
import shutil

import pytest
import torch

import novelcap
from novelcap.commands.find_model import locate
from novelcap.errors import UserError
from novelcap.inference.prototype import Prototype
from novelcap.inference.teach import teach
from novelcap.storage.workspace import Workspace


def run_of(table, model):
    return next(row["run_id"] for row in table.results("table")["rows"] if row["model"] == model)


def photos(project, name):
    return sorted((project.data / "classes" / name).iterdir())


def taught(table, reference, word, examples, out, like=()):
    with locate(reference, Workspace(table.workspace)) as (card, root):
        return teach(card, root, word, examples, out, like)


def test_taught_objects_are_named_and_other_photos_keep_their_captions(table, project):
    project.add_classes(each=40)
    wombats, crabs, first, second = (
        photos(project, "wombat"),
        photos(project, "king_crab"),
        *(project.root / each for each in "ab"),
    )
    scenes = sorted((table.data / "scenes" / "val2014").iterdir())
    before = novelcap.load_model(run_of(table, "lstm_c"), workspace=table.workspace).caption(scenes)
    (examples := project.root / "examples").mkdir()
    for path in crabs[:20]:
        shutil.copy(path, examples)
    (examples / "broken.jpg").write_text("x")

    taught(table, run_of(table, "lstm_c"), "wombat", wombats[:20], first)
    old = {path: path.read_bytes() for path in first.rglob("*") if path.is_file()}
    done = project.cli("teach", "--model", first, "--word", "King Crab", examples, "--out", second, "--like", "square")

    assert (done.returncode, done.stdout.strip()) == (0, str(second))
    assert "Skipped" in done.stderr
    assert {path: path.read_bytes() for path in first.rglob("*") if path.is_file()} == old
    shutil.rmtree(first)
    model = novelcap.load_model(second)
    for word, other, paths in (("wombat", "crab", wombats[20:]), ("king crab", "wombat", crabs[20:])):
        captions = model.caption(paths)
        assert sum(caption.count(word) == 1 for caption in captions) >= 10
        assert not any(other in caption for caption in captions)
    assert model.caption(scenes) == before
    assert json.loads((second / "model.json").read_text())["lessons"][1]["like"] == ["square"]


@pytest.mark.parametrize(
    ("model", "word", "count", "like", "message"),
    [
        ("noc", "wombat", 12, [], "does not copy"),
        ("lstm_c", "stars", 12, [], "already has 'stars'"),
        ("lstm_c", "?!", 12, [], "must hold a letter"),
        ("lstm_c", "wombat", 4, [], "Only 4 photos"),
        ("lstm_c", "wombat", 12, ["sqare"], "Did you mean 'square'"),
    ],
)
def test_what_cannot_be_taught_is_refused(table, project, model, word, count, like, message):
    project.add_classes()
    with pytest.raises(UserError, match=message):
        taught(table, run_of(table, model), word, photos(project, "wombat")[:count], project.root / "new", like)
    assert not (project.root / "new").exists()


def test_a_model_is_never_written_over(table):
    with pytest.raises(UserError, match="Choose another --out"):
        taught(table, "table", "wombat", [], table.workspace / "models" / "table")


def test_examples_that_are_like_any_photo_are_not_found():
    background = torch.randn(1000, 64)
    assert Prototype.fit(torch.randn(20, 64), background)[1] < 0.25
    assert Prototype.fit(torch.randn(20, 64) + 2, background)[1] == pytest.approx(0.8)
