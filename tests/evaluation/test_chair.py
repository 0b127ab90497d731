import json

import pytest
from typer.testing import CliRunner

import novelcap
from novelcap.cli.main import app
from novelcap.errors import UserError
from novelcap.evaluation.coco_objects import ObjectFinder

SYNONYMS = """person, man, child, baby, passenger
dog, puppy
hot dog
bus, coach
train
chair, seat
toilet
clock
wine glass
cake,  muffin, Scone
"""
REFERENCES = {1: ["a man with a pet"], 2: ["a bus in the rain"], 3: ["an empty room"]}
RESULTS = {1: "a man, a dog, a cake and two cakes", 2: "a coach", 3: "a bus"}
INSTANCES = {
    "images": [{"id": key} for key in (1, 2, 3, 4)],
    "categories": [{"id": 18, "name": "dog"}, {"id": 99, "name": "lamp"}],
    "annotations": [{"image_id": 1, "category_id": 18}, {"image_id": 2, "category_id": 99}],
}


@pytest.mark.parametrize(
    ("caption", "published", "fixed"),
    [
        ("Two MEN, children and puppies.", ["person", "person", "dog"], None),
        ("hot dogs for a hot, tired dog", ["hot dog", "dog"], None),
        ("a baby dog by a passenger train on train tracks", ["dog", "train"], None),
        ("a seat", ["chair"], None),
        ("the seat of a toilet", ["toilet"], None),
        ("a dog-like dog's wine glasses at 6 o'clock", ["dog", "wine glass"], None),
        ("a bus and two buses", ["bus"], ["bus", "bus"]),
        ("a muffin and a scone", [], ["cake", "cake"]),
    ],
)
def test_the_objects_that_a_caption_names(write, caption, published, fixed):
    synonyms = write("synonyms.txt", SYNONYMS)
    assert ObjectFinder(synonyms, as_published=True)(caption) == published
    assert ObjectFinder(synonyms, as_published=False)(caption) == (fixed or published)


@pytest.fixture
def score(write, write_captions, tmp_path):
    write("chair/synonyms.txt", SYNONYMS)

    def run(metrics, labels=None, data=tmp_path):
        files = write_captions("references.json", REFERENCES, {}), write_captions("results.json", RESULTS)
        found = novelcap.score(
            *files, metrics=metrics, objects_in_images=labels and write("labels.json", labels), data=data
        )
        return {name: value for name, value in found.items() if name.startswith(("chair", "unsupported"))}

    return run


@pytest.mark.parametrize("labels", [INSTANCES, {"1": ["Dog"], "2.png": [], "003": []}], ids=["instances", "mapping"])
def test_the_truth_is_the_labels_and_the_references(score, labels):
    # As published, the reference's "bus" is not found, so "coach" is false, and the last caption names nothing.
    expected = {"chair_s": 200 / 3, "chair_i": 300 / 5, "chair_s_fixed": 200 / 3, "chair_i_fixed": 300 / 6}
    assert score("chair,chair_fixed", labels) == pytest.approx(expected)


def test_without_labels_the_rate_has_another_name(score):
    assert score("unsupported_objects") == pytest.approx({"unsupported_objects": 200 / 3})
    with pytest.raises(UserError, match=r"--objects-in-images.*unsupported_objects"):
        score("chair")


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"1": ["dog"]}, r"lacks 2 of the 3 images \(2, 3"),
        ({"1": "dog"}, "neither COCO's instances file nor a mapping"),
        ({key: ["18"] for key in "123"}, "names none of COCO's classes"),
        (INSTANCES | {"categories": []}, "category 18"),
    ],
)
def test_wrong_labels_are_refused(score, labels, message):
    with pytest.raises(UserError, match=message):
        score("chair", labels)


def test_missing_synonyms_name_the_command(score, tmp_path):
    with pytest.raises(UserError, match="novelcap fetch chair"):
        score("chair", INSTANCES, data=tmp_path / "elsewhere")


@pytest.mark.parametrize("names", [(1, 2), ("a.jpg", "b.jpg")], ids=["ids", "files"])
def test_chair_needs_no_references(write, write_captions, tmp_path, names):
    write("chair/synonyms.txt", SYNONYMS)
    images = [{"id": key, "file_name": f"{file}.jpg"} for key, file in enumerate("abcd", 1)]
    labels = write("labels.json", INSTANCES | {"images": images})
    results = write_captions("results.json", dict(zip(names, ["a dog and a cake", "a lamp"], strict=True)))
    flags = ["--results", results, "--objects-in-images", labels, "--data", tmp_path, "--json"]
    done = CliRunner().invoke(app, ["score", *map(str, flags)])
    scores = json.loads(done.stdout)
    assert (scores["chair_s"], scores["chair_i"]) == (50, 50) and "cider" not in scores
    assert "so chair is higher unless" in done.stderr
    with pytest.warns(UserWarning):
        table = novelcap.score_images(None, results, objects_in_images=labels, data=tmp_path)
    assert table.chair_i.to_dict() == {1: 50, 2: 0}
    with pytest.raises(UserError, match="Give --references"):
        novelcap.score(None, results)
