import json
import shutil

import pytest
from PIL import Image

import novelcap
from helpers import cached_project
from novelcap.commands.evaluate import caveats_of, evaluate_model
from novelcap.config.loader import load_job
from novelcap.earlier.models import upgrade_card
from novelcap.inference.export import export_model, model_card
from novelcap.storage.workspace import Workspace

RANDOM = "the backbone has random weights"
pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture
def elsewhere(table, tmp_path):
    """The `table` job's data and cache in another workspace, since an evaluation adds to the cache."""
    return cached_project(table, tmp_path / "project")


@pytest.fixture
def model(table):
    return table.workspace / "models" / "table"


def evaluate(project, model, job_file, *overrides):
    job = load_job(job_file, overrides).job
    return evaluate_model(str(model), job, "test", Workspace(project.workspace), project.data, None)


def test_evaluate_gives_the_jobs_scores_and_caveats(table, elsewhere, model):
    best = next(row for row in table.results("table")["rows"] if row["split"] == "test" and row["best"])
    outcome, _ = evaluate(elsewhere, model, table.root / "table.yaml")
    for field in ("metrics", "intervals", "departures", "comparable"):
        assert outcome[field] == best[field]
    assert (outcome["comparable"], outcome["departures"]) == (False, [RANDOM])


def test_evaluate_names_the_held_out_objects_that_the_model_was_trained_on(table, elsewhere, model):
    outcome, _ = evaluate(elsewhere, model, table.root / "table.yaml", "data.held_out=[star, ring, square]")
    assert outcome["departures"] == ["the model was trained on captions of square, which this job holds out", RANDOM]


def test_an_evaluation_replaces_only_an_identical_one(table, elsewhere, model, tmp_path):
    project, job = elsewhere, table.root / "table.yaml"
    first, folder = evaluate(project, model, job)
    assert evaluate(project, model, job)[1] == folder
    _, other_objects = evaluate(project, model, job, "data.held_out=[star]")
    # The same names and captions, on other pixels.
    project.data = shutil.copytree(project.data, tmp_path / "other")
    for path in (project.data / "scenes" / "val2014").iterdir():
        Image.open(path).rotate(180).save(path)
    _, other_photos = evaluate(project, model, job)
    assert len({folder, other_objects, other_photos}) == 3
    assert json.loads((folder / "scores.json").read_text())["metrics"] == first["metrics"]


def test_the_command_prints_the_scorers_warnings(table, elsewhere, model, cli):
    job = table.root / "table.yaml"
    status, _, errors = cli(elsewhere, "evaluate", "--model", model, job, "data.held_out=[star, ring, wombat]")
    assert status == 0
    assert "warning: no reference names 'wombat', so its F1 counts as 0." in errors


@pytest.mark.parametrize("early_card", [False, True])
@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"data.held_out": ["ring", "star"]}, []),
        ({"data.held_out": {"star": ["stars", "pentagram"], "ring": ["rings"]}}, []),  # no caption has the new form
        ({"data.held_out": {"star": ["stars", "square"], "ring": ["rings"]}}, ["trained on captions of star"]),
        ({"data.held_out": ["star"]}, ["trained without captions of ring"]),
        ({"data.held_out": ["star", "square"]}, ["on captions of square", "without captions of ring"]),
    ],
)
def test_a_model_is_comparable_only_with_the_same_pairs_held_out(table, project, changes, expected, early_card):
    root = table.workspace / "models" / "table"
    card = json.loads((root / "model.json").read_text()) | {"random_backbone": False}
    if early_card:
        del card["held_out"]
        card = upgrade_card(card, root)
    caveats = caveats_of(card, project.plan(changes).captioner.dataset)
    assert len(caveats) == len(expected)
    assert all(part in caveat for part, caveat in zip(expected, caveats, strict=True))


@pytest.mark.parametrize(
    ("card_changes", "job_changes", "expected"),
    [
        ({}, {"data.paired.split_seed": 1}, "selected on other validation images"),
        ({"trained_on": "other"}, {}, "trained on other data"),
        ({"lessons": [{"word": "wombat"}]}, {}, "taught wombat"),
    ],
)
def test_other_images_that_the_model_has_seen_are_a_caveat(table, project, card_changes, job_changes, expected):
    root = table.workspace / "models" / "table"
    card = json.loads((root / "model.json").read_text()) | {"random_backbone": False} | card_changes
    (caveat,) = caveats_of(card, project.plan(job_changes).captioner.dataset)
    assert expected in caveat


def test_a_sampled_caption_depends_on_the_seed_and_its_image_alone(table, tmp_path):
    sampling = {"decode.method": "sample", "decode.samples": 2, "decode.temperature": 1.5}
    project = cached_project(table, tmp_path / "project")
    plan = project.trained(sampling)
    rows, captions = plan.captions["test"].captions()
    paths = [plan.captioner.dataset.path(row) for row in rows]
    export_model(model_card(plan, "sampler"), project.cache.root, folder := tmp_path / "model")

    _, output = evaluate(project, folder, project.job(sampling, name="sampling"))

    assert [each["caption"] for each in json.loads((output / "captions.json").read_text())] == captions
    model = novelcap.load_model(folder)
    assert model.caption(paths[::-2]) == captions[::-2]
    assert model.caption(paths[3].read_bytes()) == [captions[3]]
    model.card["seed"] += 1
    assert model.caption(paths) != captions
