import io
import json
import shutil
import sys
from pathlib import Path

import mlflow
import numpy as np
import pytest
from PIL import Image

import novelcap
from novelcap.errors import UserError
from novelcap.storage.workspace import Workspace


def evaluated(table, row):
    """The test photos of a results row, and the captions that the job gave them."""
    records = json.loads((table.report("table") / row["captions"]).read_text())
    return [table.data / "scenes" / "val2014" / f"scene_{each['image_id']:06d}.jpg" for each in records], [
        each["caption"] for each in records
    ]


def rows_on_test(table):
    return [row for row in table.results("table")["rows"] if row["split"] == "test"]


@pytest.fixture
def best(table):
    return next(row for row in rows_on_test(table) if row["best"])


def test_every_runs_model_gives_the_evaluations_captions(table):
    for row in rows_on_test(table):
        paths, captions = evaluated(table, row)
        assert novelcap.load_model(row["run_id"], workspace=table.workspace).caption(paths) == captions


def test_an_exported_folder_needs_no_workspace(table, best, project):
    shutil.copytree(table.workspace / "models" / "table", exported := project.root / "exported")
    paths, captions = evaluated(table, best)
    (photos := project.root / "my photos").mkdir()
    for path in paths:
        shutil.copy(path, photos)
    (photos / "zz broken.jpg").write_text("x")
    (photos / "._hidden.jpg").write_text("x")

    done = project.cli("caption", "--model", exported, photos, "--json")

    assert [each["caption"] for each in json.loads(done.stdout)] == [*captions, None]
    assert "zz broken.jpg" in done.stderr
    assert not project.workspace.exists()
    assert {path.suffix for path in exported.rglob("*.*")} == {".json", ".safetensors"}


def test_the_mlflow_model_loads_and_registers(table, best, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Workspace(table.workspace).database("mlflow"))
    monkeypatch.setattr("sys.path", list(sys.path))  # MLflow adds the model's code to it
    paths, captions = evaluated(table, best)
    uri = f"runs:/{table.results('table')['run_id']}/model"
    assert list(mlflow.pyfunc.load_model(uri).predict(list(map(str, paths)))) == captions
    version = mlflow.register_model(uri, "shapes").version
    assert novelcap.load_model(f"models:/shapes/{version}", workspace=table.workspace).caption(paths) == captions


def test_a_rotated_photo_gets_its_upright_caption(table, best, tmp_path):
    paths, captions = evaluated(table, best)
    exif = Image.Exif()
    exif[0x0112] = 6
    for path in paths:
        Image.open(path).rotate(90).convert("RGBA").save(tmp_path / path.name, "PNG", exif=exif)
    assert (
        novelcap.load_model("table", workspace=table.workspace).caption(tmp_path / path.name for path in paths)
        == captions
    )


def test_images_in_memory_get_their_files_captions(table, best):
    paths, captions = evaluated(table, best)
    model = novelcap.load_model("table", workspace=table.workspace)
    pictures = [Image.open(path) for path in paths]
    arrays = np.stack(pictures)
    assert len(set(captions)) > 1
    for given in (pictures, arrays, arrays / 255, map(Path.read_bytes, paths), np.array(list(map(str, paths)))):
        assert model.caption(given) == captions
    for one in (pictures[0], arrays[0], paths[0].read_bytes(), io.BytesIO(paths[0].read_bytes())):
        assert model.caption(one) == captions[:1]
    assert model.caption(arrays[0, :, :, :1]) == model.caption(arrays[0, :, :, 0])
    assert model.caption([Image.open(paths[0])] * 8) == captions[:1] * 8
    assert model.caption([]) == []


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.zeros((3, 64, 64), np.uint8), r"image 1, an array of shape \(3, 64, 64\)"),
        (np.full((64, 64, 3), 200.0), "floats from 0 to 1"),
        (None, "of type NoneType"),
        (b"text", "Cannot read image 1"),
    ],
)
def test_what_is_no_image_is_refused(table, given, message):
    with pytest.raises(UserError, match=message):
        novelcap.load_model("table", workspace=table.workspace).caption([Image.new("RGB", (8, 8)), given])


def test_a_model_from_a_later_release_or_with_parts_elsewhere_is_refused(table, tmp_path):
    card = json.loads((table.workspace / "models" / "table" / "model.json").read_text())
    for change, message in (
        ({"format": 2}, "Upgrade novelcap"),
        ({"backbone": "../outside"}, "not a folder of its own"),
        ({"decode": {"method": "guess"}}, "model.json is damaged at decode.method"),
    ):
        (tmp_path / "model.json").write_text(json.dumps(card | change))
        with pytest.raises(UserError, match=message):
            novelcap.load_model(tmp_path)
